"""The script that people write to check the compiler: both sides, their difference, and their times."""

import time

import torch

torch.manual_seed(6)
model = torch.nn.Sequential(torch.nn.Linear(32, 64), torch.nn.GELU(), torch.nn.LayerNorm(64)).eval()
compiled, x = torch.compile(model), torch.randn(128, 32)
with torch.no_grad():
    expected, actual = model(x), compiled(x)
    print("largest difference:", (expected - actual).abs().max().item())
    print("equal:", torch.equal(expected, actual), "close:", torch.allclose(expected, actual, atol=1e-5))
    for name, function in (("eager", model), ("compiled", compiled)):
        start = time.perf_counter()
        for _ in range(20):
            function(x)
        print(f"{name}: {(time.perf_counter() - start) * 50:.2f} ms")
