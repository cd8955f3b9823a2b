"""`python -m torchrepro_minify SPEC.json`: one job, with its events on standard output."""

import signal
import sys
import threading
from pathlib import Path

from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.events import Event
from torchrepro_minify.contract.spec import JobSpec
from torchrepro_minify.job import run_job


def _emit(event: Event) -> None:
    print(event.model_dump_json(), flush=True)


def main() -> int:
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda _number, _frame: stop.set())
    try:
        run_job(JobSpec.model_validate_json(Path(sys.argv[1]).read_bytes()), _emit, stop)
    except BadInputError as error:
        _emit(Event(kind="error", step="intake", seconds=0, text=str(error)))
        return 2
    return 0


if __name__ == "__main__":
    sys.exit(main())
