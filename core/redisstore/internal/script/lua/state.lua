-- The reply is the time, the number of unreadable keys that were replaced, and for each check of a
-- take or a peek three numbers: (capacity - used) * 4 + flags, the delay and the time until reset. A
-- check that wants the time until its quota grows has a fourth, and a refund of a turn has one. If a unit
-- would not pass after an admitted check that did not queue, its delay is instead the time until one would.
local ALLOWED = 1
local BANNED = 2

local reply = { now, 0, nil, nil, nil } -- with room for one answer
local texts = READS_STRINGS and call('MGET', unpack(KEYS)) or {} -- source.go defines it

-- Returns the state of KEYS[k], in s if that is given. A key that makes no sense is started afresh.
local function read(load, k, c, s)
  -- Five fields make room for eight, which spares the algorithms' own the growing.
  s = s or { ends = now, stored = 0, dirty = false, used = 0, count = 0 }
  if load(s, KEYS[k], texts[k], c) then return s end
  reply[2], texts[k] = reply[2] + 1, false
  call('DEL', KEYS[k])
  assert(load(s, KEYS[k], false, c), 'a key cannot be read')
  return s
end

-- Overwriting in place, behind leading zeros if need be, takes a third of the time of setting afresh.
-- Readers skip the zeros, which miniredis's Lua would take for octal.
local function store(s, key, old, text)
  if not text then return end
  local spare, ends = old and #old - #text or -1, s.ends
  if spare >= 0 and ends - ends % EXPIRY_STEP <= s.stored then
    call('SETRANGE', key, '0', spare == 0 and text or string.rep('0', spare) .. text)
  else
    call('SETEX', key, lifetime(ends), text)
  end
end

local function answer(at, decide, s, c, cost, commit)
  local allowed, remaining, delay, resetAfter = decide(s, c, cost, commit)
  if remaining == 0 and commit and allowed and not c.queued then
    local _, _, untilNext = decide(s, c, 1, false)
    delay = untilNext
  end
  reply[at + 1], reply[at + 2], reply[at + 3] = remaining * 4 + (allowed and ALLOWED or 0), delay, resetAfter
  if c.width == 4 then
    local _, _, refill = decide(s, c, math.min(math.max(remaining, 0) + 1, c.capacity), false, true)
    reply[at + 4] = refill
  end
  return allowed, remaining, delay, resetAfter
end
