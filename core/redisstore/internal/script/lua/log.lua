-- A run is the member "ends count". A cursor is a place in the set, counting the head as 1.

local function readRuns(s, key)
  s.cursor = 2
  return readSorted(s, key, '2')
end

local function nextRun(s, cursor)
  if not s.members[cursor] then
    local page = call('ZRANGE', s.key, format('%d', cursor - 1), format('%d', cursor + math.min(2 * (cursor - 2), 254)))
    s.members = {}
    for i = 1, #page do s.members[cursor + i - 1] = page[i] end
  end
  local ends, count = parseMember(s.members[cursor])
  return ends and cursor + 1, ends, count
end

local function setRun(s, ends, was, is)
  if is > 0 then call('ZADD', s.key, format('%d', ends), format('%d %d', ends, is)) end
  if was > 0 then call('ZREM', s.key, format('%d %d', ends, was)) end
  s.members = {}
end

local function clearRuns(s)
  call('DEL', s.key)
  s.members, s.head = {}, nil
end

local function writeRuns(s, head) writeSorted(s, head, s.cursor > 2) end

-- A row needs nothing below.

local function findRun(s, time)
  return parseMember(call('ZRANGEBYSCORE', s.key, format('%d', time), '+inf', 'LIMIT', '0', '1')[1])
end

local function lastRun(s) return parseMember(call('ZRANGE', s.key, '-1', '-1')[1]) end
