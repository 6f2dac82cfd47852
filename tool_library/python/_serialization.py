"""Converts values for the sandbox, and decodes the values that it returns."""

import dataclasses
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from typing import Any

from pydantic import BaseModel

from art import data_of, text_of

_SCALAR_TYPES = (type(None), bool, int, float, complex, bytes, Decimal, date, datetime, time, timedelta)


def convert_to_builtin(value: Any) -> Any:
    """Convert `value` to built-in types: records to dicts, fractions to int or float, and other objects to text."""
    if type(value) in _SCALAR_TYPES:
        return value
    match value:
        case Enum():
            return convert_to_builtin(value.value)
        case Fraction():
            return value.numerator if value.denominator == 1 else float(value)
        case int():
            return int(value)
        case float():
            return float(value)
        case Mapping():
            return {_freeze_value(convert_to_builtin(key)): convert_to_builtin(item) for key, item in value.items()}
        case BaseModel():
            return convert_to_builtin(value.model_dump())
        case tuple():
            return (
                convert_to_builtin(value._asdict())
                if hasattr(value, "_asdict")
                else tuple(map(convert_to_builtin, value))
            )
        case list() | range():
            return [convert_to_builtin(item) for item in value]
        case set() | frozenset():
            return {_freeze_value(convert_to_builtin(item)) for item in value}
    if dataclasses.is_dataclass(value):
        return {
            field.name: convert_to_builtin(getattr(value, field.name))
            for field in dataclasses.fields(value)
            if field.repr
        }
    if (data := data_of(value)) is not value:
        return convert_to_builtin(data)
    return text_of(value).encode(errors="replace").decode()


def _freeze_value(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return tuple(map(_freeze_value, value))
    return text_of(value) if isinstance(value, dict | set) else value


def _decode_set(items: Any) -> list[Any]:
    """Decode a set as a sorted list, so that its order is deterministic."""
    members = [decode_value(item) for item in items]
    try:
        return sorted(members)
    except TypeError:
        return sorted(members, key=text_of)


def _decode_decimal(text: str) -> Decimal | str:
    number = Decimal(text)
    return number if abs(number.adjusted()) < 10_000 else text  # Expanding 1e999999999 would exhaust memory.


_DECODERS: dict[str, Callable[[Any], Any]] = {
    "int": lambda digits: int(digits, 16),
    "Fraction": lambda parts: Fraction(int(parts[0], 16), int(parts[1], 16)),
    "Decimal": _decode_decimal,
    "complex": complex,
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "timedelta": lambda parts: timedelta(*parts),
    "bytes": bytes.fromhex,
    "list": lambda items: [decode_value(item) for item in items],
    "tuple": lambda items: tuple(map(decode_value, items)),
    "set": _decode_set,
    "dict": lambda pairs: {_freeze_value(decode_value(key)): decode_value(item) for key, item in pairs},
}


def decode_value(encoded: Any) -> Any:
    """Decode a result of the guest's `encode_value`. The guest is untrusted, so only `_DECODERS` build objects."""
    if isinstance(encoded, list):
        type_name, content = encoded
        return _DECODERS[type_name](content)
    return encoded if isinstance(encoded, float | int | None) else str(encoded)
