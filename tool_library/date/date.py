"""The `date` tool: calendar and clock arithmetic."""

import re
from datetime import date, datetime, timedelta
from fractions import Fraction
from typing import Literal

from pydantic import BaseModel

from art import Output, Tool, ToolContext, ToolError, ToolSetup, text_of, tool, tool_factory

from ._parser import (
    DURATION_PATTERN,
    MONTH_NAMES,
    MONTHS_PER_UNIT,
    SECONDS_PER_UNIT,
    UNIT_PATTERN,
    WEEKDAY_NAMES,
    DateTimeParser,
    ParsedDateTime,
    add_months,
    normalize_unit,
)

MAX_LENGTH = 200

_UNIT = rf"(?P<unit>{UNIT_PATTERN})"
_DIFFERENCE_PATTERNS = (
    rf"{_UNIT} (?P<unsigned>between) (?P<start>.+?) and (?P<end>.+)",
    rf"{_UNIT} from (?P<start>.+?) (?:to|until) (?P<end>.+)",
    rf"{_UNIT} until (?P<end>.+)",
    rf"{_UNIT} since (?P<start>.+)",
    rf"(?P<end>.+) (?P<minus>-) (?!-?{DURATION_PATTERN}|.*[-+] ?{DURATION_PATTERN})(?P<start>.+?)(?: in {_UNIT})?",
)


class DateSettings(BaseModel, extra="forbid"):
    order: Literal["mdy", "dmy"] | None = None
    today: date | None = None


@tool_factory("date")
def build_date_tool(setup: ToolSetup) -> Tool:
    settings = setup.options(DateSettings)

    @tool(name="date", read_only=True, code=True, deterministic=settings.today is not None)
    async def calculate_date(expression: str, context: ToolContext) -> Output:
        """Dates and times: 2021-03-25 + 10 days, days between A and B, weekday of A, today."""
        code, references = context.bind(expression)
        # Substitute each reference's value. Its displayed text may have an ambiguous format such as 03/04/2020.
        text = re.sub(r"\bref_\w+", lambda name: text_of(references.get(name[0], name[0])), code)
        if len(text) > MAX_LENGTH:
            raise ToolError(f"That is longer than {MAX_LENGTH} characters. Write as in 2021-03-25 + 10 days.")
        text = " ".join(re.sub(r"([ap])\.m\.", r"\1m", text.lower()).replace("−", "-").split())
        now = datetime.combine(settings.today, datetime.min.time()) if settings.today else datetime.now()
        try:
            return _evaluate_expression(text, DateTimeParser(now.replace(microsecond=0), settings.order))
        except OverflowError:
            raise ToolError("The result is outside the years 1 to 9999.") from None

    return calculate_date


def _evaluate_expression(text: str, parser: DateTimeParser) -> Output:
    if match := re.fullmatch(r"(.+) as ([-/., ymd]+)", text):
        day = _require_date(parser.parse_expression(match[1]))
        return Output(day, _format_date(day, match[2]))
    if match := re.fullmatch(r"(?:weekday|day of the week) of (.+)", text):
        parsed = parser.parse_expression(match[1])
        day = parsed.value if parsed.kind == "weekday" else _require_date(parsed)
        return Output(_format_date(day, "dddd"))
    for pattern in _DIFFERENCE_PATTERNS:
        if match := re.fullmatch(pattern, text):
            return _evaluate_difference(match.groupdict(), parser)
    is_literal = not re.search(rf"\d ?{UNIT_PATTERN}|today|tomorrow|yesterday|now|next|last", text)
    return _build_output(parser.parse_expression(text), computed=not is_literal)


