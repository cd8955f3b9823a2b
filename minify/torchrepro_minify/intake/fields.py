"""Job options as flat text, the way that forms, query strings and flags carry them."""

import difflib
from collections.abc import Iterable, Mapping

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from torchrepro_minify.contract.errors import BadInputError, quoted
from torchrepro_minify.contract.options import JobOptions
from torchrepro_minify.intake.variables import read_variables, spell_variable


def options_from_fields(fields: Iterable[tuple[str, str]]) -> JobOptions:
    """Read options from name and value pairs. An empty value, as a blank form field sends, leaves the default.

    `env` may be repeated, and each value holds lines of `NAME=value`.
    """
    values: dict[str, object] = {}
    env: dict[str, str] = {}
    for spelling, value in fields:
        name = spelling.replace("-", "_")
        if name not in JobOptions.model_fields:
            raise _unknown_option(spelling)
        if name == "env":
            env.update(read_variables(value))
        elif value.strip():
            text = value.replace("\r\n", "\n") if name in ("log", "note", "args") else value.strip()
            if values.setdefault(name, text) != text:
                raise BadInputError(f"The option {name} is given twice, with different values.", "Give it once.")
    return options_from_values({**values, "env": env})


def options_from_values(values: Mapping[str, object]) -> JobOptions:
    if unknown := [name for name in values if name not in JobOptions.model_fields]:
        raise _unknown_option(unknown[0])
    try:
        return JobOptions.model_validate(values)
    except ValidationError as error:
        causes = " ".join(_cause(detail) for detail in error.errors())
        raise BadInputError(causes, "Correct that, or leave the option out for its default.") from None


def options_to_fields(options: JobOptions) -> list[tuple[str, str]]:
    """The inverse of `options_from_fields`. Options that were never set are left to the receiver's defaults."""
    values = options.model_dump(exclude_unset=True, exclude_none=True, exclude={"env"})
    fields = [(name, str(value)) for name, value in values.items()]
    return fields + [("env", spell_variable(name, value)) for name, value in options.env.items()]


def _unknown_option(name: str) -> BadInputError:
    known = list(JobOptions.model_fields)
    close = difflib.get_close_matches(name[:40].lower(), known, n=1)
    guess = f"Did you mean {close[0]}? " if close else ""
    return BadInputError(f"There is no option {quoted(name)}.", f"{guess}The options are {', '.join(known)}.")


def _cause(detail: ErrorDetails) -> str:
    if detail["type"] == "value_error":
        return str(detail["ctx"]["error"])
    return f"The option {detail['loc'][0]} cannot be {quoted(str(detail['input']))}. {detail['msg']}."
