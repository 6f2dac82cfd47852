"""Shared by the notations without references, in which a tool takes one text or a JSON object."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from decimal import Decimal
from typing import Any

from art.core.serialization import text_of
from art.core.transcript import DECLINE, THINK, Call, Segment, Transcript
from art.notations.base import StepCatalog
from art.notations.grammar import build_value_rule
from art.notations.signature import build_tool_schema

_STRING_ARGUMENT = re.compile(
    r"""(?:(\w+) ?= ?)?("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\"{3}.*\"{3}|'{3}.*'{3})""", re.DOTALL
)


def attach_thoughts(transcript: Transcript) -> Iterator[tuple[Segment, str]]:
    """Yield each segment other than a demonstration's `think` steps, with the text of the `think` steps before it."""
    thoughts = []
    for segment in transcript.segments:
        is_from_demonstration = not segment.text and not segment.opaque
        if is_from_demonstration and isinstance(segment.meaning, Call) and segment.meaning.tool == THINK:
            thoughts.append(segment.meaning.argument)
        else:
            yield segment, " ".join(thoughts)
            thoughts = []


def get_default_thought(segment: Segment) -> str:
    """Return a thought for a step without reasoning, in a notation that requires one at each step."""
    return f"I will use {segment.meaning.tool}." if isinstance(segment.meaning, Call) else "I know the answer."


def get_text_parameter(step_name: str, catalog: StepCatalog) -> str | None:
    """Return the name of the step's only parameter if that is free text."""
    if step_name == DECLINE:
        return "reason"
    tool = catalog.tools.get(step_name)
    return tool.parameters[0].name if tool and tool.takes_text else None


def parse_call(step_name: str, argument: str, catalog: StepCatalog) -> Call:
    """Return the call, with Python or JSON quoting removed from a free-text `argument`."""
    tool = catalog.tools.get(step_name)
    if tool and not tool.parameters and argument.lower() in ("none", "null", "n/a"):
        return Call(step_name, "")
    if parameter := get_text_parameter(step_name, catalog):
        match = _STRING_ARGUMENT.fullmatch(argument)
        if match and match[1] in (None, parameter):
            return Call(step_name, _unquote_string(match[2]))
        if (members := parse_json_object(argument)) and members.keys() == {parameter}:
            return Call(step_name, text_of(members[parameter]))
    return Call(step_name, argument)


def _unquote_string(literal: str) -> str:
    if literal.startswith(('"""', "'''")):
        return literal[3:-3]
    json_escapes = {'"': '\\"', "\\'": "'"}
    json_body = re.sub(r'\\.|"', lambda match: json_escapes.get(match[0], match[0]), literal[1:-1])
    with suppress(ValueError):
        return str(json.loads(f'"{json_body}"', strict=False))
    return literal[1:-1]


def write_argument(argument: str) -> str:
    """Quote `argument` again if `parse_call` would remove its own quotes."""
    match = _STRING_ARGUMENT.fullmatch(argument)
    return json.dumps(argument, ensure_ascii=False) if match and not match[1] else argument


def parse_json_object(text: str) -> dict[str, Any] | None:
    with suppress(ValueError, RecursionError, ArithmeticError):
        value = json.loads(text, parse_constant=str, parse_float=_parse_float_losslessly)
        return value if isinstance(value, dict) else None
    return None


def _parse_float_losslessly(text: str) -> float | str:
    """Return `text` unchanged if a float would lose some of its digits."""
    return float(text) if Decimal(text_of(float(text))) == Decimal(text) else text


def build_argument_rules(catalog: StepCatalog, names: Iterable[str], prefix_rule: str) -> Iterator[tuple[str, str]]:
    """Yield each step's name and the GBNF expression for its argument. `prefix_rule` precedes the first line."""
    for name in names:
        tool = catalog.tools.get(name)
        if tool and not tool.takes_text:
            yield name, f"{prefix_rule} {build_value_rule(build_tool_schema(tool), references=False)}"
        elif tool and tool.multiline:
            yield name, f"({prefix_rule} line | lines)"
        else:
            yield name, f"{prefix_rule} line"
