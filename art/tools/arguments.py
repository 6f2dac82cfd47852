"""Parsing of a step's text into validated keyword arguments."""

import ast
import json
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from typing import Any

from pydantic import ValidationError

from art.core.conversion import data_of, restore_original_types
from art.core.errors import ToolError
from art.core.serialization import text_of
from art.core.tool import Parameter, Tool
from art.core.transcript import Transcript
from art.notations import references
from art.notations.signature import format_signature

MAX_DEPTH = 32

# A quote opens a string only at the start of a value, so that O'Brien is a word.
_TOKEN = re.compile(r"""(?<![\w.])(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')|[][(){},:]""", re.DOTALL)
_KEYWORD = re.compile(r"([^\W\d][\w.-]*)\s*=(?!=)(.*)", re.DOTALL)
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,999})(\.\d+)?([eE][+-]?\d{1,3})?")
_STEP_REFERENCE = re.compile(r"#(?P<number>[1-9]\d?)(?P<path>(?:\.[^\W\d]\w*|\[-?\d+\])*)")
_TYPE_KEYWORDS = {"type", "anyOf", "oneOf", "enum"}
_KEYWORD_LITERALS = {"true": True, "false": False, "null": None, "none": None}


@dataclass(frozen=True)
class _RawArgument:
    """An unparsed argument. Its interpretation depends on the parameter's type."""

    text: str
    transcript: Transcript


def parse_arguments(tool: Tool, text: str, transcript: Transcript) -> dict[str, Any]:
    """Parse a step's `text` into keyword arguments. Raises ToolError with the expected syntax."""
    if tool.takes_text:
        if not tool.code:
            text = _parse_text_argument(tool, text, transcript)
        return bind_arguments(tool, [text] if text or tool.parameters[0].required else [], {})
    text = text.strip()
    inner = text.removeprefix(tool.name).strip()
    if _is_enclosed(inner, "("):
        text = inner[1:-1]
    names = {parameter.name for parameter in tool.parameters}
    if _is_enclosed(text, "{"):
        members = {str(_parse_value(key, transcript, typed=False)): item for key, item in _iter_members(text)}
        has_single_object_parameter = [parameter.schema.get("type") for parameter in tool.parameters] == ["object"]
        if members.keys() <= names or not (
            has_single_object_parameter or sum(parameter.required for parameter in tool.parameters) == 1
        ):
            return bind_arguments(tool, [], {key: _RawArgument(item, transcript) for key, item in members.items()})
    positional = []
    keywords = {}
    for part in _split_top_level(text, ","):
        keyword = _KEYWORD.fullmatch(part)
        if not keyword:
            positional.append(part)
        elif keyword[1] in keywords:
            raise ToolError(f"'{keyword[1]}' is given twice.")
        else:
            keywords[keyword[1]] = _RawArgument(keyword[2].strip(), transcript)
    if positional and len(tool.parameters) == 1 and tool.parameters[0].schema.get("type") == "array":
        is_single_list = len(positional) == 1 and (
            _is_enclosed(text, "[") or references.resolve_reference(text, transcript)
        )
        positional = positional if is_single_list else [f"[{', '.join(positional)}]"]
    for left, right in pairwise(positional):
        if re.fullmatch(r"-?\$?\d{1,3},\d{3}(\.\d+)?", joined := f"{left},{right}") and joined in text:
            raise ToolError(f"Is {joined} one number or two? Leave the comma out, or put a blank after it.")
    return bind_arguments(tool, [_RawArgument(part, transcript) for part in positional], keywords)


def _parse_text_argument(tool: Tool, text: str, transcript: Transcript) -> str:
    """Return `text` unchanged, unless all of it is a reference or a string in call syntax."""
    name = re.escape(tool.parameters[0].name)
    keyword_match = re.fullmatch(rf'{name} ?= ?(.+)|\{{ ?"{name}": ?(.+?) ?\}}', text, re.DOTALL)
    inner = keyword_match[1] or keyword_match[2] if keyword_match else text
    if reference := _resolve_argument_reference(inner, transcript):
        return reference.text
    if inner.startswith(("'", '"')) and _TOKEN.fullmatch(inner) and (keyword_match or not tool.references):
        return _unquote_string(inner)
    return references.substitute_references(text, transcript) if tool.references else text


def _resolve_argument_reference(text: str, transcript: Transcript) -> references.Reference | None:
    """Resolve `text` if it is one reference. Raises ToolError for a step without a result.

    A number that occurs in the question or a result, as in "ticket #12", is literal text.
    """
    reference = references.resolve_reference(text, transcript)
    match = _STEP_REFERENCE.fullmatch(text.strip())
    if reference or not match or transcript.literal or not transcript.question:
        return reference
    input_text = " ".join([transcript.question, *(step.result or "" for step in transcript.steps)])
    if match["path"] or not re.search(rf"(?<![\w.]){match['number']}(?!\w)", input_text):
        raise ToolError(f"There is no result #{match['number']} yet.")
    return None


