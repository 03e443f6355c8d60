local min, max = math.min, math.max
local ROUNDING = 1e-4

local function wholeMicros(t) return math.ceil(max(t - ROUNDING, 0)) end

local function time(c, warmth, units)
  local flat, chill = units * (c.unit / c.speed), max(c.warmUp / 2 - warmth, 0)
  local slow = min(flat, chill)
  return flat + 2 * slow * (2 * chill - slow) / c.warmUp
end

local function fit(c, warmth, span)
  span = span + ROUNDING
  if span < 0 then return 0 end
  local chill = max(c.warmUp / 2 - warmth, 0)
  local flat = span - 2 * chill * chill / c.warmUp
  if flat < chill then
    local slope = 1 + 4 * chill / c.warmUp
    flat = 2 * span / (slope + math.sqrt(slope * slope - 8 * span / c.warmUp))
  end
  return math.floor(flat / (c.unit / c.speed)) + 1
end

local function setPace(s, ahead, warmth)
  s.ahead, s.warmth, s.ends, s.dirty = ahead, warmth, now + math.ceil(ahead + warmth), true
end

local function spend(s, c, units)
  setPace(s, min(s.ahead + time(c, s.warmth, units), MAX_DRAIN_TIME), min(s.warmth + units * (c.unit / c.speed), c.warmUp))
end

local function load(s, _, text)
  local at, ahead, warmth = now, 0, 0
  if text then
    at, ahead, warmth = match(text, '^0*([0-9]+) (%d[%d.e+-]*) (%d[%d.e+-]*)$')
    at, ahead, warmth = tonumber(at), tonumber(ahead), tonumber(warmth)
    if not (at and ahead and warmth) or at + ahead + warmth >= MAX_EXACT then return false end
  end
  s.storedEnds, ahead = at + math.ceil(ahead + warmth), ahead - (now - at)
  s.ends, s.ahead, s.warmth = s.storedEnds, max(ahead, 0), max(warmth + min(ahead, 0), 0)
  return true
end

local function decide(s, c, cost, commit, longestWait)
  local turn = s.ahead + time(c, s.warmth, max(cost - 1, 0))
  local delay = wholeMicros(turn - (longestWait and c.reach or c.reachable))
  local allowed = delay == 0
  if allowed and commit then
    spend(s, c, cost)
    delay = wholeMicros(turn)
  end
  local debt = math.floor(max(s.ahead - (c.queue + 3) * (c.unit / c.speed), 0) / (c.unit / c.speed))
  return allowed, min(fit(c, s.warmth, c.reach - s.ahead), c.capacity) - debt, delay, wholeMicros(s.ahead)
end

local function save(s) return format('%d %.17g %.17g', now, s.ahead, s.warmth) end
