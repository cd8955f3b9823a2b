"""`torchrepro bugs`: the triage queue of the service at `TORCHREPRO_URL`."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from torchrepro.cli.bug_output import print_bug, print_queue, print_result
from torchrepro.cli.flags import Url
from torchrepro.terminal import BAD_INPUT, FAILED, fail, reporting_errors, say

if TYPE_CHECKING:
    from torchrepro.client import Client

app = typer.Typer(
    help="Triage the service's bugs. Sends TORCHREPRO_TOKEN.",
    epilog="Each command exits 2 on bad usage or input, and 1 on any other failure.",
    no_args_is_help=True,
)

BUGS = "/api/v1/bugs"
STATES = "new, triaged, reported, fixed, regressed or invalid."


def _number(text: str) -> int:
    """With or without the # that the pages show."""
    try:
        return int(text.removeprefix("#"))
    except ValueError:
        raise typer.BadParameter("Give a bug's number, such as 6.") from None


Number = Annotated[int, typer.Argument(metavar="BUG", parser=_number, help="The bug's number.")]
Json = Annotated[bool, typer.Option("--json", help="Print the API's JSON.")]


@contextmanager
def _connected(url: str | None) -> Iterator["Client"]:
    from torchrepro.client import Client

    with reporting_errors(), Client(url) as client:
        yield client


@app.command("list")
def list_bugs(
    words: Annotated[list[str] | None, typer.Argument(help="Words, or '\"a phrase\"'.", show_default=False)] = None,
    state: Annotated[str | None, typer.Option(help=STATES)] = None,
    verdict: Annotated[str | None, typer.Option(help="crash, accuracy, hang, memory, recompile or slow.")] = None,
    stage: Annotated[str | None, typer.Option(help="dynamo, aot_autograd or inductor.")] = None,
    assignee: Annotated[str | None, typer.Option(help="A name, or - for nobody.")] = None,
    sort: Annotated[str, typer.Option(help="priority, count or recent.")] = "priority",
    limit: Annotated[int, typer.Option(min=1, help="The most to show.")] = 50,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Show the queue, regressed and new bugs first."""
    query = {"q": " ".join(words or []), "state": state, "verdict": verdict, "stage": stage, "assignee": assignee}
    bugs: list[Any] = []
    cursor = None
    with _connected(url) as client:
        while len(bugs) < limit:
            position = {"sort": sort, "cursor": cursor, "limit": min(limit - len(bugs), 200)}
            page = client.request("GET", BUGS, params=query | position)
            bugs, cursor = bugs + page["items"], page["next"]
            if not cursor:
                break
    if as_json:
        typer.echo(json.dumps({"items": bugs, "next": cursor}, indent=2))
    elif bugs:
        print_queue(bugs)
        if cursor:
            say("There are more: raise --limit, or narrow the search.")
    else:
        say("No bug matches." if any(query.values()) else "There are no bugs.")


@app.command()
def show(bug: Number, url: Url = None, as_json: Json = False) -> None:
    """Show a bug with its result on each runtime, its notes and its history."""
    with _connected(url) as client:
        _print(client.request("GET", f"{BUGS}/{bug}"), as_json)


@app.command()
def repro(bug: Number, url: Url = None) -> None:
    """Print a bug's best repro."""
    _print_file(bug, "repro.py", url)


@app.command()
def issue(bug: Number, url: Url = None) -> None:
    """Print the draft of a bug's GitHub issue."""
    _print_file(bug, "issue.md", url)


@app.command("set")
def set_fields(
    bug: Number,
    state: Annotated[str | None, typer.Option(help=STATES)] = None,
    assignee: Annotated[str | None, typer.Option(help="Who is on it.")] = None,
    upstream_url: Annotated[str | None, typer.Option(help="The issue in PyTorch's tracker.")] = None,
    notes: Annotated[str | None, typer.Option(help="Text that replaces the notes.")] = None,
    title: Annotated[str | None, typer.Option(help="A better title.")] = None,
    fixed_in: Annotated[str | None, typer.Option(help="The first torch that has the fix.")] = None,
    version: Annotated[
        int | None, typer.Option(help="The version that `show` printed. Refuses to overwrite a later edit.")
    ] = None,
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Assign a bug, or change its state or another field. An empty value clears a field."""
    fields = {"state": state, "assignee": assignee, "upstream_url": upstream_url}
    fields |= {"notes": notes, "title": title, "fixed_in": fixed_in}
    change = {name: value for name, value in fields.items() if value is not None}
    if not change:
        fail("There is nothing to change.\nName a field, as in --state triaged or --assignee NAME.", BAD_INPUT)
    with _connected(url) as client:
        body = change if version is None else {**change, "version": version}
        _print(client.request("PATCH", f"{BUGS}/{bug}", json=body), as_json)


@app.command()
def merge(
    bug: Number,
    into: Annotated[int, typer.Option(metavar="BUG", parser=_number, help="The bug that will stand for both.")],
    url: Url = None,
    as_json: Json = False,
) -> None:
    """Merge a duplicate into another bug, which takes its jobs from now on."""
    with _connected(url) as client:
        _print(client.request("POST", f"{BUGS}/{bug}/merge", json={"into": into}), as_json)


@app.command()
def unmerge(bug: Number, url: Url = None, as_json: Json = False) -> None:
    """Undo the merge of this bug into another."""
    with _connected(url) as client:
        _print(client.request("POST", f"{BUGS}/{bug}/unmerge"), as_json)


@app.command()
def recheck(
    bug: Number,
    runtime: Annotated[str | None, typer.Option(help="Default: every live runtime.", show_default=False)] = None,
    runs: Annotated[int, typer.Option(min=1, help="On each runtime. A flaky bug needs several passes.")] = 1,
    wait: Annotated[bool, typer.Option(help="With --no-wait, print the jobs' ids and leave them to run.")] = True,
    url: Url = None,
) -> None:
    """Run a bug's repro again and record the result. Exits 0 once each runtime has one, whatever it is."""
    from torchrepro_minify.contract.report import RuntimeResult

    with _connected(url) as client:
        wanted = {"runtime": runtime, **({"runs": runs} if runs > 1 else {})}
        queued = client.request("POST", f"{BUGS}/{bug}/recheck", json=wanted)["items"]
        missing = False
        for job in queued:
            if not wait:
                typer.echo(job["id"])
                continue
            say(f"Rechecking on {job['runtime']}. {job['waiting_reason'] or ''}".strip())
            ended = client.wait(job["id"])
            if ended.status == "done":
                result = RuntimeResult.model_validate_json(client.artifact(ended, "recheck.json"))
                print_result(result.model_dump() | {"runtime": job["runtime"]})
            else:
                missing = True
                say(f"{ended.error.cause} {ended.error.mend}" if ended.error else f"It was {ended.status}.")
    if missing:
        raise typer.Exit(FAILED)


@app.command()
def delete(bug: Number, url: Url = None) -> None:
    """Remove a bug that has no jobs left but rechecks, and with it the last copy of its repro."""
    with _connected(url) as client:
        client.request("DELETE", f"{BUGS}/{bug}")
    say(f"Deleted bug {bug}.")


def _print(bug: Any, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(bug, indent=2))
    else:
        print_bug(bug)


def _print_file(bug: int, name: str, url: str | None) -> None:
    """A pipe gets the bytes that were verified. A terminal gets them with its own codes spelled out."""
    from torchrepro_minify.draft.text import visible

    with _connected(url) as client:
        text = client.request("GET", f"{BUGS}/{bug}/{name}") or ""
        typer.echo(visible(text) if sys.stdout.isatty() else text.encode(), nl=False)
