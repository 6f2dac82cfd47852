"""Conversion of the operations in an OpenAPI document to tool schemas and URI templates."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from openapi_pydantic.v3 import v3_0, v3_1
from pydantic import ValidationError

from art.tools.json_schema import get_properties, inline_references

JSON_MEDIA_TYPE = re.compile(r"application/(?:[\w.-]+\+)?json\b")
FORM_MEDIA_TYPE = "application/x-www-form-urlencoded"

_METHODS = ("get", "head", "post", "put", "patch", "delete")
_MAX_REFERENCE_DEPTH = 4
"""Large APIs link all their schemas to each other, so unlimited inlining would take exponential time."""


class UnsupportedOperationError(Exception):
    """The operation is invalid, or needs a feature that ART lacks."""


@dataclass(frozen=True)
class Argument:
    """The part of the HTTP request that receives one argument of a tool."""

    location: str
    """`path`, `query`, `header`, `field` (of the body) or `body`."""
    name: str
    style: str = ""
    explode: bool = True


@dataclass(frozen=True)
class Operation:
    method: str
    path: str
    description: str
    schema: Mapping[str, Any]
    """The JSON Schema of the tool's arguments."""
    arguments: Mapping[str, Argument]
    media_type: str | None
    """The media type of the request body, if the operation has one."""

    @property
    def is_read_only(self) -> bool:
        return self.method in ("GET", "HEAD")


def list_operations(document: Mapping[str, Any]) -> Iterator[tuple[str, str, str]]:
    """Yield the id, method and path of each operation. One without an `operationId` is named by method and path."""
    for path, path_item in document["paths"].items():
        for method in _METHODS:
            if isinstance(path_item, Mapping) and isinstance(path_item.get(method), Mapping):
                default_id = "_".join([method, *re.findall(r"\w+", path)])
                yield str(path_item[method].get("operationId") or default_id), method, path


def parse_operation(document: Mapping[str, Any], method: str, path: str, fixed_headers: Collection[str]) -> Operation:
    """Parse one operation. Parameters named in `fixed_headers` (lowercase) are omitted, so a model cannot set them."""
    definition = _validate_operation(document, method, path)
    properties: dict[str, Any] = {}
    required_names = []
    arguments: dict[str, Argument] = {}

    def add_argument(argument: Argument, schema: Any, is_required: bool) -> None:
        name = re.sub(r"^(?=\d)|\W+", "_", argument.name).rstrip("_") or "value"
        while name in arguments:
            name = f"{argument.location}_{name}"
        arguments[name] = argument
        properties[name] = schema
        if is_required:
            required_names.append(name)

    # An operation's parameter replaces the path item's parameter of the same name.
    parameters = {(parameter["in"], parameter["name"]): parameter for parameter in definition["parameters"]}
    for (location, name), parameter in parameters.items():
        is_required = bool(parameter.get("required")) or location == "path"
        if location == "header" and name.lower() in fixed_headers:
            continue
        if location == "cookie" and "cookie" in fixed_headers:
            continue
        style = parameter.get("style", "form" if location == "query" else "simple")
        if location == "cookie" or "content" in parameter or style in ("matrix", "label"):
            if is_required:
                raise UnsupportedOperationError(f"the encoding of its parameter '{name}' is not supported")
            continue
        schema = {"description": parameter.get("description", ""), **parameter.get("schema", {})}
        add_argument(Argument(location, name, style, parameter.get("explode", style == "form")), schema, is_required)
    for name in set(re.findall(r"\{([^}]*)\}", path)) - {name for location, name in parameters if location == "path"}:
        raise UnsupportedOperationError(f"its path has the undeclared parameter '{name}'")

    body = definition.get("requestBody") or {}
    media_type = _select_media_type(body)
    if media_type:
        body_schema = body["content"][media_type].get("schema", {})
        fields, required_fields = get_properties(body_schema)
        for name, schema in fields.items():
            if not schema.get("readOnly"):
                add_argument(Argument("field", name), schema, name in required_fields and bool(body.get("required")))
        if not fields:
            add_argument(Argument("body", "body"), body_schema, bool(body.get("required")))

    # Required arguments come first, because a step may pass arguments by position.
    ordered_properties = {name: properties[name] for name in required_names} | properties
    paragraphs = [definition.get("summary"), (definition.get("description") or "").partition("\n\n")[0]]
    return Operation(
        method=method.upper(),
        path=quote(path, safe="/{}:@!$&'()*+,;=-._~%"),
        description=". ".join(" ".join(text.split()).rstrip(".") for text in paragraphs if text),
        schema={"properties": ordered_properties, "required": required_names, "additionalProperties": False},
        arguments=arguments,
        media_type=media_type,
    )


def _validate_operation(document: Mapping[str, Any], method: str, path: str) -> dict[str, Any]:
    """Return the request side of an operation, with references inlined and the path item's parameters included."""
    path_item = document["paths"][path]
    definition = {key: path_item[method].get(key) for key in ("summary", "description", "requestBody")}
    definition["parameters"] = [*(path_item.get("parameters") or ()), *(path_item[method].get("parameters") or ())]
    definition = inline_references(definition, document, _MAX_REFERENCE_DEPTH)
    version = v3_0 if str(document["openapi"]).startswith("3.0") else v3_1
    try:
        for parameter in definition["parameters"]:
            version.Parameter.model_validate(parameter)
        if definition["requestBody"] is not None:
            version.RequestBody.model_validate(definition["requestBody"])
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, (error.title, *first_error["loc"][:3])))
        raise UnsupportedOperationError(f"its definition is invalid at {location} ({first_error['msg']})") from None
    return definition


def _select_media_type(body: Mapping[str, Any]) -> str | None:
    media_types: list[str] = list(body.get("content", ()))
    for is_supported in (JSON_MEDIA_TYPE.match, FORM_MEDIA_TYPE.__eq__):
        if media_type := next(filter(is_supported, media_types), None):
            return media_type
    if media_types:
        raise UnsupportedOperationError(f"its request body is {media_types[0]}, not JSON or a form")
    return None
