-- The older runs stay as text, ",ends count" each, so that a decision parses only the oldest.

local function readRuns(s, _, text)
  local comma = text and string.find(text, ',', 1, true)
  if not comma then
    s.older, s.cursor = '', 1
    return text
  end
  s.older, s.cursor = text, comma
  return string.sub(text, 1, comma - 1)
end

local function nextRun(s, cursor)
  local ends, count, after = match(s.older, '^,([0-9]+) ([0-9]+)()', cursor)
  return after, tonumber(ends), tonumber(count)
end

local function setRun(s, ends, was, is)
  local run = is > 0 and format(',%d %d', ends, is) or ''
  s.older, s.cursor = string.sub(s.older, s.cursor), 1
  s.older = was == 0 and s.older .. run or string.gsub(s.older, format(',%d %d', ends, was), run, 1)
end

local function clearRuns(s) s.older, s.cursor = '', 1 end

local function writeRuns(s, head) return s.older == '' and head or head .. string.sub(s.older, s.cursor) end

-- A row needs nothing below.

local function findRun(s, time)
  for _, ends, count in nextRun, s, s.cursor do
    if ends >= time then return ends, count end
  end
end

local function lastRun(s)
  local ends, count = match(s.older, ',([0-9]+) ([0-9]+)$', s.cursor)
  return tonumber(ends), tonumber(count)
end
