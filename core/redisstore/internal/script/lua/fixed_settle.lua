local function settle(s, c)
  if c.cost > 0 then
    -- A late charge for an aligned window that has just ended must not count in the next one.
    if c.lasts and c.windowEnds and c.windowEnds - now > c.lasts + c.period / 2 then return end
    local opens = s.used == 0
    charge(s, c, math.min(c.cost, MAX_USED - s.used))
    if opens and c.lasts and not c.windowEnds then s.ends = now + c.lasts end
  elseif s.ends == c.receipt then
    s.used, s.dirty = math.max(s.used + c.cost, 0), true
    if s.used == 0 then s.ends = now end
  end
end
