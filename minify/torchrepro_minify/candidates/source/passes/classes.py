"""Takes classes apart: an empty one, a base, and one with a single instance, which becomes functions and globals."""

import ast
import copy
import keyword
from collections.abc import Iterator

from torchrepro_minify.candidates.source.passes.functions import bindings
from torchrepro_minify.candidates.source.passes.work import Work
from torchrepro_minify.candidates.source.script import Change, Script
from torchrepro_minify.candidates.source.trees import defined_by, replace_node, statement_of
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.contract.parsing import parse, parse_expression

_CALLED, _REGISTERS = ("forward", "__call__"), ("self.register_buffer", "self.register_parameter")


def _as_assignment(statement: ast.stmt) -> ast.stmt:
    call = getattr(statement, "value", None)
    if isinstance(call, ast.Call) and ast.unparse(call.func) in _REGISTERS and len(call.args) >= 2:
        name = call.args[0].value if isinstance(call.args[0], ast.Constant) else None
        is_plain = isinstance(name, str) and name.isidentifier() and not keyword.iskeyword(name)
        target = ast.Attribute(ast.Name("self", ast.Load()), str(name) if is_plain else "state", ast.Store())
        return ast.Assign([target], call.args[1], lineno=statement.lineno)
    return statement


def _construction(init: ast.FunctionDef | None, call: ast.Call) -> list[ast.stmt] | None:
    if init is None:
        return []
    if (given := bindings(init, call, ast.Name("self", ast.Load()))) is None:
        return None
    values = [f"{name} = {ast.unparse(value)}" for name, value in given.items() if name != ast.unparse(value)]
    body = [_as_assignment(part) for part in init.body if "super()" not in ast.unparse(part)]
    return [*parse("\n".join(values)).body, *body]


def _own_attributes(nodes: list[ast.stmt]) -> list[ast.Attribute]:
    found = (node for statement in nodes for node in ast.walk(statement) if isinstance(node, ast.Attribute))
    return [node for node in found if ast.unparse(node.value) == "self"]


def _dissolve(tree: ast.Module, owner: ast.ClassDef) -> bool:
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func) == owner.name]
    methods = {part.name: part for part in owner.body if isinstance(part, ast.FunctionDef)}
    if len(calls) != 1 or (made := _construction(methods.pop("__init__", None), calls[0])) is None:
        return False
    constants = [part for part in owner.body if isinstance(part, ast.Assign)]
    taken = (bound_names(tree) | used_names(tree)) - set(methods) - {n for part in constants for n in bound_names(part)}
    stored = {node.attr for node in _own_attributes([*made, *methods.values()]) if isinstance(node.ctx, ast.Store)}
    members = stored | set(methods) | {name for part in constants for name in bound_names(part)}
    names = {name: "fn" if name in _CALLED else name for name in members}
    names = {member: f"{name}_" if name in taken else name for member, name in names.items()}
    for method in methods.values():
        if written := {names[n.attr] for n in _own_attributes(method.body) if isinstance(n.ctx, ast.Store)}:
            method.body.insert(0, ast.Global(sorted(written)))
        method.name, method.args.args = names[method.name], method.args.args[1:]
    statement = statement_of(tree, calls[0])
    if stored and statement not in tree.body:
        made.insert(0, ast.Global(sorted(names[name] for name in stored)))
    entry = next((names[name] for name in _CALLED if name in names), "None")
    # A function has no mode and no device.
    wrappers = [
        n for n in ast.walk(statement) if isinstance(n, ast.Call) and getattr(n.func, "value", None) is calls[0]
    ]
    moved = [node for node in wrappers if getattr(node.func, "attr", "") in ("eval", "train", "to")]
    replace_node(statement, (moved or calls)[0], parse_expression(entry))
    replace_node(tree, statement, [*made, statement])
    replace_node(tree, owner, [*constants, *methods.values()])
    others = {id(node) for part in ast.walk(tree) if isinstance(part, ast.ClassDef) for node in _own_attributes([part])}
    for node in list(ast.walk(tree)):
        is_member = isinstance(node, ast.Attribute) and node.attr in names and id(node) not in others
        if is_member and isinstance(node, ast.Attribute) and ast.unparse(node.value) not in ("torch", "F", "nn", "np"):
            replace_node(tree, node, ast.Name(names[node.attr], node.ctx))
    return True


def _use_its_base(tree: ast.Module, owner: ast.ClassDef) -> bool:
    """For a class that adds nothing, and is given nothing later."""
    stored = (node for node in ast.walk(tree) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store))
    if any(ast.unparse(node.value) == owner.name for node in stored):
        return False
    base = owner.bases[0] if owner.bases else parse_expression("types.SimpleNamespace")
    replace_node(tree, owner, [])
    for heir in (node for node in ast.walk(tree) if isinstance(node, ast.ClassDef) and not owner.bases):
        heir.bases = [own for own in heir.bases if ast.unparse(own) != owner.name]
    for name in [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == owner.name]:
        replace_node(tree, name, copy.deepcopy(base))
    return True


def _take_its_base_in(tree: ast.Module, owner: ast.ClassDef) -> bool:
    defined = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef)}
    base = next((defined[name] for name in map(ast.unparse, owner.bases) if name in defined), None)
    if base is None or base is owner:
        return False
    own = {name for part in owner.body for name in defined_by(part)}
    owner.body[:0] = [copy.deepcopy(part) for part in base.body if not defined_by(part) & own]
    owner.bases = [new for old in owner.bases for new in (base.bases if ast.unparse(old) == base.name else [old])]
    owner.keywords = owner.keywords or base.keywords
    return True


def dissolve_classes(work: Work) -> None:
    def propose(_script: Script, _position: int, node: ast.AST) -> Iterator[Change]:
        if isinstance(node, ast.ClassDef):
            yield _use_its_base if isinstance(node.body[0], ast.Pass) else _dissolve
            yield from [_take_its_base_in] if node.bases else []

    work.sweep(propose)
