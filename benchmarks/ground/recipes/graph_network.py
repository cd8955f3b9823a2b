"""A gated graph network, on graphs whose numbers of nodes and edges change from step to step."""

import torch
import torch.nn.functional as F
from settings import args, autocast, dtype, results
from torch import Tensor, nn


class Network(nn.Module):
    def __init__(self, width: int = 24) -> None:
        super().__init__()
        self.send, self.attend = nn.Linear(width, width), nn.Linear(2 * width, 1)
        self.update, self.read = nn.GRUCell(width, width), nn.Linear(width, 4)

    def forward(self, nodes: Tensor, source: Tensor, target: Tensor) -> Tensor:
        weights = F.leaky_relu(self.attend(torch.cat([nodes[source], nodes[target]], -1)), 0.2).exp()
        messages = F.dropout(F.elu(self.send(nodes))[source] * weights, args.dropout).to(nodes.dtype)
        total = nodes.new_ones(len(nodes), 1).index_add(0, target, weights.to(nodes.dtype))
        received = torch.zeros_like(nodes).index_add(0, target, messages) / total
        return self.read(F.normalize(self.update(received, nodes), dim=-1))


model = Network().to(dtype)
compiled = torch.compile(model, dynamic=True)
optimiser = torch.optim.Adam(model.parameters(), lr=1e-3)
for count in (37, 52, 41, 66) * (args.steps // 4 or 1):
    nodes, edges = torch.randn(count, 24).to(dtype), torch.randint(count, (2, 3 * count))
    with autocast():
        scores = compiled(nodes, edges[0].clone(), edges[1].clone())
    loss = F.binary_cross_entropy_with_logits(scores.to(dtype), (nodes[:, :4] > 0).to(dtype))
    loss.backward()
    optimiser.step()
    optimiser.zero_grad()
    results.append(scores.detach())
    print(count, f"{loss.item():.4f}")
