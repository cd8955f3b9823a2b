"""A program as text: the repro itself, and the forms that the probe records and compares."""

import itertools
import re

from torchrepro_minify.diagnose.finding import Failure
from torchrepro_minify.candidates.graph.data import DataStore
from torchrepro_minify.candidates.graph.inputs import DECODE, Constructors
from torchrepro_minify.candidates.graph.polish import recycled
from torchrepro_minify.candidates.graph.program import Program, Tensor
from torchrepro_minify.repro import checks
from torchrepro_minify.repro.checks import indented, within
from torchrepro_minify.candidates.text import draws_random_numbers, with_imports
from torchrepro_minify.runtime.run import Record

_SEED = "torch.manual_seed(0)"


def _body(program: Program, noting: bool) -> list[str]:
    used = {name for step in program.steps for name in step.uses} | set(program.outputs)
    steps, result = list(program.steps), ", ".join(program.outputs)
    last = steps[-1] if steps else None
    if last and not (noting or last.contexts or last.statement) and program.outputs[-1:] == (last.name,):
        result = ", ".join([*program.outputs[:-1], steps.pop().code])
    made = {step.name for step in steps if not step.statement} - set(program.outputs)
    last_user = {name: step for step in steps for name in step.uses if name in made}
    lines = []
    for contexts, group in itertools.groupby(steps, key=lambda step: step.contexts):
        block = []
        for step in group:
            is_named = not step.statement and (noting or step.name in used)
            block.append(f"{step.name} = {step.code}" if is_named else step.code)
            block += [f"note({step.name!r}, {step.name})"] * (noting and is_named)
            block += [f"del {name}" for name in step.uses if noting and last_user.get(name) is step]
        lines += within(contexts, block)
    return [*lines, f"return {result}"] if result else lines or ["pass"]


class Renderer:
    def __init__(self, program: Program, store: DataStore, final: bool = False) -> None:
        self._program, self._make = program, Constructors(store, final)
        self._arguments = ", ".join(program.inputs)
        self._options = "".join(f", {name}={text}" for name, text in program.setup.arguments)
        self._compile = f"torch.compile(fn{self._options})"
        self._final = final

    def _file(self, lines: list[str], noting: bool = False, thrifty: bool = False) -> str:
        setup = self._program.setup
        function = [
            f"def fn({self._arguments}):",
            *indented(_body(recycled(self._program) if thrifty else self._program, noting)),
        ]
        calls_own = any(re.search(r"torch\.ops\.(?!aten\.|prims\.)", step.code) for step in self._program.steps)
        function[:0] = [DECODE] * any("decode(" in line for line in lines)
        settings = [*setup.settings, ""] if setup.settings else []
        return with_imports(
            "\n".join(
                [
                    *filter(None, [setup.operators if calls_own else "", setup.definitions]),
                    *settings,
                    *function,
                    "",
                    *lines,
                    "",
                ]
            )
        )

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
        is_random = any(map(draws_random_numbers, lines + loop + _body(program, False)))
        return [_SEED] * is_random + lines, loop

    def _call(self, function: str, target: str = "") -> list[str]:
        program = self._program
        call = f"{function}({self._arguments})"
        if not program.backward:
            return within(program.contexts, [f"{target} = {call}" if target else call])
        if len(program.outputs) == 1 and program.backward == "sum" and not program.contexts:
            return [f"{call}.sum().backward()"]
        if len(program.outputs) == 1:
            last = "out.sum().backward()" if program.backward == "sum" else "out.backward(torch.randn_like(out))"
        else:
            term = "out.sum()" if program.backward == "sum" else "(out * torch.randn_like(out)).sum()"
            last = f"sum({term} for out in outs if out.requires_grad).backward()"
        name = "out" if len(program.outputs) == 1 else "outs"
        return [*within(program.contexts, [f"{name} = {call}"]), *[_SEED] * (program.backward == "random"), last]

    def for_probe(self, noting: bool) -> str:
        inputs, loop = self._inputs(marked=False)
        give = [f"yield [{self._arguments}]"]
        lines = [
            "def calls():",
            *indented([*inputs, *loop, *(indented(give) if loop else give)]),
            f"def contexts(): return [{', '.join(self._program.contexts)}]",
            f"def compile_fn(): return {self._compile}",
        ]
        return self._file(lines, noting)

    def repro(self, failure: Failure, mismatch: Record | None = None) -> str:
        if mismatch:
            return self._file(self._comparing(mismatch))
        inputs, loop = self._inputs()
        if failure.kind in ("slow", "memory"):
            cuda = any(tensor.device == "cuda" for tensor in self._program.tensors)
            check = checks.measured(failure, "fn", self._call("fn"), ("fn", "compiled_fn"), cuda, self._final)
            return self._file([*inputs, f"compiled_fn = {self._compile}", "", *check], thrifty=True)
        lead = checks.time_limit(failure, self._options) if failure.kind == "hang" and self._final else []
        if loop:
            return self._file([*inputs, f"compiled = {self._compile}", *lead, *loop, *indented(self._call("compiled"))])
        is_pure = not any(step.has_effect for step in self._program.steps)
        *eager, last = self._call("fn")
        shown = [f"{last}  # eager works"] if self._final and is_pure and not eager else []
        return self._file([*inputs, "", *shown, *lead, *self._call(self._compile)])

    def _comparing(self, mismatch: Record) -> list[str]:
        program, (inputs, loop) = self._program, self._inputs()
        part, position, tolerance = mismatch["part"], mismatch["position"], mismatch["tolerance"]
        index = f"[{position}]" if len(program.outputs) > 1 else ""
        draws = any("rand" in step.code or "dropout" in step.code for step in program.steps)
        is_pure = not any(step.has_effect for step in program.steps)
        if part == "value" and is_pure and not (loop or draws or program.backward):
            sides = [f"expected = fn({self._arguments})", f"actual = {self._compile}({self._arguments})"]
            check = f"torch.testing.assert_close(actual{index}, expected{index}{tolerance})"
            return [*inputs, "", *within(program.contexts, sides), check]
        subject = f"out{index}" if part == "value" else program.inputs[position] + ".grad" * (part == "gradient")
        if part == "value" and program.backward and index:
            subject = f"outs{index}"
        call = self._call("fn", "out" if part == "value" else "")
        if part == "value" and len(call) == 1 and call[0].endswith(".backward()"):
            call = [f"out = fn({self._arguments})", "out.sum().backward()"]
        if loop and part == "gradient":
            call = [f"{subject} = None", *call]
        return [
            "def run(fn):",
            *indented([*inputs, *loop, *(indented(call) if loop else call), f"return {subject}"]),
            "expected = run(fn)",
            f"actual = run({self._compile})",
            f"torch.testing.assert_close(actual, expected{tolerance})",
        ]
