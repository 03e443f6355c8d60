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

-- A row needs nothing below.

local function settle(s, c)
  if c.cost > 0 then
    charge(s, c, math.min(c.cost, MAX_USED - s.used))
  elseif s.ends == c.receipt then
    s.used, s.dirty = math.max(s.used + c.cost, 0), true
    if s.used == 0 then s.ends = now end
  end
end

local algorithm = { load = load, decide = decide, settle = settle, save = save }
