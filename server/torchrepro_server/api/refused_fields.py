"""Why each field of a request was refused, in words that a form can show after the field's label."""

from collections.abc import Mapping
from typing import Any

from fastapi.exceptions import RequestValidationError

_REASONS = {
    "missing": "it cannot be empty",
    "string_too_short": "it cannot be empty",
    "string_too_long": "it can have at most {max_length:,} characters",
    "int_parsing": "it must be a whole number",
    "bool_parsing": "it must be true or false",
    "greater_than_equal": "it must be at least {ge}",
    "less_than_equal": "it must be at most {le}",
    "literal_error": "it must be {expected}",
    "value_error": "{error}",
}


def refused_fields(error: RequestValidationError) -> dict[str, str]:
    return {".".join(map(str, item["loc"][1:] or item["loc"])): _reason(item) for item in error.errors()}


def _reason(item: Mapping[str, Any]) -> str:
    if item["type"].endswith("_type") and item.get("input") is None:
        return _REASONS["missing"]
    known = _REASONS.get(item["type"])
    return known.format(**item.get("ctx", {})) if known else str(item["msg"])
