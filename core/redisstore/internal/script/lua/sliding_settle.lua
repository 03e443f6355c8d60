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
  if cost == 0 then return end
  if not c.lasts then return charge(s, c, cost, now) end

  -- A late charge ends when it would have if it had been made on time.
  local ends = now + c.lasts
  if ends >= s.ends then return charge(s, c, cost, ends - c.period) end
  local found, count = findRun(s, ends)
  count = found == ends and count or 0
  setRun(s, ends, count, count + cost)
  s.used, s.dirty = s.used + cost, true
end
