"""`torchrepro bisect`: which torch broke a repro, and which mended it."""

import json
from pathlib import Path
from typing import Annotated

import typer

from torchrepro.cli.flags import Network, NoIsolation, Writable
from torchrepro.terminal import FAILED, reporting_errors

Version = Annotated[str | None, typer.Option(metavar="VERSION", help="A torch version among the runtimes.")]


def bisect(
    repro: Annotated[Path, typer.Argument(metavar="REPRO", help="A repro, or the folder that a job saved it in.")],
    good: Version = None,
    bad: Version = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    network: Network = False,
    writable: Writable = None,
    no_isolation: NoIsolation = False,
) -> None:
    """Run a repro on this environment and on each runtime, to find where it starts and stops failing.

    Exits 0 if it fails on at least one, 2 on bad usage or input, 1 otherwise.
    """
    from torchrepro.access import access_from
    from torchrepro.bisecting import results_for
    from torchrepro.cli.interrupts import leaving_no_children
    from torchrepro_minify.contract import versions
    from torchrepro_minify.draft.body import RESULTS
    from torchrepro_minify.draft.text import visible

    rows = []
    with reporting_errors(), leaving_no_children():
        for row in results_for(repro, good, bad, access_from(network, writable, not no_isolation)):
            rows.append(row)
            typer.echo(
                visible(f"torch {row.torch:16} {row.runtime:16} {RESULTS[row.result]}  {row.detail}".rstrip()),
                err=as_json,
            )
    fails = any(row.result == "fails" for row in rows)
    if as_json:
        broke = versions.regression(rows)
        found = {"regression": broke and broke.model_dump(), "fixed_in": versions.fixed_in(rows)}
        typer.echo(json.dumps(found | {"runtimes": [row.model_dump() for row in rows]}, indent=2))
    else:
        typer.echo(
            versions.history(rows) or f"It fails on {'every version that it runs on' if fails else 'none of these'}."
        )
    if not fails:
        raise typer.Exit(FAILED)
