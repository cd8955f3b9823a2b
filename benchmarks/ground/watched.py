"""Runs a recipe for many steps, watched or not, with a mutant that takes over at one of them.

Each graph is compiled twice, by the whole torch and by the mutant. The watch sits above the switch between the two.
It prints one line of JSON.
"""

import argparse
import copy
import hashlib
import json
import os
import runpy
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, NoReturn

import psutil
import torch
import torch._functorch.config

import torchrepro_watch
from benchmarks.ground.mutants import Mutant
from benchmarks.ground.screen import put_in

_WARM = 10
_SETTLED = 500
"""The step from which memory should be flat."""


class Run:
    def __init__(self, mutant: Mutant | None, on: int, out: str | None, overhead: float) -> None:
        self._mutant, self._on = mutant, on
        self._runs: Counter[int] = Counter()
        self._step = self._settled_bytes = 0
        self._began = 0.0
        self._real = torch._TorchCompileInductorWrapper.__call__
        torch._TorchCompileInductorWrapper.__call__ = lambda *args, **kwargs: self._compile(*args, **kwargs)
        self._watch = torchrepro_watch.watch(out, overhead) if out else None

    def _compile(self, backend: Any, module: Any, inputs: list[Any], **kwargs: Any) -> Any:
        held = {id(value): value for value in (*module.parameters(), *module.buffers())}
        twin = copy.deepcopy(module, held) if self._mutant else None
        nodes = list(module.graph.nodes)
        whole = broken = self._real(backend, module, inputs, **kwargs)
        if self._mutant and twin:
            for name in ("_source_to_user_stacks", "_param_name_to_source"):
                setattr(twin, name, getattr(module, name, {}))
            for own, original in zip(twin.graph.nodes, nodes, strict=True):
                vars(own).update({name: value for name, value in vars(original).items() if "dynamo" in name})
            before = put_in(self._mutant)
            try:
                broken = self._real(backend, twin, inputs, **kwargs)
            finally:
                for function, code in before.items():
                    function.__code__ = code

        def run(*args: Any) -> Any:
            if sys._getframe(1).f_code.co_name in ("__call__", "_fn", "forward"):  # A check is no step.
                self._count(id(run))
            return (broken if self._step >= self._on else whole)(*args)

        return run

    def _count(self, graph: int) -> None:
        if self._watch and self._watch.captures:
            self.end()
        self._runs[graph] += 1
        self._step = max(self._step, self._runs[graph])
        if self._step == _WARM:
            self._began = time.process_time()
        if self._step == _SETTLED:
            self._settled_bytes = psutil.Process().memory_info().rss

    def end(self, model: Any = None) -> NoReturn:
        state = (
            [
                getattr(value, "_local_tensor", value).flatten().view(torch.uint8).numpy().tobytes()
                for value in model.parameters()
            ]
            if model
            else []
        )
        found = {
            "step": self._step,
            "ms a step": round(1e3 * (time.process_time() - self._began) / max(1, self._step - _WARM), 2),
            "captures": list(map(str, self._watch.captures)) if self._watch else [],
            "account": self._watch.account if self._watch else "",
            "state": hashlib.sha256(b"".join([*state, torch.get_rng_state().numpy().tobytes()])).hexdigest()[:16],
            "MiB grown": round((psutil.Process().memory_info().rss - self._settled_bytes) / 2**20, 1),
        }
        os.write(1, f"\n{json.dumps(found)}\n".encode())  # In one piece, beside another rank's.
        os._exit(0)


def _shard_what_is_compiled() -> None:
    """Each rank gets other data, since the recipe seeds before it compiles."""
    from torch.distributed.fsdp import fully_shard

    torch.distributed.init_process_group("gloo")
    mesh, real = torch.distributed.device_mesh.init_device_mesh("cpu", (2,)), torch.compile

    def compile_and_shard(model: Any, **arguments: Any) -> Any:
        if not isinstance(model, torch.nn.Module):
            return model
        model.forward = real(model.forward, **arguments)
        torch.manual_seed(torch.distributed.get_rank())
        return fully_shard(model, mesh=mesh)

    torch.compile = compile_and_shard


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe")
    parser.add_argument("--mutant", type=lambda text: Mutant(**json.loads(text)))
    parser.add_argument("--on", type=int, default=0)
    parser.add_argument("--captures", help="without it, the run is not watched")
    parser.add_argument("--overhead", type=float, default=0.03)
    given, words = parser.parse_known_args()
    time.perf_counter = time.process_time  # Other work on the machine must not buy the watch checks.
    if "RANK" in os.environ:
        _shard_what_is_compiled()
    torch._functorch.config.force_non_lazy_backward_lowering = True
    run = Run(given.mutant, given.on, given.captures, given.overhead)
    sys.argv, sys.path[0] = [given.recipe, *words], str(Path(given.recipe).parent)
    run.end(runpy.run_path(given.recipe, run_name="__main__")["model"].requires_grad_(False))


if __name__ == "__main__":
    main()
