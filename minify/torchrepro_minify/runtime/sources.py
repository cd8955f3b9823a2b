"""What a run must know of a text before it starts."""

import ast
import re
import sys

from torchrepro_minify.contract.parsing import parse

_NAMESPACE = re.compile(r"""(?:(?:custom_op|triton_op|define)\(\s*f?["'](\w+)::|Library\(\s*["'](\w+)["'])""")


def own_namespaces(source: str) -> list[str]:
    """Of the custom ops that it defines."""
    return sorted({"".join(groups) for groups in _NAMESPACE.findall(source)})


def third_party_imports(text: str) -> list[str]:
    nodes = list(ast.walk(parse(text)))
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    return sorted({name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"torch", ""})
