-- Only the caller knows a zone, and it guessed the time. If it guessed wrong, tell it the time alone.
for _, c in ipairs(input.checks or { input }) do
  local grid = c.grid
  if grid then
    if now < grid.from or now >= grid.till then return { now } end
    c.windowEnds = now < grid.first and grid.first or now + grid.step - (now - grid.first) % grid.step
  end
end
