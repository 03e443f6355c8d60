-- input.checks lists the distinct checks. input.calls is flat: for each call its number of checks, then
-- for each of those its place in input.checks and in KEYS. A ban's key follows its count's.
--
-- The reply is the time, the number of unreadable keys that were replaced, and for each check of a
-- take or a peek three numbers: remaining * 4 + flags, the delay and the time until reset. If a unit
-- would not pass after an admitted check that did not queue, its delay is instead the time until one would.
local ALLOWED, BANNED = 1, 2

for _, c in ipairs(input.checks) do
  c.algorithm = algorithms[c.algorithm]
  local grid = c.grid
  if grid then
    -- Only the caller knows the zone, and it guessed the time. If it guessed wrong, tell it the time alone.
    if now < grid.from or now >= grid.till then return { now } end
    c.windowEnds = now < grid.first and grid.first or now + grid.step - (now - grid.first) % grid.step
  end
end

local texts = input.strings and call('MGET', unpack(KEYS)) or {}
local states, savers, reply, length = {}, {}, { now, 0 }, 2

local function load(algorithm, k)
  local s = algorithm.load(KEYS[k], texts[k])
  if not s then
    reply[2] = reply[2] + 1
    call('DEL', KEYS[k])
    s = algorithm.load(KEYS[k], false)
  end
  states[k], savers[k] = s, algorithm.save
  return s
end

local function answer(at, s, c, commit)
  local decide = c.algorithm.decide
  local allowed, remaining, delay, resetAfter = decide(s, c, c.cost, commit)
  if commit and allowed and remaining == 0 and not c.queued then
    local _, _, untilNext = decide(s, c, 1, false)
    delay = untilNext
  end
  reply[at + 1], reply[at + 2], reply[at + 3] = remaining * 4 + (allowed and ALLOWED or 0), delay, resetAfter
  return allowed, remaining, delay, resetAfter
end

local checks, calls = input.checks, input.calls

local function decideTogether(first, last)
  local refused, at = {}, length
  for i = first, last, 2 do
    local c, k = checks[calls[i]], calls[i + 1]
    local allowed, remaining, delay, resetAfter = answer(length, states[k] or load(c.algorithm, k), c, false)
    if c.ban then
      local banned
      banned, allowed, remaining, delay, resetAfter =
        algorithms.ban.enforce(states[k + 1] or load(algorithms.ban, k + 1), c, allowed, remaining, delay, resetAfter)
      if banned then reply[length + 1], reply[length + 2], reply[length + 3] = BANNED, delay, resetAfter end
    end
    if not allowed then refused[c.trial] = true end
    length = length + 3
  end
  for i = first, last, 2 do
    local c = checks[calls[i]]
    if c.charges and not refused[0] and not refused[c.trial] then answer(at, states[calls[i + 1]], c, true) end
    at = at + 3
  end
end

local function settle(c, k)
  local s = states[k] or load(c.algorithm, k)
  if c.cost ~= 0 then c.algorithm.settle(s, c) end
  if c.ban and c.mayBan then algorithms.ban.strike(states[k + 1] or load(algorithms.ban, k + 1), c, s) end
end

local function reset(c, k)
  for j = c.algorithm.heldThroughReset and k + 1 or k, k + 1 do
    call('DEL', KEYS[j])
    states[j], texts[j] = nil, false
  end
end

local i, total = 1, #calls
while i <= total do
  local last = i + 2 * calls[i]
  local c = checks[calls[i + 1]]
  if c.op == 'decide' and last == i + 2 and not c.ban then
    local k = calls[last]
    answer(length, states[k] or load(c.algorithm, k), c, c.charges)
    length = length + 3
  elseif c.op == 'decide' then
    decideTogether(i + 1, last)
  else
    for j = i + 1, last, 2 do (c.op == 'settle' and settle or reset)(checks[calls[j]], calls[j + 1]) end
  end
  i = last + 1
end

-- Deletions come last, because a full Redis stops only a script that has not written yet.
local emptied = {}
for k = 1, #KEYS do
  local s = states[k]
  if s and s.dirty then
    if s.ends > now then savers[k](s) else emptied[#emptied + 1] = KEYS[k] end
  end
end
if #emptied > 0 then call('DEL', unpack(emptied)) end
return reply
