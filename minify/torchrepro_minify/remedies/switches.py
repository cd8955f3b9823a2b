"""Remedies that turn one part of the compiler off, and leave the script's own code as it is."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torchrepro_minify.contract.report import Cause
from torchrepro_minify.remedies.remedy import Remedy
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Used

_LOWERING = "torch._inductor.lowering"
_TABLES = "torch._inductor.decomposition"
_FALL_BACK = f"{_LOWERING}.make_fallback(torch.ops.{{0}}, override_decomp=True)"
_CONTIGUOUS = f"{_LOWERING}.make_fallback(torch.ops.{{0}}, {_LOWERING}.require_contiguous, override_decomp=True)"
_UNDECOMPOSED = (f"{_TABLES}.decompositions.pop(torch.ops.{{0}}, None)", f"{_TABLES}.fast_random_decomps.cache_clear()")
_PYTHON_KERNELS = (
    "torch.ops.{0}.py_kernels.pop(torch._C.DispatchKey.CompositeImplicitAutograd, None)",
    "torch.ops.{0}.py_kernels.pop(torch._C.DispatchKey.Autograd, None)",
    "torch.ops.{0}._dispatch_cache.clear()",
)
_PARTS: dict[str, tuple[str, tuple[str, ...]]] = {
    "lowering": ("Inductor calls the eager kernel of {}, and generates no code for it", (_FALL_BACK,)),
    "eager kernel": ("Inductor gives the eager kernel of {} contiguous inputs", (_CONTIGUOUS,)),
    "decomposition": ("Inductor calls the eager kernel of {}, and does not decompose it", (*_UNDECOMPOSED, _FALL_BACK)),
    "python kernel": ("torch traces {} by its C++ definition, and not by its Python one", _PYTHON_KERNELS),
    "pass": ("Inductor skips its pass {}", ('torch._inductor.config.disabled_passes += ",{0}"',)),
}
VECTORS_OFF = "_inductor.config.cpp.simdlen = 1"
_SETTINGS = {
    "inductor": {
        "_inductor.config.fallback_random = True": "Inductor leaves random ops to eager",
        "_inductor.config.layout_optimization = False": "Inductor keeps each tensor's memory layout",
        "_inductor.config.inplace_buffers = False": "Inductor's kernels do not write over their inputs",
        "_inductor.config.allow_buffer_reuse = False": "Inductor gives each value a buffer of its own",
        "_inductor.config.pattern_matcher = False": "Inductor's pattern rewrites are off",
        "_inductor.config.realize_opcount_threshold = 4": "Inductor stores intermediate values sooner",
        VECTORS_OFF: "Inductor's C++ kernels are not vectorised",
        "_inductor.config.max_fusion_size = 1": "Inductor fuses no kernels",
    },
    "aot_autograd": {
        "_functorch.config.enable_autograd_cache = False": "AOTAutograd's cache is off",
        "_inductor.config.fx_graph_cache = False": "Inductor's cache of graphs is off",
        "_functorch.config.donated_buffer = False": "The backward pass does not reuse the memory of saved tensors",
        "_functorch.config.cse = False": "AOTAutograd does not merge equal expressions",
    },
    "dynamo": {
        "_dynamo.config.specialize_float = True": "Dynamo compiles anew for each value of a Python float",
        "_dynamo.config.automatic_dynamic_shapes = False": "Dynamo compiles anew for each shape",
    },
}
"""One for each part that has a switch, by the stage that it belongs to, and from the narrowest."""
_ADVISED = re.compile(r"torch\.(_(?:dynamo|inductor|functorch)\.config\.[\w.]+) ?= ?(True|False)\b")
_NAMED_AT_MOST = 4


@dataclass(frozen=True)
class Switch:
    kind: str
    name: str
    does: str
    """With `{}` for the names."""
    statements: tuple[str, ...]
    used: Used | None = None

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name}"


def of_part(used: Used) -> Switch:
    does, statements = _PARTS[used.part]
    return Switch(used.part, used.name, does, tuple(line.format(used.name) for line in statements), used)


def _setting(assignment: str, does: str) -> Switch:
    return Switch("setting", assignment, does, (f"torch.{assignment}",))


def settings(stage: str | None, defaults: Mapping[str, str]) -> list[Switch]:
    """Those of this stage and the earlier ones that this torch has."""
    stages = list(_SETTINGS)
    tables = [_SETTINGS[name] for name in stages[stages.index(stage) if stage in stages else 0 :]]
    found = [_setting(*item) for table in tables for item in table.items()]
    return [switch for switch in found if f"torch.{switch.name.partition(' = ')[0]} = {{}}" in defaults]


def advised(message: str) -> list[Remedy]:
    named = [f"{name} = {value}" for name, value in dict.fromkeys(_ADVISED.findall(message))]
    return [remedy_of([_setting(text, f"`torch.{text}` is set, as torch's message asks")]) for text in named]


def with_backward_ops(switches: Sequence[Switch]) -> list[Switch]:
    """An eager kernel may save its statistics in another type than its decomposition does, for its own backward."""
    ops = [own.used.backward for own in switches if own.kind == "decomposition" and own.used and own.used.backward]
    known = {switch.name for switch in switches}
    return [*switches, *(of_part(Used("decomposition", op, None)) for op in dict.fromkeys(ops) if op not in known)]


def with_contiguous_inputs(switches: Sequence[Switch]) -> list[Switch]:
    """Some eager kernels lay their results out otherwise than the compiler expects, unless their inputs are so."""
    ops = [switch.used for switch in switches if switch.used and switch.kind in ("lowering", "decomposition")]
    return [*switches, *(of_part(Used("eager kernel", op.name, None)) for op in ops)] if ops else []


def sentence(switches: Sequence[Switch]) -> str:
    names: dict[str, list[str]] = {}
    for switch in switches:
        names.setdefault(switch.does, []).append(f"`{switch.name}`")
    listed = {
        does: ", ".join(own[:_NAMED_AT_MOST]) + f" and {len(own) - _NAMED_AT_MOST} more" * (len(own) > _NAMED_AT_MOST)
        for does, own in names.items()
    }
    return " ".join(f"{does.replace('{}', own)}." for does, own in listed.items())


def remedy_of(switches: Sequence[Switch], cause: Cause | None = None) -> Remedy:
    """The compile caches notice a setting, but not a change to one of the compiler's tables. That takes a tag."""
    contiguous = {_FALL_BACK.format(switch.name) for switch in switches if switch.kind == "eager kernel"}
    every = [line for switch in switches for line in switch.statements if line not in contiguous]
    statements = list(reversed(dict.fromkeys(reversed(every))))
    if tags := [switch.label for switch in switches if switch.kind not in ("setting", "pass")]:
        statements.append(f'torch.compiler.config.cache_key_tag += ", {", ".join(tags)}"')
    modules = re.findall(r"(?m)^torch\._\w+\.(?:config|lowering)\b", "\n".join(statements))
    text = "\n".join([*(f"import {module}" for module in sorted(set(modules))), *statements])
    kinds = tuple(switch.label for switch in switches)
    return Remedy(kinds, sentence(switches), text, text, True, screen=Plan(prelude=text), cause=cause)
