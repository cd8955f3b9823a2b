"""`make demo`: start a throwaway service, upload a script to it over HTTP, print the verified repro, and stop."""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from torchrepro import Report

TORCHREPRO = (sys.executable, "-m", "torchrepro")
READY = "torchrepro is ready at "
SECONDS_TO_START = 300


def main(script: str) -> None:
    # A developer's own settings must not point the demo at a real database.
    env = {name: value for name, value in os.environ.items() if not name.startswith("TORCHREPRO_")}
    env["TORCHREPRO_TOKEN"] = secrets.token_urlsafe(32)
    env["TORCHREPRO_PREBUILD"] = "off"  # There is no later job to use the header.
    with tempfile.TemporaryDirectory(prefix="torchrepro-demo-") as scratch:
        log, out = Path(scratch, "serve.log"), Path("torchrepro-out")
        print("$ torchrepro serve", flush=True)
        with log.open("wb") as output:
            command = [*TORCHREPRO, "serve", "--port", "0", "--data", str(Path(scratch, "data"))]
            service = subprocess.Popen(command, env=env, stdout=output, stderr=output, start_new_session=True)
        try:
            env["TORCHREPRO_URL"] = address(service, log)
            print(f"$ torchrepro submit {script} --no-explain", flush=True)
            submitted = subprocess.run([*TORCHREPRO, "submit", script, "--no-explain", "--out", out], env=env)
        finally:
            service.terminate()
            service.wait()
        if submitted.returncode:
            sys.exit(f"The job failed. The service said:\n{log.read_text()}")
    report = Report.model_validate_json((out / "report.json").read_bytes())
    if not (report.repro and report.repro.verified):
        sys.exit(f"The job gave no verified repro: {report.summary}")
    print(f"Try it: {os.path.relpath(sys.executable)} {out / 'repro.py'}")


def address(service: subprocess.Popen[bytes], log: Path) -> str:
    deadline = time.monotonic() + SECONDS_TO_START
    while service.poll() is None and time.monotonic() < deadline:
        url, complete, _ = log.read_text().partition(READY)[2].partition("\n")
        if complete:
            return url.strip()
        time.sleep(0.2)
    sys.exit(f"The service did not start:\n{log.read_text()}")


if __name__ == "__main__":
    try:
        main(sys.argv[1])
    except KeyboardInterrupt:
        sys.exit("Stopped.")
