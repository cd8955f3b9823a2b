"""Describes an exception by its root cause, whichever way torch wrapped it."""

import sys
import traceback
from pathlib import Path
from typing import Any

_PROBE = str(Path(__file__).parent)
_MAX_TEXT = 40_000


def _frames(error: BaseException) -> list[list[Any]]:
    return [
        [frame.filename, frame.lineno or 0, frame.name, frame.line or ""]
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((_PROBE, "<frozen runpy"))
    ]


def _text(error: BaseException) -> str:
    described = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = described
    while link is not None:
        link.stack[:] = [frame for frame in link.stack if not frame.filename.startswith((_PROBE, "<frozen runpy"))]
        link = link.__cause__ or link.__context__
    return _clip("".join(described.format()))


def _clip(text: str) -> str:
    half = _MAX_TEXT // 2
    return text if len(text) <= _MAX_TEXT else f"{text[:half]}\n[...]\n{text[-half:]}"


def describe_error(error: BaseException) -> dict[str, Any]:
    chain, user_stack, blamed = [error], [], []
    if "torch._dynamo" in sys.modules:
        from .internals import failures

        chain, user_stack, blamed = failures.unwrap(error), failures.user_stack(error), failures.blamed_lines(error)
    root = chain[-1]
    return {
        "type": type(root).__name__,
        "bases": [base.__name__ for base in type(root).__mro__],
        "message": _clip(str(root)),
        "frames": _frames(root)[-60:],
        "outer_frames": _frames(error)[:60],
        "user_stack": user_stack,
        "blamed": blamed,
        "subject": str(getattr(root, "filename", None) or getattr(root, "name", None) or ""),
        "text": _text(error),
    }
