"""Runs a recipe, and saves its outputs, gradients and state: `observe.py FILE MODE RECIPE ARGS`.

The modes are `eager`, `compiled`, `covered` and `timed`.
"""

import gc
import os
import runpy
import sys
from pathlib import Path
from typing import Any

import torch
import torch._inductor.compile_fx

_BIG = (64, 96)
_YOUNG_OBJECTS = 200_000
"""With Python's 700, the garbage collector takes a third of the run."""


def _without_compiling() -> None:
    torch._dynamo.config.disable = True
    exported = []
    torch.export.export = lambda module, *_, **__: exported.append(module)
    torch._inductor.aoti_compile_and_package = lambda *_, **__: ""
    torch._inductor.aoti_load_package = lambda _: exported[-1]


def _masks() -> torch.Tensor:
    """Of two dropouts in each of two calls."""
    drop = torch.compile(lambda x: torch.stack([torch.dropout(x, 0.5, True), torch.dropout(x, 0.5, True)]))
    torch.manual_seed(0)
    return torch.stack([drop(torch.ones(_BIG)), drop(torch.ones(_BIG))]) != 0


def _gradients_kept(seen: dict[str, Any]) -> None:
    """A compiled optimiser registers its parameters again, and every mode must number the gradients alike."""
    real, parameters = torch.Tensor.backward, []

    def backward(loss: torch.Tensor, *args: Any, **kwargs: Any) -> None:
        real(loss, *args, **kwargs)
        gradients = (part for part in dict.fromkeys(parameters) if part.grad is not None)
        seen.update({f"gradient {len(seen) + number}": part.grad.clone() for number, part in enumerate(gradients)})

    torch.nn.modules.module.register_module_parameter_registration_hook(lambda _, __, part: parameters.append(part))
    torch.Tensor.backward = backward


def main(file: str, mode: str, recipe: str, *words: str) -> None:
    seen: dict[str, Any] = {}
    _gradients_kept(seen)
    if mode == "eager":
        _without_compiling()
    if mode == "covered":
        import coverage

        (tracer := coverage.Coverage(data_file=None, include=f"{Path(torch.__file__).parent}/*")).start()
    if mode == "timed":
        steps = runpy.run_path(str(Path(__file__).with_name("steps.py")))
        calls = steps["recorded"]()
    sys.argv, sys.path[0] = [recipe, *words], str(Path(recipe).parent)
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    names = runpy.run_path(recipe, run_name="__main__")
    seen |= {f"output {number}": value for number, value in enumerate(names.get("results", ()))}
    seen |= names["model"].state_dict()
    seen = {name: value.clone() for name, value in seen.items()}
    step = steps["relative_time"](calls) if mode == "timed" else None
    found = {"tensors": seen, "step": step, "graphs": torch._dynamo.utils.counters["stats"]["unique_graphs"]}
    found["masks"] = _masks() if names.get("args") and names["args"].dropout else None
    if mode == "covered":
        tracer.stop()
        data, top = tracer.get_data(), Path(torch.__file__).parent
        found["covered"] = {str(Path(path).relative_to(top)): data.lines(path) for path in data.measured_files()}
    torch.save(found, file)
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
