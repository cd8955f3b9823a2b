"""Turns a script into one that runs twice, first with compilation off, and compares the value that differed."""

import ast
import itertools

from torchrepro_minify.candidates.sketch import EAGERS_DRAWS, assertion, indented, returning_the_error
from torchrepro_minify.candidates.source.trees import defined_by, lines_of, replace_node, statement_of
from torchrepro_minify.candidates.text import bound_names, used_names
from torchrepro_minify.contract.parsing import parse, parse_expression
from torchrepro_minify.wire.differences import PRINTED, RAISED, RESULT, Difference, Site

_DEFINITIONS = (ast.Import, ast.ImportFrom, ast.FunctionDef, ast.ClassDef)
_NOT_ONCE = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp, ast.Lambda, ast.IfExp, ast.BoolOp, ast.While)
"""A call in one of these cannot be moved to a line of its own."""


def unused_name(tree: ast.Module, wish: str) -> str:
    taken = bound_names(tree) | used_names(tree)
    return next(name for name in (f"{wish}{number or ''}" for number in itertools.count()) if name not in taken)


def call_at(tree: ast.Module, site: Site) -> ast.Call | None:
    calls = (node for node in ast.walk(tree) if isinstance(node, ast.Call))
    return next((c for c in calls if (c.lineno, c.end_lineno, c.col_offset, c.end_col_offset) == site[1:]), None)


def parsed(lines: list[str]) -> list[ast.stmt]:
    return parse("\n".join(lines)).body


def _watch_the_error(tree: ast.Module, statement: ast.stmt, seen: str) -> str:
    if statement is tree.body[-1]:
        tree.body[-1:] = parsed(returning_the_error(lines_of([statement])))
        return "None"
    handler = ["except Exception as error:", f"    {seen}.append(type(error).__name__)", "    raise"]
    replace_node(tree, statement, parsed(["try:", *indented(lines_of([statement])), *handler]))
    return seen


def _watch(tree: ast.Module, call: ast.Call, difference: Difference, seen: str) -> str:
    """Have the script keep the subject after each of these calls. Returns the expression for what was kept."""
    statement = statement_of(tree, call)
    if difference.subject == RAISED:
        return _watch_the_error(tree, statement, seen)
    is_whole = getattr(statement, "value", None) is call
    is_named = is_whole and isinstance(statement, ast.Assign) and isinstance(statement.targets[0], ast.Name)
    name = (
        ast.unparse(statement.targets[0])
        if is_named and isinstance(statement, ast.Assign)
        else unused_name(tree, "out")
    )
    subject = difference.subject.replace(RESULT, name)
    note = f"{seen}.append({f'torch.as_tensor({subject}).detach().clone()' if difference.is_tensor else subject})"
    if any(isinstance(node, _NOT_ONCE) and call in ast.walk(node) for node in ast.walk(statement)):
        replace_node(statement, call, parse_expression(f"({name} := {ast.unparse(call)}, {note})[0]"))
        return seen
    is_bare = is_whole and isinstance(statement, ast.Expr)
    if not is_named and (RESULT in difference.subject or not is_bare):
        named = ast.Assign([ast.Name(name, ast.Store())], call, lineno=call.lineno)
        replace_node(statement, call, ast.Name(name, ast.Load()))
        replace_node(tree, statement, [named] if is_bare else [named, statement])
        statement = named
    if statement is tree.body[-1]:
        return subject
    replace_node(tree, statement, [statement, *parsed([note])])
    return seen


def _evaluated_at_definition(node: ast.stmt) -> list[ast.AST]:
    if isinstance(node, ast.FunctionDef):
        return [*node.decorator_list, node.args]
    if isinstance(node, ast.ClassDef):
        return [*node.decorator_list, *node.bases, *(part for s in node.body for part in _evaluated_at_definition(s))]
    return [node]


def _split(tree: ast.Module) -> tuple[list[ast.stmt], list[ast.stmt]]:
    """The definitions that both runs can share, and the driver. A class with variables must start anew for each."""
    top: list[ast.stmt] = []
    driver: list[ast.stmt] = []
    for node in tree.body:
        needs = {name for part in _evaluated_at_definition(node) for name in used_names(part)}
        has_state = isinstance(node, ast.ClassDef) and any(isinstance(part, ast.Assign) for part in node.body)
        is_bound = has_state or needs & {name for other in driver for name in defined_by(other)}
        (top if isinstance(node, _DEFINITIONS) and not is_bound else driver).append(node)
    return top, driver


def _globals(top: list[ast.stmt], driver: list[ast.stmt], seen: str) -> set[str]:
    """A function must still find a global where it found one: to Dynamo, a closure is another thing."""
    inner = [part for node in top + driver for part in ast.walk(node) if isinstance(part, ast.FunctionDef | ast.Lambda)]
    wanted = {name for function in inner for name in used_names(function) - bound_names(function)}
    declared = {
        name for node in inner for part in ast.walk(node) if isinstance(part, ast.Global) for name in part.names
    }
    return {seen, *(name for node in driver for name in defined_by(node))} & (wanted | declared)


def run_twice(tree: ast.Module, difference: Difference) -> list[str] | None:
    seen, run = unused_name(tree, "seen"), unused_name(tree, "run")
    if difference.site is None or not difference.site.line or difference.subject == PRINTED:
        kept = f"{seen}.getvalue()" if difference.subject == PRINTED else difference.subject
    elif call := call_at(tree, difference.site):
        kept = _watch(tree, call, difference, seen)
    else:
        return None
    top, driver = _split(tree)
    body = lines_of(driver)
    if difference.subject == PRINTED:
        body = [f"with contextlib.redirect_stdout(io.StringIO()) as {seen}:", *indented(body)]
    elif kept == seen:
        survived = ["with contextlib.suppress(Exception):", *indented(body)]
        body = [f"{seen} = []", *(survived if difference.subject == RAISED else body)]
    if shared := _globals(top, driver, seen):
        body.insert(0, f"global {', '.join(sorted(shared))}")
    return [
        *lines_of(top),
        *([EAGERS_DRAWS] if difference.is_random else []),
        f"def {run}():",
        *indented([*body, f"return {kept}"]),
        'with torch.compiler.set_stance("force_eager"):',
        f"    expected = {run}()",
        f"actual = {run}()",
        assertion(difference, of_several_calls=kept == seen),
    ]
