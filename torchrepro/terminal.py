"""Printing and exiting. Whatever a script or a server wrote is shown as text, never obeyed as a terminal code."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

BAD_INPUT = 2
FAILED = 1


def say(message: str) -> None:
    """A line for the person, on standard error, so that standard output holds only results."""
    from torchrepro_minify.draft.text import visible

    typer.echo(visible(message), err=True)


def fail(message: str, code: int = FAILED) -> NoReturn:
    say(f"Error: {message}")
    raise typer.Exit(code)


@contextmanager
def reporting_errors() -> Iterator[None]:
    """Turn the errors that a user can mend into a message and the exit code that the interface promises."""
    from torchrepro.errors import ServiceError
    from torchrepro_minify.contract.errors import BadInputError
    from torchrepro_minify.contract.wording import with_flags

    try:
        yield
    except BadInputError as error:
        fail(with_flags(f"{error.cause.rstrip()}\n{error.mend}"), BAD_INPUT)
    except ServiceError as error:
        fail(with_flags(f"{error.cause.rstrip()}\n{error.mend}"))
    except KeyboardInterrupt:
        say("Aborted.")
        raise typer.Exit(FAILED) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        fail(str(error))
