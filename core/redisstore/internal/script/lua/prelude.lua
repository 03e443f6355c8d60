-- One run decides a batch of calls. It is this file, the algorithms that the batch uses, and main.lua.
-- The arithmetic mirrors core/internal/algo, which explains it. Times are in microseconds.
--
-- An algorithm is a table of:
--   load(state, key, text, check)        -> false if what is stored makes no sense; state may be a used one
--   decide(state, check, cost, commit)   -> allowed, remaining, delay, resetAfter
--   settle(state, check)
--   save(state)                          -> the text to store; a sorted set writes itself
-- A state has ends, which is not after now if it is empty; stored, the end that its text gave; and dirty.
--
-- Numbers are doubles, exact to 2^53. Lua's own conversions keep 14 digits, and some Redis versions
-- write arguments with an exponent, so every number that is stored or passed goes through format.

local call, format, match, floor, ceil, tonumber = redis.call, string.format, string.match, math.floor, math.ceil, tonumber
local EXACT, MAX_USED, HORIZON = 2 ^ 53, 2 ^ 50, 100 * 365 * 86400 * 1e6

local input = cjson.decode(ARGV[1])
local now = input.now
if not now then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

local algorithms = {}

-- Five fields make room for eight, which spares the algorithms' own the growing.
local function newState() return { ends = now, stored = 0, dirty = false, used = 0, count = 0 } end

-- A key expires at the end of the 8 s in which its state ends, so most writes can leave its expiry alone.
local EXPIRY_STEP = 8e6
local function lifetime(ends)
  return format('%d', ceil((ends - ends % EXPIRY_STEP + EXPIRY_STEP - now) / 1e6) + input.grace)
end
