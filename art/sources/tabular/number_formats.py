"""Excel number formats, applied where they change a value's meaning: dates, percentages, leading zeros and units."""

import re
from datetime import datetime, time, timedelta
from typing import Any

from art.core.number_parsing import CURRENCY_SYMBOL
from art.core.serialization import text_of

# ECMA-376 defines these built-in formats for East Asian and Thai locales. openpyxl lists only the others.
_LOCALE_FORMATS = {
    **dict.fromkeys([*range(27, 37), *range(50, 59), *range(71, 79), 80, 81], "yyyy-mm-dd"),
    67: "0%",
    68: "0.00%",
    79: "[h]:mm:ss",
}
_NON_PLACEHOLDER = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[[^]]*]')
_CURRENCY = re.compile(rf"\[\$([^-\]]+)|(?<![\[_*])([A-Z]{{0,2}}{CURRENCY_SYMBOL})")
_SHORT_UNIT = re.compile(r"[^\W\d_]{1,4}")


def get_builtin_format(format_id: int) -> str:
    from openpyxl.styles.numbers import BUILTIN_FORMATS

    return str(BUILTIN_FORMATS.get(format_id) or _LOCALE_FORMATS.get(format_id, "General"))


class NumberFormat:
    """A parsed format code. With `as_text`, `format_number` always returns unambiguous text, with any unit."""

    def __init__(self, code: str, epoch: datetime, as_text: bool) -> None:
        from openpyxl.styles.numbers import is_date_format, is_timedelta_format

        self.hides_value = code == ";;;"
        self._epoch = epoch
        self._as_text = as_text
        self._is_date = is_date_format(code)
        self._is_duration = is_timedelta_format(code)
        section = code.partition(";")[0]
        placeholders = _NON_PLACEHOLDER.sub("", section)
        self._padding = section.replace("\\", "") if re.fullmatch(r"00[-0\\]*", section) else ""
        self._has_percent_sign = "%" in section
        self._scale = 100 if "%" in placeholders else 1
        self._unit = _find_unit(section, placeholders)

    def format_number(self, number: float) -> Any:
        if self._is_date:
            return self._format_serial_date(number)
        if self._padding and number == int(number):
            return _pad_integer(int(number), self._padding)
        number *= self._scale
        if not self._as_text:
            return f"{text_of(number)}%" if self._has_percent_sign else number
        text = text_of(number)
        if text[-4:-3] == ".":  # The point in 1.234 could be a thousands separator, but not in 1.2340.
            text += "0"
        if self._has_percent_sign:
            return f"{text}%"
        return f"{text} {self._unit}" if self._unit else text

    def _format_serial_date(self, serial: float) -> Any:
        from openpyxl.utils.datetime import from_excel

        try:
            return format_temporal_value(from_excel(serial, self._epoch, timedelta=self._is_duration), self._as_text)
        except OverflowError, ValueError:
            return "#VALUE!"


def format_temporal_value(value: Any, as_text: bool) -> Any:
    """Convert a datetime at midnight to a date. With `as_text`, return ISO text."""
    if isinstance(value, datetime) and value.time() == time():
        value = value.date()
    if not as_text:
        return value
    return _format_duration(value) if isinstance(value, timedelta) else str(value)


def _find_unit(section: str, placeholders: str) -> str:
    """Return the currency or short unit of a format section, such as `CHF` for `"CHF" #,##0.00`."""
    if currency := _CURRENCY.search(section):
        return currency[1] or currency[2]
    is_scaled = placeholders.rstrip().endswith(",")  # In `0,"K"`, the literal applies only to the displayed digits.
    if is_scaled or not re.search("[0#]", placeholders):
        return ""
    literal = "".join(quoted or escaped for quoted, escaped in _NON_PLACEHOLDER.findall(section)).strip(" \u00a0().-")
    return literal if _SHORT_UNIT.fullmatch(literal) else ""


def _pad_integer(number: int, pattern: str) -> str:
    """Apply a `pattern` of zeros and hyphens. Digits that do not fit are prepended."""
    digit_count = pattern.count("0")
    digits = str(abs(number)).zfill(digit_count)
    sign = "-" if number < 0 else ""
    return sign + digits[:-digit_count] + pattern.replace("0", "{}").format(*digits[-digit_count:])


def _format_duration(duration: timedelta) -> str:
    minutes, seconds = divmod(abs(duration).total_seconds(), 60)
    sign = "-" if duration.days < 0 else ""
    return f"{sign}{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
