from decimal import Decimal
from enum import Enum
from fractions import Fraction

import pytest
from pydantic import BaseModel

from art import ToolContext, ToolError, schema_tool, tool
from art.core.transcript import Call, Outcome, Segment, Transcript
from art.notations.signature import format_signature
from art.tools.arguments import parse_arguments


class Colour(Enum):
    RED = "red"


class Address(BaseModel):
    street: str
    zip: str


@tool
def label(n: int, loud: bool, code: str, tags: list[str]): ...


@tool
def ship(to: Address, price: Decimal = Decimal(0), colour: Colour | None = None, *, context: ToolContext): ...


@tool
def stock(sku: str, warehouse: str = "main"): ...


@tool
def note(text: str): ...


@tool(references=True)
def find(text: str): ...


def parse_step(called_tool, text):
    transcript = Transcript("the question")
    transcript.append(Segment("model", "", Call("earlier", "")))
    transcript.append(Segment("tool", "", Outcome("shown", {"n": Fraction(6, 2), "sku": 'a", b'})))
    return parse_arguments(called_tool, text, transcript)


@pytest.mark.parametrize(
    "text",
    [
        '"3", "false", 007, \'["a"]\'',
        "3, False, code=007, tags=[a]",
        "label(n=#1.n, loud=false, code='007', tags=['a'])",
        '{"n": 3.0, "loud": false, "code": "007", "tags": ["a"]}',
    ],
)
def test_arguments_are_converted_by_annotation(text):
    assert parse_step(label, text) == {"n": 3, "loud": False, "code": "007", "tags": ["a"]}


@pytest.mark.parametrize(
    ("called_tool", "text", "arguments"),
    [
        (stock, "O'Brien 3.10", {"sku": "O'Brien 3.10"}),
        (stock, '3.10, warehouse="a, b"', {"sku": "3.10", "warehouse": "a, b"}),
        (stock, '#1.sku, "#1"', {"sku": 'a", b', "warehouse": "#1"}),
        (stock, "#1042, #input", {"sku": "#1042", "warehouse": "the question"}),
        (note, 'a, b="c" #1', {"text": 'a, b="c" #1'}),
        (note, '"A-17"', {"text": "A-17"}),
        (note, 'text="A-17"', {"text": "A-17"}),
        (note, '{"text": "A-17"}', {"text": "A-17"}),
        (note, '"a" or "b"', {"text": '"a" or "b"'}),
        (note, "#input", {"text": "the question"}),
        (find, 'about #1.n, not "#1" or #7', {"text": 'about 3, not "#1" or #7'}),
        (
            ship,
            "{street: Main, zip: 1050}, 0.1000000000000000001, red",
            {"to": Address(street="Main", zip="1050"), "price": Decimal("0.1000000000000000001"), "colour": Colour.RED},
        ),
    ],
)
def test_text_and_references_are_preserved(called_tool, text, arguments):
    assert parse_step(called_tool, text) == arguments


@pytest.mark.parametrize(
    ("called_tool", "text", "message"),
    [
        (label, '"3.7", true, a, []', "'n'.*integer"),
        (label, "true, true, a, []", "'n'.*integer"),
        (label, "3", "'loud' is missing"),
        (stock, "1,200", "one number or two"),
        (ship, '{"street": "a", "zip": "1", "flat": 2}', "'to.flat'"),
        (stock, "a, b, c", "too many"),
        (stock, "#1.cost", "has no .cost. Its fields are: n, sku"),
        (ship, '{"street": "Main"}', "'to.zip'"),
        (ship, "to={}, context=1", "no parameter 'context'"),
        (stock, "[" * 100 + "]" * 100, "nested"),
    ],
)
def test_invalid_arguments_raise_tool_error(called_tool, text, message):
    with pytest.raises(ToolError, match=message):
        parse_step(called_tool, text)


def test_signature_omits_context():
    assert (
        format_signature(ship)
        == '[ship] to: {"street": str, "zip": str}, price: float | str = "0", colour: "red" | null = null'
    )


def test_schema_tool_converts_arguments():
    properties = {"n": {"type": "integer"}, "code": {"type": ["string", "null"]}, "unit": {"enum": ["m", "km"]}}
    called_tool = schema_tool(dict, name="a.b", description="", schema={"properties": properties, "required": ["n"]})
    assert parse_step(called_tool, '"3", 10, km') == {"n": 3, "code": "10", "unit": "km"}
