-- A ban's two numbers are when another may start (ends) and when it lifts (used).

local function begin(ban, c, delay)
  if ban.ends > now then return end
  ban.used, ban.dirty = now + c.ban, true
  ban.ends = c.algorithm == algorithms.slots and ban.used or math.max(ban.used, now + delay)
end

local function enforce(ban, c, allowed, remaining, delay, resetAfter)
  local final = c.mayQueue or delay > c.patience
  if c.algorithm == algorithms.slots then final = c.patience == 0 end
  if not allowed and c.mayBan and final then
    begin(ban, c, delay)
  elseif allowed and c.mayBan and c.cost > 0 and ban.ends > now and ban.used <= now then
    ban.ends, ban.dirty = now, true
  end
  local left = ban.used - now
  if left <= 0 then return false, allowed, remaining, delay, resetAfter end
  return true, false, remaining, math.max(allowed and 0 or delay, left), math.max(resetAfter, left)
end

local function strike(ban, c, s)
  local allowed, _, delay = c.algorithm.decide(s, c, 1, false)
  if not allowed then begin(ban, c, delay) end
end

local algorithm = { load = load, save = save, enforce = enforce, strike = strike }
