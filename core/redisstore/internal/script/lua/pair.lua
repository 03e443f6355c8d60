-- Fixed windows and bans store two numbers.
local function loadPair(_, text)
  if not text then return { ends = now, used = 0, dirty = false } end
  local ends, used = match(text, '^(%d+) (%d+)$')
  if not ends then return end
  ends, used = ends + 0, used + 0
  if ends >= EXACT or used >= EXACT then return end
  if ends <= now then return { ends = now, used = 0, dirty = false }, ends end
  return { ends = ends, used = used, dirty = false }, ends
end

local function savePair(s) return format('%d %d', s.ends, s.used) end
