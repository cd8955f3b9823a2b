"""`python -m torchrepro_minify SPEC.json`: one job, with its events on standard output."""

import signal
import sys
import threading
from collections.abc import Callable
from pathlib import Path

from torchrepro_minify.contract.collector import spare_the_collector
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.spec import STANDBY, JobSpec
from torchrepro_minify.job import new_interpreter, run_job
from torchrepro_minify.runtime.interpreter import Interpreter
from torchrepro_minify.runtime.progress import Progress
from torchrepro_minify.standby import Standby


def _emit(event: Event) -> None:
    print(event.model_dump_json(), flush=True)


def _run(spec: Path, interpreter_for: Callable[[JobSpec, Progress], Interpreter]) -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda _number, _frame: stop.set())
    try:
        run_job(JobSpec.model_validate_json(spec.read_bytes()), _emit, stop, interpreter_for)
    except BadInputError as error:
        _emit(Event(kind="error", step="intake", seconds=0, text=str(error)))
        return 2
    return 0


def main() -> int:
    spare_the_collector()
    if sys.argv[1] != STANDBY:
        return _run(Path(sys.argv[1]), new_interpreter)
    standby = Standby(*map(Path, sys.argv[2:]))
    spec = standby.wait()
    return _run(spec, standby.interpreter_for) if spec else 0


if __name__ == "__main__":
    sys.exit(main())
