"""Edits of a script that exports: its module runs in eager first, and its later steps can be left out."""

import ast
from collections.abc import Callable, Iterator, Sequence

from torchrepro_minify.candidates.sketch import Sides, assertion
from torchrepro_minify.candidates.source.render import SourceSketch
from torchrepro_minify.candidates.source.script import Script, script_from
from torchrepro_minify.candidates.source.trees import replace_node, statement_of
from torchrepro_minify.candidates.source.twice import call_at, parsed, unused_name
from torchrepro_minify.candidates.text import with_imports
from torchrepro_minify.contract.parsing import parse, parse_expression
from torchrepro_minify.wire.differences import Difference

EAGER_WORKS = 'print("eager works", flush=True)'
STAGES = ("export", "decompose", "serialize", "aoti")


def _calls(tree: ast.AST, name: str) -> Iterator[ast.Call]:
    """Innermost first. `torch.save` and `torch.onnx.export` are other things."""
    for node in reversed(list(ast.walk(tree))):
        written = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        is_ambiguous = name in ("export", "save", "load")
        if isinstance(node, ast.Call) and (
            written == name or written.endswith(f"{'export' if is_ambiguous else ''}.{name}")
        ):
            yield node


def _take(call: ast.Call, position: int, name: str) -> ast.expr | None:
    given = [*call.args[position : position + 1], *(keyword.value for keyword in call.keywords if keyword.arg == name)]
    return given[0] if given else None


def stopped_at(script: Script, stage: str) -> Script:
    """Each later step hands on what it is given. A file becomes a variable."""
    tree, later = script.tree(), STAGES[STAGES.index(stage) + 1 :]
    box, edits = unused_name(tree, "programs"), []
    if "decompose" in later:
        edits += [(call, "{}", getattr(call.func, "value", None)) for call in _calls(tree, "run_decompositions")]
    if "serialize" in later:
        edits += [(call, f"{box}.append({{}})", _take(call, 0, "ep")) for call in _calls(tree, "save")]
        edits += [(call, f"{box}[-1]", call) for call in _calls(tree, "load")]
    if "aoti" in later:
        packed = _calls(tree, "aoti_compile_and_package")
        edits += [(call, f"{box}.append({{}})", _take(call, 0, "exported_program")) for call in packed]
        for call in _calls(tree, "aoti_load_package"):
            is_nested = any(_calls(call, "aoti_compile_and_package"))
            edits.append(
                (call, f"({{}} or {box}[-1]).module()" if is_nested else f"{box}[-1].module()", _take(call, 0, "path"))
            )
    for call, template, operand in reversed(edits):  # Later steps hold the earlier ones, so they go first.
        wrapper = ast.Expr(parse_expression(template.format("_HOLE_")))
        for name in [node for node in ast.walk(wrapper) if isinstance(node, ast.Name) and node.id == "_HOLE_"]:
            replace_node(wrapper, name, operand or ast.Constant(None))
        replace_node(tree, call, wrapper.value)
    if any(box in template for _, template, _ in edits):
        tree.body[:0] = parsed([f"{box} = []"])
    return (script_from(tree) if edits else None) or script


def with_export_argument(text: str, name: str, value: object) -> str:
    tree = parse(text)
    for call in _calls(tree, "export"):
        others = [keyword for keyword in call.keywords if keyword.arg != name]
        call.keywords = [*others, ast.keyword(name, parse_expression(repr(value)))]
    return ast.unparse(tree)


def _named(tree: ast.Module, call: ast.Call, value: ast.expr, wish: str, before: list[str]) -> str:
    """Evaluate an argument once, under a name."""
    if all(isinstance(node, ast.Name | ast.Tuple | ast.Load | ast.Constant) for node in ast.walk(value)):
        return ast.unparse(value)
    name = unused_name(tree, wish)
    before.append(f"{name} = {ast.unparse(value)}")
    replace_node(call, value, ast.Name(name, ast.Load()))
    return name


def _spread(arguments: str) -> str:
    return arguments[1:-1].rstrip(",") if arguments.startswith("(") else f"*{arguments}"


def _with_eager_first(script: Script) -> Script:
    tree = script.tree()
    for call in _calls(tree, "export"):
        module, args, kwargs = (_take(call, position, name) for position, name in enumerate(("mod", "args", "kwargs")))
        if module is None or args is None:
            continue
        lines: list[str] = []
        model, arguments = (
            _named(tree, call, module, "model", lines),
            [_spread(_named(tree, call, args, "example", lines))],
        )
        if kwargs is not None and not isinstance(kwargs, ast.Constant):
            arguments.append(f"**{_named(tree, call, kwargs, 'options', lines)}")
        statement = statement_of(tree, call)
        eager = f"{model}({', '.join(filter(None, arguments))})"
        replace_node(tree, statement, [*parsed([*lines, eager, EAGER_WORKS]), statement])
    return Script(ast.unparse(ast.fix_missing_locations(tree)))


class ExportedScript:
    def __init__(self, script: Script) -> None:
        self._sketch = SourceSketch(_with_eager_first(script))

    def plain(self, lead: Sequence[str] = (), eager_first: bool = False) -> str:
        return self._sketch.plain(lead)

    def measuring(self, check: Callable[[Sides], list[str]]) -> str:
        return self.plain()

    def _reference(self, tree: ast.Module) -> str | None:
        """A name for the module that was exported. One with buffers needs a copy, since each call may change them."""
        calls = [(call, ast.unparse(given)) for call in _calls(tree, "export") if (given := _take(call, 0, "mod"))]
        has_state, name = "uffer" in self.plain(), unused_name(tree, "reference")
        if len(calls) == 1 and not has_state and statement_of(tree, calls[0][0]) in tree.body:
            return calls[0][1]
        for call, module in calls:
            statement = statement_of(tree, call)
            target = name if statement in tree.body else f"globals()[{name!r}]"
            kept = f"{target} = {f'copy.deepcopy({module})' if has_state else module}"
            replace_node(tree, statement, [*parsed([kept]), statement])
        return name if calls else None

    def comparing(self, difference: Difference) -> str | None:
        tree = parse(self.plain())
        call = call_at(tree, difference.site) if difference.site else None
        if call is None or (reference := self._reference(tree)) is None:
            return None
        statement = statement_of(tree, call)
        lines: list[str] = []
        for value in [
            part.value if isinstance(part, ast.Starred | ast.keyword) else part for part in call.args + call.keywords
        ]:
            _named(tree, call, value, "given", lines)
        eager = ast.unparse(ast.Call(parse_expression(reference), call.args, call.keywords))
        if is_last := statement is tree.body[-1]:
            tree.body[-1:] = parsed([*lines, f"expected = {eager}", f"actual = {ast.unparse(call)}"])
        else:
            seen = unused_name(tree, "seen")
            both = parse_expression(f"({seen}.append(({eager}, {ast.unparse(call)})) or {seen}[-1][1])")
            replace_node(tree, statement, [*parsed(lines), statement])
            replace_node(statement, call, both)
            tree.body = [*parsed([f"{seen} = []"]), *tree.body, *parsed([f"expected, actual = zip(*{seen})"])]
        tree.body += parsed([assertion(difference, of_several_calls=not is_last)])
        tree.body.sort(key=lambda node: not isinstance(node, ast.Import | ast.ImportFrom))
        return with_imports(ast.unparse(ast.fix_missing_locations(tree)) + "\n")
