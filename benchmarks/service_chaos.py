"""Jobs while every part is killed: `python -m benchmarks.service_chaos [team] [engine] [serve] [fuzz]`."""

import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from tests.service import chaos
from tests.service.chaos_loads import EngineLoad, StandInLoad
from tests.service.deployment import Deployment
from tests.service.fuzzing import fuzz
from tests.service.servers import Postgres, Redis


def team(folder: Path, jobs: int, rounds: int, workers: int, load: type = StandInLoad, **settings: object) -> object:
    with closing(Postgres()) as postgres, closing(Redis()) as redis:
        # The lease is shorter than by default, so that the run is not mostly waiting.
        settings |= {"database_url": postgres.new_database(), "broker_url": redis.url, "lease": 10}
        with closing(Deployment(folder, **settings)) as deployment:
            api, started = deployment.team(workers)
            return chaos.run(deployment, chaos.team_faults(api, started, postgres, redis), jobs, rounds, load)


def serve(folder: Path) -> object:
    with closing(Deployment(folder)) as deployment:
        return chaos.run(deployment, {"kill serve": chaos.restart(deployment.serve())}, jobs=200, rounds=10)


def schemathesis(folder: Path) -> object:
    with (
        closing(Postgres()) as postgres,
        closing(Deployment(folder, database_url=postgres.new_database())) as deployment,
    ):
        deployment.serve()
        return fuzz(deployment, examples=100, phases="examples,coverage,fuzzing")


RUNS = {
    "team": partial(team, jobs=2000, rounds=5, workers=3),
    "engine": partial(team, jobs=20, rounds=2, workers=2, load=EngineLoad, engine_script="", prebuild=False),
    "serve": serve,
    "fuzz": schemathesis,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            print(name, RUNS[name](Path(scratch)), flush=True)
