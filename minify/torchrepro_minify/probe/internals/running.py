"""What the watch must know of a live process, and of its errors, without disturbing it."""

import contextlib
import functools
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch._dynamo import compiled_autograd, convert_frame, exc, utils

from . import authors, devices, graphs, modes
from .failures import unwrap
from .hooks import Function, has_transform_active, hide_from_dynamo

_NO_NORMS = torch.zeros(0, device="cpu")


def graphs_compiled() -> int:
    """Since the last reset, which forgets the compiled code but leaves the counter."""
    return min(graphs_made(), len(convert_frame.output_codes.seen))


def graphs_made() -> int:
    return int(utils.counters["stats"]["unique_graphs"])


def arguments_of(compiling: "functools.partial[Any]") -> dict[str, Any]:
    """Those of `torch.compile`, from the call of its backend."""
    backend = compiling.args[0]
    if not hasattr(backend, "compiler_fn"):
        return {"options": dict(backend.config) or None, "dynamic": backend.dynamic}
    is_named = backend.compiler_name in torch.compiler.list_backends(None)
    return {
        "backend": backend.compiler_name if is_named else backend.compiler_fn,
        "dynamic": backend.dynamic,
        **backend.kwargs,
    }


def leaves_draws_to_eager(arguments: dict[str, Any]) -> bool:
    return bool((arguments.get("options") or {}).get("fallback_random", torch._inductor.config.fallback_random))


def autotunes(arguments: dict[str, Any]) -> bool:
    """Whether Inductor builds and times many kernels for each that it keeps."""
    given = arguments.get("options") or {}
    names = ("max_autotune", "max_autotune_gemm", "max_autotune_pointwise", "coordinate_descent_tuning")
    return any(given.get(name, getattr(torch._inductor.config, name)) for name in names)


def uses_cuda_graphs(arguments: dict[str, Any]) -> bool:
    default = torch._inductor.config.triton.cudagraphs
    return bool(
        (arguments.get("options") or {}).get("triton.cudagraphs", default) or arguments.get("backend") == "cudagraphs"
    )


def calls_through_the_dispatcher(arguments: dict[str, Any]) -> bool:
    """Whether a dispatch mode is known to see each exchange that the compiled code makes."""
    is_native = (arguments.get("options") or {}).get("cpp_wrapper", torch._inductor.config.cpp_wrapper)
    return not is_native and str(arguments.get("backend", "inductor")).startswith(("inductor", "aot_eager"))


def norms(tensors: list[Any]) -> Any:
    """As one tensor. A float16 norm would overflow."""
    if not tensors:
        return _NO_NORMS
    if len(tensors) == 1 and tensors[0].dtype is not torch.float16:
        return torch.linalg.vector_norm(tensors[0].detach()).view(1)
    tracks = torch.is_grad_enabled()
    torch._C._set_grad_enabled(False)
    try:
        if (
            len(kinds := {(tensor.dtype, tensor.device) for tensor in tensors}) == 1
            and tensors[0].dtype != torch.float16
        ):
            return torch.stack(torch._foreach_norm(tensors))
        device = max((device for _, device in kinds), key=lambda own: own.type != "cpu")
        wide = (torch.promote_types(tensor.dtype, torch.float32) for tensor in tensors)
        found = (torch.linalg.vector_norm(tensor, dtype=dtype) for tensor, dtype in zip(tensors, wide, strict=True))
        return torch.stack([norm.to(device, non_blocking=True) for norm in found])
    finally:
        torch._C._set_grad_enabled(tracks)


def is_being_traced() -> bool:
    """Whatever ran now would be seen by a dispatch mode or a transform, or be recorded in a CUDA graph."""
    if torch._C._len_torch_dispatch_stack() or has_transform_active():
        return True
    return devices.is_capturing()


def traces_backward_passes() -> bool:
    return bool(compiled_autograd.compiled_autograd_enabled)


def is_set_to_trace_backward_passes() -> bool:
    return bool(torch._dynamo.config.compiled_autograd)


