"""The last touch to a reduced script."""

import ast
import builtins
import itertools
import keyword
import re
from collections.abc import Iterator

from torchrepro_minify.candidates.source.script import Script, script_from
from torchrepro_minify.candidates.source.trees import is_constructor, replace_node
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.contract.parsing import parse

_SET_APART = re.compile(r"_?([A-Za-z]\w*?[A-Za-z])(?:_|\d+)?")


def _free_names(tree: ast.Module) -> Iterator[str]:
    taken = bound_names(tree) | used_names(tree)
    return (name for name in itertools.chain("xyzwuv", (f"x{i}" for i in itertools.count(1))) if name not in taken)


def _inputs_made_inside(tree: ast.Module) -> list[ast.expr]:
    """The operands and variables of a function that it makes of globals alone."""
    found: list[ast.expr] = []
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name != "__init__"):
        for node in ast.walk(function):
            values = [node.value] if isinstance(node, ast.Attribute | ast.Assign) else getattr(node, "args", None)
            calls = [value for value in values if isinstance(value, ast.Call)] if isinstance(values, list) else []
            found += [call for call in calls if not used_names(call) & bound_names(function)]
    return found


def with_an_input_hoisted(script: Script) -> Iterator[Script]:
    """Each such value in turn, made before the script's last statement. It costs a line, and may save several ops."""
    for position in range(len(_inputs_made_inside(script.tree()))):
        node, name = _inputs_made_inside(tree := script.tree())[position], next(_free_names(tree))
        replace_node(tree, node, ast.Name(name, ast.Load()))
        tree.body.insert(-1, parse(f"{name} = {ast.unparse(node)}").body[0])
        yield from filter(None, [script_from(tree)])


def with_tensors_hoisted(script: Script) -> Script | None:
    """A recorded tensor that stands inside a function is an op of the graph. At the top of the file it is an input."""
    tree = script.tree()
    names = _free_names(tree)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name != "__init__"]
    made = list(dict.fromkeys(node for function in functions for node in ast.walk(function) if is_constructor(node)))
    start = next((i for i, node in enumerate(tree.body) if not isinstance(node, ast.Import | ast.ImportFrom)), 0)
    for node, name in zip(made, names, strict=False):
        replace_node(tree, node, ast.Name(name, ast.Load()))
        tree.body.insert(start, parse(f"{name} = {ast.unparse(node)}").body[0])
    return script_from(tree) if made else None


def with_plain_names(script: Script) -> Script:
    """Without the numbers and underscores that kept a name apart from others which are now gone.

    A comprehension that is run for its effect becomes a loop.
    """
    tree = script.tree()
    taken = bound_names(tree) | used_names(tree) | set(dir(builtins)) | set(keyword.kwlist)
    attributes = {node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
    attributes |= {node.arg or "" for node in ast.walk(tree) if isinstance(node, ast.keyword)}
    imported = {name for node in ast.walk(tree) if isinstance(node, ast.alias) for name in bound_names(node)}
    plain: dict[str, str] = {}
    for name in sorted(bound_names(tree) - attributes - imported):
        if (found := _SET_APART.fullmatch(name)) and found[1] not in taken:
            taken.add(plain.setdefault(name, found[1]))
    for function in (node for node in tree.body if isinstance(node, ast.FunctionDef)):
        if "obj" not in used_names(function) and any(parameter.arg == "self" for parameter in function.args.args):
            _rename(function, {"self": "obj"})
    _rename(tree, plain)
    for node in [node for node in ast.walk(tree) if isinstance(node, ast.Expr)]:
        if isinstance(listed := node.value, ast.ListComp) and len(loops := listed.generators) == 1 and not loops[0].ifs:
            replace_node(tree, node, ast.For(loops[0].target, loops[0].iter, [ast.Expr(listed.elt)], []))
    return script_from(tree) or script


def _rename(tree: ast.AST, plain: dict[str, str]) -> None:
    for node in ast.walk(tree):
        for field in ("id", "name", "arg"):
            if getattr(node, field, None) in plain:
                setattr(node, field, plain[getattr(node, field)])
        if isinstance(node, ast.Global | ast.Nonlocal):
            node.names = [plain.get(name, name) for name in node.names]
