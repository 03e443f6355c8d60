-- The usual batch: input is a single check, which is taken once on each key. input.merged lists the keys
-- that have more takes than one, in order: the key's index in KEYS, and then the number of takes.

local s
local cost, merged, nextMerged = input.cost, input.merged, 1
for k = 1, #KEYS do
  s = read(load, k, input, s)
  if merged and merged[nextMerged] == k then
    answerMerged(decide, s, input, merged[nextMerged + 1])
    nextMerged = nextMerged + 2
  else
    answer(decide, s, input, cost, true)
  end
  if s.dirty then write(s, k, save(s)) end
  s.dirty = false
end
return reply
