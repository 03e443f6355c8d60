-- Fixed windows and bans store two numbers.
local function load(s, _, text)
  local ends, used = now, 0
  if text then
    ends, used = match(text, '^0*([0-9]+) ([0-9]+)$')
    if not ends then return false end
    ends, used = ends + 0, used + 0
    s.storedEnds = ends
  end
  if ends > now then s.ends, s.used = ends, used else s.ends, s.used = now, 0 end
  return ends < MAX_EXACT and used < MAX_EXACT
end

local function save(s) return format('%d %d', s.ends, s.used) end
