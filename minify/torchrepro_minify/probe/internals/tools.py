"""torch's own debugging tools."""

import torch
from torch._dynamo.debug_utils import InputReader
from torch._inductor.compiler_bisector import CompilerBisector
from torch._logging import _internal, structured

__all__ = ["CompilerBisector", "InputReader", "start_tracing", "stop_dumping"]


def start_tracing() -> None:
    """Do what TORCH_TRACE does on import. A log names each file once, so those that are known must be forgotten."""
    structured.INTERN_TABLE.clear()
    getattr(structured, "DUMPED_FILES", set()).clear()
    _internal.LOG_TRACE_HANDLER = None
    _internal._init_logs()


def stop_dumping() -> None:
    torch._dynamo.config.repro_after = None
