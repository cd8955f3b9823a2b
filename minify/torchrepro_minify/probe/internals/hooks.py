"""The places where the probe watches the compiler."""

import dataclasses
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Protocol

import torch
from torch._dynamo import convert_frame, eval_frame

Function = Callable[..., Any]
_WATCH = "/torchrepro_watch/checking/"
_TORCH = f"{Path(torch.__file__).parent}/"
_GO_BETWEENS = (__file__, torch.__file__, eval_frame.__file__)


class Listener(Protocol):
    def wrap_entry(self, compiled: Function, original: Function, arguments: dict[str, Any]) -> Function: ...
    def on_compile_requested(self, arguments: dict[str, Any]) -> None: ...
    def on_frame(self, code: Any, scope: dict[str, Any], proceed: Callable[[], Any]) -> Any: ...
    def on_recompile(self, reasons: list[str]) -> None: ...
    def on_recompile_limit(self) -> None: ...
    def on_graph(self, module: Any, inputs: list[Any], proceed: "functools.partial[Function]") -> Function: ...
    def on_build(self) -> None: ...
    def on_backward(self, proceed: Callable[[], Any]) -> Any: ...


def hide_from_dynamo(function: Function) -> Function:
    eval_frame.skip_code(function.__code__)
    return function


def _replace_compile(replacement: Function) -> None:
    """Dynamo knows a nested call of `torch.compile` by the function's identity."""
    handlers = torch._dynamo.variables.TorchInGraphFunctionVariable._get_handlers()
    if torch.compile in handlers:
        handlers[replacement] = handlers[torch.compile]
    torch.compile = replacement


def force_compile_arguments(forced: dict[str, Any]) -> None:
    real = torch.compile

    @functools.wraps(real)
    def compile_otherwise(*args: Any, **arguments: Any) -> Any:
        if not torch.compiler.is_dynamo_compiling() and not called_by_torch():
            if "mode" in forced or forced.get("backend", "inductor") != "inductor":
                arguments = {name: value for name, value in arguments.items() if name not in ("mode", "options")}
            arguments |= forced
        return real(*args, **arguments)

    _replace_compile(compile_otherwise)


def called_by_torch(depth: int = 1) -> bool:
    """Higher-order ops such as `torch.cond` compile their own bodies, even in a script that compiles nothing."""
    frame: Any = sys._getframe(depth)
    while frame.f_code.co_filename in _GO_BETWEENS or _WATCH in frame.f_code.co_filename:
        frame = frame.f_back
    return bool(frame.f_code.co_filename.startswith(_TORCH) and frame.f_code.co_name != "compile")


def watch_calls(listener: Listener) -> None:
    """As `watch_entries`, with the arguments of `torch.compile` just as the script gave them."""
    real_compile = torch.compile
    requests: list[dict[str, Any] | None] = []

    @functools.wraps(real_compile)
    def compile_and_note(*args: Any, **arguments: Any) -> Any:
        if torch.compiler.is_dynamo_compiling():
            return real_compile(*args, **arguments)
        own = called_by_torch()
        given = {name: dict(value) if isinstance(value, dict) else value for name, value in arguments.items()}
        given.pop("model", None)
        if not own:
            listener.on_compile_requested(given)
        requests.append(None if own else given)
        try:
            return real_compile(*args, **arguments)
        finally:
            requests.pop()

    _replace_compile(compile_and_note)
    watch_entries(listener.wrap_entry, lambda _: requests[-1] if requests else {})


def watch_entries(
    wrap_entry: Callable[[Function, Function, dict[str, Any]], Function],
    arguments_of: Callable[[Any], dict[str, Any] | None],
) -> None:
    """Every way of compiling ends in `_TorchDynamoContext.__call__`: decorators, modules and `Module.compile`.

    `arguments_of` gives None for a context that torch made for itself.
    """
    real_wrap = eval_frame._TorchDynamoContext.__call__

    def wrap(context: Any, function: Any) -> Any:
        if not isinstance(context, eval_frame.OptimizeContext) or context.export:
            return real_wrap(context, function)
        if not hasattr(context, "requested_with"):
            context.requested_with = arguments_of(context)
        compiled = real_wrap(context, function)
        if context.requested_with is None or isinstance(compiled, torch.nn.Module | type):
            return compiled
        entry = wrap_entry(compiled, eval_frame.innermost_fn(function), context.requested_with)
        functools.update_wrapper(hide_from_dynamo(entry), compiled)
        vars(entry).update(_torchdynamo_wrapper_id=id(entry), __wrapped__=compiled.__wrapped__)
        return entry

    eval_frame._TorchDynamoContext.__call__ = hide_from_dynamo(wrap)


