-- One run of a script decides a batch of calls. source.go joins the files that the batch needs: this one,
-- state.lua, the files of each algorithm, and then single.lua or batch.lua. The arithmetic is the same as
-- in core/internal/algo, which explains it. Times are in microseconds.
--
-- An algorithm defines these functions. The last is in a file of its own, which single.lua does not need.
--   load(state, key, text, check)       -> false if the stored value is invalid. The state may be reused.
--   decide(state, check, cost, commit, longestWait)
--                                       -> allowed, capacity - used, delay, resetAfter
--   save(state)                         -> the text to store, or nothing if it has written a sorted set
--   settle(state, check)                -> true if a refund gave back a turn
-- With longestWait, decide ignores the check's wait budget.
--
-- Every state has these fields:
--   ends        when it stops counting, which is not after now if it is empty
--   storedEnds  the value of ends in the stored text
--   dirty       whether it must be saved
--
-- Numbers are doubles, exact to 2^53. Lua's own conversions keep 14 digits, and some Redis versions
-- write arguments with an exponent, so every number that is stored or passed goes through format.

local MAX_EXACT, MAX_USED, MAX_DRAIN_TIME = 2 ^ 53, 2 ^ 50, 100 * 365 * 86400 * 1e6
local EXPIRY_STEP = 8e6

local KEYS, call, format, match = KEYS, redis.call, string.format, string.match -- locals are faster than globals

local input = cjson.decode(ARGV[1])
local now = input.now
if not now then
  local time = call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- A key expires at the end of the step in which its state ends, so most writes need not change its expiry.
-- Expiry follows Redis's clock. If callers use their own clocks, one that is behind needs the key for longer.
local function secondsToLive(ends)
  return format('%d', math.ceil((ends - ends % EXPIRY_STEP + EXPIRY_STEP - now) / 1e6) + (input.now and 60 or 1))
end
