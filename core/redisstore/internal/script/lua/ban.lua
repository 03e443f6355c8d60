-- A ban stores two numbers: when another ban may start (ends), and when this one lifts (used).

local function start(ban, c, delay)
  if ban.ends > now then return end
  ban.used, ban.dirty = now + c.ban, true
  ban.ends = c.algorithm == algorithms.permits and ban.used or math.max(ban.used, now + delay)
end

-- Starts the ban on a final refusal, and tells whether the key is banned.
local function enforce(ban, c, allowed, delay)
  local final = c.mayQueue or delay > c.waitBudget
  if c.algorithm == algorithms.permits then final = c.waitBudget == 0 end
  if not allowed and c.mayBan and final then
    start(ban, c, delay)
  elseif allowed and c.mayBan and c.cost > 0 and ban.ends > now and ban.used <= now then
    ban.ends, ban.dirty = now, true
  end
  return ban.used > now
end

local function banIfExhausted(ban, c, s)
  local allowed, _, delay = c.algorithm.decide(s, c, 1, false)
  if not allowed then start(ban, c, delay) end
end

algorithms.ban = { load = load, save = save, enforce = enforce, banIfExhausted = banIfExhausted }
