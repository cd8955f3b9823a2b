"""The flags that several commands share.

Job options are taken as text and checked by the code that checks form fields, so both give the same errors.
"""

import functools
import inspect
import os
import shlex
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from torchrepro.terminal import reporting_errors

Input = Annotated[
    Path,
    typer.Argument(metavar="INPUT", help="A script, a notebook, a folder, an archive, a post or a TORCH_TRACE log."),
]
Python = Annotated[
    str | None,
    typer.Option(
        metavar="PATH", help="The interpreter or virtual environment that runs the script. Default: this one."
    ),
]
Project = Annotated[
    Path | None, typer.Option(metavar="DIR", help="For a capture: the project that its cure is to patch.")
]
Url = Annotated[
    str | None, typer.Option("--url", metavar="URL", help="The service. Default: TORCHREPRO_URL.", show_default=False)
]
Out = Annotated[Path, typer.Option("--out", "-o", metavar="DIR", help="Where the artifacts are saved.")]
DEFAULT_OUT = Path("torchrepro-out")
Json = Annotated[bool, typer.Option("--json", help="Print report.json instead of the summary.")]
Quiet = Annotated[bool, typer.Option("--quiet", "-q", help="Show no progress.")]

_ISOLATION = "Isolation"
Network = Annotated[
    bool, typer.Option("--network", help="Let the script reach the network.", rich_help_panel=_ISOLATION)
]
Writable = Annotated[
    list[Path] | None,
    typer.Option(metavar="PATH", help="Let it really write there. Repeatable.", rich_help_panel=_ISOLATION),
]
NoIsolation = Annotated[
    bool,
    typer.Option(
        "--no-isolation", help="Run it with no protection, where the kernel offers none.", rich_help_panel=_ISOLATION
    ),
]

_PANEL = "Job options"
_SCRIPT_ARGS = "torchrepro.script_args"
_TEXT_FLAGS = {
    "symptom": ("NAME", "What to look for: auto, crash, accuracy, hang, memory, recompile or slow."),
    "route": ("NAME", "Where the first candidate comes from: auto, graph, source or torch."),
    "repro_after": ("STAGE", "TORCHDYNAMO_REPRO_AFTER, dynamo or aot. Picks the torch route."),
    "repro_level": ("1-4", "TORCHDYNAMO_REPRO_LEVEL. Picks the torch route."),
    "device": ("NAME", "auto, cpu or cuda. On cpu, a CUDA script is mapped to the CPU."),
    "runtime": ("NAME", "A torch environment, of the service or from `runtime add`."),
    "entry": ("FILE", "What to run in a project: a script, a module, a launcher, torchrun or pytest."),
    "args": ("TEXT", "The script's arguments as one shell-quoted string. Or put them after --."),
    "budget": ("SECONDS", "Time for the whole job. Default: 1800."),
    "patience": ("SECONDS", "Time after which one compilation or call counts as a hang. Default: 240."),
    "log": ("FILE", "What you saw, such as a traceback: a file, - for standard input, or the text itself."),
    "title": ("TEXT", "A title for triage. The drafted issue does not get it."),
    "note": ("TEXT", "Anything that whoever triages it should know."),
}
_FLAGS: dict[str, Any] = {
    **{
        name: Annotated[str | None, typer.Option(metavar=metavar, help=text, rich_help_panel=_PANEL)]
        for name, (metavar, text) in _TEXT_FLAGS.items()
    },
    "env": Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="A variable for the script. Repeatable.", rich_help_panel=_PANEL),
    ],
    "explain": Annotated[
        bool | None,
        typer.Option(
            "--explain/--no-explain",
            help="Go on to the patch, its cause and the ablation once the repro is verified. Default: yes.",
            rich_help_panel=_PANEL,
        ),
    ],
}


class JobCommand(TyperCommand):
    """Only what follows `--` goes to the script. A second input, say, is a usage error and not its argument."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        ctx.meta[_SCRIPT_ARGS] = args[split + 1 :]
        return super().parse_args(ctx, args[:split])

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- SCRIPT ARGS]"]


def with_job_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` every job flag. It receives them, checked, as its `options` parameter."""

    @functools.wraps(command)
    def checked(context: typer.Context, **values: Any) -> None:
        from torchrepro_minify.intake import options_from_fields

        flags = {name: values.pop(name) for name in _FLAGS}
        with reporting_errors():
            command(options=options_from_fields(_fields(flags, context.meta[_SCRIPT_ARGS])), **values)

    keyword = functools.partial(inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY)
    own = [each for name, each in inspect.signature(command).parameters.items() if name != "options"]
    parameters = [
        keyword("context", annotation=typer.Context),
        *(keyword(each.name, annotation=each.annotation, default=each.default) for each in own),
        *(keyword(name, annotation=annotation, default=None) for name, annotation in _FLAGS.items()),
    ]
    checked.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    checked.__annotations__ = {each.name: each.annotation for each in parameters}
    return checked


def _fields(flags: dict[str, Any], script_args: list[str]) -> list[tuple[str, str]]:
    variables = [("env", variable) for variable in flags.pop("env") or ()]
    flags["args"] = " ".join(filter(None, (flags["args"], shlex.join(script_args))))
    flags["log"] = flags["log"] and _log_text(flags["log"])
    return [(name, str(value)) for name, value in flags.items() if value is not None] + variables


def _log_text(value: str) -> str:
    """One word can only be meant as a file's name, so a missing file is an error and not a very short log."""
    from torchrepro_minify.contract.errors import BadInputError, quoted

    if value == "-":
        return sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    if len(value.split()) > 1 and not os.path.lexists(value):
        return value
    try:
        return Path(value.removeprefix("@")).read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise BadInputError(f"The log {quoted(value)} cannot be read: {error.strerror}.", "Check the path.") from None
