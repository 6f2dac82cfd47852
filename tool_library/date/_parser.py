"""Parser for dates, clock times, weekdays and offsets from them. Every pattern must match its whole input."""

import calendar
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time, timedelta
from fractions import Fraction
from typing import Literal

from art import ToolError, read_number

WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
MONTH_NAMES = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
SECONDS_PER_UNIT = {"second": 1, "minute": 60, "hour": 3600, "day": 86_400, "week": 604_800}
MONTHS_PER_UNIT = {"month": 1, "year": 12}
_UNIT_ABBREVIATIONS = {"sec": "second", "min": "minute", "h": "hour", "hr": "hour"}
UNIT_PATTERN = rf"(?:{'|'.join((*SECONDS_PER_UNIT, *MONTHS_PER_UNIT, *_UNIT_ABBREVIATIONS))})s?\b"

_QUANTITY = rf"\d[\d,.]* ?{UNIT_PATTERN}"
DURATION_PATTERN = rf"{_QUANTITY}(?:(?:,? and |,? ){_QUANTITY})*"
_CLOCK_TIME = re.compile(
    r"""(?:(?P<day>.+?)(?:,?\ at\ |,?\ |(?<=\d)t))??
    (?P<hour>\d\d?)(?=:|\ ?[ap]m)(?::(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d{1,6})?))?)?
    (?:\ ?(?P<meridiem>[ap])m)?""",
    re.VERBOSE,
)
_WEEKDAY = re.compile(r"(?:(?P<direction>next|last) )?(?P<name>[a-z]+)\.?(?:,? (?P<date>.+))?")
_RELATIVE_DAY_OFFSETS = {"today": 0, "tomorrow": 1, "yesterday": -1}
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_MONTH = r"(?P<month>[a-z]+)\.?"
_YEAR = r"(?:(?:,? |[,-])(?P<year>\d{4}))?"
_MONTH_NAME_PATTERNS = (rf"{_MONTH} {_DAY}{_YEAR}", rf"{_DAY}(?: of | |-){_MONTH}{_YEAR}")

ClockFormat = Literal["12-hour", "24-hour", "ambiguous"]


@dataclass(frozen=True)
class ParsedDateTime:
    value: datetime
    kind: Literal["date", "time", "datetime", "weekday"]
    """The components of `value` that are significant."""
    year_source: Literal["explicit", "missing", "relative"] = "relative"
    clock_format: ClockFormat = "24-hour"


def normalize_unit(word: str) -> str:
    """Return the singular, unabbreviated name of a time unit."""
    singular = word.removesuffix("s")
    return _UNIT_ABBREVIATIONS.get(singular, singular)


def add_months(start: datetime, months: int) -> datetime:
    """Add `months` to `start`, clamping the day to the length of the resulting month."""
    year, month_index = divmod(start.year * 12 + start.month - 1 + months, 12)
    if not date.min.year <= year <= date.max.year:
        raise OverflowError
    month = month_index + 1
    _, day_count = calendar.monthrange(year, month)
    return start.replace(year=year, month=month, day=min(start.day, day_count))


