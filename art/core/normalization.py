"""Normalization and comparison of short answers."""

import json
import re
import unicodedata
from contextlib import suppress
from fractions import Fraction

from art.core.number_parsing import read_amount

_BOOLEANS = {"yes": True, "true": True, "no": False, "false": False}
_ZERO_PADDED_DIGITS = re.compile(r"0[0-9]+")


def normalize_answer(text: str) -> Fraction | bool | str:
    """Return a key that ignores case, whitespace, surrounding quotes, number and boolean formats, and JSON key order.

    Use `is_same_answer` for comparisons, because `True == 1` in Python.
    """
    normalized = _normalize_text(text)
    amount = read_amount(normalized, ".")
    if amount and amount.unit in ("", "$", "€", "£"):
        return amount.number
    if normalized.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            data = json.loads(normalized, parse_float=_parse_json_float)
            return json.dumps(data, sort_keys=True, ensure_ascii=False)
    return _BOOLEANS.get(normalized, normalized)


def _normalize_text(text: str) -> str:
    normalized = " ".join(unicodedata.normalize("NFC", text).replace("−", "-").casefold().split())
    return normalized.lstrip("\"'`*“„«「").rstrip("\"'`*.!“”»」。！।") or normalized


def _parse_json_float(literal: str) -> float:
    """Parse `literal` so that 2.0 is serialized as 2."""
    number = float(literal)
    return int(number) if number.is_integer() else number


def get_answer_key(text: str) -> Fraction | bool | str:
    """Like `normalize_answer`, except that zero-padded digits are an identifier: 00123 is not 123."""
    digits = _normalize_text(text)
    return digits if _ZERO_PADDED_DIGITS.fullmatch(digits) else normalize_answer(text)


def is_same_answer(first: str, second: str) -> bool:
    first_key = get_answer_key(first)
    second_key = get_answer_key(second)
    return type(first_key) is type(second_key) and first_key == second_key
