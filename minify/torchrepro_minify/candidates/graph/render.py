"""A program as text: the forms of a repro, and the one in which the probe records its values."""

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.inputs import DECODE, Constructors
from torchrepro_minify.candidates.graph.polish import recycled, renamed
from torchrepro_minify.candidates.graph.program import Program, Tensor
from torchrepro_minify.candidates.sketch import (
    EAGERS_DRAWS,
    SEED,
    Sides,
    assertion,
    indented,
    returning_the_error,
    within,
)
from torchrepro_minify.candidates.text import draws_random_numbers, with_imports
from torchrepro_minify.wire.differences import AGAIN, RAISED, RESULT, Difference

_OUTPUT = re.compile(rf"{RESULT}(?:\[(\d+)\])?")


def named_in(program: Program, difference: Difference) -> list[str]:
    """The outputs and inputs that a difference is about, by the program's own names."""
    inputs = dict(zip(renamed(program).inputs, program.inputs, strict=True))
    outputs = [program.outputs[int(position or 0)] for position in _OUTPUT.findall(difference.subject)]
    return outputs + [inputs[word] for word in re.findall(r"(?<!\.)\b\w+", difference.subject) if word in inputs]


def body_of(program: Program, noting: bool = False) -> list[str]:
    used = {name for step in program.steps for name in step.uses} | set(program.outputs)
    steps, result = list(program.steps), ", ".join(program.outputs)
    last = steps[-1] if steps else None
    if (
        last
        and not (noting or last.contexts or last.statement or "\n" in last.code)
        and program.outputs[-1:] == (last.name,)
    ):
        result = ", ".join([*program.outputs[:-1], steps.pop().code])
    made = {step.name for step in steps if not step.statement} - set(program.outputs)
    last_user = {name: step for step in steps for name in step.uses if name in made}
    lines = []
    for contexts, group in itertools.groupby(steps, key=lambda step: step.contexts):
        block: list[str] = []
        for step in group:
            is_named = not step.statement and (noting or step.name in used)
            functions, _, code = step.code.rpartition("\n")
            block += filter(None, [functions, f"{step.name} = {code}" if is_named else code])
            if noting and is_named:
                block.append(f"note({step.name!r}, {step.name})")
            block += [f"del {name}" for name in step.uses if noting and last_user.get(name) is step]
        lines += within(contexts, block)
    return [*lines, f"return {result}"] if result else lines or ["pass"]


def calls_own_operators(program: Program) -> bool:
    return any(re.search(r"torch\.ops\.(?!aten\.|prims\.|higher_order\.)", step.code) for step in program.steps)


def file_of(program: Program, lines: list[str]) -> str:
    """These lines, after the imports, definitions and settings that they need."""
    setup = program.setup
    operators = setup.operators if calls_own_operators(program) else ""
    head = [operators, *program.classes, setup.definitions, *setup.settings]
    if any("decode(" in line for line in lines):
        head.append(DECODE)
    return with_imports("\n".join([*filter(None, head), *lines, ""]))


