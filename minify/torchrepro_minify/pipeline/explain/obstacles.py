"""What else stands in the script's way behind its fault, where the front end can tell in one run."""

from typing import Any

from torchrepro_minify.pipeline.subject import Subject

_SECONDS = 300


def look_further(subject: Subject) -> dict[str, Any]:
    observer = subject.case.observer
    found = observer and subject.frontend.obstacles(observer, subject.report, subject.limits(_SECONDS).seconds)
    if not found:
        return {}
    subject.case.artifacts.update(found[1])
    return {"notes": [*subject.report.notes, found[0]]}