def watch_frames(listener: Listener) -> None:
    real_compile = convert_frame._compile
    real_reasons = convert_frame.get_and_maybe_log_recompilation_reasons
    real_exceeds = convert_frame.exceeds_recompile_limit

    def compile_frame(code: Any, global_names: Any, local_names: Any, *args: Any, **kwargs: Any) -> Any:
        scope = {"G": global_names, "L": dict(local_names)}
        return listener.on_frame(code, scope, lambda: real_compile(code, global_names, local_names, *args, **kwargs))

    def reasons(*args: Any, **kwargs: Any) -> Any:
        listener.on_recompile(found := real_reasons(*args, **kwargs))
        return found

    def exceeds(*args: Any, **kwargs: Any) -> Any:
        if (answer := real_exceeds(*args, **kwargs))[0]:
            listener.on_recompile_limit()
        return answer

    convert_frame._compile = compile_frame
    convert_frame.get_and_maybe_log_recompilation_reasons = reasons
    convert_frame.exceeds_recompile_limit = exceeds


def _wrap_forced_backends() -> None:
    """A backend that a stance forces is otherwise called bare, where no listener would see its graphs."""
    real = torch._dynamo.decorators._set_stance

    @functools.wraps(real)
    def set_stance(stance: Any) -> Any:
        if isinstance(stance.backend, str):
            stance = dataclasses.replace(stance, backend=torch._TorchCompileWrapper(stance.backend, None, None, None))
        return real(stance)

    torch._dynamo.decorators._set_stance = set_stance


def watch_graphs(listener: Listener) -> None:
    from torch._inductor.codecache import PyCodeCache

    def watch(backend_class: Any) -> None:
        real = backend_class.__call__

        def call(backend: Any, module: Any, inputs: list[Any], **kwargs: Any) -> Any:
            return listener.on_graph(module, inputs, functools.partial(real, backend, module, inputs, **kwargs))

        backend_class.__call__ = call

    watch(torch._TorchCompileInductorWrapper)
    watch(torch._TorchCompileWrapper)
    _wrap_forced_backends()
    real_load = PyCodeCache.load_by_key_path

    def load(*args: Any, **kwargs: Any) -> Any:
        listener.on_build()
        return real_load(*args, **kwargs)

    PyCodeCache.load_by_key_path = staticmethod(load)


def watch_backward(listener: Listener) -> None:
    """Below `torch.autograd.backward` and `grad`, whose identity Dynamo relies on."""
    real = torch.autograd._engine_run_backward

    def run_backward(*args: Any, **kwargs: Any) -> Any:
        if torch._C._dynamo.eval_frame.get_eval_frame_callback():
            return real(*args, **kwargs)
        return listener.on_backward(lambda: real(*args, **kwargs))

    torch.autograd._engine_run_backward = hide_from_dynamo(run_backward)


def asks_whether_compiling(code: Any) -> bool:
    """torch's own functions ask too, but only to compute the same thing in another way."""
    return not is_torchs(code) and any(
        "is_" in name and ("compiling" in name or "exporting" in name) for name in code.co_names
    )


def traced_code() -> list[Any]:
    """The code of the frame being compiled, and of all that was inlined into it."""
    context = torch._guards.TracingContext.try_get()
    return list(getattr(context, "traced_code", ()))


def dynamos_wrapper(function: Function) -> str | None:
    """The call that makes such a wrapper, with a place for what it wraps."""
    if vars(function).get("_torchdynamo_wrapper_id") != id(function) or not hasattr(function, "__wrapped__"):
        return None
    return "torch.compiler.disable({})" if vars(function).get("_torchdynamo_disable") else "torch.compile({})"


def is_torchs(code: Any) -> bool:
    return bool(code.co_filename.startswith(_TORCH))


def is_switched_off() -> bool:
    return bool(torch._dynamo.config.disable or eval_frame._stance.stance == "force_eager")


def has_transform_active() -> bool:
    return torch._C._functorch.peek_interpreter_stack() is not None
