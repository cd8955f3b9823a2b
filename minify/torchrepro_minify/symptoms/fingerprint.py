"""The same for any two scripts that hit one fault. It comes from the reduced repro, never from the upload.

Fingerprints are stored, so what goes into one may not change.
"""

import hashlib
import re
from collections.abc import Iterable

_PLUMBING = {
    "view", "reshape", "permute", "transpose", "t", "contiguous", "clone", "detach", "squeeze", "unsqueeze", "expand",
    "flatten", "unflatten", "getitem", "size", "to", "float", "double", "half", "bfloat16",
    "add", "sub", "mul", "truediv", "neg", "pos", "rsub",
}  # fmt: skip


def _family(op: str) -> str:
    """`F.avg_pool2d` and `torch.avg_pool1d` are one op to the compiler."""
    return re.sub(r"\dd$", "", op.strip("_").lower())


def by_ops(stage: str | None, ops: Iterable[str]) -> list[object]:
    families = {_family(op) for op in ops}
    return [stage, sorted(families - _PLUMBING or families)]


def hashed(
    kind: str, *more: object, channel: str | None = None, guard: tuple[str, ...] = (), place: tuple[str, ...] = ()
) -> str:
    return hashlib.sha256(repr([kind, channel, guard, place, *more]).encode()).hexdigest()[:16]
