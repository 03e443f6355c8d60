local function charge(s, c, cost)
  if s.used == 0 then s.ends = c.windowEnds or now + c.period end
  s.used, s.dirty = s.used + cost, true
end

local function decide(s, c, cost, commit)
  local allowed, delay = s.used + cost <= c.size, 0
  if not allowed then
    delay = s.ends - now
  elseif commit then
    charge(s, c, cost)
  end
  return allowed, c.size - s.used, delay, s.ends - now
end
