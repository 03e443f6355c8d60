-- The reply starts with the time and the number of invalid keys that were replaced. Then each check,
-- except in a reset, has an answer:
--   (capacity - used) * 2, plus 1 if it is allowed
--   the delay; after a charge that left nothing and had no queue, the time until one unit would pass
--   the time until the quota is full again
--   only if the check wants it, the time until the quota grows
-- batch.lua and merged.lua add to this.
local reply, length = { now, 0, nil, nil, nil }, 2 -- with room for one answer
local texts = call('MGET', unpack(KEYS))

-- Returns the state of KEYS[k], in s if that is given. An invalid key is deleted and starts from zero.
local function read(load, k, c, s)
  -- Five fields make room for eight, so the table does not grow when an algorithm adds its own.
  s = s or { ends = now, storedEnds = 0, dirty = false, used = 0, expiresIn = false }
  if not load(s, KEYS[k], texts[k], c) then
    reply[2], texts[k] = reply[2] + 1, false
    call('DEL', KEYS[k])
    assert(load(s, KEYS[k], false, c), 'a key cannot be read')
  end
  -- A window that ends well over a period from now was written on a clock that was ahead. Its key is
  -- made to expire within one period. Its value stays, so setting the clock back gives no extra quota.
  -- A settlement is left out, because a pause is settled with a shorter period than it is read with.
  s.expiresIn = false
  if c.period and s.ends > now + c.period + 1e6 and c.op ~= 'settle' then
    s.expiresIn = call('PTTL', KEYS[k]) * 1e3 + 1e3
    if s.expiresIn <= 0 or s.expiresIn > c.period then
      s.expiresIn = c.period
      call('PEXPIRE', KEYS[k], format('%d', math.max(math.floor(c.period / 1e3) - 1, 1)))
    end
  end
  return s
end

-- Overwriting in place, with leading zeros if the text is shorter, takes a third of the time of SETEX.
-- Readers skip the zeros, which miniredis's Lua would read as octal.
local function write(s, k, text)
  if text then
    local old, ends = texts[k], s.ends
    local spare = old and #old - #text or -1
    if spare >= 0 and ends - ends % EXPIRY_STEP <= s.storedEnds then
      call('SETRANGE', KEYS[k], '0', spare == 0 and text or string.rep('0', spare) .. text)
    else
      call('SETEX', KEYS[k], secondsToLive(ends), text)
    end
  end
  if s.expiresIn then call('PEXPIRE', KEYS[k], format('%d', math.max(math.floor(s.expiresIn / 1e3) - 1, 1))) end
end

-- Decides a check, and adds its answer to the reply.
local function answer(decide, s, c, cost, commit)
  local allowed, left, delay, resetAfter = decide(s, c, cost, commit)
  local at, _ = length, nil
  if left == 0 and commit and allowed and not c.queued then _, _, delay = decide(s, c, 1, false) end
  reply[at + 1], reply[at + 2], reply[at + 3], length = left * 2 + (allowed and 1 or 0), delay, resetAfter, at + 3
  if c.wantsRefill then
    _, _, reply[at + 4] = decide(s, c, math.min(math.max(left, 0) + 1, c.capacity), false, true)
    length = at + 4
  end
  if s.expiresIn then
    if commit and allowed then s.expiresIn = c.period end
    for i = at + 2, length do reply[i] = math.min(reply[i], s.expiresIn) end
  end
end
