"""Turns parts of the compiler off until the repro passes. The part that does it is both the cure and the cause."""

from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property

from torchrepro_minify.contract.report import Cause, Result, Tried
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.remedies import switches
from torchrepro_minify.remedies.remedy import Remedy
from torchrepro_minify.remedies.switches import Switch
from torchrepro_minify.runtime.places import torch_file
from torchrepro_minify.wire.plan import Plan
from torchrepro_minify.wire.records import Frame, Used

_LATEST_FIRST = {
    "lowering": "lowerings",
    "eager kernel": "eager kernels",
    "pass": "passes",
    "decomposition": "decompositions",
    "python kernel": "Python kernels",
}
"""A part's fault also goes when an earlier part no longer feeds it, and never when a later one is off."""
_MOST_SINGLES = 6
_PLUMBING = ("load", "store", "constant", "index_expr", "to_dtype", "store_reduction")
"""Instructions that every kernel has."""
SCREENED = {
    "fails": "The repro still fails.",
    "differs": "The repro fails in another way.",
    "unknown": "The repro does not end in time.",
}


def fewest(every: Sequence[Switch], result: Callable[[Sequence[Switch]], Result]) -> list[Switch]:
    """That make the repro pass, with the first ones preferred. Some cannot be off at all, and spoil the whole set."""

    def passes(some: Collection[Switch]) -> bool:
        return result([switch for switch in every if switch in some]) == "passes"

    if not passes(every):
        singles = every[:_MOST_SINGLES] if result(every) != "fails" else ()
        return next(([switch] for switch in singles if passes([switch])), [])
    needed: list[Switch] = []
    left = list(every)
    while left and not (needed and passes(needed)):
        sizes = range(1, len(left)) if not passes([*needed, left[0]]) else ()
        last = bisect_left(sizes, True, key=lambda size: passes([*needed, *left[:size]]))
        needed, left = [left[last], *needed], left[:last]
    return needed


class Narrowing:
    def __init__(self, subject: Subject, stage: str, tried: list[Tried]) -> None:
        self._subject, self._stage, self._tried = subject, stage, tried

    def _result(self, some: Sequence[Switch]) -> Result:
        return self._subject.result(Plan(prelude=switches.remedy_of(some).prelude))

    def _parts(self, without: Sequence[Switch] = ()) -> list[Used]:
        """Each part once, the likeliest first."""
        records = self._subject.run(Plan(task="parts", prelude=switches.remedy_of(without).prelude)).all(Used)
        ranked = sorted(records, key=lambda record: record.rank)
        return list({(record.part, record.name): record for record in reversed(ranked)}.values())[::-1]

    @cached_property
    def _used(self) -> list[Used]:
        return [] if self._stage == "dynamo" else self._parts()

    def _groups(self) -> Iterator[tuple[str, list[Switch]]]:
        for part, plural in _LATEST_FIRST.items():
            if self._stage == "inductor" or part == "python kernel":
                yield plural, [switches.of_part(used) for used in self._used if used.part == part]
        yield "settings", switches.settings(self._stage, self._subject.case.interpreter.facts.defaults)

    def _with_those_behind(self, group: list[Switch]) -> list[Switch]:
        """A crash ends the listing, so the same fault may wait in a part that it never got to."""
        if group[0].used is None or self._subject.report.verdict != "crash" or self._result(group) != "fails":
            return group
        known = {switch.name for switch in group}
        more = [used for used in self._parts(group) if used.part == group[0].kind and used.name not in known]
        return self._with_those_behind([*group, *map(switches.of_part, more)]) if more else group

    def _in_kernels(self, used: Used) -> Frame | None:
        """A lowering that many ops share only names an instruction, and vector code is not the lowering's at all."""
        instructions = [own for own in self._used if own.part == "instruction" and own.name not in _PLUMBING]
        is_alone = sum(own.part == "lowering" for own in self._used) == 1
        named = [own for own in instructions if own.name == used.name.split(".")[1]] or instructions * is_alone
        if len(named) != 1 or not used.code:
            return None
        settings = switches.settings("inductor", self._subject.case.interpreter.facts.defaults)
        scalar = [switch for switch in settings if switch.name == switches.VECTORS_OFF]
        return named[0].code if "<locals>" in used.code.name or self._result(scalar) == "passes" else None

    def _cause(self, found: Sequence[Switch]) -> Cause | None:
        """Several parts name a cause only where they are one function."""
        parts = [switch.used for switch in found if switch.used]
        if len({used.code for used in parts}) != 1:
            return None
        used = parts[0]
        emitters = {own.name: own.code for own in self._used if own.part == "emitter"}
        helper = next((emitters[name] for name in used.helpers if name in emitters), None)
        code = (self._in_kernels(used) if used.part == "lowering" else None) or helper or used.code
        if code is None or (file := torch_file(code.file)) is None:
            return None
        evidence = f"The repro passes without the {used.part} `{used.name}`, which runs this function."
        return Cause(package="torch", file=file, line=code.line, function=code.name, evidence=evidence)

    def _remedies(self, found: Sequence[Switch]) -> Iterator[Remedy]:
        cause, whole = self._cause(found), switches.with_backward_ops(found)
        yield switches.remedy_of(whole, cause)
        if careful := switches.with_contiguous_inputs(whole):
            yield switches.remedy_of(careful, cause)

    def known(self, kinds: Collection[str]) -> Iterator[Remedy]:
        """The switches that cured this bug in another script, as far as this repro has them."""
        found = [switch for _, group in (self._groups() if kinds else ()) for switch in group if switch.label in kinds]
        if found and self._result(found) == "passes":
            yield from self._remedies(found)

    def remedies(self) -> Iterator[Remedy]:
        for name, seen in (item for item in self._groups() if item[1]):
            self._subject.say(f"Taking {name} away from the repro.")
            group = self._with_those_behind(seen)
            if found := fewest(group, self._result):
                yield from self._remedies(found)
            else:
                self._tried.append(Tried(description=switches.sentence(group), result=SCREENED[self._result(group)]))
