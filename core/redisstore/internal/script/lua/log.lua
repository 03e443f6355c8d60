-- A run is the member "ends count". A cursor is an index into the set, where the head is 1.

-- One call reads and removes at most this many runs that have ended, so that it does not block Redis.
local MAX_WALK = 256

local function readRuns(s, key)
  s.cursor, s.removeBefore, s.endedUnits = 2, false, 0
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
  call('UNLINK', s.key)
  s.members, s.head = {}, nil
end

local function writeRuns(s, head)
  writeSorted(s, head)
  local last = (s.removeBefore or s.cursor) - 2
  if last > 0 then call('ZREMRANGEBYRANK', s.key, '1', format('%d', last)) end
end

local function sumRuns(s, first, runs)
  local sum = 0
  for cursor = first, first + runs - 1 do
    local _, _, count = nextRun(s, cursor)
    if not count then return end
    sum = sum + count
  end
  return sum
end

-- Moves the cursor past the runs that have ended, and returns how many of these units are theirs, or nothing
-- if the set is invalid. Later calls remove them. Until then they stay in the head's total, as endedUnits.
local function skipEnded(s, units)
  local firstLive = call('ZCOUNT', s.key, '0', format('%d', now)) + 1
  local ended, live = firstLive - s.cursor, call('ZCARD', s.key) + 1 - firstLive
  local endedUnits, summed = ended, 0 -- which is right if every run is one unit
  if units ~= ended + live then
    summed = math.min(ended, live)
    local sum = sumRuns(s, summed == ended and s.cursor or firstLive, summed)
    if not sum or sum > units then return end
    endedUnits = summed == ended and sum or units - sum
  end
  -- A long sum must not be repeated by later calls, so then this call removes all the runs.
  if summed <= 4 * MAX_WALK then s.removeBefore, s.endedUnits = s.cursor, endedUnits end
  s.cursor = firstLive
  return endedUnits
end

-- Returns a cursor, and how many of the first units lie at or after it.
local function skipUnits(s, units)
  local runs = call('ZCARD', s.key) + 1 - s.cursor
  if s.used - s.count ~= runs then return s.cursor, units end
  return s.cursor + units - 1, 1 -- every run is one unit
end
