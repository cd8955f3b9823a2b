"""Scripts whose faults are planted by small backends, which need no C++ compiler."""

import textwrap

MODEL = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second = torch.nn.Linear(6, 10), torch.nn.Linear(10, 3)
        self.register_buffer("seen", torch.zeros(10))

    def forward(self, x):
        h = self.first(x).tanh()
        self.seen.add_(h.detach().mean(0))
        h = torch.erf(h * 2) + h.cumsum(-1)
        return self.second(h.relu()).softmax(-1)


net = Net()
compiled = torch.compile(net, backend=backend)
optimiser = torch.optim.SGD(net.parameters(), lr=0.1)
for step in range(STEPS):
    loss = compiled(torch.randn(12, 6))[:, 0].mean()
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
"""


def training(backend, steps=3):
    return f"import torch\n\nSTEPS = {steps}\n{textwrap.dedent(backend)}\n{MODEL}"


def replacing(target, body):
    """A backend that swaps one op for `wrong(*args)`."""
    return f"""
    def wrong(*args):
        {body}

    def backend(graph, inputs):
        for node in graph.graph.nodes:
            if node.target == {target}:
                node.op, node.target = "call_function", wrong
        graph.recompile()
        return graph.forward
    """


SOUND = """
def backend(graph, inputs):
    return graph.forward
"""

TWO_FAULTS = """
def backend(graph, inputs):
    targets = [node.target for node in graph.graph.nodes]
    if "cumsum" in targets:
        raise ValueError(f"cannot scan in a graph of {len(targets)} nodes")
    if "tanh" in targets:
        raise ValueError("cannot squash")
    return graph.forward
"""

TWO_RANKS = """
import torch.distributed as dist


def step(x):
    total = x.sin()
    dist.all_reduce(total)
    rows, part = x.new_empty(8, 3), x.new_empty(4, 3)
    dist.all_gather_into_tensor(rows, total)
    dist.reduce_scatter_tensor(part, torch.erf(rows))
    return part


def main(rank):
    dist.init_process_group("gloo", init_method="file://" + __file__ + ".ranks", rank=rank, world_size=2)
    print(torch.compile(step, backend=backend, fullgraph=True)(torch.randn(4, 3)))
    dist.destroy_process_group()


if __name__ == "__main__":
    torch.multiprocessing.spawn(main, nprocs=2)
"""
