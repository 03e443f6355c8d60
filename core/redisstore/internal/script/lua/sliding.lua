-- A run is units that stop counting at the same time. A sliding state is its total (used), its newest run
-- (ends, count), and its older runs. window.lua keeps those in a string and log.lua in a sorted set. Each
-- of the two defines these functions:
--   readRuns(state, key, text)    -> the head, "used ends count", if there is one
--   nextRun(state, cursor)        -> the next cursor, and that run's end and count; from state.cursor
--   findRun(state, time)          -> the end and count of the oldest run that ends at or after time
--   lastRun(state)                -> the end and count of the newest
--   setRun(state, ends, was, is)     changes a run's count, where 0 is no run
--   clearRuns(state), writeRuns(state, head)
-- A log can be long, so log.lua also defines MAX_WALK, skipEnded and skipUnits.

local function load(s, key, text)
  local head = readRuns(s, key, text)
  s.used, s.ends, s.count = 0, now, 0
  if not head then return true end
  local used, ends, count = match(head, '^0*([0-9]+) ([0-9]+) ([0-9]+)$')
  if not used then return false end
  used, ends, count = used + 0, ends + 0, count + 0
  if used + ends >= MAX_EXACT or count == 0 or count > used then return false end
  s.storedEnds = ends
  if ends <= now then
    clearRuns(s)
    return true
  end
  local walked = 0
  while used > count do
    local cursor, runEnds, runCount = nextRun(s, s.cursor)
    if not cursor or runEnds > ends or runCount > used - count then return false end
    if runEnds > now then break end
    if walked == MAX_WALK then
      local ended = skipEnded(s, used - count)
      if not ended then return false end
      used = used - ended
      break
    end
    s.cursor, used, walked = cursor, used - runCount, walked + 1
  end
  s.used, s.ends, s.count = used, ends, count
  if walked >= 32 then s.dirty = true end -- so that peeks and refusals do not walk these runs again
  return true
end

local function charge(s, c, cost, at)
  local ends = at + c.period
  if s.count > 0 and s.ends - c.period < at - at % c.slice then
    setRun(s, s.ends, 0, s.count)
    s.count = 0
  end
  if ends > s.ends then s.ends = ends end
  s.used, s.count, s.dirty = s.used + cost, s.count + cost, true
end

-- Returns the time by which that many units will have stopped counting.
local function freedAt(s, units)
  local cursor = s.cursor
  if MAX_WALK and units > MAX_WALK then cursor, units = skipUnits(s, units) end
  for _, ends, count in nextRun, s, cursor do
    units = units - count
    if units <= 0 then return math.min(ends, s.ends) end
  end
  return s.ends
end

local function decide(s, c, cost, commit)
  local excess, delay = s.used + cost - c.size, 0
  if excess > 0 then
    delay = freedAt(s, excess) - now
  elseif commit then
    charge(s, c, cost, now)
  end
  return excess <= 0, c.size - s.used, delay, s.ends - now
end

local function save(s) return writeRuns(s, format('%d %d %d', s.used + (s.endedUnits or 0), s.ends, s.count)) end
