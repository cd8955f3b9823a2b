"""Speaks the engine's contract, starts in milliseconds, and does as the upload says.

An upload whose first line is `# stand-in` is run as the engine's own code, with this module's names in scope. If it
publishes nothing, or for any other upload, a crash and its repro are published at the end.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path

BEGAN = time.time()
REPRO = "import torch\n\ntorch.compile(torch.sin)(torch.ones(1))\n"

spec = json.loads(Path(sys.argv[1]).read_text())
out = Path(spec["out"])
stopping = False


def emit(kind, step="reduce", **fields):
    print(json.dumps({"kind": kind, "step": step, "seconds": time.time() - BEGAN, **fields}), flush=True)


def write(name, content):
    (out / ".part").write_bytes(content.encode() if isinstance(content, str) else content)
    (out / ".part").replace(out / name)


def publish(code=REPRO, **fields):
    """`code=None` publishes a verdict with no repro. `fields` are the report's."""
    report = {
        "verdict": "crash",
        "stage": "inductor",
        "blame": "torch",
        "summary": "Inductor fails on sin.",
        "title": "Inductor fails on sin",
        "fingerprint": "f00d" if code else None,
        "repro": {"verified": True, "route": "graph", "lines": 3, "ops": 1} if code else None,
        "environment": {"torch": "2.13.0+cpu", "python": "3.11.7", "device": "cpu"},
    }
    if code:
        write("repro.py", code)
        write("issue.md", f"# Inductor fails on sin\n\n```python\n{code}```\n")
    write("report.json", json.dumps(report | fields))
    emit("published", "report")


def tell(**facts):
    """Hand the test what was seen inside, as the artifact `facts.json`."""
    write("facts.json", json.dumps(facts))


def linger(seconds=600):
    """Say `lingering`, and wait for SIGTERM."""
    emit("log", text="lingering")
    deadline = time.monotonic() + seconds
    while not stopping and time.monotonic() < deadline:
        time.sleep(0.05)


def _stop(*_):
    global stopping
    stopping = True


signal.signal(signal.SIGTERM, _stop)
emit("step", "intake")
if spec["task"] == "recheck":
    result = "fails" if "torch.compile" in Path(spec["input"], "repro.py").read_text() else "passes"
    write("recheck.json", json.dumps({"runtime": "", "torch": "", "result": result}))
    sys.exit()
with Path(spec["input"]).open("rb") as upload:
    orders = upload.read() if upload.readline(20) == b"# stand-in\n" else b""
exec(orders)
if not os.path.lexists(out / "report.json"):
    publish()
