"""A candidate of either route, as a symptom sees it: something to which it can add its check."""

import math
import re
import textwrap
from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from torchrepro_minify.wire.differences import Difference

SEED = "torch.manual_seed(0)"
EAGERS_DRAWS = "torch._inductor.config.fallback_random = True"
_FEW_VALUES = 8
"""As many as a repro prints, for its draft to show."""


class Sides(NamedTuple):
    """`call` runs in eager with `parameter` bound to `eager`, and compiled with it bound to `compiled`."""

    parameter: str
    call: list[str]
    eager: str
    compiled: str
    uses_cuda: bool


class Sketch(Protocol):
    def plain(self, lead: Sequence[str] = (), eager_first: bool = False) -> str:
        """Makes the compiled calls after the lines of `lead`, and with `eager_first` may show that eager works."""

    def measuring(self, check: Callable[[Sides], list[str]]) -> str:
        """Ends with these lines in place of the last call."""

    def comparing(self, difference: Difference) -> str | None:
        """Runs both sides, and asserts that they agree where a run of `plain()` showed this difference."""


def synchronised(text: str) -> str:
    """Without this, a script ends before its kernel has failed."""
    return f"{text}torch.cuda.synchronize()\n" if re.search(r"""["']cuda|\.cuda\(""", text) else text


def indented(lines: list[str]) -> list[str]:
    return [textwrap.indent(line, "    ") for line in lines]


def within(contexts: tuple[str, ...], lines: list[str]) -> list[str]:
    return [f"with {', '.join(contexts)}:", *indented(lines)] if contexts else lines


def assertion(difference: Difference, part: str = "", of_several_calls: bool = False) -> str:
    if difference.by_norm and of_several_calls:
        return f"assert all((a - e).norm() <= {difference.by_norm} * e.norm() for a, e in zip(actual, expected))"
    if difference.by_norm:
        return (
            f"error = (actual{part} - expected{part}).norm() / expected{part}.norm()\n"
            f'assert error < {difference.by_norm}, f"{{error:.1%}} away from eager"'
        )
    if difference.is_tensor:
        is_few = difference.shape is not None and math.prod(difference.shape) <= _FEW_VALUES and not of_several_calls
        shown = f'print(f"{{expected{part}=}}\\n{{actual{part}=}}")\n' if is_few and '"' not in part else ""
        return f"{shown}torch.testing.assert_close(actual{part}, expected{part}{difference.tolerance})"
    return f'assert actual{part} == expected{part}, f"{{actual{part}!r}} instead of {{expected{part}!r}}"'


def returning_the_error(lines: list[str]) -> list[str]:
    return ["try:", *indented(lines), "except Exception as error:", "    return type(error).__name__"]
