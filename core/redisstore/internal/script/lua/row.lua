-- The usual batch: input is one check, to be taken once on each key. input.crowds lists the keys that
-- have more takes than one, in order: the key's place in KEYS, and then how many.

local s
local keys, cost, crowds, nextCrowd, length = KEYS, input.cost, input.crowds, 1, 2
for k = 1, #keys do
  local charged
  s = read(load, k, input, s)
  if crowds and crowds[nextCrowd] == k then
    charged, length, nextCrowd = answerCrowd(length, decide, s, input, crowds[nextCrowd + 1]), length + 1 + 2 * input.width, nextCrowd + 2
  else
    charged, length = answer(length, decide, s, input, cost, true), length + input.width
  end
  if charged then store(s, keys[k], texts[k], save(s)) end
end
return reply
