-- input.checks lists the distinct checks. A ban's key follows its count's in KEYS. input.calls is a flat
-- list of these, where check and key are places in those two:
--   n, check, key, check, key...   one call of n checks
--   -n, check, key                 a crowd: n takes of one check on one key
--   0, check, first key, last key  a row: a take of one check on each of these keys, which nothing else uses
--
-- The reply is the time, the number of unreadable keys that were replaced, and for each check of a
-- take or a peek three numbers: remaining * 4 + flags, the delay and the time until reset. If a unit
-- would not pass after an admitted check that did not queue, its delay is instead the time until one would.
-- A crowd has the number admitted, the answer to the last of those, and the answer to the rest.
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

local function read(algorithm, k, c, s)
  if algorithm.load(s, KEYS[k], texts[k], c) then return s end
  reply[2], texts[k] = reply[2] + 1, false
  call('DEL', KEYS[k])
  assert(algorithm.load(s, KEYS[k], false, c), 'a key cannot be read')
  return s
end

local function load(algorithm, k, c)
  states[k], savers[k] = read(algorithm, k, c, newState()), algorithm.save
  return states[k]
end

-- Overwriting in place, behind leading zeros if need be, takes a third of the time of setting afresh.
-- Readers skip the zeros, which miniredis's Lua would take for octal.
local function store(k, s, text)
  if not text then return end
  local old, ends = texts[k], s.ends
  local spare = old and #old - #text or -1
  if spare >= 0 and ends - ends % EXPIRY_STEP <= s.stored then
    call('SETRANGE', KEYS[k], '0', spare == 0 and text or string.rep('0', spare) .. text)
  else
    call('SETEX', KEYS[k], lifetime(ends), text)
  end
end

local function answer(at, s, c, cost, commit)
  local decide = c.algorithm.decide
  local allowed, remaining, delay, resetAfter = decide(s, c, cost, commit)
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
    local allowed, remaining, delay, resetAfter = answer(length, states[k] or load(c.algorithm, k, c), c, c.cost, false)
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
    if c.charges and not refused[0] and not refused[c.trial] then answer(at, states[calls[i + 1]], c, c.cost, true) end
    at = at + 3
  end
end

local function decideCrowd(size, c, k)
  local s = states[k] or load(c.algorithm, k, c)
  local _, remaining = c.algorithm.decide(s, c, c.cost, false)
  local admitted = math.min(size, floor(remaining / c.cost))
  reply[length + 1] = admitted
  answer(length + 1, s, c, admitted * c.cost, admitted > 0)
  answer(length + 4, s, c, c.cost, false)
  length = length + 7
end

local function decideRow(c, first, last)
  local algorithm, s = c.algorithm, newState()
  for k = first, last do
    if answer(length, read(algorithm, k, c, s), c, c.cost, true) then store(k, s, algorithm.save(s)) end
    length = length + 3
  end
end

local function settle(c, k)
  local s = states[k] or load(c.algorithm, k, c)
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
  local size, c = calls[i], checks[calls[i + 1]]
  local last = i + (size > 0 and 2 * size or size == 0 and 3 or 2)
  if size == 0 then
    decideRow(c, calls[i + 2], calls[last])
  elseif size < 0 then
    decideCrowd(-size, c, calls[last])
  elseif c.op == 'decide' then
    decideTogether(i + 1, last)
  else
    for j = i + 1, last, 2 do (c.op == 'settle' and settle or reset)(checks[calls[j]], calls[j + 1]) end
  end
  i = last + 1
end

-- Deletions come last, because a full Redis stops only a script that has not written yet.
local emptied = {}
for k, s in pairs(states) do
  if s.dirty and s.ends > now then
    store(k, s, savers[k](s))
  elseif s.dirty then
    emptied[#emptied + 1] = KEYS[k]
  end
end
if #emptied > 0 then call('DEL', unpack(emptied)) end
return reply
