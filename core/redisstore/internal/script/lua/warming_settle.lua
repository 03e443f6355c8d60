local function settle(s, c)
  if c.cost > 0 then return spend(s, c, c.cost) end
  if s.ahead == 0 or now + wholeMicros(s.ahead) ~= c.receipt then return end
  local flat = -c.cost * (c.unit / c.speed)
  local before = max(s.warmth - flat, 0)
  setPace(s, max(s.ahead - (s.warmth < c.warmUp and time(c, before, -c.cost) or flat), 0), before)
  return true
end
