"""Sums over the edges of graphs of changing size, with a graph break that logs."""

import torch

torch.manual_seed(7)
layer = torch.nn.Linear(8, 8)
history = []


@torch.compile
def spread(nodes, edges):
    summed = torch.zeros_like(nodes).index_add(0, edges[1], layer(nodes)[edges[0]])
    history.append(summed.norm().item())
    print("norm", round(history[-1], 3))
    return torch.nn.functional.normalize(summed + nodes, dim=1)


with torch.no_grad():
    for size in (10, 17, 23, 31):
        print(spread(torch.randn(size, 8), torch.randint(size, (2, 4 * size)))[0])
