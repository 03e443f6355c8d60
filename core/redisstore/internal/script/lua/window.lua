-- The older runs stay as text, ",ends count" each, so that a decision parses only the oldest.

local MAX_WALK, skipEnded, skipUnits -- a window has few runs, so it always walks them

local find = string.find

local function readRuns(s, _, text)
  local comma = text and find(text, ',', 1, true)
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
  if was > 0 then
    s.older = string.gsub(s.older, format(',%d %d', ends, was), run, 1)
    return
  end
  local at = #s.older + 1
  if ends < s.ends then -- only a late charge goes before other runs
    at = 1
    for after, runEnds in nextRun, s, 1 do
      if runEnds > ends then break end
      at = after
    end
  end
  s.older = string.sub(s.older, 1, at - 1) .. run .. string.sub(s.older, at)
end

local function clearRuns(s) s.older, s.cursor = '', 1 end

local function writeRuns(s, head) return s.older == '' and head or head .. string.sub(s.older, s.cursor) end
