-- A lease is the member "receipt count", scored by when it expires.

local RETRY = 1e6

local function load(s, key)
  local head = readSorted(s, key, '0')
  s.used, s.trim = tonumber(match(head or '0', '^%d+$') or MAX_EXACT), false
  if not head or s.used >= MAX_EXACT then return not head end
  for _, lease in ipairs(call('ZRANGEBYSCORE', key, '1', format('%d', now))) do
    local _, count = parseMember(lease)
    if not count or count > s.used then return false end
    s.used, s.trim = s.used - count, true
  end
  return true
end

local function change(s, c, by)
  s.used, s.dirty = math.max(s.used + by, 0), true
  s.ends = s.used > 0 and now + c.lease or now
end

local function hold(s, c, cost, by)
  call('ZADD', s.key, format('%d', now + c.lease), format('%d %d', c.receipt, cost))
  change(s, c, by)
end

local function decide(s, c, cost, commit)
  local allowed = s.used + cost <= c.size
  if allowed and commit then hold(s, c, cost, cost) end
  return allowed, c.size - s.used, allowed and 0 or RETRY, s.used > 0 and RETRY or 0
end

local function save(s)
  writeSorted(s, format('%d', s.used))
  if s.trim then call('ZREMRANGEBYSCORE', s.key, '1', format('%d', now)) end
  for _, lease in ipairs(s.released or {}) do call('ZREM', s.key, lease) end
end
