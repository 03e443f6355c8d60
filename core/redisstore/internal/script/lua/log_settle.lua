local function findRun(s, time)
  return parseMember(call('ZRANGEBYSCORE', s.key, format('%d', time), '+inf', 'LIMIT', '0', '1')[1])
end

local function lastRun(s) return parseMember(call('ZRANGE', s.key, '-1', '-1')[1]) end
