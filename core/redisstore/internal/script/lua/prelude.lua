-- One run decides a batch of calls. source.go puts its script together: this file, state.lua, the other
-- parts that the batch uses, and last row.lua or batch.lua. The arithmetic mirrors core/internal/algo,
-- which explains it. Times are in microseconds.
--
-- source.go writes the value of each local that is named in capitals where it is used, and for row.lua
-- it cuts an algorithm's files at the comment which says that a row needs nothing below.
--
-- An algorithm is these functions:
--   load(state, key, text, check)        -> false if what is stored makes no sense; state may be a used one
--   decide(state, check, cost, commit)   -> allowed, remaining, delay, resetAfter
--   save(state)                          -> the text to store; a sorted set writes itself
--   settle(state, check)
-- A state has ends, which is not after now if it is empty; stored, the end that its text gave; and dirty.
--
-- Numbers are doubles, exact to 2^53. Lua's own conversions keep 14 digits, and some Redis versions
-- write arguments with an exponent, so every number that is stored or passed goes through format.

local EXACT = 2 ^ 53
local MAX_USED = 2 ^ 50
local HORIZON = 100 * 365 * 86400 * 1e6
local EXPIRY_STEP = 8e6

local call, format, match = redis.call, string.format, string.match

local input = cjson.decode(ARGV[1])
local now = input.now
if not now then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- A key expires at the end of the step in which its state ends, so most writes can leave its expiry alone.
-- That is on Redis's clock. If callers decide on their own, one that is behind needs the key for longer.
local function lifetime(ends)
  return format('%d', math.ceil((ends - ends % EXPIRY_STEP + EXPIRY_STEP - now) / 1e6) + (input.now and 60 or 1))
end
