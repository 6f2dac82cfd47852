"""Serialization of tool values: as text for the model, and as JSON that preserves their types."""

import base64
import dataclasses
import json
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, time, timedelta
from decimal import MAX_EMAX, MIN_EMIN, Context, Decimal
from enum import Enum
from fractions import Fraction
from typing import Any, NamedTuple

from art.core.conversion import data_of

_ROUNDING_CONTEXT = Context(prec=15, Emax=MAX_EMAX, Emin=MIN_EMIN)
_COLLECTION_TYPES = (list, tuple, set, frozenset)


def get_fields(value: object) -> Mapping[Any, Any] | None:
    """Return the fields of a mapping, dataclass, named tuple or pydantic model, or None for any other value."""
    if type(value) is dict:
        return value
    if isinstance(value, Mapping):
        fields = value
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}
    elif isinstance(value, tuple) and hasattr(value, "_asdict"):
        fields = value._asdict()
    elif hasattr(type(value), "model_dump"):
        fields = value.model_dump()  # type: ignore[attr-defined]
    else:
        return None
    return {name: _convert_unless_iterator(item) for name, item in fields.items()}


def _convert_unless_iterator(value: object) -> Any:
    """Apply `data_of`, except to an iterator, which it would consume."""
    return value if isinstance(value, Iterator) else data_of(value)


def text_of(value: object) -> str:
    """Format `value` for display: 0.3 instead of 0.30000000000000004, and collections as JSON."""
    return _format_value(value, quote_strings=False)


def _format_value(value: object, quote_strings: bool = True) -> str:
    if isinstance(value, Enum):
        return _format_value(value.value, quote_strings)
    if isinstance(value, bool) or value is None:
        return json.dumps(value) if quote_strings else str(value)
    if isinstance(value, int | Decimal):
        return f"{Decimal(value):f}"  # str() rejects integers of more than 4,300 digits.
    if isinstance(value, float):
        return f"{value:.15g}"
    if isinstance(value, Fraction):
        return _format_fraction(value)
    if (fields := get_fields(value)) is not None:
        pairs = (f"{_format_value(text_of(key))}: {_format_value(item)}" for key, item in fields.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, _COLLECTION_TYPES):
        return "[" + ", ".join(map(_format_value, value)) + "]"
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    elif (data := _convert_unless_iterator(value)) is not value:
        return _format_value(data, quote_strings)
    return json.dumps(str(value), ensure_ascii=False) if quote_strings else str(value)


def _format_fraction(value: Fraction) -> str:
    if value.denominator == 1:
        return _format_value(value.numerator)
    quotient = _ROUNDING_CONTEXT.divide(Decimal(value.numerator), Decimal(value.denominator))
    rounded = quotient.normalize(_ROUNDING_CONTEXT)
    return f"{rounded:f}" if -7 < rounded.adjusted() < 15 else f"{rounded:e}"


def truncate_text(text: str, limit: int) -> str:
    """Truncate `text` to `limit` characters, and append the number of omitted characters."""
    return text if len(text) <= limit else f"{text[:limit]}... ({len(text) - limit:,} more characters)"


def replace_surrogates(text: str) -> str:
    """Replace lone surrogates, which cannot be encoded as UTF-8."""
    return text.encode(errors="replace").decode()


class _Codec(NamedTuple):
    value_type: type
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


def _encode_fraction(value: Fraction) -> list[str]:
    return [hex(value.numerator), hex(value.denominator)]


def _decode_fraction(parts: list[str]) -> Fraction:
    numerator, denominator = parts
    return Fraction(int(numerator, 16), int(denominator, 16))


# datetime must precede its base class, date.
_CODECS_BY_TAG = {
    "$fraction": _Codec(Fraction, _encode_fraction, _decode_fraction),
    "$decimal": _Codec(Decimal, str, Decimal),
    "$datetime": _Codec(datetime, datetime.isoformat, datetime.fromisoformat),
    "$date": _Codec(date, date.isoformat, date.fromisoformat),
    "$time": _Codec(time, time.isoformat, time.fromisoformat),
    "$timedelta": _Codec(timedelta, timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
    "$bytes": _Codec(bytes, lambda content: base64.b64encode(content).decode(), base64.b64decode),
}


def encode_value(value: object) -> Any:
    """Encode `value` as JSON data for `decode_value`. Records become dicts, and unknown objects become strings."""
    if isinstance(value, Enum):
        return encode_value(value.value)
    if isinstance(value, int) and value.bit_length() > 63:
        return {"$int": hex(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    for tag, codec in _CODECS_BY_TAG.items():
        if isinstance(value, codec.value_type):
            return {tag: codec.encode(value)}
    if (fields := get_fields(value)) is not None:
        return {"$dict": [[encode_value(key), encode_value(item)] for key, item in fields.items()]}
    if isinstance(value, _COLLECTION_TYPES):
        items = [encode_value(item) for item in value]
        return {"$tuple": items} if isinstance(value, tuple) else items
    data = _convert_unless_iterator(value)
    return str(value) if data is value else encode_value(data)


def decode_value(data: Any) -> Any:
    if isinstance(data, list):
        return [decode_value(item) for item in data]
    if not isinstance(data, dict):
        return data
    [(tag, content)] = data.items()
    if tag == "$dict":
        return {decode_value(key): decode_value(item) for key, item in content}
    if tag == "$tuple":
        return tuple(decode_value(content))
    if tag == "$int":
        return int(content, 16)
    return _CODECS_BY_TAG[tag].decode(content)
