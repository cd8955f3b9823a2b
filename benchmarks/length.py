"""How the cost of the source route grows with the script, where all of it must be searched.

The fault lies outside every compiled call, so no frame can be lifted, and it needs no C++ compiler.
"""

import argparse
import sys
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path

from benchmarks.cures import job

HEAD = "import torch\n\nx0 = torch.ones(4)\n"
FAULT = """
model = torch.nn.Linear(4, 4)
compiled = torch.compile(model, backend="eager")
print(compiled(x).sum())
model.load_state_dict(compiled.state_dict())
"""


def _chain(count: int) -> str:
    return "".join(f"x{i + 1} = (x{i} + {i}).cos()\n" for i in range(count))


def _helpers(count: int) -> str:
    return "".join(f"def step{i}(x):\n    y = x + {i}\n    return y.cos()\n" for i in range(count))


def _in_a_function(lines: int) -> str:
    return f"def prepare(x0):\n{textwrap.indent(_chain(lines), '    ')}    return x{lines}\nx = prepare(x0)\n"


def _through_helpers(lines: int) -> str:
    calls = "".join(f"x = step{i}(x)\n" for i in range(lines // 4))
    return f"{_helpers(lines // 4)}x = x0\n{calls}"


SHAPES: dict[str, Callable[[int], str]] = {
    "never run": lambda lines: f"{_helpers(lines // 3)}x = x0\n",
    "one chain": lambda lines: f"{_chain(lines)}x = x{lines}\n",
    "in a function": _in_a_function,
    "through helpers": _through_helpers,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=int, nargs="+", default=[200, 2000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--budget", type=int, default=600)
    given = parser.parse_args()
    for shape in given.shapes:
        for lines in given.lines:
            with tempfile.TemporaryDirectory() as folder:
                (script := Path(folder, "train.py")).write_text(HEAD + SHAPES[shape](lines) + FAULT)
                options = {"explain": False, "budget": given.budget}
                report = job(script, Path(folder, "out"), options, Path(sys.executable))
            repro = report.get("repro") or {}
            print(
                f"{shape}, {lines} lines: {report['repro seconds']} s, {report.get('probes')} probes, "
                f"a repro of {repro.get('lines')} lines, verified: {repro.get('verified')}",
                flush=True,
            )


if __name__ == "__main__":
    main()
