"""Completes and formats the text of a candidate."""

import ast
import re
import subprocess
from collections.abc import Collection

from ruff.__main__ import find_ruff_bin  # type: ignore[import-untyped]

from torchrepro_minify.contract.parsing import parse

_MODULES = (
    "base64", "collections", "contextlib", "copy", "dataclasses", "enum", "faulthandler", "functools", "io", "math",
    "operator", "random", "resource", "signal", "sys", "time", "types", "zlib", "torch",
)  # fmt: skip
_IMPORTS = {name: f"import {name}" for name in _MODULES} | {"F": "import torch.nn.functional as F"}
_UNLOADED = (
    "torch._inductor.config",
    "torch.fx.experimental._config",
    "torch.nn.attention.flex_attention",
    "torch.utils.checkpoint",
)
"""`import torch` leaves these out."""
_FORMAT = ("--isolated", "--no-cache", "--quiet", "--stdin-filename", "repro.py", "-")
_WIDTH, _WIDEST, _MAX_LINES = 100, 320, 100
_DRAWS = re.compile(
    r"\brand|[dD]ropout|nn\.(?!Module\b|Parameter\b)[A-Z]|from torch\.nn import|sample\(|shuffle|gumbel|rrelu"
    r"|(uniform|normal|bernoulli|multinomial|poisson|exponential|cauchy|geometric|orthogonal)_?\("
)


def bound_names(tree: ast.AST) -> set[str]:
    """Every name that anything in the tree binds, in any scope."""
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.alias):
            names.add((node.asname or node.name).partition(".")[0])
        elif name := getattr(node, "name", None):
            names.add(name)
    return names


def used_names(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def missing_imports(text: str, undefined: Collection[str]) -> list[str]:
    """Those that generated lines rely on."""
    lines = [statement for name, statement in _IMPORTS.items() if name in undefined]
    return lines + [f"import {name}" for name in _UNLOADED if f"{name}." in text and f"import {name}" not in text]


def with_imports(text: str) -> str:
    tree = parse(text)
    return "\n".join([*missing_imports(text, used_names(tree) - bound_names(tree)), text])


def draws_random_numbers(text: str) -> bool:
    """Probes start from a seed, so such a repro must too. Without it, eager could pass on one run and fail the next."""
    return bool(_DRAWS.search(text))


def formatted(text: str) -> str:
    """Long lines are better than a file that is too long for an issue, with an argument on each line."""
    text = _with_bare_tuples(text)
    narrow = _formatted(text, _WIDTH)
    return narrow if count_lines(narrow) <= _MAX_LINES else _formatted(text, _WIDEST)


def _with_bare_tuples(text: str) -> str:
    """`ast.unparse` puts brackets around a tuple that is returned or assigned, which nobody writes."""
    lines = text.split("\n")
    for node in ast.walk(parse(text)):
        if isinstance(node, ast.Return | ast.Assign) and isinstance(node.value, ast.Tuple) and len(node.value.elts) > 1:
            line, own = lines[node.lineno - 1], ast.unparse(node.value)
            if line.endswith(f" {own}") and len(line) <= _WIDTH:
                lines[node.lineno - 1] = line.removesuffix(own) + own[1:-1]
    return "\n".join(lines)


def _formatted(text: str, width: int) -> str:
    for command in (("check", "--select", "I", "--fix-only"), ("format",)):
        arguments = [find_ruff_bin(), *command, f"--line-length={width}", *_FORMAT]
        done = subprocess.run(arguments, input=text, capture_output=True, encoding="utf-8")
        text = done.stdout if done.returncode == 0 else text
    return text


def comment(text: str) -> str:
    """One line of printable characters with no path, and nothing that Python would read as a coding line."""
    plain = "".join(character if character.isprintable() else " " for character in text)
    plain = re.sub(r"(?<![\w.])/\S*/", "", re.sub(r"coding[:=]", "coding", " ".join(plain.split())))
    return f"# {plain[:157] + '...' if len(plain) > 160 else plain}"


def count_lines(text: str) -> int:
    return sum(bool(line.strip()) and not line.lstrip().startswith("#") for line in text.splitlines())
