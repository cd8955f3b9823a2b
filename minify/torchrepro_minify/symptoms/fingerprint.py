"""The same for any two scripts that hit one fault. It comes from the reduced repro, never from the upload."""

import hashlib
import re
from collections.abc import Iterable

from torchrepro_minify.diagnose.finding import Failure

_PLUMBING = {
    "view", "reshape", "permute", "transpose", "t", "contiguous", "clone", "detach", "squeeze", "unsqueeze", "expand",
    "flatten", "unflatten", "getitem", "size", "to", "float", "double", "half", "bfloat16",
    "add", "sub", "mul", "truediv", "neg", "pos", "rsub",
}  # fmt: skip


def _family(op: str) -> str:
    """`F.avg_pool2d` and `torch.avg_pool1d` are one op to the compiler."""
    return re.sub(r"\dd$", "", op.strip("_").lower())


def fingerprint(failure: Failure, ops: Iterable[str]) -> str:
    parts: list[object] = [failure.kind, failure.channel, failure.guard, failure.stuck_in[-1:]]
    if signature := failure.signature:
        parts += [signature.type, signature.frames, signature.words]
    if failure.kind not in ("recompile", "hang") and not (signature and (signature.frames or signature.words)):
        families = {_family(op) for op in ops}
        parts += [failure.stage, sorted(families - _PLUMBING or families)]
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
