-- An amount is whole units and ticks, since ticks alone would pass 2^53.

local SPLIT = 2 ^ 27 + 1

-- Returns the quotient and remainder of (a * b + c) / d.
local function divide(a, b, c, d)
  local rest, quotient = a * b, 0
  if rest >= MAX_EXACT / 4 then
    -- Dekker's product: each factor is split into a high and a low half, whose products are exact.
    quotient = math.floor(rest / d)
    local ha, hb, hq, hd = a * SPLIT, b * SPLIT, quotient * SPLIT, d * SPLIT
    ha, hb, hq, hd = ha - (ha - a), hb - (hb - b), hq - (hq - quotient), hd - (hd - d)
    local la, lb, lq, ld, ab, qd = a - ha, b - hb, quotient - hq, d - hd, rest, quotient * d
    local abError, qdError = ha * hb - ab + ha * lb + la * hb + la * lb, hq * hd - qd + hq * ld + lq * hd + lq * ld
    rest = (ab - qd) + (abError - qdError)
  end
  rest = rest + c
  local remainder = rest % d
  return quotient + (rest - remainder) / d, remainder
end

-- Returns the whole microseconds in which an amount drains, and the ticks by which it is early.
local function drain(units, ticks, unit, speed)
  local time, rest = divide(units, unit, ticks, speed)
  if rest > 0 then return time + 1, speed - rest end
  return time, 0
end

local function load(s, _, text, c)
  if text then
    local ends, early, speed = match(text, '^0*([0-9]+) ([0-9]+) ([0-9]+)$')
    if not ends then return false end
    ends, early, speed = ends + 0, early + 0, speed + 0
    if ends >= MAX_EXACT or early >= speed or speed >= 2 ^ 40 then return false end
    s.storedEnds = ends
    if ends > now then
      s.ends, s.speed, s.used, s.ticks = ends, speed, divide(ends - now, speed, -early, c.unit)
      return true
    end
  end
  s.ends, s.speed, s.used, s.ticks = now, c.speed, 0, 0
  return true
end

local function fill(s, c, units, ticks, speed)
  local time, early = drain(units, ticks, c.unit, speed)
  if time > MAX_DRAIN_TIME then time, early, units, ticks = MAX_DRAIN_TIME, 0, divide(MAX_DRAIN_TIME, speed, 0, c.unit) end
  s.ends, s.early, s.speed, s.used, s.ticks, s.dirty = now + time, early, speed, units, ticks, true
end

local function decide(s, c, cost, commit, longestWait)
  local reachable, reachableTicks = c.reachable, c.reachableTicks
  if longestWait then reachable, reachableTicks = c.room, c.roomTicks end
  local units, ticks = s.used, s.ticks
  local after, delay = units + cost, 0
  local allowed = after < reachable or (after == reachable and ticks <= reachableTicks)
  if not allowed then
    delay = drain(after - reachable, ticks - reachableTicks, c.unit, s.speed)
  elseif commit then
    if c.queued and after >= c.size then delay = drain(after - c.size, ticks, c.unit, c.speed) end
    fill(s, c, after, ticks, c.speed)
    units = after
  end
  local left = c.room - units -- rounded towards 0
  if left > 0 and ticks > c.roomTicks then left = left - 1 elseif left < 0 and ticks < c.roomTicks then left = left + 1 end
  return allowed, left, delay, s.ends - now
end

local function save(s) return format('%d %d %d', s.ends, s.early, s.speed) end
