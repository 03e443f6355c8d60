-- Changes one override, if asked to, and returns what has changed since the caller's version.
-- Times are in milliseconds. docs/redis.md describes the keys.
local list, ends, changes = KEYS[1], KEYS[2], KEYS[3]
local known, now, field = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local call, format = redis.call, string.format

-- An entry in changes is a random version, and then the field that changed.
local VERSION_LENGTH, KEPT_CHANGES, NO_VERSION = 16, 256, 'none'

if not now then
  local time = call('TIME')
  now = time[1] * 1000 + math.floor(time[2] / 1000)
end
local nowText = format('%.0f', now)

local function remove(name)
  call('HDEL', list, name)
  call('ZREM', ends, name)
end

if field then
  local version, value, duration, most = ARGV[4], ARGV[5], tonumber(ARGV[6]), tonumber(ARGV[7])
  -- Replicas drop these by themselves, so they are not changes.
  for _, ended in ipairs(call('ZRANGEBYSCORE', ends, '-inf', nowText)) do remove(ended) end
  if value == '' then
    remove(field)
  elseif call('HLEN', list) >= most and call('HEXISTS', list, field) == 0 then
    return { nowText, known, 'full' }
  else
    local ending = format('%.0f', now + duration)
    call('HSET', list, field, ending .. ' ' .. value)
    call('ZADD', ends, ending, field)
  end
  call('LPUSH', changes, version .. field)
  call('LTRIM', changes, 0, KEPT_CHANGES - 1)
  local last = tonumber(call('ZRANGE', ends, -1, -1, 'WITHSCORES')[2] or now)
  for _, key in ipairs(KEYS) do call('PEXPIRE', key, format('%.0f', last - now + 60000)) end
end

local version = string.sub(call('LINDEX', changes, 0) or NO_VERSION, 1, VERSION_LENGTH)
local reply = { nowText, version, 'changes' }
if version == known then return reply end

local recent = call('LRANGE', changes, 0, -1)
for i, entry in ipairs(recent) do
  if string.sub(entry, 1, VERSION_LENGTH) == known then
    for newer = 1, i - 1 do
      local name = string.sub(recent[newer], VERSION_LENGTH + 1)
      reply[#reply + 1] = name
      reply[#reply + 1] = call('HGET', list, name) or ''
    end
    return reply
  end
end

reply[3] = 'complete'
for i, text in ipairs(call('HGETALL', list)) do reply[3 + i] = text end
return reply
