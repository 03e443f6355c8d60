-- A sliding state is its units in all (used), its newest run (ends, count), and its older runs, which
-- window.lua keeps in a string and log.lua in a sorted set. Each gives these ways to them:
--   readRuns(state, key, text)    -> the head, "used ends count", if there is one
--   nextRun(state, cursor)        -> the next cursor, and that run's end and count; from state.cursor
--   findRun(state, time)          -> the end and count of the oldest run that ends at or after time
--   lastRun(state)                -> the end and count of the newest
--   setRun(state, ends, was, is)     changes a run's count, where 0 is no run
--   clearRuns(state), writeRuns(state, head)

local function load(s, key, text)
  local head = readRuns(s, key, text)
  s.used, s.ends, s.count = 0, now, 0
  if not head then return true end
  local used, ends, count = match(head, '^0*([0-9]+) ([0-9]+) ([0-9]+)$')
  if not used then return false end
  used, ends, count = used + 0, ends + 0, count + 0
  if used + ends >= EXACT or count == 0 or count > used then return false end
  s.stored = ends
  if ends <= now then
    clearRuns(s)
    return true
  end
  while used > count do
    local cursor, runEnds, runCount = nextRun(s, s.cursor)
    if not cursor or runEnds > ends or runCount > used - count then return false end
    if runEnds > now then break end
    s.cursor, used = cursor, used - runCount
  end
  s.used, s.ends, s.count = used, ends, count
  return true
end

local function charge(s, c, cost)
  local ends = now + c.period
  if s.count > 0 and s.ends - c.period < now - now % c.slice then
    setRun(s, s.ends, 0, s.count)
    s.count = 0
  end
  if ends > s.ends then s.ends = ends end
  s.used, s.count, s.dirty = s.used + cost, s.count + cost, true
end

local function frees(s, units)
  for _, ends, count in nextRun, s, s.cursor do
    units = units - count
    if units <= 0 then return math.min(ends, s.ends) end
  end
  return s.ends
end

local function decide(s, c, cost, commit)
  local excess, delay = s.used + cost - c.size, 0
  if excess > 0 then
    delay = frees(s, excess) - now
  elseif commit then
    charge(s, c, cost)
  end
  return excess <= 0, c.size - s.used, delay, s.ends - now
end

local function save(s) return writeRuns(s, format('%d %d %d', s.used, s.ends, s.count)) end

-- A row needs nothing below.

local function refund(s, c)
  local ends, count = findRun(s, math.max(c.receipt, now + 1))
  local newest = not ends
  if newest then ends, count = s.ends, s.count end
  local admitted = ends - c.period
  if ends < c.receipt or admitted - admitted % c.slice > c.receipt - c.period then return end
  local left = math.max(count + c.cost, 0)
  s.used, s.dirty = s.used - (count - left), true
  if not newest then return setRun(s, ends, count, left) end
  s.count = left
  if left > 0 then return end
  ends, count = lastRun(s)
  if ends and ends > now then
    setRun(s, ends, count, 0)
    s.ends, s.count = ends, count
  else
    s.ends, s.used = now, 0
  end
end

local function settle(s, c)
  if c.cost < 0 then return refund(s, c) end
  local cost = math.min(c.cost, MAX_USED - s.used)
  if cost > 0 then charge(s, c, cost) end
end

local algorithm = { load = load, decide = decide, settle = settle, save = save }
