"""A small process beside the run, for what the run cannot do itself: outlive a crash, and wait for a service.

The run keeps a capture of each graph ready in a scratch folder, and one line that says which is in flight. It holds
the other end of standard input, and writes there the path of each capture to send. The sentinel starts with all signals
blocked, and keeps them so.
"""

import contextlib
import json
import os
import shutil
import signal
import sys
import time
import urllib.parse
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from torchrepro_watch.capturing import shelf

STATUS, DUMP = "status", "dump"
IDLE = "idle"
_LONG_SECONDS = 60
"""A process that is killed this far into one step may have been killed for hanging in it."""
_SENDING_SECONDS = 120
"""For one upload."""
_DOING = {
    "trace": "tracing",
    "compile": "compiling",
    "first": "running",
    "run": "running",
    "backward": "the backward pass of",
}


def _say(text: str) -> None:
    with contextlib.suppress(OSError):
        os.write(2, f"torchrepro: {text}\n".encode(errors="replace"))


def _send(path: Path) -> None:
    try:
        address = f"{os.environ['TORCHREPRO_URL'].rstrip('/')}/api/v1/jobs?" + urllib.parse.urlencode(
            {"filename": path.name}
        )
        request = urllib.request.Request(address, path.read_bytes(), {"Content-Type": "application/zip"})
        request.add_unredirected_header("Authorization", f"Bearer {os.environ.get('TORCHREPRO_TOKEN', '')}")
        with urllib.request.urlopen(request, timeout=_SENDING_SECONDS) as response:
            outcome = f"{path.name} was sent, and is job {json.load(response)['id']}."
    except (OSError, ValueError, KeyError) as error:
        outcome = f"{path.name} could not be sent ({error}). Send it with `torchrepro submit`."
    _say(outcome)
    with (
        contextlib.suppress(OSError),
        open(path.parent / "sent.log", "a", encoding="utf-8", opener=shelf.private) as log,
    ):
        print(outcome, file=log)


def _after_death(scratch: Path, out: Path, started: float) -> Path | None:
    """A job that is cancelled or preempted mostly ends inside a graph too, and that is no fault."""
    phase, *where = (scratch / STATUS).read_text().split()
    if phase == IDLE:
        return None
    slot, call, since = where
    dump = (scratch / DUMP).read_text(errors="replace") if (scratch / DUMP).exists() else None
    seconds = time.time() - float(since)
    was_cancelled = not dump and bool(signal.sigpending() & {signal.SIGTERM, signal.SIGINT, signal.SIGHUP})
    if (was_cancelled or (dump == "" and phase in ("run", "backward"))) and seconds < _LONG_SECONDS:
        return None
    name, manifest = json.loads((scratch / f"{slot}.json").read_text())
    how = dump.partition("\n")[0].rpartition(": ")[2] if dump else "killed"
    doing = f"{_DOING[phase]} `{manifest['sighting']['function']}`"
    summary = f"The process ended ({how}) {seconds:.0f} s into {doing}, in call {call}."
    manifest["finding"]["report"]["summary"] = summary
    if phase != "backward":
        manifest["finding"]["differentiated"] = []
    if path := shelf.store(out, name, manifest, (), started):
        _say(f"{summary} What is known of that call is in {path}, with no values.")
    return path


def main(scratch: Path, out: Path, started: float, submits: bool) -> None:
    if os.fork():  # The run is left with no child that it did not start.
        os._exit(0)
    with ThreadPoolExecutor(1) as sender:
        for line in sys.stdin:
            sender.submit(_send, Path(json.loads(line)))
        with contextlib.suppress(OSError, ValueError):
            if (path := _after_death(scratch, out, started)) and submits:
                sender.submit(_send, path)
        shutil.rmtree(scratch, ignore_errors=True)
        os.dup2(1, 2)  # Whoever reads the run's output must not wait for the service.


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), float(sys.argv[3]), sys.argv[4] == "True")
