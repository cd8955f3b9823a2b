"""The part of a project that defines its own operators, which a graph that calls them must carry along."""

import ast
import re

from torchrepro_minify.candidates.source.flatten import flattened
from torchrepro_minify.candidates.source.trees import defined_by
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.intake import Project

_REGISTERS = re.compile(r"custom_op|triton_op|\blibrary\.|Library\(|register_(fake|autograd|kernel)|\.(define|impl)\(")


def _head(statement: ast.stmt) -> str:
    """What runs when the statement does: of a definition, only its decorators."""
    return " ".join(map(ast.unparse, getattr(statement, "decorator_list", [statement])))


def registrations(project: Project) -> str:
    """The top-level statements that register operators, and those that they need."""
    statements = tree.body if (tree := flattened(project)) else []
    kept = {statement for statement in statements if _REGISTERS.search(_head(statement))}
    while True:
        needed = {name for s in kept for name in used_names(s) - (bound_names(s) - defined_by(s))} - {"torch"}
        more = {statement for statement in statements if statement not in kept and defined_by(statement) & needed}
        if not more:
            return "\n".join(ast.unparse(statement) for statement in statements if statement in kept)
        kept |= more
