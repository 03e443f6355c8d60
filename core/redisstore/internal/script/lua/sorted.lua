-- Logs and slots are sorted sets whose members are scored by when they end. One more, scored 0, is the
-- head, which holds the total so that nothing has to add them up.

-- Reads the set's first members and returns its head, which is nonsense if the key is of another type.
local function readSorted(s, key, last)
  local members = redis.pcall('ZRANGE', key, '0', last)
  if type(members) ~= 'table' or members.err then
    if call('TYPE', key).ok ~= 'zset' then return 'nonsense' end
    members = call('ZRANGE', key, '0', last) -- the fault is not the key's, so let it end the script
  end
  s.key, s.members, s.head = key, members, members[1]
  return s.head
end

-- The ZADD is first because a full Redis stops only a script that has not written yet.
local function writeSorted(s, head, trim)
  if head ~= s.head then
    call('ZADD', s.key, '0', head)
    if s.head then call('ZREM', s.key, s.head) end
  end
  if trim then call('ZREMRANGEBYSCORE', s.key, '1', format('%d', now)) end
  call('EXPIRE', s.key, lifetime(s.ends))
end

local function parseMember(member)
  local name, count = match(member or '', '^(%d+) (%d+)$')
  return tonumber(name), tonumber(count)
end
