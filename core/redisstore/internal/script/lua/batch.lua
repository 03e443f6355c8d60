-- Any other batch. input.checks lists the distinct checks. A ban's key follows its count's in KEYS.
-- input.calls is a flat list of these, where check and key are places in those two:
--   n, check, key, check, key...   one call of n checks
--   -n, check, key                 a crowd of n
--   0, check, first key, last key  a row: a take of one check on each of these keys, which nothing else uses

local checks, calls = input.checks, input.calls
for _, c in ipairs(checks) do c.algorithm = algorithms[c.algorithm] end

local states, savers, length = {}, {}, 2

local function load(algorithm, k, c)
  states[k], savers[k] = read(algorithm.load, k, c), algorithm.save
  return states[k]
end

local function decideTogether(first, last)
  local refused, at = {}, length
  for i = first, last, 2 do
    local c, k = checks[calls[i]], calls[i + 1]
    local allowed, remaining, delay, resetAfter = answer(length, c.algorithm.decide, states[k] or load(c.algorithm, k, c), c, c.cost, false)
    if c.ban then
      local banned
      banned, allowed, remaining, delay, resetAfter =
        algorithms.ban.enforce(states[k + 1] or load(algorithms.ban, k + 1), c, allowed, remaining, delay, resetAfter)
      if banned then reply[length + 1], reply[length + 2], reply[length + 3] = remaining * 4 + BANNED, delay, resetAfter end
    end
    if not allowed then refused[c.trial] = true end
    length = length + c.width
  end
  for i = first, last, 2 do
    local c = checks[calls[i]]
    if c.charges and not refused[0] and not refused[c.trial] then answer(at, c.algorithm.decide, states[calls[i + 1]], c, c.cost, true) end
    at = at + c.width
  end
end

local function decideRow(c, first, last)
  local algorithm, s = c.algorithm, nil
  for k = first, last do
    s = read(algorithm.load, k, c, s)
    if answer(length, algorithm.decide, s, c, c.cost, true) then store(s, KEYS[k], texts[k], algorithm.save(s)) end
    length = length + c.width
  end
end

local function settle(c, k)
  local s = states[k] or load(c.algorithm, k, c)
  local returned = c.cost ~= 0 and c.algorithm.settle(s, c)
  if c.queued and c.cost < 0 then reply[length + 1], length = returned and 1 or 0, length + 1 end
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
    answerCrowd(length, c.algorithm.decide, states[calls[last]] or load(c.algorithm, calls[last], c), c, -size)
    length = length + 1 + 2 * c.width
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
    store(s, KEYS[k], texts[k], savers[k](s))
  elseif s.dirty then
    emptied[#emptied + 1] = KEYS[k]
  end
end
if #emptied > 0 then call('DEL', unpack(emptied)) end
return reply
