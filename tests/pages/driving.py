"""What the browser tests have in common."""

from tests.triage.reports import REPRO, report


def publishing(found, code=REPRO):
    """Orders for the stand-in engine."""
    return f"publish({code!r}, **{found.model_dump(mode='json')!r})\n"


def new_bug(served, fingerprint):
    return served.finish(publishing(report(fingerprint=fingerprint)))["bug_id"]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def answer_next_question(page, *, yes):
    """Returns a list that will hold the question."""
    asked = []

    def answer(dialog):
        asked.append(dialog.message)
        (dialog.accept if yes else dialog.dismiss)()

    page.once("dialog", answer)
    return asked


def excuse(problems, *words):
    """A browser logs each refused request as an error."""
    problems[:] = [problem for problem in problems if not any(word in problem for word in words)]
