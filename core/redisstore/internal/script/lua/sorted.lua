-- Logs and permits are sorted sets, whose members are scored by when they end. One more member, scored 0,
-- is the head. It holds the total, so that a decision need not add up the members.

-- Reads the set's first members and returns its head, which is invalid if the key is of another type.
local function readSorted(s, key, last)
  local members = redis.pcall('ZRANGE', key, '0', last)
  if type(members) ~= 'table' or members.err then
    if call('TYPE', key).ok ~= 'zset' then return 'invalid' end
    members = call('ZRANGE', key, '0', last) -- the key is not the cause, so the error ends the script
  end
  s.key, s.members, s.head = key, members, members[1]
  return s.head
end

-- The ZADD is first because a full Redis stops only a script that has not written yet.
local function writeSorted(s, head)
  if head ~= s.head then
    call('ZADD', s.key, '0', head)
    if s.head then call('ZREM', s.key, s.head) end
  end
  call('EXPIRE', s.key, secondsToLive(s.ends))
end

local function parseMember(member)
  local name, count = match(member or '', '^(%d+) (%d+)$')
  return tonumber(name), tonumber(count)
end
