"""Traces samples of torch's own operator, module and higher-order databases, prints each graph and runs the text.

The text must give the values and gradients that the graph gave. It needs `expecttest`.
"""

import argparse
import random
import sys
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.program import program_from
from torchrepro_minify.candidates.graph.render import GraphSketch
from torchrepro_minify.candidates.setup import Setup
from torchrepro_minify.probe.numerics.clones import clone_arguments
from torchrepro_minify.probe.printing.capture import Capture
from torchrepro_minify.probe.printing.tensors import Keeper

EQUAL, NOT_WHOLE = "equal", "not traced whole"
Sample = Callable[[], tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]]


def _of_an_op(info: Any, seed: int) -> Sample:
    def sample() -> Any:
        dtypes = info.supported_dtypes("cpu")
        dtype = torch.float32 if torch.float32 in dtypes else min(dtypes, key=str)
        needs_gradients = info.supports_autograd and dtype in info.supported_backward_dtypes("cpu")
        chosen = random.Random(seed).choice(list(info.sample_inputs("cpu", dtype, requires_grad=needs_gradients)))
        return info.op, (chosen.input, *chosen.args), chosen.kwargs

    return sample


def _of_a_module(info: Any, seed: int) -> Sample:
    def sample() -> Any:
        made = info.module_inputs_func(info, device="cpu", dtype=torch.float32, requires_grad=True, training=True)
        chosen = random.Random(seed).choice(made)
        module = info.module_cls(*chosen.constructor_input.args, **chosen.constructor_input.kwargs)
        return module, chosen.forward_input.args, chosen.forward_input.kwargs

    return sample


def samples(seed: int) -> Iterator[tuple[str, str, Sample]]:
    from torch.testing._internal.common_methods_invocations import op_db
    from torch.testing._internal.common_modules import module_db
    from torch.testing._internal.hop_db import hop_db

    for name, database in (("op_db", op_db), ("hop_db", hop_db)):
        yield from ((name, info.full_name, _of_an_op(info, seed)) for info in database)
    yield from (("module_db", info.name, _of_a_module(info, seed)) for info in module_db)


def _results(function: Callable[..., Any], arguments: list[Any]) -> tuple[list[Any], list[Any]]:
    """Unset memory is filled, so that it compares."""
    torch.manual_seed(0)
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        outputs = [value for value in torch.utils._pytree.tree_leaves(function(*arguments)) if value is not None]
        tracked = [y for y in outputs if getattr(y, "requires_grad", False) and y.layout == torch.strided]
        wanted = [x for x in arguments if getattr(x, "requires_grad", False)]
        try:
            found = torch.autograd.grad(
                tracked, wanted, [torch.randn(y.shape).to(y) for y in tracked], allow_unused=True
            )
        except (RuntimeError, ValueError):  # There is nothing to differentiate, or torch cannot.
            found = ()
        return outputs, [gradient for gradient in found if gradient is not None]
    finally:
        torch.use_deterministic_algorithms(False)


def round_trip(sample: Sample, folder: Path) -> str:
    """`EQUAL`, `NOT_WHOLE`, or the cause of a difference."""
    kept: dict[str, Any] = {}

    def backend(module: Any, _examples: Any) -> Callable[..., Any]:
        capture = Capture(module, {}, [])

        def run(*arguments: Any) -> Any:
            kept["graph"] = capture.describe(arguments, Keeper(str(folder)))
            kept["expected"] = _results(module.forward, clone_arguments(arguments, range(len(arguments))))
            return module(*arguments)

        return run

    torch.compiler.reset()
    try:
        function, args, kwargs = sample()
        torch.compile(lambda *a, **k: function(*a, **k), backend=backend, fullgraph=True)(*args, **kwargs)
    except Exception:
        return NOT_WHOLE
    if "expected" not in kept:
        return NOT_WHOLE
    if (graph := kept["graph"]) is None:
        return "an input is not a plain strided tensor"
    if graph.approximated:
        return f"cannot print {', '.join(dict.fromkeys(graph.approximated))}"
    names: dict[str, Any] = {"note": lambda *_: None}
    try:
        exec(GraphSketch(program_from(graph.faithful or graph, Setup()), DataStore(folder), final=True).noting(), names)
        actual = _results(names["fn"], next(names["calls"]()))
        torch.testing.assert_close(actual, kept["expected"], equal_nan=True)
    except Exception as error:
        return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:100]}"
    return EQUAL


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="of a database or of an entry")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    counts: Counter[tuple[str, str]] = Counter()
    with tempfile.TemporaryDirectory() as folder:
        for database, name, sample in samples(arguments.seed):
            if not arguments.names or {database, name} & set(arguments.names):
                outcome = round_trip(sample, Path(folder))
                counts[database, outcome if outcome in (EQUAL, NOT_WHOLE) else "different"] += 1
                if outcome not in (EQUAL, NOT_WHOLE):
                    print(f"{database} {name}: {outcome}", flush=True)
    for (database, outcome), count in sorted(counts.items()):
        print(f"{database:10}{outcome:18}{count:5}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
