"""Imported by the process that `screen.py` forks: loads the recipes' libraries, and compiles once."""

import gc
import importlib

gc.disable()
for _name in ("lightning", "peft", "transformers.trainer", "transformers.models.llama.modeling_llama"):
    importlib.import_module(_name)
torch = importlib.import_module("torch")
torch.set_num_threads(1)  # A fork of a process that has used OpenMP's threads hangs.
importlib.import_module("torch._inductor.config").compile_threads = 1  # Nor would it have a pool's threads.
torch.compile(lambda x: (x @ x).relu())(torch.ones(4, 4, requires_grad=True))
torch.compiler.reset()
gc.enable()
