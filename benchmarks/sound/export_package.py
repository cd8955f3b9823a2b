"""An attention block built by AOTInductor for any length, and checked by the script itself."""

import torch

torch.manual_seed(11)
model = torch.nn.TransformerEncoderLayer(16, 2, 32, batch_first=True).eval()
program = torch.export.export(model, (torch.randn(2, 9, 16),), dynamic_shapes=({1: torch.export.Dim.AUTO},))
path = torch._inductor.aoti_compile_and_package(program, package_path="encoder.pt2")
runner = torch._inductor.aoti_load_package(path)
for length in (4, 9, 30):
    x = torch.randn(2, length, 16)
    torch.testing.assert_close(runner(x), model(x), atol=1e-4, rtol=1e-4)
    print(runner(x).numpy().std())
