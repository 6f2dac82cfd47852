"""Encodes values as JSON data for the host's `decode_value`: a scalar, or [type name, content]."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any

MAX_ITEMS = 200_000
"""The size limit of one value. A long string or number counts as several items."""


class ValueTooLargeError(ValueError):
    pass


class _SizeBudget:
    def __init__(self) -> None:
        self._remaining_items = MAX_ITEMS

    def count_value(self, value: Any) -> None:
        """Deduct the size of `value`, excluding its elements. Raises ValueTooLargeError beyond `MAX_ITEMS`."""
        self._remaining_items -= 1
        if isinstance(value, str | bytes):
            self._remaining_items -= len(value) // 50
        elif isinstance(value, int | Fraction):
            self._remaining_items -= (value.numerator.bit_length() + value.denominator.bit_length()) // 10
        if self._remaining_items < 0:
            raise ValueTooLargeError("the value is too large to pass on")


def encode_value(value: Any) -> Any:
    return _encode_with_budget(value, _SizeBudget())


def _encode_with_budget(value: Any, budget: _SizeBudget) -> Any:
    budget.count_value(value)
    if value is None or isinstance(value, bool | float | str):
        return value
    if isinstance(value, Integral):
        return ["int", f"{int(value):x}"]
    if isinstance(value, Fraction):
        return ["Fraction", [f"{value.numerator:x}", f"{value.denominator:x}"]]
    if isinstance(value, timedelta):
        return ["timedelta", [value.days, value.seconds, value.microseconds]]
    if isinstance(value, bytes):
        return ["bytes", value.hex()]
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    for value_type in (datetime, date, time, Decimal, complex):
        if isinstance(value, value_type):
            return [value_type.__name__, str(value)]
    if type(value).__name__ == "DataFrame":
        has_labelled_index = value.index.names != [None] or value.index.dtype.kind != "i"
        return _encode_with_budget((value.reset_index() if has_labelled_index else value).to_dict("records"), budget)
    if hasattr(value, "dtype") and hasattr(type(value), "tolist"):
        return _encode_with_budget(value.to_dict() if hasattr(value, "to_dict") else value.tolist(), budget)
    if isinstance(value, Mapping):
        return [
            "dict",
            [[_encode_with_budget(key, budget), _encode_with_budget(item, budget)] for key, item in value.items()],
        ]
    if isinstance(value, Iterable):
        type_name = "tuple" if isinstance(value, tuple) else "set" if isinstance(value, set | frozenset) else "list"
        return [type_name, [_encode_with_budget(item, budget) for item in value]]
    return _encode_with_budget(str(value), budget)
