"""The last touch to a reduced script."""

import ast
import itertools

from torchrepro_minify.candidates.source.script import Script, is_constructor, replace_node, script_from
from torchrepro_minify.candidates.text import bound_names, used_names


def with_tensors_hoisted(script: Script) -> Script | None:
    """A recorded tensor that stands inside a function is an op of the graph. At the top of the file it is an input."""
    tree = script.tree()
    taken = bound_names(tree) | used_names(tree)
    names = (name for name in itertools.chain("xyzwuv", (f"x{i}" for i in itertools.count(1))) if name not in taken)
    functions = [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef) and node.name != "__init__"]
    made = list(dict.fromkeys(node for function in functions for node in ast.walk(function) if is_constructor(node)))
    start = next((i for i, node in enumerate(tree.body) if not isinstance(node, ast.Import | ast.ImportFrom)), 0)
    for node, name in zip(made, names, strict=False):
        replace_node(tree, node, ast.Name(name, ast.Load()))
        tree.body.insert(start, ast.parse(f"{name} = {ast.unparse(node)}").body[0])
    return script_from(tree) if made else None