@dataclass(frozen=True)
class DateTimeParser:
    now: datetime
    field_order: Literal["mdy", "dmy"] | None
    """The order of fields in a numeric date. With None, an ambiguous date is an error."""

    def parse_expression(self, text: str) -> ParsedDateTime:
        """Parse lower-case `text`, applying its offsets from left to right."""
        if match := re.fullmatch(rf"(.+?) ?([-+]) ?(?:-({_QUANTITY})|({DURATION_PATTERN}))", text):
            start, operator, negated_duration, duration = match.groups()
            is_subtraction = (operator == "-") != bool(negated_duration)
            sign = -1 if is_subtraction else 1
            return _add_duration(self.parse_expression(start), negated_duration or duration, sign)
        if match := re.fullmatch(rf"({DURATION_PATTERN}) (after|from|before) (.+)", text):
            duration, direction, start = match.groups()
            return _add_duration(self.parse_expression(start), duration, -1 if direction == "before" else 1)
        if match := re.fullmatch(rf"in ({DURATION_PATTERN})|({DURATION_PATTERN}) ago", text):
            future_duration, past_duration = match.groups()
            duration = future_duration or past_duration
            start = "now" if re.search(r"\d ?(?:h|min|sec)", duration) else "today"
            return _add_duration(self.parse_expression(start), duration, 1 if future_duration else -1)
        if text == "now":
            return ParsedDateTime(self.now, "datetime")
        return self._parse_day_and_time(text)

    def _parse_day_and_time(self, text: str) -> ParsedDateTime:
        # "midnight" is accepted only alone: with a date it could mean the start or the end of that day.
        clock_time = _CLOCK_TIME.fullmatch("12 am" if text == "midnight" else re.sub(r"\bnoon$", "12 pm", text))
        if not clock_time:
            return self._parse_day(text)
        day = self._parse_day(clock_time["day"] or "today")
        if day.kind == "weekday":
            raise ToolError("Give a weekday or a time, not both; or give the full date.")
        return ParsedDateTime(
            value=day.value + _parse_time_of_day(clock_time),
            kind="datetime" if clock_time["day"] else "time",
            year_source=day.year_source,
            clock_format=_detect_clock_format(clock_time),
        )

    def _parse_day(self, text: str) -> ParsedDateTime:
        """Parse a relative day, a weekday, or a date with an optional weekday."""
        today = datetime.combine(self.now, time())
        if text in _RELATIVE_DAY_OFFSETS:
            return ParsedDateTime(today + timedelta(days=_RELATIVE_DAY_OFFSETS[text]), "date")
        match = _WEEKDAY.fullmatch(text)
        if not match or (match["direction"] and match["date"]):
            return self._parse_date(text)
        weekday = _find_name_index(match["name"], WEEKDAY_NAMES)
        if weekday is None:
            return self._parse_date(text)
        if match["date"]:
            day = self._parse_date(match["date"])
            if day.value.weekday() != weekday:
                actual_name = WEEKDAY_NAMES[day.value.weekday()].title()
                raise ToolError(f"{day.value.date()} is a {actual_name}. Write the date alone.")
            return day
        days_ahead = (weekday - today.weekday()) % 7
        day_offset = days_ahead - 7 if match["direction"] == "last" else days_ahead or 7
        return ParsedDateTime(today + timedelta(days=day_offset), "date" if match["direction"] else "weekday")

    def _parse_date(self, text: str) -> ParsedDateTime:
        valid_dates = set()
        for year, month, day in self._list_date_candidates(text):
            with suppress(ValueError):
                value = datetime(int(year or self.now.year), int(month), int(day))
                valid_dates.add(ParsedDateTime(value, "date", "explicit" if year else "missing"))
        if len(valid_dates) > 1:
            first, second = sorted(parsed.value.date() for parsed in valid_dates)
            raise ToolError(f"{text} has two readings. Write {first} or {second}.")
        if not valid_dates:
            examples = "2021-03-25 + 10 days, or days between 2021-03-25 and 2021-04-02"
            raise ToolError(f"'{text[:60]}' is not a real date with a four-digit year. Write as in {examples}.")
        return valid_dates.pop()

    def _list_date_candidates(self, text: str) -> list[tuple[str | None, int | str, str]]:
        """Return each (year, month, day) that `text` may denote, without range checks."""
        if match := re.fullmatch(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)", text):
            year, _, month, day = match.groups()
            return [(year, month, day)]
        if match := re.fullmatch(r"(\d\d?)([-/.])(\d\d?)\2(\d{4})", text):
            first, _, second, year = match.groups()
            by_order = {"mdy": (year, first, second), "dmy": (year, second, first)}
            return [by_order[self.field_order]] if self.field_order else list(by_order.values())
        for pattern in _MONTH_NAME_PATTERNS:
            match = re.fullmatch(pattern, text)
            if match and (month_index := _find_name_index(match["month"], MONTH_NAMES)) is not None:
                return [(match["year"], month_index + 1, match["day"])]
        return []


def _find_name_index(word: str, names: tuple[str, ...]) -> int | None:
    """Return the index of the name that starts with `word`, which must have at least three letters."""
    return next((index for index, name in enumerate(names) if len(word) > 2 and name.startswith(word)), None)


def _detect_clock_format(clock_time: re.Match[str]) -> ClockFormat:
    """09:15 and 11:15:00 are in the 24-hour format; 9:15 and 11:15 may be in either."""
    if clock_time["meridiem"]:
        return "12-hour"
    ambiguous_hours = r"[1-9]" if clock_time["second"] else r"[1-9]|1[012]"
    return "ambiguous" if re.fullmatch(ambiguous_hours, clock_time["hour"]) else "24-hour"


def _parse_time_of_day(clock_time: re.Match[str]) -> timedelta:
    """Return the time since midnight for a match of `_CLOCK_TIME`."""
    hour = int(clock_time["hour"])
    minute = int(clock_time["minute"] or 0)
    second = float(clock_time["second"] or 0)
    meridiem = clock_time["meridiem"]
    is_valid_hour = 1 <= hour <= 12 if meridiem else hour < 24
    if not (is_valid_hour and minute < 60 and second < 60):
        raise ToolError(f"'{clock_time[0]}' is not a time of day. Write it as 9:45 am or 21:45.")
    if meridiem:
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    return timedelta(hours=hour, minutes=minute, seconds=second)


def _add_duration(start: ParsedDateTime, duration: str, sign: int) -> ParsedDateTime:
    months = Fraction()
    seconds = Fraction()
    for amount_text, unit_text in re.findall(rf"(\d[\d,.]*) ?({UNIT_PATTERN})", duration):
        amount = read_number(amount_text, ".")
        if amount is None:
            raise ToolError(f"'{amount_text}' is not a number. Write decimals with a point.")
        unit = normalize_unit(unit_text)
        months += sign * amount * MONTHS_PER_UNIT.get(unit, 0)
        seconds += sign * amount * SECONDS_PER_UNIT.get(unit, 0)
    has_partial_day = seconds % SECONDS_PER_UNIT["day"] != 0
    if months.denominator > 1:
        raise ToolError("Months differ in length, so shift by whole months, or by days.")
    if start.kind == "weekday" and (months or has_partial_day):
        raise ToolError("A weekday can be shifted only by days or weeks. Give the full date.")
    if start.kind == "date" and has_partial_day:
        if start.year_source == "relative":
            raise ToolError("From what time of day? Start from now, or as in: today at 9:00.")
        start = replace(start, kind="datetime")
    return replace(start, value=add_months(start.value, int(months)) + timedelta(seconds=float(seconds)))
