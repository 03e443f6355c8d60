local function settle(s, c)
  local units, ticks = s.used, s.ticks
  if c.cost > 0 then
    if units + c.cost >= MAX_USED then return fill(s, c, MAX_USED, 0, c.speed) end
    return fill(s, c, units + c.cost, ticks, c.speed)
  end
  local hasLaterTurn = c.queued and s.ends ~= c.receipt and (units > c.size or (units == c.size and ticks > 0))
  if hasLaterTurn or c.receipt <= now or s.ends == now then return end
  local undrained, undrainedTicks = divide(c.receipt - now, s.speed, 0, c.unit)
  if undrained >= -c.cost then undrained, undrainedTicks = -c.cost, 0 end
  units, ticks = units - undrained, ticks - undrainedTicks
  if ticks < 0 then units, ticks = units - 1, ticks + c.unit end
  if units < 0 then units, ticks = 0, 0 end
  fill(s, c, units, ticks, s.speed)
  return true
end
