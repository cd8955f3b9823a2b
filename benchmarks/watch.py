"""The watch: what it costs, whether it raises false alarms, and whether late faults end as verified repros.

For the cost, two processes train the same model from the same seed, one of them watched. They take turns, a few steps
at a time on one thread, and each counts the CPU time of its own steps. The watch's clock stops while it waits its turn.
"""

import argparse
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path

WATCHED = Path(__file__).parent / "watched"
TURN_SECONDS = 0.25


def _train(name: str, out: str | None, overhead: float, pipe: Connection) -> None:
    time.perf_counter = time.process_time
    import torch

    import torchrepro_watch
    from benchmarks.watched.trainings import TIMED

    torch.set_num_threads(1)
    torch.manual_seed(0)
    watch = torchrepro_watch.watch(out, overhead) if out else None
    step = TIMED[name]()
    while steps := pipe.recv():
        started = time.process_time()
        for _ in range(steps):
            step()
        pipe.send((time.process_time() - started, time.process_time()))
    pipe.send((resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, watch.account if watch else ""))
    if watch:
        watch.stop(quiet=True)


def _started(name: str, out: str | None, overhead: float = 0) -> Connection:
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.get_context("spawn").Process(target=_train, args=(name, out, overhead, theirs)).start()
    return ours


def _ask(side: Connection, steps: int) -> tuple[float, object]:
    side.send(steps)
    return side.recv()


def cost(seconds: float, overhead: float, names: list[str]) -> None:
    # glibc moves these by the largest block yet freed, which can make the watched side a fifth faster.
    os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TRIM_THRESHOLD_=str(2**26))
    for name in names:
        with tempfile.TemporaryDirectory() as out:
            _ask(first := _started(name, None), 1)  # Both sides then find the graph cached.
            _ask(first, 0)
            sides = [_started(name, None), _started(name, out, overhead)]
            start_up = [_ask(side, 1)[1] for side in sides]
            turn = max(1, round(TURN_SECONDS * 10 / min(_ask(side, 10)[0] for side in sides)))
            totals, turns = [0.0, 0.0], round(seconds / TURN_SECONDS)
            for number in range(turns):
                for position in (number % 2, 1 - number % 2):
                    totals[position] += _ask(sides[position], turn)[0]
            (plain_memory, _), (memory, account) = (_ask(side, 0) for side in sides)
        plain, watched = (1e3 * total / turns / turn for total in totals)
        print(f"{name}: {plain:.2f} ms a step, watched {watched:.2f} ms, {watched / plain:.3f} times")
        print(f"  peak memory {plain_memory:.0f} MiB, watched {memory:.0f} MiB, {memory / plain_memory:.2f} times")
        print(
            f"  to the end of the first step {start_up[0]:.1f} s, watched {start_up[1]:.1f} s\n  {account}", flush=True
        )


def between() -> None:
    """What was compiled before the watch began is not watched, so both sides run in one process."""
    import torch

    import torchrepro_watch

    def calls() -> dict[str, Callable[[], object]]:
        x, layers = torch.ones(4, 8), torch.nn.Sequential(*(torch.nn.Linear(8, 8) for _ in range(8)))
        one, many = (torch.compile(eval("lambda x: f(x).square().sum()", {"f": f})) for f in (torch.sin, layers))
        made = {
            "one input": lambda: one(x),
            "16 weights": torch.no_grad()(lambda: many(x)),
            "16 weights, with the backward pass": lambda: many(x).backward(),
        }
        for call in made.values():
            call()
        return made

    torch.set_num_threads(1)
    plain = calls()
    with tempfile.TemporaryDirectory() as out, torchrepro_watch.watch(out, overhead=0):
        for name, watched in calls().items():
            rounds = [[timeit.timeit(side, number=50) / 50 for side in (plain[name], watched)] for _ in range(60)]
            before, after = (1e6 * min(side) for side in zip(*rounds, strict=True))
            print(f"{name}: {before:.0f} µs a call, and {after - before:.0f} µs more when watched")


def healthy(steps: int, overhead: float) -> None:
    import torch

    import torchrepro_watch
    from benchmarks.watched.trainings import HEALTHY

    torch.set_num_threads(1)
    for name, make in HEALTHY.items():
        torch.compiler.reset()
        torch.manual_seed(0)
        with tempfile.TemporaryDirectory() as out:
            watch, step = torchrepro_watch.watch(out, overhead), make()
            for _ in range(steps):
                step()
            print(f"{name}: {len(watch.captures)} captures. {watch.account}", flush=True)
            watch.stop(quiet=True)


def late(more: list[Path]) -> None:
    launch = {"one_rank": ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", "2"]}
    for script in more or [WATCHED / f"{name}.py" for name in ("late_shape", "late_gradient", "one_rank")]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, *launch.get(script.stem, []), script.resolve()]
            subprocess.run([sys.executable, "-m", "torchrepro_watch", "--out", folder, "--", *command], check=True)
            for capture in Path(folder).glob("*.zip"):
                job = [sys.executable, "-m", "torchrepro", "run", capture, "--out", f"{folder}/out", "--no-explain"]
                report = json.loads(subprocess.run([*job, "--json"], capture_output=True, check=False).stdout)
                repro = {name: (report["repro"] or {}).get(name) for name in ("verified", "lines", "ops")}
                print(f"{script.stem}: {report['summary']} {repro}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("cost", "between", "healthy", "late"))
    parser.add_argument("scripts", nargs="*", type=Path, help="late: in place of those in benchmarks/watched")
    parser.add_argument("--seconds", type=float, default=60, help="cost: of steps, on each side")
    parser.add_argument("--steps", type=int, default=5000, help="healthy: of each training")
    parser.add_argument("--overhead", type=float, default=0.03, help="cost and healthy: more compares more calls")
    parser.add_argument("--models", nargs="+", default=["transformer", "cnn", "perceptron"], help="cost")
    given = parser.parse_args()
    if given.part == "cost":
        cost(given.seconds, given.overhead, given.models)
    elif given.part == "between":
        between()
    elif given.part == "healthy":
        healthy(given.steps, given.overhead)
    else:
        late(given.scripts)


if __name__ == "__main__":
    main()
