"""What the compiler's exceptions carry."""

import re
import traceback
from typing import Any

import torch
from torch._dynamo import exc

from ...wire.records import Frame, Stack

_FRAME = re.compile(r'File "(.+?)", line (\d+)')
_WRAPPERS = ("InternalTorchDynamoError", "TorchRuntimeError", "LoweringException")


def unwrap(error: BaseException) -> list[BaseException]:
    """The exception, then each one that it merely wraps."""
    chain = [error]
    while True:
        inner = getattr(chain[-1], "inner_exception", None)
        # A fake kernel's error is dressed as a graph break, though it states no limitation.
        is_dressed = len(chain) > 1 and "failed to run FX node" in str(chain[-1])
        if inner is None and (type(chain[-1]).__name__ in _WRAPPERS or is_dressed):
            inner = chain[-1].__cause__ or chain[-1].__context__
        if not isinstance(inner, BaseException) or inner in chain:
            return chain
        chain.append(inner)


def is_restart(error: BaseException) -> bool:
    return isinstance(error, exc.RestartAnalysis | exc.SkipFrame)


def user_stack(error: BaseException) -> Stack:
    """The frames that Dynamo was tracing, outermost first."""
    for link in unwrap(error):
        if stack := getattr(link, "real_stack", None):
            return [Frame(frame.filename, frame.lineno or 0, frame.name) for frame in stack]
    return []


def node_stack(node: Any) -> Stack:
    return [Frame(file, int(line)) for file, line in _FRAME.findall(node.meta.get("stack_trace") or "")]


def _nodes_in(value: Any) -> list[Any]:
    if isinstance(value, torch.fx.Node):
        return [value]
    if not type(value).__module__.startswith("torch._inductor"):
        return []
    state = getattr(value, "__dict__", {})
    held = [state.get("node"), *(state.get("snodes") or ())]
    found = [node for part in held if part is not None and part is not value for node in _nodes_in(part)]
    for name in ("nodes", "origins"):
        if isinstance(group := state.get(name), list | set) or type(group).__name__ == "OrderedSet":
            found += [node for node in group or () if isinstance(node, torch.fx.Node)]
    return found


def blamed_lines(error: BaseException) -> Stack:
    """The user's lines behind the graph nodes that the innermost compiler frame was working on."""
    frames = [frame for frame, _ in traceback.walk_tb(unwrap(error)[-1].__traceback__)]
    for frame in reversed(frames):
        nodes = [node for value in list(frame.f_locals.values()) for node in _nodes_in(value)]
        if lines := [stack[-1] for node in nodes if (stack := node_stack(node))]:
            return lines
    return []
