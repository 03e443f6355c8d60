-- Fixed windows and bans store two numbers.
local function loadPair(key, text)
  if text then
    local ends, used = match(text, '^(%d+) (%d+)$')
    ends, used = tonumber(ends), tonumber(used)
    if not ends or ends >= EXACT or used >= EXACT then return end
    if ends > now then return { key = key, ends = ends, used = used, dirty = false } end
  end
  return { key = key, ends = now, used = 0, dirty = false }
end

local function savePair(s)
  call('SET', s.key, format('%d %d', s.ends, s.used), 'EX', lifetime(s.ends))
end
