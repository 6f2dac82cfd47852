"""Checks an imported row's answer against the result of its tool call."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

from art.core.normalization import is_same_answer
from art.core.serialization import get_fields, text_of
from art.core.tokenization import ENGLISH_NUMBER, tokenize_text
from art.core.transcript import Outcome
from art.improve.stale_values import is_rounding_of

_QUANTITY = re.compile(rf"(?P<sign>[-−]?)[^\w\s(−-]?(?P<digits>{ENGLISH_NUMBER})(?: ?[^\d\s]+)?\.?")
"""A number with an optional currency symbol and a one-word unit."""


def is_same_value(label: str, outcome: Outcome) -> bool:
    """Whether `label` is the whole value. The items of a list may be in any order."""
    if is_same_answer(label, text_of(outcome.value)):
        return True
    if not isinstance(outcome.value, list | tuple):
        return is_same_answer(label, outcome.text)
    label_items = sorted(item.strip().casefold() for item in re.split(r"[,;\n]", label))
    return label_items == sorted(text_of(item).casefold() for item in outcome.value)


def is_label_supported(label: str, outcome: Outcome) -> bool:
    """Whether `label` is the value, one of a record's fields, a rounding of either, or a quotation of a passage."""
    if is_same_value(label, outcome):
        return True
    if outcome.sources:
        return f" {' '.join(tokenize_text(label))} " in f" {' '.join(tokenize_text(text_of(outcome.value)))} "
    texts = [outcome.text, *map(text_of, _iter_field_values(outcome.value))]
    if any(is_same_answer(label, text) for text in texts):
        return True
    label_number = _parse_quantity(label)
    numbers = [number for text in texts if (number := _parse_quantity(text)) is not None]
    return label_number is not None and is_rounding_of(label_number, numbers)


def _iter_field_values(value: Any) -> Iterator[Any]:
    for field_value in (get_fields(value) or {}).values():
        yield field_value
        yield from _iter_field_values(field_value)


def _parse_quantity(text: str) -> Decimal | None:
    if not (match := _QUANTITY.fullmatch(text.strip())):
        return None
    return Decimal(("-" if match["sign"] else "") + match["digits"].replace(",", ""))
