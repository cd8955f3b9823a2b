"""Tells a bug in torch from a limitation that it states, and from a rule that the script breaks."""

import re

from torchrepro_minify.contract.report import Blame
from torchrepro_minify.runtime.run import Record

_USAGE = (
    (
        r"Error in op: torch\.ops\.(?!aten\.|prims\.|mkldnn\.|mkl\.|onednn\.|inductor\.|_c10d)",
        "Make the custom op's fake kernel return the sizes and strides that the op really returns.",
    ),
    (
        r"no fake impl registered|does not support running with fake tensors|no Autograd formula was registered",
        "Register a fake kernel for the custom op, and an autograd formula if it is differentiated.",
    ),
    (
        r"output of CUDAGraphs that has been overwritten",
        "Clone the output before the next call, or call torch.compiler.cudagraph_mark_step_begin() before each step.",
    ),
    (
        r"ConstraintViolationError|Constraints violated",
        "The code fixes a dimension that is marked dynamic: drop the mark, or use maybe_mark_dynamic.",
    ),
    (r"InvalidBackend|Unexpected optimization option|Unrecognized mode", "Correct the arguments of torch.compile."),
    (r"_orig_mod|OptimizedModule", "torch.compile wraps a module: use Module.compile(), or keep the unwrapped module."),
    (r"donated buffers", "Set torch._functorch.config.donated_buffer = False to go through a graph twice."),
)
_LIMITATION = (
    (
        r"Data-dependent (branching|jump)",
        "Compile without fullgraph=True, or write the branch with torch.cond or torch.where.",
    ),
    (
        r"GuardOnDataDependentSymNode|Could not (guard on|extract specialized).* data-dependent",
        "State what is known of the value with torch._check, or let the graph break there.",
    ),
    (r"^(Unsupported|UncapturedHigherOrderOpError|UserError)\b", "Let the graph break there, or avoid this construct."),
    (r"does not currently support double backward", "Run the part that is differentiated twice without compiling it."),
    (
        r"(?s)^NotImplementedError\b.*(not (yet |currently )?supported|(only|does not|doesn't) (yet )?support)",
        "Avoid what the message names, or run that part without compiling it.",
    ),
)
_ADMITTED_BUG = "likely to be a Dynamo bug"


def blame_for(error: Record) -> tuple[Blame, str]:
    """Who is at fault and, unless it is torch, what the user can change."""
    text = f"{error['type']}: {error['message']}"
    for pattern, advice in _USAGE:
        if re.search(pattern, text):
            return "usage", advice
    for pattern, advice in _LIMITATION if _ADMITTED_BUG not in text else ():
        if re.search(pattern, text):
            return "limitation", advice
    return "torch", ""
