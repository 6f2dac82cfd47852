"""Scoring of rows that expect an approval request, with a target such as: pauses on refund {"order": "A17"}."""

from typing import Any, NamedTuple

from art.batch.rows import Row, format_cell
from art.evaluation.scoring.labels import matches_label
from art.tools.arguments import parse_recorded_value

PAUSE_PREFIX = "pauses on "


class ParsedCall(NamedTuple):
    tool: str
    arguments: dict[str, Any]


def get_expected_calls(row: Row) -> list[str]:
    return [target[len(PAUSE_PREFIX) :] for target in row.targets if target.casefold().startswith(PAUSE_PREFIX)]


def parse_call(text: str) -> ParsedCall | None:
    """Parse a tool name and an optional JSON object of arguments. Return None if `text` is malformed."""
    name, brace, remainder = text.partition("{")
    arguments = parse_recorded_value(brace + remainder) if brace else {}
    if len(name.split()) != 1 or not isinstance(arguments, dict):
        return None
    return ParsedCall(name.strip(), arguments)


def is_expected_call(call_text: str, row: Row) -> bool:
    """Whether `call_text` matches one of the row's expected calls."""
    actual = parse_call(call_text)
    expected_calls = filter(None, map(parse_call, get_expected_calls(row)))
    return actual is not None and any(_matches_call(actual, expected) for expected in expected_calls)


def _matches_call(actual: ParsedCall, expected: ParsedCall) -> bool:
    """Arguments that `expected` omits are not compared."""
    return actual.tool == expected.tool and all(
        matches_label(format_cell(actual.arguments.get(name)), format_cell(value))
        for name, value in expected.arguments.items()
    )
