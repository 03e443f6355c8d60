-- A crowd is many takes of one check on one key. Its reply is the number admitted, the answer to
-- the last of those, and the answer to the rest.
local function answerCrowd(at, decide, s, c, size)
  local _, remaining = decide(s, c, c.cost, false)
  local admitted = math.min(size, math.floor(math.max(remaining, 0) / c.cost))
  reply[at + 1] = admitted
  answer(at + 1, decide, s, c, admitted * c.cost, admitted > 0)
  answer(at + 1 + c.width, decide, s, c, c.cost, false)
  return admitted > 0
end
