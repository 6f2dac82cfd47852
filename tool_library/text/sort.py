"""The `sort` tool. Numbers sort by value and words alphabetically; other items are rejected."""

import math
import re
from collections.abc import Sequence
from fractions import Fraction

from art import Output, ToolContext, ToolError, read_amount, text_of, tool

from ._argument import bind_argument
from ._tokenization import build_list_output, detect_separator, fold_accents, split_items

_REQUEST = r"(?P<text>.+?)(?P<alphabetical> alphabetically)?(?:,? (?:in )?(?P<order>(?:a|de)scending)(?: order)?)?"
_ISO_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?|\d\d:\d\d:\d\d")
_NUMBERED_NAME = re.compile(r"(\D*(?:[^\W\d]-|[^\d.,−-]))(\d{1,100})(\D*)")
_UNSORTABLE_MESSAGE = "Give numbers in one unit, or dates as in 2021-03-25. To sort these as text, add: alphabetically"


@tool(read_only=True, code=True)
def sort(items: str, context: ToolContext) -> Output:
    """Sort numbers or words, as in 9, 10, 2 descending."""
    argument = bind_argument(items, context)
    groups = argument.match_patterns(_REQUEST, usage="b a")
    operand = argument.parse_operand(_strip_label(groups["text"]))
    values = split_items(operand)
    texts = [text_of(value) for value in values]
    is_alphabetical = groups["alphabetical"] or not any(re.search(r"\d", text) for text in texts)
    keys = [fold_accents(text) for text in texts] if is_alphabetical else _compute_numeric_keys(values, texts)
    order = sorted(range(len(values)), key=keys.__getitem__, reverse=groups["order"].lower() == "descending")
    return build_list_output(operand, [values[index] for index in order])


def _strip_label(text: str) -> str:
    """Remove a prefix such as "List: ". Unless spaces separate the items, it may belong to the first item."""
    match = re.fullmatch(r"[^\W\d]+: ([^:]+)", text)
    if not match:
        return text
    if detect_separator(match[1]) != " ":
        raise ToolError("Is that a label or a part of the first item? Leave it out, or put the list in brackets.")
    return match[1]


def _compute_numeric_keys(items: Sequence[object], texts: Sequence[str]) -> Sequence[Fraction] | Sequence[str]:
    """Return sort keys for numbers, amounts in one unit, ISO dates, ISO times, or one name with varying numbers."""
    if all(map(_ISO_DATE_OR_TIME.fullmatch, texts)):
        kinds = {"time" if text[2] == ":" else "date" for text in texts}
        if len(kinds) == 1:
            return [text.replace("T", " ") for text in texts]
    quantities = [_parse_quantity(item, text) for item, text in zip(items, texts, strict=True)]
    if len({unit for _, unit in quantities}) > 1:
        raise ToolError(_UNSORTABLE_MESSAGE)
    return [value for value, _ in quantities]


def _parse_quantity(item: object, text: str) -> tuple[Fraction, str]:
    """Return the value and unit of `item`. The unit of a numbered name is the name with # for its number."""
    if isinstance(item, int | Fraction) or (isinstance(item, float) and math.isfinite(item)):
        return Fraction(item), ""
    if amount := read_amount(text, "."):
        value, unit = amount
        if unit == "%":
            return value / 100, ""
        if unit and "." in text and read_amount(text) is None:  # For example €1.200.
            raise ToolError(f"{text} has two readings. Write the numbers alone, as in 1200 or 1.2.")
        return value, unit
    if match := _NUMBERED_NAME.fullmatch(text):
        prefix, digits, suffix = match.groups()
        return Fraction(int(digits)), f"{prefix}#{suffix}".casefold()
    raise ToolError(_UNSORTABLE_MESSAGE)
