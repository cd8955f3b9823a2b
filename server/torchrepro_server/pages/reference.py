"""`/docs`: the API's OpenAPI description as a page that needs no script from anywhere else."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

from fastapi import APIRouter, Response

from torchrepro_server.pages.rendering import VisitorDep

router = APIRouter()

Schema = dict[str, Any]


@dataclass(frozen=True)
class Field:
    name: str
    place: str
    required: bool
    kind: str
    model: str | None
    default: object
    description: str


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    description: str
    fields: list[Field]
    status: str
    answer: Field | None


@router.get("/docs")
def show_reference(visitor: VisitorDep) -> Response:
    spec = visitor.request.app.openapi()
    schemas = spec["components"]["schemas"]
    groups = defaultdict(list)
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            groups[operation.get("tags", ["other"])[0]].append(_operation(method, path, operation, schemas))
    models = {name: _properties(schema, "") for name, schema in schemas.items()}
    return visitor.render("reference.html", section="docs", groups=groups, models=models)


def _operation(method: str, path: str, operation: Schema, schemas: Schema) -> Operation:
    fields = {
        item["name"]: _field(item["name"], item["in"], item.get("required", False), item | item["schema"])
        for item in operation.get("parameters", [])
    }
    for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
        body = schemas[model] if (model := _kind(content["schema"])[1]) else content["schema"]
        for field in _properties(body, "JSON" if media_type == "application/json" else "form"):
            either = field.name in fields
            fields[field.name] = replace(field, place="form or query") if either else field
    status, response = min(operation["responses"].items())
    schema = response.get("content", {}).get("application/json", {}).get("schema")
    answer = _field("", "", True, schema) if schema else None
    return Operation(method.upper(), path, operation.get("description", ""), list(fields.values()), status, answer)


def _properties(schema: Schema, place: str) -> list[Field]:
    required = schema.get("required", [])
    return [_field(name, place, name in required, item) for name, item in schema.get("properties", {}).items()]


def _field(name: str, place: str, required: bool, schema: Schema) -> Field:
    return Field(name, place, required, *_kind(schema), schema.get("default"), schema.get("description", ""))


def _kind(schema: Schema) -> tuple[str, str | None]:
    """A type in words, and the model that it refers to."""
    if "$ref" in schema:
        model = schema["$ref"].rpartition("/")[2]
        return model, model
    if "anyOf" in schema:
        options = [_kind(option) for option in schema["anyOf"]]
        return " or ".join(text for text, _ in options), options[0][1]
    if "items" in schema:
        text, model = _kind(schema["items"])
        return f"list of {text}", model
    if "enum" in schema:
        return " | ".join(map(str, schema["enum"])), None
    formats = {"binary": "file", "date-time": "time"}
    return formats.get(schema.get("format", "")) or schema.get("type", "any"), None
