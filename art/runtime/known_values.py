"""Finds the numbers and ids in a program that occur in none of its inputs."""

import re
from calendar import monthrange
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

from art.core.serialization import text_of
from art.core.tokenization import (
    ID_PATTERN,
    NUMBER_PATTERN,
    QUOTED_STRING_PATTERN,
    parse_number_candidates,
    tokenize_text,
)
from art.core.tool import Tool, ToolCall
from art.core.transcript import Step

# References, comments, indexes, limits, format specifiers and small exponents are not input values.
_STRUCTURAL_TEXT = re.compile(
    r"(?<![\w#'\"])#\d{1,2}\b|(?:^|\s)(?:#|--) .*|(?<=[\w\])])\[[-\d: ]+\]|\b(?i:limit|offset) \d+|:,?\.\d+[f%]"
    r"|(?<=\*\*)\s?[23]\b|(?<=\^)[23]\b",
    re.MULTILINE,
)
_ROUNDING_PRECISION = re.compile(r"(?i)(round\(.*), ?\d\)")
_ID_PARAMETER_NAME = re.compile(r"(?:^|_)(?:ids?|e_?mail)$|Id$")
_PERCENTAGE = re.compile(rf"({NUMBER_PATTERN.pattern})\s?[%％]")
_TRIVIAL_NUMBERS = frozenset({0, 1})


class ProgramInputs(NamedTuple):
    assumed: list[str]
    has_known_value: bool
    """Whether at least one number, id or string literal of the program is a known value."""


class KnownValues:
    """The values in the question, the earlier turns, the instructions and the tool descriptions."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._text = "\n".join(texts)

    def contains(self, value: str) -> bool:
        return self._index.contains(value)

    def has_percentage(self, factor: str) -> bool:
        """Return whether `factor`, such as 1.08 or 0.92, adds or subtracts a known number as a percentage."""
        return any(self.contains(f"{float(abs(number - 1) * 100):g}") for number in parse_number_candidates(factor))

    @cached_property
    def _index(self) -> _ValueIndex:
        return _ValueIndex(self._text)

    def trace_inputs(self, steps: Sequence[Step], tools: Mapping[str, Tool]) -> ProgramInputs:
        """Classify the values in the arguments of `steps`. The results of earlier steps count as known."""
        index = _ValueIndex(self._text)
        assumed_values: dict[str, None] = {}
        has_known_value = False
        for step in steps:
            if (tool := tools.get(step.tool)) and step.error is None:
                argument = _ROUNDING_PRECISION.sub(r"\1)", _STRUCTURAL_TEXT.sub(" ", step.argument))
                values = [value for value in _extract_values(argument, tool.code) if not _is_trivial_number(value)]
                assumed_values |= dict.fromkeys(value for value in values if not index.contains(value))
                texts = _extract_string_literals(argument) if tool.code else [argument]
                has_known_value |= any(map(index.contains, [*values, *filter(tokenize_text, texts)]))
                has_known_value |= "#input" in step.argument
                has_known_value |= not (values or tool.code)  # Such a call has no value that could be invented.
            # An error can suggest a valid value, but it also echoes the invented one.
            argument_tokens = tokenize_text(step.argument)
            error_tokens = [token for token in tokenize_text(step.error or "") if token not in argument_tokens]
            index.add_text(step.result or " ".join(error_tokens))
        return ProgramInputs(list(assumed_values), has_known_value)

    def find_assumed_id(self, call: ToolCall, steps: Sequence[Step], tools: Mapping[str, Tool]) -> str | None:
        """Return an invented id in a call with side effects. Amounts are exempt, as a question may spell them out."""
        if tools[call.tool].is_replayable:
            return None
        ids = [
            value
            for name, argument in call.arguments.items()
            for value in _extract_values(text_of(argument), is_code=False)
            if _ID_PARAMETER_NAME.search(name) or _is_likely_id(value)
        ]
        assumed_values = self.trace_inputs(steps, tools).assumed if ids else ()
        return next((value for value in ids if value in assumed_values), None)


def _is_trivial_number(value: str) -> bool:
    return not _TRIVIAL_NUMBERS.isdisjoint(parse_number_candidates(value))


def _is_likely_id(value: str) -> bool:
    """A code with one digit, such as A4 or Q1, is more likely a word."""
    if ID_PATTERN.fullmatch(value):
        return "@" in value or sum(map(str.isdigit, value)) > 1
    return value.isdigit() and len(value) > 3


def _extract_string_literals(code: str) -> list[str]:
    return [single_quoted or double_quoted for single_quoted, double_quoted in QUOTED_STRING_PATTERN.findall(code)]


def _extract_values(argument: str, is_code: bool) -> list[str]:
    """Return the ids and numbers in `argument`. In code, a name such as `x1` is an id only inside a string literal."""
    literal_text = " ".join(_extract_string_literals(argument))
    values = [
        token for token in ID_PATTERN.findall(argument) if not is_code or token in literal_text or token[0].isdigit()
    ]
    for number in NUMBER_PATTERN.findall(ID_PATTERN.sub(" ", argument)):
        values += [number] if parse_number_candidates(number) else re.split("[.,]", number)
    return values


def _count_days_in_month(iso_date: str) -> int:
    month = int(iso_date[5:7])
    return monthrange(int(iso_date[:4]), month)[1] if 1 <= month <= 12 else 1


class _ValueIndex:
    def __init__(self, text: str) -> None:
        self._token_text = " "
        self._numbers: set[Fraction] = set()
        self.add_text(text)

    def add_text(self, text: str) -> None:
        self._token_text += " ".join(tokenize_text(text)) + " "
        for number in NUMBER_PATTERN.findall(text):
            parts = [number] if parse_number_candidates(number) else re.split("[.,]", number)
            self._numbers.update(*map(parse_number_candidates, parts))
        for percentage in _PERCENTAGE.findall(text):
            for percent in parse_number_candidates(percentage):
                fraction = percent / 100
                self._numbers |= {fraction, 1 + fraction, 1 - fraction, Fraction(100)}

    def contains(self, value: str) -> bool:
        if re.fullmatch(r"\d{4}-\d\d(?:-\d\d)?", value) and f" {value[:4]} " in self._token_text:
            # The text may name the month in words, which also implies its first and last day.
            return len(value) < 10 or int(value[8:]) in self._numbers | {1, _count_days_in_month(value)}
        if parse_number_candidates(value) & self._numbers:
            return True
        return f" {' '.join(tokenize_text(value))} " in self._token_text
