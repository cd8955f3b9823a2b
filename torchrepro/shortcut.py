"""`torchrepro.minify`: a whole job in one call."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Unpack

from torchrepro.client import Client
from torchrepro.local import run_here
from torchrepro.options import Options, job_options
from torchrepro.result import Result
from torchrepro_minify.contract.errors import BadInputError
from torchrepro_minify.contract.events import Event


def minify(
    path: str | os.PathLike[str],
    *,
    url: str | None = None,
    token: str | None = None,
    reuse: bool = True,
    local: bool = False,
    python: str | os.PathLike[str] | None = None,
    on_event: Callable[[Event], None] | None = None,
    **options: Unpack[Options],
) -> Result:
    """Diagnose and shrink a script, notebook, folder or archive, and wait for the result.

    The job runs on the service at `url`, by default `TORCHREPRO_URL`. With `local=True` it runs on this machine
    instead, outside any sandbox, under the interpreter `python`. That is never a silent fallback, since the script
    may be a stranger's. `reuse=False` makes the service run even an upload that it has run before.

        result = torchrepro.minify("train.py", args=["--epochs", "1"])
        print(result.verdict, result.repro)
    """
    if local and (url or token):
        raise BadInputError("A local job uses no url or token.", "Leave out either those or local=True.")
    if local:
        return run_here(
            Path(path), job_options(options), python=os.fspath(python) if python else None, on_event=on_event
        )
    if python:
        raise BadInputError("Only a local job takes python.", "Add local=True, or name a runtime of the service.")
    with Client(url, token) as client:
        return client.minify(path, reuse=reuse, on_event=on_event, **options)
