-- One run decides a batch of calls. It is this file, the algorithms that the batch uses, and main.lua.
-- The arithmetic mirrors core/internal/algo, which explains it. Times are in microseconds.
--
-- An algorithm is a table of:
--   load(key, text)                      -> the state, or nil if what is stored makes no sense
--   decide(state, check, cost, commit)   -> allowed, remaining, delay, resetAfter
--   settle(state, check)
--   save(state)                          called if state.dirty; a state with nothing in it is not saved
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

local lifetimes = {} -- by negative keys, or miniredis's Lua would make an array that long
local function lifetime(ends)
  local seconds = ceil((ends - now) / 1e6) + input.grace
  local text = lifetimes[-seconds]
  if not text then
    text = format('%d', seconds)
    lifetimes[-seconds] = text
  end
  return text
end
