-- Any other batch. input.checks lists the distinct checks. In KEYS, a ban's key follows its count's key.
-- input.calls is a flat list of these, where check and key are indexes into those two lists:
--   n, check, key, check, key...   one call of n checks
--   -n, check, key                 n merged takes
--
-- The answer to a check with a ban ends with the time until the ban lifts. A settlement is answered as a
-- peek of one unit would be, and that answer starts with 1 if it gave back a turn, and otherwise 0.

local checks, calls, bans = input.checks, input.calls, algorithms.ban
for _, c in ipairs(checks) do c.algorithm = algorithms[c.algorithm] end

local states, savers = {}, {}

local function stateOf(algorithm, k, c)
  if not states[k] then states[k], savers[k] = read(algorithm.load, k, c), algorithm.save end
  return states[k]
end

local function answerWithBan(c, k, cost, commit)
  answer(c.algorithm.decide, stateOf(c.algorithm, k, c), c, cost, commit)
  if c.ban then reply[length + 1], length = math.max(stateOf(bans, k + 1, bans).used - now, 0), length + 1 end
end

local function decideTogether(first, last)
  local refused = {}
  if first + 1 < last or checks[calls[first]].ban then -- otherwise only its own count can refuse the check
    for i = first, last, 2 do
      local c, k = checks[calls[i]], calls[i + 1]
      local allowed, _, delay = c.algorithm.decide(stateOf(c.algorithm, k, c), c, c.cost, false)
      if c.ban and bans.enforce(stateOf(bans, k + 1, bans), c, allowed, delay) then allowed = false end
      if not allowed then refused[c.dryRunGroup] = true end
    end
  end
  for i = first, last, 2 do
    local c = checks[calls[i]]
    answerWithBan(c, calls[i + 1], c.cost, c.charges and not refused[0] and not refused[c.dryRunGroup])
  end
end

local function settle(c, k)
  local s = stateOf(c.algorithm, k, c)
  local returned = c.cost ~= 0 and c.algorithm.settle(s, c)
  if c.mayBan then bans.banIfExhausted(stateOf(bans, k + 1, bans), c, s) end
  reply[length + 1], length = returned and c.queued and 1 or 0, length + 1
  answerWithBan(c, k, 1, false)
end

local function reset(c, k)
  for j = c.algorithm == algorithms.permits and k + 1 or k, k + 1 do -- permits that are held stay held
    call('UNLINK', KEYS[j])
    states[j], texts[j] = nil, false
  end
end

local i, total = 1, #calls
while i <= total do
  local size, c = calls[i], checks[calls[i + 1]]
  local last = i + 2 * math.max(size, 1)
  if size < 0 then
    answerMerged(c.algorithm.decide, stateOf(c.algorithm, calls[last], c), c, -size)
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
    write(s, k, savers[k](s))
  elseif s.dirty then
    emptied[#emptied + 1] = KEYS[k]
  end
end
if #emptied > 0 then call('UNLINK', unpack(emptied)) end
return reply
