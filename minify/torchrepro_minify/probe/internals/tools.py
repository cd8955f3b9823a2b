"""torch's own debugging tools."""

import torch
from torch._dynamo.debug_utils import InputReader
from torch._inductor.compiler_bisector import CompilerBisector

__all__ = ["CompilerBisector", "InputReader", "stop_dumping"]


def stop_dumping() -> None:
    torch._dynamo.config.repro_after = None
