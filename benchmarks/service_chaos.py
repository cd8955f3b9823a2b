"""200 jobs while every part of the service is killed: `python -m benchmarks.service_chaos [team] [serve] [fuzz]`."""

import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.service import chaos
from tests.service.deployment import Deployment
from tests.service.fuzzing import fuzz
from tests.service.servers import Postgres, Redis

JOBS = 200


def team(folder: Path) -> object:
    with closing(Postgres()) as postgres, closing(Redis()) as redis:
        # Only the lease is shorter than by default, so that the run is not mostly waiting.
        settings = {"database_url": postgres.new_database(), "broker_url": redis.url, "lease": 10}
        with closing(Deployment(folder, **settings)) as deployment:
            api, workers = deployment.team(workers=3)
            return chaos.run(deployment, chaos.team_faults(api, workers, postgres, redis), JOBS, rounds=3)


def serve(folder: Path) -> object:
    with closing(Deployment(folder)) as deployment:
        return chaos.run(deployment, {"kill serve": chaos.restart(deployment.serve())}, JOBS, rounds=10)


def schemathesis(folder: Path) -> object:
    with (
        closing(Postgres()) as postgres,
        closing(Deployment(folder, database_url=postgres.new_database())) as deployment,
    ):
        deployment.serve()
        return fuzz(deployment, examples=100, phases="examples,coverage,fuzzing")


RUNS = {"team": team, "serve": serve, "fuzz": schemathesis}

if __name__ == "__main__":
    for name in sys.argv[1:] or RUNS:
        with tempfile.TemporaryDirectory() as scratch:
            print(name, RUNS[name](Path(scratch)), flush=True)
