local function findRun(s, time)
  for _, ends, count in nextRun, s, s.cursor do
    if ends >= time then return ends, count end
  end
end

local function lastRun(s)
  local ends, count = match(s.older, ',([0-9]+) ([0-9]+)$', s.cursor)
  return tonumber(ends), tonumber(count)
end
