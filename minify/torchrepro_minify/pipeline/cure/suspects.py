"""The lines of the user's code that a cure might change."""

import ast
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from torchrepro_minify.contract.report import Report
from torchrepro_minify.intake import Project
from torchrepro_minify.pipeline.in_libraries import below_the_users
from torchrepro_minify.pipeline.routes.choice import Outcome
from torchrepro_minify.pipeline.suites import entered_at
from torchrepro_minify.remedies.code import Code, Function, code_of
from torchrepro_minify.remedies.remedy import Clues
from torchrepro_minify.runtime.places import Line, lines_of
from torchrepro_minify.symptoms.finding import Finding
from torchrepro_minify.wire.records import Compilation, Requested, Traced

_MOST_SUSPECTS = 4
_WORD = re.compile(r"[^\W\d]\w+")


def _compiled_functions(finding: Finding, project: Project) -> list[tuple[Code, Function]]:
    run = finding.runs.furthest if finding.runs else None
    frames = [frame[:2] for record in (run.all(Traced) if run else ()) for frame in record.functions]
    for record in run.all(Compilation) if run else ():
        frames += [(record.file, record.line), *lines_of(record.stack)]
    places = ((code, line) for file, line in dict.fromkeys(frames) if (code := code_of(project, file)))
    found = {(code.path, own.lineno): (code, own) for code, line in places if (own := code.function_at(line))}
    return list(found.values())


def _statements(code: Code, function: Function) -> Iterator[tuple[Line, set[str]]]:
    """Each with the words of its own lines, without the statements below it."""
    for node in ast.walk(function):
        if isinstance(node, ast.stmt) and not isinstance(node, Function | ast.ClassDef):
            text = code.text(node).partition("\n")[0] if hasattr(node, "body") else code.text(node)
            yield (str(code.path), node.lineno), set(_WORD.findall(text))


def _like_the_repro(functions: Iterable[tuple[Code, Function]], repro: str) -> list[Line]:
    """A repro that was cut from the source keeps the guilty statement's words, and few statements share a rare one."""
    statements = dict(item for code, function in functions for item in _statements(code, function))
    counts = Counter(word for words in statements.values() for word in words)
    kept = set(_WORD.findall(repro.partition("\n")[2]))
    scores = {line: sum(1 / counts[word] for word in words & kept) for line, words in statements.items()}
    return sorted((line for line, score in scores.items() if score), key=lambda line: -scores[line])


def _stacks(finding: Finding, outcome: Outcome | None) -> list[tuple[Line, ...]]:
    """The last guilty op's first."""
    return [*reversed(outcome.draft.guilty if outcome else ()), tuple(finding.stack)]


def _innermost_statement(stack: Sequence[Line], project: Project) -> Line | None:
    for file, line in reversed(stack):
        if (code := code_of(project, file)) and (statement := code.statement_at(line)):
            return str(code.path), statement.lineno
    return None


def _request(finding: Finding, project: Project) -> Line | None:
    entered, requests = entered_at(finding), finding.runs.furthest.lead.all(Requested) if finding.runs else []
    number = entered.request if entered and entered.request is not None else 0
    callers = lines_of(requests[number].caller) if number < len(requests) else []
    return next((frame for frame in reversed(callers) if project.locate(Path(frame[0]), frame[1])), None)


def clues_to(finding: Finding, outcome: Outcome, report: Report, project: Project | None, is_its_own: bool) -> Clues:
    """The repro `is_its_own` unless it was made for the same fault at another line."""
    stage = report.stage or finding.frontend.last_stage(finding.setup)
    arguments = dict(finding.setup.arguments)
    if project is None:
        return Clues(None, report, stage, arguments)
    functions = _compiled_functions(finding, project)
    stacks = _stacks(finding, outcome if is_its_own else None)
    lines = [line for stack in stacks if (line := _innermost_statement(stack, project))]
    if finding.setup.frontend == "compile":  # A crash's stack also has the call that leads into the compiled code.
        inside = {line for code, function in functions for line, _ in _statements(code, function)}
        lines = [line for line in lines if line in inside]
    suspects = list(dict.fromkeys([*lines, *_like_the_repro(functions, outcome.text)]))
    library = below_the_users(stacks[0], project)
    return Clues(project, report, stage, arguments, _request(finding, project), suspects[:_MOST_SUSPECTS], library)
