"""Counts false alarms: runs scripts in which nothing is wrong, and prints each verdict. It needs `transformers`.

A script that already has a report in the output folder is not run again, so an interrupted run resumes.
"""

import argparse
import json
import subprocess
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

HERE = Path(__file__).parent
ARCHITECTURES = ("bert", "gpt2", "llama", "gemma2", "bloom", "t5", "bart", "deberta-v2", "vit", "convnext")


def scripts() -> Iterator[tuple[str, Path, str]]:
    """Name, file and arguments."""
    family = HERE / "sound" / "architectures.py"
    yield from ((path.stem, path, "") for path in sorted(family.parent.glob("*.py")) if path != family)
    yield from ((path.parent.name, path, "") for path in sorted(HERE.glob("cases/healthy_*/script.py")))
    for dtype in ("float32", "bfloat16"):
        yield from ((f"{name}-{dtype}", family, f"{name} {dtype}") for name in ARCHITECTURES)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--out", type=Path, default=Path("build/healthy"))
    arguments = parser.parse_args()
    verdicts: Counter[str] = Counter()
    for name, path, args in scripts():
        if arguments.names and name not in arguments.names:
            continue
        if not (kept := arguments.out / name / "report.json").exists():
            command = [Path(sys.executable).with_name("torchrepro"), "run", path, "--out", kept.parent, "--no-explain"]
            subprocess.run([*command, f"--args={args}"], capture_output=True, check=False)
        report = (
            json.loads(kept.read_text()) if kept.exists() else {"verdict": "no report", "summary": "", "seconds": 0}
        )
        verdicts[report["verdict"]] += 1
        why = "" if report["verdict"] == "healthy" else report["summary"]
        print(f"{name:26}{report['verdict']:14}{report['seconds']:6.0f} s  {why}", flush=True)
    print(dict(verdicts))
    return int(bool(set(verdicts) - {"healthy", "inconclusive"}))


if __name__ == "__main__":
    sys.exit(main())
