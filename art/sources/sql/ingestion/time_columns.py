"""Parses a column as times of day or durations."""

import re
from collections.abc import Callable
from functools import partial

from art.sources.sql.ingestion.column_buffer import ColumnBuffer
from art.sources.sql.ingestion.interpretation import Interpretation, Interpretations

_TIME = re.compile(
    r"(?P<first>\d{1,5})(?::(?P<second>[0-5]\d))?(?::(?P<third>[0-5]\d))?(?P<fraction>\.\d+)?"
    r"(?:\s?(?P<meridiem>[ap])\.?m\.?)?",
    re.IGNORECASE,
)


def interpret_times(column: ColumnBuffer) -> Interpretations:
    """Parse times of day, or else durations with unambiguous units: 26:30:00 or 1:50.46, but not 26:30."""
    return _interpret_with(column, "TIME", parse_time_of_day) or _interpret_with(column, "INTERVAL", _parse_duration)


def interpret_minutes_seconds(column: ColumnBuffer) -> Interpretations:
    """Parse durations in which 3:45 is 3 minutes and 45 seconds."""
    return _interpret_with(column, "INTERVAL", partial(_parse_duration, assume_minutes=True))


def has_ambiguous_time_units(column: ColumnBuffer) -> bool:
    """Return whether a value has the form 3:45, which may be hours and minutes, or minutes and seconds."""
    has_meridiem = any(re.search("[ap]", shape, re.IGNORECASE) for shape in column.shapes)
    return not has_meridiem and any(shape.count(":") == 1 for shape in column.shapes)


def is_time(text: str) -> bool:
    return bool(parse_time_of_day(text) or _parse_duration(text))


def _interpret_with(column: ColumnBuffer, sql_type: str, parse: Callable[[str], str]) -> Interpretations:
    parsed_values = {value: parse(value) for value in set(column) if value}
    if not all(parsed_values.values()):
        return {}
    return {"": Interpretation(sql_type, partial(column.replace_values, parsed_values))}


def parse_time_of_day(text: str) -> str:
    """Return `text` as HH:MM:SS, or an empty string if it is not a time of day."""
    match = _TIME.fullmatch(text)
    if not match or not (match["second"] or match["meridiem"]) or (match["fraction"] and not match["third"]):
        return ""
    hour = int(match["first"])
    meridiem = (match["meridiem"] or "").lower()
    if hour > (12 if meridiem else 23):
        return ""
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    return f"{hour:02}:{match['second'] or '00'}:{match['third'] or '00'}{match['fraction'] or ''}"


def _parse_duration(text: str, *, assume_minutes: bool = False) -> str:
    match = _TIME.fullmatch(text)
    if not match or match["meridiem"] or not match["second"]:
        return ""
    if match["third"]:
        return text
    if not (match["fraction"] or assume_minutes):
        return ""
    hours, minutes = divmod(int(match["first"]), 60)
    return f"{hours}:{minutes}:{match['second']}{match['fraction'] or ''}"
