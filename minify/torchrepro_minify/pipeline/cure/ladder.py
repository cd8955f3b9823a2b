"""The remedies for one fault, rung by rung from the narrowest, without those that its repro already rules out."""

from collections.abc import Collection, Iterable, Iterator

from torchrepro_minify.contract.report import Tried
from torchrepro_minify.pipeline.cure.narrowing import SCREENED, Narrowing
from torchrepro_minify.pipeline.subject import Subject
from torchrepro_minify.remedies.remedy import Clues, Remedy


def _screened(remedies: Iterable[Remedy], subject: Subject, tried: list[Tried]) -> Iterator[Remedy]:
    for remedy in remedies:
        if remedy.screen is None or (result := subject.result(remedy.screen)) == "passes":
            yield remedy
        else:
            tried.append(Tried(description=remedy.does, result=SCREENED[result]))


def rungs(subject: Subject, clues: Clues, known: Collection[str], tried: list[Tried]) -> Iterator[Iterator[Remedy]]:
    """`known` has the kinds of remedy that cured this bug in another script, and `tried` gets what is ruled out."""
    frontend = subject.frontend
    stage = frontend.switched_stage(clues.stage)
    narrowing = Narrowing(subject, stage, tried) if stage else None
    wider = (remedy for rung in frontend.wider_remedies(clues) for remedy in rung)
    yield _screened(frontend.asked_for(clues), subject, tried)
    if known_wider := [remedy for remedy in wider if set(remedy.kinds) <= set(known)]:
        yield _screened(known_wider, subject, tried)
    if narrowing:
        yield narrowing.known(known)
        yield narrowing.remedies()
    yield from (_screened(rung, subject, tried) for rung in frontend.wider_remedies(clues))
