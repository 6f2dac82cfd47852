"""Parses a column as dates or timestamps."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import cache, partial
from typing import NamedTuple

from art.sources.sql.ingestion.column_buffer import ColumnBuffer
from art.sources.sql.ingestion.interpretation import IncompatibleValuesError, Interpretation, Interpretations
from art.sources.sql.ingestion.time_columns import parse_time_of_day

DEFAULT_PIVOT_YEAR = 49
"""The last two-digit year that is in the 21st century. As in Excel, 49 is 2049 and 50 is 1950."""
UTC_OFFSET = "+00:00"

_DATE_ORDERS = ("dmy", "mdy", "ymd")
_ISO_DATE = r"\d{4}-\d\d-\d\d"
_ISO_TIME = r"[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?"
_ISO_PATTERNS = {
    "DATE": re.compile(rf"(?:{_ISO_DATE})?"),
    "TIMESTAMP": re.compile(rf"(?:{_ISO_DATE}(?:{_ISO_TIME})?)?"),
    "TIMESTAMPTZ": re.compile(rf"(?:{_ISO_DATE}{_ISO_TIME}(?:Z|\+00:00))?"),
}
_TIMESTAMP = re.compile(r"(.*?)(?:,?[ T](\d\d?:\d\d.*?)\s?(Z|UTC|[-+][01]\d(?::?[0-5]\d)?)?)?", re.DOTALL)
_POSSIBLE_TIME_RANGE = re.compile(r" \d\d?:\d\d-\d\d(?::\d\d)?$")
_NUMERIC_DATE = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?|\d\d?([-/.])\d\d?\2\d{4}|\d\d?/\d\d?/\d\d|\d\d([-.])\d\d\3\d\d")
_IGNORED_WORDS = re.compile(
    r"^(?:mon|tue|wed|thu|fri|sat|sun)\w*|(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:de|of)\b|[年月日년월일]"
)
_OTHER_LANGUAGES = "cs da de el es fi fr hu id it nb nl pl pt ro ru sv tr uk"


class _TimestampParts(NamedTuple):
    date: str
    time: str
    offset: str
    """In the form +02:00, or empty."""


def interpret_dates(column: ColumnBuffer, pivot_year: int = DEFAULT_PIVOT_YEAR) -> Interpretations:
    """Return an interpretation for each order of day, month and year that parses the most values.

    A timestamp with a UTC offset keeps its local date and time, so that its day does not depend on the host.
    """
    if iso_type := _detect_iso_type(column):
        offsets = {UTC_OFFSET} if iso_type == "TIMESTAMPTZ" else set()
        return {"": Interpretation(iso_type, lambda: column, utc_offsets=offsets)}
    parts_by_value = {value: _split_timestamp(value) for value in set(column) if value}
    date_texts = {parts.date for parts in parts_by_value.values()}
    dates_by_order = {
        order: {text: iso_date for text in date_texts if (iso_date := _parse_date(text, order, pivot_year))}
        for order in _DATE_ORDERS
    }
    best_count = max(map(len, dates_by_order.values()))
    dates_by_order = {order: dates for order, dates in dates_by_order.items() if len(dates) == best_count > 0}
    candidates = list(dates_by_order.values())
    if len(candidates) > 1 and all(dates == candidates[0] for dates in candidates):
        dates_by_order = {"": candidates[0]}
    return {order: _build_interpretation(column, parts_by_value, dates) for order, dates in dates_by_order.items()}


def is_date(text: str) -> bool:
    return any(_parse_date(_split_timestamp(text).date, order, DEFAULT_PIVOT_YEAR) for order in _DATE_ORDERS)


def has_two_digit_years(column: ColumnBuffer) -> bool:
    return any(shape and not re.search(r"\d{4}", _split_timestamp(shape).date) for shape in column.shapes)


def _build_interpretation(
    column: ColumnBuffer, parts_by_value: dict[str, _TimestampParts], iso_dates: dict[str, str]
) -> Interpretation:
    times = {text: parse_time_of_day(text) for text in {parts.time for parts in parts_by_value.values()}}
    local_values = {
        value: f"{iso_dates[parts.date]} {times[parts.time]}".strip()
        for value, parts in parts_by_value.items()
        if parts.date in iso_dates and (times[parts.time] or not parts.time)
    }
    values_with_offset = [value for value in local_values if parts_by_value[value].offset]
    if values_with_offset and all(map(_POSSIBLE_TIME_RANGE.search, values_with_offset)):
        raise IncompatibleValuesError(f"{min(values_with_offset)!r} could be a range of times or have a zone")
    offsets = {parts_by_value[value].offset for value in local_values}
    if "" in offsets and len(offsets) > 1:
        raise IncompatibleValuesError("only some of its times have a zone")
    offsets.discard("")
    invalid_values = parts_by_value.keys() - local_values.keys()
    if invalid_dates := sorted(filter(_NUMERIC_DATE.match, invalid_values)):
        raise IncompatibleValuesError(f"{invalid_dates[0]!r} is no date in the order that fits the others")
    invalid_row = None
    if invalid_values:
        invalid_row = next(row for row, value in enumerate(column) if value in invalid_values)

    def convert_to_utc() -> ColumnBuffer:
        instants = (
            (value, datetime.fromisoformat(local + parts_by_value[value].offset))
            for value, local in local_values.items()
        )
        return column.replace_values({value: _format_utc(instant) for value, instant in instants})

    if offsets == {UTC_OFFSET}:
        utc_values = {value: f"{local}Z" for value, local in local_values.items()}
        convert = partial(column.replace_values, utc_values)
        return Interpretation("TIMESTAMPTZ", convert, invalid_row, utc_offsets=offsets)
    return Interpretation(
        sql_type="TIMESTAMP" if any(times.values()) else "DATE",
        convert=partial(column.replace_values, local_values),
        invalid_row=invalid_row,
        unit=_describe_offsets(offsets),
        utc_offsets=offsets,
        convert_to_utc=convert_to_utc if offsets else None,
    )


def _describe_offsets(offsets: set[str]) -> str:
    if len(offsets) > 1:
        return "local time"
    return f"UTC{min(offsets)}" if offsets else ""


def _format_utc(instant: datetime) -> str:
    with suppress(OverflowError):  # Years 1 and 9999 are used as sentinels.
        instant = instant.astimezone(UTC)
    return str(instant.replace(tzinfo=None))


def _detect_iso_type(column: ColumnBuffer) -> str:
    """Return the SQL type if every value is in ISO format. This common case needs no conversion."""
    for sql_type, pattern in _ISO_PATTERNS.items():
        if all(map(pattern.fullmatch, column.shapes)):
            with suppress(ValueError):
                return sql_type if all(map(datetime.fromisoformat, filter(None, column))) else ""
    return ""


def _split_timestamp(value: str) -> _TimestampParts:
    date_text, time_text, zone = _TIMESTAMP.fullmatch(value).groups("")  # type: ignore[union-attr]
    if not time_text:
        return _TimestampParts(value, "", "")
    return _TimestampParts(date_text, time_text, _normalize_offset(zone))


@cache
def _normalize_offset(zone: str) -> str:
    if not zone:
        return ""
    digits = re.sub(r"\D", "", zone).ljust(4, "0")
    return f"{zone[0]}{digits[:2]}:{digits[2:]}" if int(digits) else UTC_OFFSET


def _parse_date(text: str, order: str, pivot_year: int) -> str:
    """Return `text` as an ISO date, or an empty string. `order` applies only if `text` does not determine it."""
    parts = re.findall(r"\d+|[^\W\d_]+", _IGNORED_WORDS.sub(" ", text.lower()))
    words = [part for part in parts if not part.isdecimal()]
    if len(parts) != 3 or len(words) > 1 or not (words or _NUMERIC_DATE.fullmatch(text) or re.search("[年년]", text)):
        return ""
    if len(parts[0]) == 4 and parts[0] not in words:
        order = "ymd"
    elif words:
        order = "mdy" if parts[0] in words else "dmy"
    elif order == "ymd" and (len(parts[0]) < 2 or len(parts[2]) == 4 or "." in text):
        return ""
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or words not in ([], [month]):
        return ""
    with suppress(ValueError, OverflowError):
        full_year = int(year)
        if len(year) == 2:
            full_year += 2000 if full_year <= pivot_year else 1900
        return date(full_year, _parse_month_name(month) if words else int(month), int(day)).isoformat()
    return ""


def _parse_month_name(name: str) -> int:
    """Return the month's number, or 0 if `name` is unknown."""
    return _load_month_names("en").get(name) or _load_month_names(_OTHER_LANGUAGES).get(name, 0)


@cache
def _load_month_names(languages: str) -> dict[str, int]:
    """Map full and abbreviated month names to numbers, excluding names on which two of `languages` disagree."""
    from babel import Locale

    numbers_by_name: dict[str, set[int]] = {"sept": {9}}
    for language in languages.split():
        for names_by_width in Locale(language).months.values():
            for number, name in (*names_by_width["wide"].items(), *names_by_width["abbreviated"].items()):
                numbers_by_name.setdefault(name.lower().rstrip("."), set()).add(number)
    return {name: min(numbers) for name, numbers in numbers_by_name.items() if len(numbers) == 1}
