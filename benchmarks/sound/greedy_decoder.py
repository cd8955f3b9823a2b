"""Greedy decoding with a cache that is written in place."""

import torch

torch.manual_seed(3)
table, mix = torch.randn(50, 16), torch.randn(16, 48) / 4
keys, values = torch.zeros(40, 16), torch.zeros(40, 16)


@torch.compile
def step(token, position):
    q, k, v = (table[token] @ mix).chunk(3, -1)
    keys[position], values[position] = k, v
    scores = (q @ keys.T).masked_fill(torch.arange(40) > position, float("-inf"))
    return ((scores.softmax(-1) @ values + q) @ table.T).argmax(-1)


tokens = [torch.tensor([1])]
for position in range(40):
    tokens.append(step(tokens[-1], torch.tensor([position])))
print("".join(chr(65 + int(token)) for token in tokens))
