-- Equal takes on one key are merged. Their reply is the number admitted, the answer to the last of
-- those, and the answer to the rest.
local function answerMerged(decide, s, c, takes)
  local _, left = decide(s, c, c.cost, false)
  local admitted = math.min(takes, math.floor(math.max(left, 0) / c.cost))
  reply[length + 1], length = admitted, length + 1
  answer(decide, s, c, admitted * c.cost, admitted > 0)
  answer(decide, s, c, c.cost, false)
end
