"""A script as a repro: with the check that makes its fault an exit status."""

import ast
import re

from torchrepro_minify.diagnose.digests import Divergence
from torchrepro_minify.diagnose.finding import Failure
from torchrepro_minify.wire.plan import RESULT
from torchrepro_minify.repro import checks
from torchrepro_minify.repro.checks import indented
from torchrepro_minify.candidates.text import bound_names, draws_random_numbers, used_names, with_imports
from torchrepro_minify.candidates.source.script import Script, replace_node

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
_SEED = "torch.manual_seed(0)"


def _lines(statements: list[ast.stmt]) -> list[str]:
    return [ast.unparse(ast.fix_missing_locations(statement)) for statement in statements]


def _seeds(script: Script) -> list[str]:
    wanted = {_SEED: draws_random_numbers(script.text), "random.seed(0)": "import random" in script.text}
    wanted["np.random.seed(0)"] = bool(re.search(r"np\.random\.(?!default_rng)", script.text))
    return [line for line, is_needed in wanted.items() if is_needed and line.partition("(")[0] not in script.text]


def _watched(tree: ast.Module, found: Divergence) -> tuple[ast.stmt, str] | None:
    """Name the result of the call that differed, if need be. Returns its statement and what to compare after it."""
    _, first, last, start, end = found.site
    calls = [
        node
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and (node.lineno, node.end_lineno) == (first, last)
    ]
    call = next((node for node in calls if (node.col_offset, node.end_col_offset) == (start, end)), None)
    if call is None:
        return None
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt) and call in ast.walk(node)]
    statement, name = statements[-1], "result"
    if isinstance(statement, ast.Assign) and statement.value is call and isinstance(statement.targets[0], ast.Name):
        name = statement.targets[0].id
    elif RESULT in found.path or not (isinstance(statement, ast.Expr) and statement.value is call):
        named = ast.Assign([ast.Name(name, ast.Store())], call, lineno=first)
        is_bare = isinstance(statement, ast.Expr) and statement.value is call
        replace_node(statement, call, ast.Name(name, ast.Load()))
        replace_node(tree, statement, [named] if is_bare else [named, statement])
        statement = named
    subject = found.path.replace(RESULT, name)
    if not found.is_tensor and list in (type(found.expected), type(found.actual)):
        subject = f"isinstance({subject}, torch.Tensor)"
    return statement, subject


def _comparing(script: Script, found: Divergence) -> list[str]:
    """Run the driver twice, once with compilation off, and compare the value that differed."""
    tree = script.tree()
    if (watched := _watched(tree, found)) is None:
        return [script.text]
    statement, subject = watched
    is_last = tree.body[-1] is statement
    if not is_last:
        note = ast.parse(f"seen.append({subject}{'.detach().clone()' if found.is_tensor else ''})").body
        replace_node(tree, statement, [statement, *note])
    # A class or function that needs a value from the driver to be defined stays in the driver.
    top: list[ast.stmt] = []
    driver: list[ast.stmt] = []
    for node in tree.body:
        needs = {name for part in _evaluated_at_definition(node) for name in used_names(part)}
        is_free = isinstance(node, _DEFINITIONS) and not needs & {name for other in driver for name in _assigned(other)}
        (top if is_free else driver).append(node)
    assigned = {name for node in driver for name in _assigned(node)}
    declared = {name for node in ast.walk(tree) if isinstance(node, ast.Global) for name in node.names}
    shared = assigned & ({name for node in top for name in used_names(node) - _locals(node)} | declared)
    shared |= {"seen"} if not is_last and any("seen" in used_names(node) for node in top) else set()
    body = [f"global {', '.join(sorted(shared))}"] * bool(shared) + _seeds(script) + ["seen = []"] * (not is_last)
    check = 'assert actual == expected, f"{actual!r} instead of {expected!r}"'
    return [
        *_lines(top),
        "def run():",
        *indented([*body, *_lines(driver), f"return {subject if is_last else 'seen'}"]),
        'with torch.compiler.set_stance("force_eager"):',
        "    expected = run()",
        "actual = run()",
        "torch.testing.assert_close(actual, expected)" if found.is_tensor else check,
    ]


def _evaluated_at_definition(node: ast.stmt) -> list[ast.AST]:
    if isinstance(node, ast.FunctionDef):
        return [*node.decorator_list, node.args]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *(part for s in node.body for part in _evaluated_at_definition(s))]
    return [node]


def _assigned(node: ast.stmt) -> set[str]:
    return {node.name} if isinstance(node, ast.FunctionDef | ast.ClassDef) else bound_names(node)


def _locals(node: ast.stmt) -> set[str]:
    return bound_names(node) if isinstance(node, ast.FunctionDef) else set()


def render(script: Script, failure: Failure, divergence: Divergence | None, final: bool) -> str:
    if divergence and final:
        return with_imports("\n".join(_comparing(script, divergence)) + "\n")
    is_measured = failure.kind in ("slow", "memory")
    if not final and not is_measured:
        return script.text
    statements = script.tree().body
    imports: list[ast.stmt] = [node for node in statements if isinstance(node, ast.Import | ast.ImportFrom)]
    rest = [node for node in statements if node not in imports]
    lead = _seeds(script)
    if failure.kind == "recompile":
        lead += checks.recompile_limit(failure)
    elif failure.kind == "hang":
        lead += checks.time_limit(failure, ', backend="eager"' if failure.stage == "dynamo" else "")
    tail = []
    if is_measured and rest:
        call = ["with torch.compiler.set_stance(stance):", *indented(_lines([rest.pop()]))]
        tail = checks.measured(failure, "stance", call, ('"force_eager"', '"default"'), "cuda" in script.text, final)
    return with_imports("\n".join([*_lines(imports), "", *lead, *_lines(rest), *tail, ""]))


def with_backend(script: Script, backend: str) -> Script:
    """Name the cheapest backend that shows the fault, wherever the script compiles."""
    tree = script.tree()
    for node in ast.walk(tree):
        decorators = getattr(node, "decorator_list", [])
        decorators[:] = [ast.Call(d, [], []) if ast.unparse(d) == "torch.compile" else d for d in decorators]
    for node in ast.walk(tree):
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        if isinstance(node, ast.Call) and (name == "torch.compile" or (name.endswith(".compile") and not node.args)):
            kept = [keyword for keyword in node.keywords if keyword.arg not in ("backend", "mode", "options")]
            node.keywords = [*kept, ast.keyword("backend", ast.Constant(backend))]
    return Script(ast.unparse(ast.fix_missing_locations(tree)))
