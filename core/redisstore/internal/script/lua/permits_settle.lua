-- A negative cost ends the lease, and a positive one renews it. An expired lease is not renewed.
local function settle(s, c)
  local lease = format('%d %d', c.receipt, math.abs(c.cost))
  if (tonumber(call('ZSCORE', s.key, lease)) or 0) <= now then return end
  if c.cost > 0 then return hold(s, c, c.cost, 0) end
  s.released = s.released or {}
  s.released[#s.released + 1] = lease
  change(s, c, c.cost)
end
