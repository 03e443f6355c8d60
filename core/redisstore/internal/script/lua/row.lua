-- The usual batch: input is one check, to be taken once on each key. input.crowds lists the keys that
-- have more takes than one, in order: the key's place in KEYS, and then how many.

-- Five fields make room for eight, which spares the algorithms' own the growing.
local s = { ends = now, stored = 0, dirty = false, used = 0, count = 0 }
local keys, cost, crowds, nextCrowd, length = KEYS, input.cost, input.crowds, 1, 2
for k = 1, #keys do
  local key, charged = keys[k], nil
  if not load(s, key, texts[k], input) then replace(load, s, k, input) end
  if crowds and crowds[nextCrowd] == k then
    charged, length, nextCrowd = answerCrowd(length, decide, s, input, crowds[nextCrowd + 1]), length + 7, nextCrowd + 2
  else
    charged, length = answer(length, decide, s, input, cost, true), length + 3
  end
  if charged then store(s, key, texts[k], save(s)) end
end
return reply
