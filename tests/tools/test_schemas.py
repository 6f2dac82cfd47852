"""Tools from the JSON Schemas that MCP servers really send."""

import asyncio

import pytest

from art import schema_tool
from art.notations.signature import format_signature
from art.tools.executor import run_single_tool

TEXT = {"type": "string"}
INTEGER = {"type": "integer"}
BY_ID = {"properties": {"kind": {"const": "id"}, "id": INTEGER}, "required": ["kind", "id"]}
BY_NAME = {"properties": {"kind": {"const": "name"}, "name": TEXT}, "required": ["kind", "name"]}


@pytest.mark.parametrize(
    ("schema", "usage", "argument_text", "expected"),
    [
        (
            {"oneOf": [BY_ID, BY_NAME]},
            'kind: "id" | "name", id: int = null, name: str = null',
            '"name", name="007"',
            {"kind": "name", "name": "007"},
        ),
        (
            {"properties": {"a": INTEGER, "b": INTEGER}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]},
            "a: int = null, b: int = null",
            "b=2",
            {"b": 2},
        ),
        (
            {"allOf": [{"$ref": "#/definitions/a~1b"}, {"properties": {"n": TEXT}}], "definitions": {"a/b": BY_ID}},
            'kind: "id", id: int, n: str = null',
            '"id", "7"',
            {"kind": "id", "id": 7},
        ),
        ({"$ref": "#/$defs/Id", "$defs": {"Id": BY_ID}}, 'kind: "id", id: int', '"id", 7', {"kind": "id", "id": 7}),
        (
            {"properties": {"from": TEXT, "to": {"$ref": "#/properties/from"}, "self": {"$ref": "#"}}},
            "from: str = null, to: str = null, self: any = null",
            "10, 20",
            {"from": "10", "to": "20"},
        ),
        ({"type": "object"}, "arguments: dict = null", '{"any": 1}', {"any": 1}),
        (
            {"properties": {}, "additionalProperties": True},
            "arguments: dict = null",
            '{"arguments": {"a": 1}}',
            {"a": 1},
        ),
        (
            {"properties": {"id": INTEGER}, "required": ["id"], "additionalProperties": TEXT},
            "id: int, other_arguments: dict = null",
            '7, {"note": "x"}',
            {"note": "x", "id": 7},
        ),
        ({"type": "object", "properties": {}}, "", "", {}),
    ],
)
def test_schema_defines_parameters(schema, usage, argument_text, expected):
    async def echo(**arguments):
        return arguments

    created_tool = schema_tool(echo, name="t", description="", schema=schema, read_only=True)
    assert format_signature(created_tool) == f"[t] {usage}".strip()
    assert asyncio.run(run_single_tool({"t": created_tool}, "t", argument_text)).value == expected
