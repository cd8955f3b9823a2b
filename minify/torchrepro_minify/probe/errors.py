"""Describes an exception by its root cause, whichever way torch wrapped it."""

import sys
import traceback

from ..wire.records import ErrorInfo, Frame, Stack
from . import is_ours
from .remote_errors import raised_in_a_worker

_MAX_TEXT = 40_000


def _shown(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if not (is_ours(frame.filename) or frame.filename == "<frozen runpy>")]


def _stack(frames: list[traceback.FrameSummary]) -> Stack:
    return [Frame(frame.filename, frame.lineno or 0, frame.name, frame.line or "") for frame in _shown(frames)]


def caller_stack() -> Stack:
    return _stack(traceback.extract_stack())


def hide_frames_from_pytest() -> None:
    """pytest prints tracebacks in a form of its own, and leaves out the modules that have this name."""
    for name, module in list(sys.modules.items()):
        if name.startswith(f"{__package__}."):
            vars(module)["__tracebackhide__"] = True


def _text(error: BaseException, callers: list[traceback.FrameSummary]) -> str:
    described = traceback.TracebackException.from_exception(error)
    described.stack[:0] = callers
    link: traceback.TracebackException | None = described
    while link is not None:
        link.stack[:] = _shown(link.stack)
        link = link.__cause__ or link.__context__
    return _clip("".join(described.format()))


def _clip(text: str) -> str:
    half = _MAX_TEXT // 2
    return text if len(text) <= _MAX_TEXT else f"{text[:half]}\n[...]\n{text[-half:]}"


def describe_error(error: BaseException, on_its_way: bool = False) -> ErrorInfo:
    """An exception that is still `on_its_way` up has not met its callers yet, so they are added."""
    chain, user_stack, blamed = [error], [], []
    if "torch._dynamo" in sys.modules:
        from .internals import failures, shape_guards

        chain, user_stack = failures.unwrap(error), failures.user_stack(error)
        blamed = shape_guards.guarded_at(error) or failures.blamed_lines(error)
    root = chain[-1]
    callers = traceback.extract_stack() if on_its_way else []
    frames = _stack((callers if root is error else []) + traceback.extract_tb(root.__traceback__))
    name, message, frames = raised_in_a_worker(root) or (type(root).__name__, str(root), frames)
    return ErrorInfo(
        type=name,
        bases=[f"{base.__module__}.{base.__name__}" for link in chain[::-1] for base in type(link).__mro__],
        message=_clip(message),
        frames=frames[-60:],
        outer_frames=_stack(traceback.extract_tb(error.__traceback__))[:60],
        user_stack=user_stack,
        blamed=blamed,
        text=_text(error, callers),
    )
