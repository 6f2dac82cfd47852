"""Tool signatures and schemas as they appear in prompts."""

import json
from collections.abc import Mapping
from typing import Any

from art.core.tool import Parameter, Tool

_TYPE_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict"}


def format_signature(tool: Tool) -> str:
    """Return the syntax of a call to `tool`, such as `[stock] sku: str, warehouse: str = "main"`."""
    if tool.takes_text:
        return f"[{tool.name}] <{tool.parameters[0].name}>"
    return f"[{tool.name}] {', '.join(map(_format_parameter, tool.parameters))}".rstrip()


def _format_parameter(parameter: Parameter) -> str:
    default = "" if parameter.required else f" = {json.dumps(parameter.schema.get('default'), ensure_ascii=False)}"
    return f"{parameter.name}: {format_type(parameter.schema)}{default}"


def build_tool_schema(tool: Tool) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {parameter.name: parameter.schema for parameter in tool.parameters},
        "required": [parameter.name for parameter in tool.parameters if parameter.required],
    }


def get_union_members(schema: Mapping[str, Any]) -> list[Any]:
    """Return the members of an `anyOf`, a `oneOf` or a list of types, or [] if `schema` is not a union."""
    if isinstance(schema.get("type"), list):
        return [{**schema, "type": type_name} for type_name in schema["type"]]
    return list(schema.get("anyOf") or schema.get("oneOf") or ())


def get_enum_values(schema: Mapping[str, Any]) -> list[Any]:
    """Return the values of a `const` or `enum` schema, or [] for any other schema."""
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def format_type(schema: Any) -> str:
    """Return a JSON Schema in the style of a Python annotation."""
    if not isinstance(schema, Mapping):
        return "any"
    if enum_values := get_enum_values(schema):
        return " | ".join(json.dumps(value, ensure_ascii=False) for value in enum_values)
    if union_members := get_union_members(schema):
        return " | ".join(dict.fromkeys(map(format_type, union_members)))
    if schema.get("type") == "array":
        return f"list[{format_type(schema['items'])}]" if schema.get("items") else "list"
    if properties := schema.get("properties"):
        return "{" + ", ".join(f'"{name}": {format_type(member)}' for name, member in properties.items()) + "}"
    type_name = str(schema.get("format") or schema.get("type", "any"))
    return _TYPE_NAMES.get(type_name, type_name)
