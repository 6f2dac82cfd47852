"""Writes rows as CSV or xlsx. Text never becomes a formula."""

import codecs
import csv
import math
import re
from collections.abc import Callable, Iterable, Sequence
from datetime import date, time
from typing import IO, Any

from art.core.serialization import replace_surrogates, text_of, truncate_text
from art.core.tokenization import EXPONENT, LOCALIZED_NUMBER, PLAIN_NUMBER

MAX_SHEET_ROWS = 1_048_575
"""The rows of a worksheet, without its header."""

_MAX_CELL_LENGTH = 32_700
_MAX_EXACT_DIGITS = 15
_MIN_EXCEL_YEAR = 1900
_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r", "\n")
_SIGNED_NUMBER = re.compile(rf"[-+][$€£]?\.?{LOCALIZED_NUMBER}\.?(?:{EXPONENT})?%?")
_PLAIN_NUMBER = re.compile(f"-?{PLAIN_NUMBER}")
_ILLEGAL_XML_CHARACTER = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def format_cell(value: Any) -> str:
    """Return `value` as text without rounding. None is the empty string."""
    if value is None:
        return ""
    return repr(value) if isinstance(value, float) else replace_surrogates(text_of(value))


def write_csv(file: IO[bytes], get_rows: Callable[[], Iterable[Sequence[Any]]], delimiter: str = ",") -> None:
    """Write the rows, header first, as UTF-8. `get_rows` is called twice."""
    # Excel needs a byte order mark to read anything but ASCII, but some other programs mishandle it.
    if not all(format_cell(value).isascii() for row in get_rows() for value in row):
        file.write(codecs.BOM_UTF8)
    writer = csv.writer(codecs.getwriter("utf-8")(file), delimiter=delimiter)
    writer.writerows(map(_escape_formula, row) for row in get_rows())


def write_xlsx(file: IO[bytes], rows: Iterable[Sequence[Any]], sheet_name: str, *, parse_numbers: bool) -> None:
    """Write `rows`, header first. If `parse_numbers` is true, a string such as "12.50" becomes a number cell."""
    from openpyxl import Workbook

    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet(sheet_name)
    sheet.freeze_panes = "A2"
    for row in rows:
        sheet.append([_create_cell(sheet, value, parse_numbers) for value in row])
    workbook.save(file)


def _escape_formula(value: Any) -> str:
    text = format_cell(value)
    is_formula = text.lstrip(" ").startswith(_FORMULA_PREFIXES) and not _SIGNED_NUMBER.fullmatch(text)
    return f"'{text}" if is_formula else text


def _create_cell(sheet: Any, value: Any, parse_numbers: bool) -> Any:
    from openpyxl.cell import WriteOnlyCell

    if value is None or isinstance(value, bool) or _is_excel_date(value):
        return value
    text = format_cell(value)
    # A number cell would alter 007 or a 20-digit id.
    is_exact_number = _PLAIN_NUMBER.fullmatch(text) and sum(map(str.isdigit, text)) <= _MAX_EXACT_DIGITS
    if is_exact_number and (parse_numbers or not isinstance(value, str)):
        cell = WriteOnlyCell(sheet, float(text))
        decimals = text.partition(".")[2]
        cell.number_format = f"0.{'0' * len(decimals)}" if decimals else "0"
        return cell
    if isinstance(value, float) and math.isfinite(value):
        return value
    if not text:
        return None
    cell = WriteOnlyCell(sheet, truncate_text(_ILLEGAL_XML_CHARACTER.sub("\ufffd", text), _MAX_CELL_LENGTH))
    cell.data_type = "s"
    return cell


def _is_excel_date(value: Any) -> bool:
    """Excel has no time zones, and no dates before 1900."""
    is_naive = isinstance(value, date | time) and getattr(value, "tzinfo", None) is None
    return is_naive and getattr(value, "year", _MIN_EXCEL_YEAR) >= _MIN_EXCEL_YEAR
