"""Later candidates are begun on idle cores, and the answers stay those of one core."""

import threading
import time

import pytest

from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.search import lanes
from torchrepro_minify.search.lanes import up_to_the_first
from torchrepro_minify.search.prober import Prober


@pytest.fixture
def idle(monkeypatch):
    monkeypatch.setattr(lanes, "_idle_seconds", time.monotonic)


def test_the_earliest_wins_though_a_later_one_answers_first(idle):
    answered = threading.Event()

    def ask(name):
        if name == "slow":
            return answered.wait(30) or None
        return answered.set() or True if name == "quick" else None

    assert up_to_the_first(["slow", "miss", "quick", "never"], ask, 2) == [("slow", True)]


def test_an_error_counts_only_where_one_core_would_have_met_it(idle):
    def asked(first):
        raised = threading.Event()

        def ask(name):
            if name == "broken":
                raised.set()
                raise KeyError(name)
            return raised.wait(30) and first

        return up_to_the_first(["slow", "broken"], ask, 2)

    assert asked("holds") == [("slow", "holds")]
    with pytest.raises(KeyError):
        asked(None)


@pytest.mark.parametrize("why", ["busy", "no room"])
def test_nothing_is_begun_ahead_on_a_busy_machine_or_with_no_room(monkeypatch, why):
    monkeypatch.setattr(lanes, "_idle_seconds", float if why == "busy" else time.monotonic)
    threads = set()

    def ask(_):
        threads.add(threading.get_ident())
        time.sleep(0.1)

    assert len(up_to_the_first("abc", ask, 4, lambda: why != "no room")) == 3
    assert threads == {threading.get_ident()}


def test_a_run_that_has_become_needless_is_ended_and_not_remembered(engine, idle):
    engine.interpreter.work, engine.interpreter.progress = engine.folder, Progress(600, print, threading.Event())
    prober, begun = Prober(engine.interpreter), engine.folder / "begun"
    endless = f"import time\nopen({str(begun)!r}, 'w')\ntime.sleep(500)"

    def ask(text):
        if text == endless:
            return prober.eager(text)
        while not begun.exists():
            time.sleep(0.02)
        return True

    assert up_to_the_first(["holds", endless], ask, 2) == [("holds", True)]
    assert prober.finished == []