class GraphSketch:
    def __init__(self, program: Program, store: DataStore, final: bool = False, keeps_names: bool = False) -> None:
        """A `final` text holds its data. The others load it by name, which only a probe can do."""
        self._program = program if keeps_names else renamed(program)
        self._store, self._final = store, final
        self._make = Constructors(store, final)
        self._arguments = ", ".join(self._program.inputs)
        self._compile = f"torch.compile(fn{program.setup.options})"
        self._is_pure = not any(step.has_effect for step in program.steps)

    def _file(self, lines: list[str], noting: bool = False, thrifty: bool = False) -> str:
        body = body_of(recycled(self._program) if thrifty else self._program, noting)
        return file_of(self._program, [f"def fn({self._arguments}):", *indented(body), "", *lines])

    def _inputs(self, marked: bool = True) -> tuple[list[str], list[str]]:
        """The lines that make what all calls share, and the head of a loop over the rest."""
        program = self._program
        columns = dict(zip(program.inputs, zip(*program.calls, strict=True), strict=True))
        varied = [name for name, column in columns.items() if len(set(column)) > 1]
        lines = self._make.assignments({name: column[-1] for name, column in columns.items() if name not in varied})
        loop = []
        if len(program.calls) > 1:
            rows = [
                ", ".join(self._make.expression(columns[name][i]) for name in varied) for i in range(len(program.calls))
            ]
            items = ", ".join(f"({row})" if len(varied) > 1 else row for row in rows)
            loop = [f"for {', '.join(varied)} in [{items}]:" if varied else f"for _ in range({len(rows)}):"]
        for name, column in columns.items():
            if marked and isinstance(last := column[-1], Tensor) and name not in varied:
                lines += [f"torch._dynamo.maybe_mark_dynamic({name}, {dim})" for dim in last.dynamic]
        is_random = any(map(draws_random_numbers, lines + loop)) or any(step.draws for step in program.steps)
        return [SEED, *lines] if is_random else lines, loop

    def _call(self, function: str, is_named: bool = False) -> list[str]:
        program = self._program
        call, is_single = f"{function}({self._arguments})", len(program.outputs) == 1
        if not program.backward:
            return within(program.contexts, [f"out = {call}" if is_named else call])
        if is_single and program.backward == "sum" and not (program.contexts or is_named):
            return [f"{call}.sum().backward()"]
        if is_single:
            last = "out.sum().backward()" if program.backward == "sum" else "out.backward(torch.randn_like(out))"
        else:
            term = "t.sum()" if program.backward == "sum" else "(t * torch.randn_like(t)).sum()"
            last = f"sum({term} for t in out if t.requires_grad).backward()"
        return [*within(program.contexts, [f"out = {call}"]), *([SEED] if program.backward == "random" else []), last]

    def noting(self) -> str:
        inputs, loop = self._inputs(marked=False)
        give = [f"yield [{self._arguments}]"]
        lines = [
            "def calls():",
            *indented([*inputs, *loop, *(indented(give) if loop else give)]),
            f"def contexts(): return [{', '.join(self._program.contexts)}]",
        ]
        return self._file(lines, noting=True)

    def plain(self, lead: Sequence[str] = (), eager_first: bool = False) -> str:
        inputs, loop = self._inputs()
        if loop:
            return self._file([*inputs, f"compiled = {self._compile}", *lead, *loop, *indented(self._call("compiled"))])
        *more, last = self._call("fn")
        shown = [f"{last}  # eager works"] if eager_first and self._is_pure and not more else []
        return self._file([*inputs, "", *shown, *lead, *self._call(self._compile)])

    def measuring(self, check: Callable[[Sides], list[str]]) -> str:
        uses_cuda = any(tensor.device == "cuda" for tensor in self._program.tensors)
        lines = check(Sides("fn", self._call("fn"), "fn", "compiled_fn", uses_cuda))
        return self._file([*self._inputs()[0], f"compiled_fn = {self._compile}", "", *lines], thrifty=True)

    def comparing(self, difference: Difference) -> str:
        """Without what follows the difference: later calls, and a backward pass that it does not need."""
        program = self._program
        backward = program.backward if difference.in_backward or difference.call > 1 else None
        shorter = replace(program, calls=program.calls[: difference.call], backward=backward)
        sketch = GraphSketch(shorter, self._store, self._final, keeps_names=True)
        return sketch._file(([EAGERS_DRAWS] if difference.is_random else []) + sketch._compared(difference))

    def _compared(self, difference: Difference) -> list[str]:
        program, (inputs, loop) = self._program, self._inputs()
        is_simple = self._is_pure and not (loop or difference.is_random or program.backward)
        if is_simple and difference.aspect in ("value", "dtype", "shape") and _OUTPUT.fullmatch(difference.subject):
            sides = [f"expected = fn({self._arguments})", f"actual = {self._compile}({self._arguments})"]
            check = assertion(difference, difference.subject.removeprefix(RESULT))
            return [*inputs, "", *within(program.contexts, sides), check]
        call = self._call("fn", RESULT in difference.subject)
        if loop and difference.subject.endswith(".grad"):
            call = [f"{difference.subject} = None", *call]
        calls = [*loop, *indented(call)] if loop else call
        if difference.subject == RAISED:
            calls = returning_the_error(calls)
        else:
            subject = difference.subject.replace(RESULT, "out").replace(AGAIN, f"fn({self._arguments})")
            calls.append(f"return {subject}")
        return [
            "def run(fn):",
            *indented([*inputs, *calls]),
            "expected = run(fn)",
            f"actual = run({self._compile})",
            assertion(difference),
        ]
