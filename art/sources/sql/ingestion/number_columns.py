"""Parses a column as numbers, monetary amounts or percentages."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from art.core.number_parsing import CURRENCY_SYMBOL, read_amount, read_number
from art.core.tokenization import LOCALIZED_NUMBER
from art.sources.sql.ingestion.column_buffer import ColumnBuffer, get_shape
from art.sources.sql.ingestion.interpretation import IncompatibleValuesError, Interpretation, Interpretations

CODE_PATTERN = re.compile(r"0\d.*|\+\d[\d ]{9,}|\d{19,}")
"""Digits that are an identifier: they have a leading zero or a telephone prefix, or do not fit in 64 bits."""

_SHAPE_DIGITS = re.compile(r"[.,]?[01](?:.*[01])?")
_DASH_DECIMALS = re.compile(r"(?<=\d)([.,])[-–—]{1,2}(?!\d)")
_SCALES = {"k": 10**3, "thousand": 10**3, "m": 10**6, "million": 10**6, "b": 10**9, "bn": 10**9, "billion": 10**9}
_SCALED_AMOUNT = re.compile(rf"(-?[A-Z]{{0,3}}{CURRENCY_SYMBOL} ?)({LOCALIZED_NUMBER}) ?((?i:{'|'.join(_SCALES)}))")
_MAX_EXACT_DECIMALS = 6
_MAX_UNIT_LENGTH = 4
_MAX_DIGITS_LENGTH = 40


class _NumberLayout(NamedTuple):
    template: str
    """`template.format(*cell)` is the number in DuckDB's syntax."""
    unit: str


def interpret_numbers(column: ColumnBuffer, *, allow_codes: bool = False) -> Interpretations:
    """Return an interpretation for each decimal mark that parses the most values.

    Unless `allow_codes` is set, a column with an identifier such as `007` or `12E3` has none.
    """
    if any(_DASH_DECIMALS.search(shape) or _SCALED_AMOUNT.fullmatch(shape) for shape in column.shapes):
        column = ColumnBuffer(map(_expand_abbreviation, column))
    shapes = column.shapes - {""}
    if not allow_codes and any(map(_is_code, shapes)):
        return {}
    layouts = {mark: {shape: layout for shape in shapes if (layout := _parse_shape(shape, mark))} for mark in ".,"}
    if layouts["."].keys() - layouts[","].keys() and layouts[","].keys() - layouts["."].keys():
        raise IncompatibleValuesError("it mixes decimal points and commas")
    if layouts["."] == layouts[","]:
        layouts = {"": layouts["."]}
    best_count = max(map(len, layouts.values()))
    return {
        mark: _build_interpretation(column, layouts_by_shape)
        for mark, layouts_by_shape in layouts.items()
        if len(layouts_by_shape) == best_count > 0
    }


def is_number(text: str) -> bool:
    return any(_parse_shape(get_shape(_expand_abbreviation(text)), mark) for mark in ".,")


def _is_code(shape: str) -> bool:
    is_digit_code = CODE_PATTERN.fullmatch(shape) and shape.replace("+", "").isdigit()
    return bool(is_digit_code or re.fullmatch(r"\d+E\d+|\d{2,}e\d+|\d+e\d{3,}", shape))


def _expand_abbreviation(text: str) -> str:
    """Convert `25.-` to `25.00`, and `$1.2M` to `$1200000`."""
    match = _SCALED_AMOUNT.fullmatch(text)
    if match and (number := read_number(match[2])) is not None:
        number *= _SCALES[match[3].lower()]
        return f"{match[1]}{number}" if number.denominator == 1 else text
    return _DASH_DECIMALS.sub(r"\g<1>00", text)


@lru_cache(4096)
def _parse_shape(shape: str, decimal_mark: str) -> _NumberLayout | None:
    has_parentheses = shape.startswith("(") and shape.endswith(")")
    body = shape[1:-1] if has_parentheses else shape.removesuffix("-").removesuffix(".")
    amount = read_amount(body, "." if decimal_mark == "." else ",")
    digits = _SHAPE_DIGITS.search(shape)
    if not amount or not digits or len(digits[0]) > _MAX_DIGITS_LENGTH:
        return None
    if "/" in digits[0]:  # 3/4 may be a date or a score.
        return None
    has_attached_letter = re.match(r"[^\W\d]", shape[digits.end() :]) or (amount.unit.isalpha() and " " not in shape)
    has_label_prefix = shape.startswith(amount.unit or "0", 0, digits.start()) and not _is_currency(amount.unit)
    if has_attached_letter or has_label_prefix:  # 12A, 3rd and INV 12 are names.
        return None
    template = "-" if has_parentheses or shape.endswith("-") or amount.number < 0 else ""
    for index, character in enumerate(digits[0], digits.start()):
        if character in "01eE+-":
            template += f"{{{index}}}"
        elif character in (decimal_mark, "٫"):
            template += "."
    return _NumberLayout(template, amount.unit)


def _is_currency(unit: str) -> bool:
    if not (len(unit) == 3 and unit.isalpha() and unit.isupper()):
        return unit not in ("", "%") and read_number(f"1 {unit}") is not None
    from babel.numbers import is_currency

    return is_currency(unit)


def _select_unit(units: set[str]) -> str:
    """Return the column's unit. Next to a currency or unitless numbers, a value with another unit is invalid."""
    currencies = sorted(filter(_is_currency, units))
    if len(currencies) > 1:
        raise IncompatibleValuesError(f"it mixes the currencies {currencies[0]} and {currencies[1]}")
    if currencies:
        return currencies[0]
    if "" in units and "%" not in units:
        return ""
    if len(units) > 1 or len(min(units)) > _MAX_UNIT_LENGTH:
        examples = " and ".join(repr(unit) if unit else "nothing" for unit in sorted(units)[:2])
        raise IncompatibleValuesError(f"its numbers come with {examples}")
    return min(units)


def _build_interpretation(column: ColumnBuffer, layouts: dict[str, _NumberLayout]) -> Interpretation:
    unit = _select_unit({layout.unit for layout in layouts.values()})
    templates = {shape: layout.template for shape, layout in layouts.items() if layout.unit in ("", unit)}
    converted_shapes = {shape: template.format(*shape) for shape, template in templates.items()}

    def convert_cells() -> Iterator[str]:
        for shape, cell in zip(column.shape_column, column, strict=True):
            yield templates[shape].format(*cell) if shape in templates else cell

    invalid_shapes = column.shapes - templates.keys() - {""}
    invalid_row = None
    if invalid_shapes:
        invalid_row = next(row for row, shape in enumerate(column.shape_column) if shape in invalid_shapes)
    needs_conversion = any(shape != converted for shape, converted in converted_shapes.items())
    return Interpretation(
        sql_type=_select_sql_type(list(converted_shapes.values())),
        convert=lambda: ColumnBuffer(convert_cells()) if needs_conversion else column,
        invalid_row=invalid_row,
        unit=unit,
        invalid_shapes=invalid_shapes,
    )


def _select_sql_type(numbers: list[str]) -> str:
    """Prefer DECIMAL to DOUBLE, because sums of money must be exact."""
    scale = max(len(number.partition(".")[2]) for number in numbers)
    if scale > _MAX_EXACT_DECIMALS or any("e" in number.lower() or len(number) > 18 + scale for number in numbers):
        return "DOUBLE"
    return f"DECIMAL(38, {scale})" if scale else "BIGINT"