def _evaluate_difference(groups: dict[str, str], parser: DateTimeParser) -> Output:
    """`groups` are the named groups of a match of `_DIFFERENCE_PATTERNS`."""
    unit = normalize_unit(groups["unit"] or "day")
    default_endpoint = "now" if unit in ("hour", "minute", "second") else "today"
    start = parser.parse_expression(groups.get("start", default_endpoint))
    end = parser.parse_expression(groups.get("end", default_endpoint))
    if "minus" in groups and start.kind == "time":  # 9:00 - 17:00 may also be a range.
        raise ToolError("Write it as in: minutes from 9:15 to 11:00, or 11:00 - 45 minutes.")
    amount = _compute_difference(start, end, unit)
    if "unsigned" in groups:
        amount = abs(amount)
    return Output(amount.numerator if amount.denominator == 1 else amount)


def _require_date(parsed: ParsedDateTime) -> date:
    if parsed.kind in ("time", "weekday"):
        raise ToolError("That needs a full date, such as 2021-03-25.")
    return parsed.value.date()


def _compute_difference(start: ParsedDateTime, end: ParsedDateTime, unit: str) -> Fraction:
    """Return `end` minus `start` in `unit`. Months and years count only when complete."""
    seconds = Fraction((end.value - start.value) // timedelta(microseconds=1), 10**6)
    clock_formats = {start.clock_format, end.clock_format}
    is_reversed_within_day = -SECONDS_PER_UNIT["day"] < seconds < 0 and start.kind == end.kind
    if "ambiguous" in clock_formats and ("12-hour" in clock_formats or is_reversed_within_day):
        raise ToolError("Morning or afternoon? Add am or pm to both times.")
    if start.kind == end.kind == "time" and unit in SECONDS_PER_UNIT:
        if seconds < 0:  # The interval crosses midnight.
            seconds %= SECONDS_PER_UNIT["day"]
        return seconds / SECONDS_PER_UNIT[unit]
    earlier, later = sorted((start, end), key=lambda parsed: parsed.value)
    year_count = _require_date(later).year - _require_date(earlier).year
    year_sources = {start.year_source, end.year_source}
    if "missing" in year_sources and ("explicit" in year_sources or seconds < 0):
        raise ToolError("Which year? Write each date with its year, as in 2021-03-25.")
    if unit in SECONDS_PER_UNIT:
        return seconds / SECONDS_PER_UNIT[unit]
    month_count = year_count * 12 + later.value.month - earlier.value.month
    if add_months(earlier.value, month_count) > later.value:
        month_count -= 1
    unit_count = month_count // MONTHS_PER_UNIT[unit]
    return Fraction(unit_count if seconds > 0 else -unit_count)


def _format_date(day: date, date_format: str) -> str:
    month = MONTH_NAMES[day.month - 1].title()
    weekday = WEEKDAY_NAMES[day.weekday()].title()
    fields = {
        "yyyy": f"{day.year:04}",
        "yy": f"{day:%y}",
        "mmmm": month,
        "mmm": month[:3],
        "mm": f"{day:%m}",
        "m": str(day.month),
        "dddd": weekday,
        "ddd": weekday[:3],
        "dd": f"{day:%d}",
        "d": str(day.day),
    }
    try:
        return re.sub("y+|m+|d+", lambda field: fields[field[0]], date_format)
    except KeyError:
        raise ToolError(f"A layout is made of {', '.join(fields).upper()}.") from None


def _format_time(parsed: ParsedDateTime) -> str:
    """Format the time in the input's clock format, omitting zero seconds."""
    hour = parsed.value.hour
    minutes_and_seconds = f"{parsed.value:%M:%S.%f}".rstrip("0").removesuffix(".").removesuffix(":00")
    if parsed.clock_format == "12-hour":
        return f"{hour % 12 or 12}:{minutes_and_seconds} {'am' if hour < 12 else 'pm'}"
    return f"{hour:02}:{minutes_and_seconds}"


def _build_output(parsed: ParsedDateTime, computed: bool) -> Output:
    value = parsed.value
    match parsed.kind:
        case "date":
            return Output(value.date(), computed=computed)
        case "time":
            return Output(value.time(), _format_time(parsed), computed=computed)
        case "datetime":
            return Output(value, f"{value.date()} {_format_time(parsed)}", computed=computed)
        case "weekday":
            return Output(_format_date(value, "dddd"), computed=computed)