def bind_arguments(tool: Tool, positional: Sequence[Any], keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Bind values to parameters, and convert each to its annotated type if that is lossless."""
    parameters = {parameter.name: parameter for parameter in tool.parameters}
    unbound_names = [name for name in parameters if name not in keywords]
    values = dict(zip(unbound_names, positional, strict=False)) | dict(keywords)
    problems = [f"there is no parameter '{name}'" for name in keywords if name not in parameters]
    problems += [f"'{name}' is missing" for name in unbound_names if name not in values and parameters[name].required]
    if len(positional) > len(unbound_names):
        problems.append("there are too many arguments (put quotes around text that holds commas)")
    if problems:
        raise ToolError(f"Wrong arguments: {'; '.join(problems)}. Write: {format_signature(tool)}")
    return {
        name: _convert_argument(parameter, values[name]) for name, parameter in parameters.items() if name in values
    }


def _convert_argument(parameter: Parameter, argument: Any) -> Any:
    errors = []
    for candidate in _iter_candidates(argument):
        if isinstance(candidate, bool) and parameter.schema.get("type") in ("integer", "number"):
            candidate = str(candidate)
        try:
            # A parameter without a JSON type may expect the original data frame or array.
            return parameter.convert(
                candidate if parameter.schema.keys() & _TYPE_KEYWORDS else restore_original_types(candidate)
            )
        except ValidationError as error:
            errors.append(error.errors()[0])
    location = ".".join(map(str, (parameter.name, *errors[0]["loc"])))
    raise ToolError(f"Wrong value for '{location}': {errors[0]['msg']}.")


def _iter_candidates(argument: Any) -> Iterator[Any]:
    """Yield the possible values of `argument`, the most literal first."""
    value = argument
    if isinstance(argument, _RawArgument):
        yield (value := _parse_value(argument.text, argument.transcript, typed=True))
        yield _parse_value(argument.text, argument.transcript, typed=False)
        if not argument.text.startswith("#") and not isinstance(value, str):
            yield argument.text
    else:
        yield (value := data_of(argument))
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            yield json.loads(value)
    elif isinstance(value, int | float | Fraction | Decimal) or hasattr(value, "isoformat"):
        yield text_of(value)


def _parse_value(text: str, transcript: Transcript, typed: bool, depth: int = 0) -> Any:
    """Parse one value. Unless `typed` is true, numbers and booleans remain strings."""
    if depth > MAX_DEPTH:
        raise ToolError(f"The arguments are nested more than {MAX_DEPTH} deep.")
    if reference := _resolve_argument_reference(text, transcript):
        return reference.value
    if text.startswith(("'", '"')) and _TOKEN.fullmatch(text):
        return _unquote_string(text)
    if _is_enclosed(text, "[") or (_is_enclosed(text, "(") and "," in text):
        return [_parse_value(item, transcript, typed, depth + 1) for item in _split_top_level(text[1:-1], ",")]
    if _is_enclosed(text, "{"):
        return {
            str(_parse_value(key, transcript, False, depth + 1)): _parse_value(item, transcript, typed, depth + 1)
            for key, item in _iter_members(text)
        }
    if text in ("null", "None") or (typed and text.lower() in _KEYWORD_LITERALS):
        return _KEYWORD_LITERALS[text.lower()]
    if typed and _NUMBER.fullmatch(text):
        number = json.loads(text)
        return number if Decimal(repr(number)) == Decimal(text) else Decimal(text)
    return text


def _unquote_string(text: str) -> str:
    with suppress(ValueError):
        return str(json.loads(text, strict=False))
    with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
        return str(ast.literal_eval(text))
    return text[1:-1]


def _iter_members(text: str) -> Iterator[tuple[str, str]]:
    for member in _split_top_level(text[1:-1], ","):
        key = _split_top_level(member, ":")[0]
        item = member.removeprefix(key).lstrip()
        if not item.startswith(":"):
            raise ToolError(f'Write each member of an object as "name": value, unlike {member[:40]}.')
        yield key, item[1:].strip()


def _iter_tokens_with_depth(text: str) -> Iterator[tuple[re.Match[str], int]]:
    """Yield each bracket, separator and string, with the nesting depth after it."""
    depth = 0
    for token in _TOKEN.finditer(text):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        yield token, depth


def _is_enclosed(text: str, bracket: str) -> bool:
    """Whether `text` starts with `bracket` and the matching bracket is its last character."""
    return text.startswith(bracket) and next(
        (token.end() for token, depth in _iter_tokens_with_depth(text) if depth == 0), 0
    ) == len(text)


def _split_top_level(text: str, separator: str) -> list[str]:
    separator_offsets = [
        token.start() for token, depth in _iter_tokens_with_depth(text) if depth == 0 and token[0] == separator
    ]
    parts = [
        text[start + 1 : end].strip()
        for start, end in zip([-1, *separator_offsets], [*separator_offsets, len(text)], strict=True)
    ]
    return parts if parts[-1] else parts[:-1]


def parse_recorded_value(text: str) -> Any:
    """Parse a recorded result as a number, list or object, or else return `text`."""
    try:
        return _parse_value(text, Transcript(""), typed=True)
    except ToolError:
        return text