def is_whole_backward(node: Any) -> bool:
    return type(node).__name__ == "CompiledFunctionBackward"


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def after_this_backward(callback: Callable[[], None]) -> None:
    torch.autograd.Variable._execution_engine.queue_callback(callback)


def outside_dynamo(function: Function) -> Function:
    """For a hook. A backward pass may run inside a compiled function, where Dynamo would compile what it calls."""
    switch = torch._C._dynamo.eval_frame.set_eval_frame

    @functools.wraps(function)
    def run(*args: Any) -> Any:
        before = switch(None)
        try:
            return function(*args)
        finally:
            switch(before)

    return hide_from_dynamo(run)


@contextlib.contextmanager
def apart_from_the_script(contexts: list[str]) -> Iterator[None]:
    """In just these contexts. A checkpoint around the caller counts what is saved, so it must not see this."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(modes.kept())
        stack.enter_context(modes.quiet())
        stack.enter_context(torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda saved: saved))
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        for device in filter(torch.is_autocast_enabled, ("cpu", "cuda")):
            stack.enter_context(torch.autocast(device, enabled=False))
        for block in contexts:
            stack.enter_context(eval(block, {"torch": torch}))
        yield


def is_no_fault(error: BaseException) -> bool:
    """Dynamo or a checkpoint is about to catch it, or the device is full."""
    caught = (exc.RestartAnalysis, exc.SkipFrame, *exc.exceptions_allowed_to_be_fallback, torch.OutOfMemoryError)
    return isinstance(error, caught) or type(error).__name__ == "_StopRecomputationError"


def _locals_of(error: BaseException, function: str) -> dict[str, Any] | None:
    links = [*unwrap(error), *filter(None, (error.__cause__, error.__context__))]
    frames = (frame for link in links for frame, _ in traceback.walk_tb(link.__traceback__))
    return next((frame.f_locals for frame in frames if frame.f_code.co_name == function), None)


def _real(value: Any) -> Any:
    if not isinstance(value, torch.Tensor):
        return graphs.concrete(value)
    return torch.zeros([graphs.concrete(size) for size in value.shape], dtype=value.dtype, device=value.device)


def is_the_scripts_own(error: BaseException, drawing: Any) -> bool:
    """Dynamo traced an exception of the script's, or an op that refuses real tensors of those shapes too.

    The op runs in the context `drawing`, which keeps it from the script's generators.
    """
    if "Observed exception" in str(error):
        return True
    if (known := _locals_of(error, "run_node")) is None or known["node"].op not in ("call_function", "call_method"):
        return False
    try:
        node, (args, kwargs) = known["node"], graphs.map_leaves(_real, (known["args"], known["kwargs"]))
    except (TypeError, RuntimeError):  # A size that depends on data has no value yet.
        return False
    if authors.is_foreign(node) or graphs.is_higher_order(node.target):
        return False
    try:
        with modes.kept(), modes.quiet(), drawing:
            (getattr(torch.Tensor, node.target) if node.op == "call_method" else node.target)(*args, **kwargs)
    except Exception:
        return True
    return False


def came_from_compiling(error: BaseException) -> bool:
    return isinstance(error, exc.TorchDynamoException | exc.FailOnRecompileLimitHit)


def failed_call(error: BaseException) -> tuple[Function, Any, Any, dict[str, Any]] | None:
    """The function, its arguments and those of `torch.compile`, from the traceback of a call that nobody watched."""
    if not came_from_compiling(error) or (known := _locals_of(error, "compile_wrapper")) is None:
        return None
    return known["fn"], known["args"], known["kwargs"], arguments_in(known["self"])


def arguments_in(context: Any) -> dict[str, Any]:
    """Those of `torch.compile`, from the context that it made."""
    backend = context.callback
    while hasattr(backend, "_torchdynamo_orig_backend"):
        backend = backend._torchdynamo_orig_backend
    is_known = isinstance(backend, torch._TorchCompileWrapper | torch._TorchCompileInductorWrapper)
    given = arguments_of(functools.partial(print, backend)) if is_known else {}
    return given | {"fullgraph": getattr(context, "fullgraph", False)}
