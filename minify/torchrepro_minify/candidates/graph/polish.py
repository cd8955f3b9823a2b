"""Makes a reduced program read as if a person wrote it, without changing what it does or in which order."""

import ast
import itertools
from collections import Counter
from dataclasses import replace

from torchrepro_minify.candidates.graph.edits import Substitute, substituted
from torchrepro_minify.candidates.graph.program import Number, Program, Step, Tensor
from torchrepro_minify.candidates.text import used_names
from torchrepro_minify.contract.parsing import parse

_MAX_CODE = 80


def renamed(program: Program) -> Program:
    pools = {
        "float": itertools.chain("xyzwuv", (f"x{i}" for i in itertools.count(1))),
        "int": itertools.chain("nmk", (f"n{i}" for i in itertools.count(1))),
        "bool": itertools.chain(["mask"], (f"mask{i}" for i in itertools.count(2))),
        "number": itertools.chain(["value"], (f"value{i}" for i in itertools.count(2))),
        "step": itertools.chain("abcdegh", (f"t{i}" for i in itertools.count(1))),
    }

    def pool(value: Tensor | Number) -> str:
        if isinstance(value, Number):
            return "number"
        return "float" if value.is_float else "bool" if value.dtype == "bool" else "int"

    first_use = list(dict.fromkeys([name for step in program.steps for name in step.uses] + list(program.inputs)))
    order = sorted(range(len(program.inputs)), key=lambda position: first_use.index(program.inputs[position]))
    names = {program.inputs[i]: next(pools[pool(program.calls[-1][i])]) for i in order}
    names |= {step.name: next(pools["step"]) for step in program.steps}
    steps = tuple(replace(substituted(step, names), name=names[step.name]) for step in program.steps)
    return replace(
        program,
        inputs=tuple(names[name] for name in program.inputs),
        steps=steps,
        outputs=tuple(names[name] for name in program.outputs),
    )


def _inlined(program: Program) -> Program:
    """A value used once, by the very next step and after all that this step has absorbed, needs no name."""
    uses = Counter(name for step in program.steps for name in step.uses) + Counter(program.outputs)
    steps: list[Step] = []
    for step in program.steps:
        limit = len(step.code)
        while steps and _can_absorb(step, steps[-1], uses, limit):
            limit = _place(step, steps[-1].name)
            step = substituted(step, {steps[-1].name: steps.pop().code})
        steps.append(step)
    return replace(program, steps=tuple(steps))


def _tokens(step: Step) -> list[str]:
    return "".join(c if c.isalnum() or c in "_.=" else " " for c in step.code).replace(".", " .").split()


def _place(step: Step, name: str) -> int:
    return _tokens(step).index(name)


def _can_absorb(step: Step, last: Step, uses: Counter[str], limit: int) -> bool:
    is_single = uses[last.name] == 1 and last.name in step.uses and _tokens(step).count(last.name) == 1
    is_movable = (
        not (last.has_effect or step.statement or "\n" in step.code + last.code) and last.contexts == step.contexts
    )
    return is_single and is_movable and _place(step, last.name) < limit and len(step.code + last.code) <= _MAX_CODE


def recycled(program: Program) -> Program:
    """Reuse the name of a value after its last use. With a name each, eager would keep every intermediate alive."""
    last_use = {name: position for position, step in enumerate(program.steps) for name in step.uses}
    names: dict[str, str] = {}
    free: list[str] = []
    steps = []
    for position, step in enumerate(program.steps):
        free += [names[n] for n in step.uses if n in names and last_use[n] == position and n not in program.outputs]
        renamed_step = substituted(step, names)
        if not step.statement:
            names[step.name] = free.pop() if free else step.name
        steps.append(replace(renamed_step, name=names.get(step.name, step.name)))
    return replace(program, steps=tuple(steps), outputs=tuple(names.get(name, name) for name in program.outputs))


def _tidy(method: ast.FunctionDef) -> None:
    """A value that only the next statement reads, or none, loses its name. The parameters get plain ones."""
    names = [node.id for node in ast.walk(method) if isinstance(node, ast.Name)]
    body: list[ast.stmt] = []
    for statement in method.body:
        last = body[-1] if body else None
        if isinstance(last, ast.Assign) and isinstance(target := last.targets[0], ast.Name):
            is_short = len(ast.unparse(last.value) + ast.unparse(statement)) <= _MAX_CODE
            if names.count(target.id) == 1:
                body[-1] = ast.Expr(last.value)
            elif names.count(target.id) == 2 and target.id in used_names(statement) and is_short:
                Substitute({target.id: f"({ast.unparse(body.pop().value)})"}).visit(statement)  # type: ignore[attr-defined]
        body.append(statement)
    method.body = body
    parameters = method.args.args[1:] if method.name == "forward" else []
    for parameter, name in zip(parameters, (name for name in "xyzwuv" if name not in names), strict=False):
        Substitute({parameter.arg: name}).visit(method)
        parameter.arg = name


def _tidied(text: str) -> str:
    """Of an autograd function."""
    tree = parse(text)
    for method in [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)]:
        _tidy(method)
    return ast.unparse(tree)


def polished(program: Program) -> Program:
    """The inputs keep their order, so that seeded values stay what they were."""
    return replace(renamed(_inlined(program)), classes=tuple(map(_tidied, program.classes)))
