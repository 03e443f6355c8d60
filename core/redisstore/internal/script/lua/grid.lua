-- Only the caller knows the time zone, so it sends the windows around its estimate of the time. If the
-- estimate is too far off, the reply is the time alone, and the caller tries again.
for _, c in ipairs(input.checks or { input }) do
  local grid = c.grid
  if grid then
    if now < grid.from or now >= grid.till then return { now } end
    c.windowEnds = now < grid.first and grid.first or now + grid.step - (now - grid.first) % grid.step
    c.period = math.max(grid.step, c.windowEnds - now)
  end
end
