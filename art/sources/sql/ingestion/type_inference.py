"""Infers the type of each text column from all of its values. An ambiguous column is never resolved by guessing."""

import calendar
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache, partial

from art.sources.sql.ambiguity import Operation
from art.sources.sql.ingestion.column_buffer import ColumnBuffer, get_shape
from art.sources.sql.ingestion.column_types import ColumnType
from art.sources.sql.ingestion.date_columns import has_two_digit_years, interpret_dates, is_date
from art.sources.sql.ingestion.identifiers import split_words
from art.sources.sql.ingestion.interpretation import (
    ColumnAlternative,
    IncompatibleValuesError,
    Interpretation,
    Interpretations,
    TypedColumn,
)
from art.sources.sql.ingestion.number_columns import CODE_PATTERN, interpret_numbers, is_number
from art.sources.sql.ingestion.time_columns import (
    has_ambiguous_time_units,
    interpret_minutes_seconds,
    interpret_times,
    is_time,
)
from art.sources.sql.settings import SqlSettings
from art.sources.tabular.excel import UNSAVED

_NULL_MARKERS = {"-", "–", "—", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none", "\\n"}
_POSTGRESQL_BOOLEANS = {"t", "f"}
_CALENDAR_WORDS = "|".join(
    filter(None, [*calendar.month_name, *calendar.month_abbr, *calendar.day_name, *calendar.day_abbr, "Sept"])
)
# Text that looks like an amount, a time or a date, whether or not it parses as one.
_NUMERIC_TEXT = re.compile(
    rf"\W{{0,3}}(?:[^\W\d]{{1,3}}[.\s$]{{1,2}})?\d.{{0,24}}|\w+\.?,? (?:\d\d?\w*,? )?(?:19|20)\d\d"
    rf"|(?:{_CALENDAR_WORDS}|Q[1-4])(?:\W+\d.*)?",
    re.IGNORECASE,
)
_PLAIN_DECIMAL = re.compile(r"-?\d+(?:\.\d+)?")
_CONVERSION_ADVICE = (
    "Convert each value together with its unit, and never add different units, "
    "or write {} COLLATE C to order it as text."
)
_CODE_HEADINGS = {"version", "release", "code", "section"}
_HOUR_HEADINGS = {"hour", "hr", "hh", "start", "end", "arrival", "departure"}
_POSIX_PIVOT_YEAR = 68
_MAX_FUTURE_YEARS = 3
"""A two-digit year that is further in the future than this may be in the previous century."""


@dataclass(frozen=True)
class InferenceContext:
    settings: SqlSettings
    describe_row: Callable[[int], str]
    """Returns the location of a row index for messages, such as "line 7"."""
    default_decimal_mark: str = ""
    """The decimal mark to assume if no value or setting determines it."""


def infer_types(
    columns: Sequence[ColumnBuffer],
    headings: Sequence[str],
    context: InferenceContext,
    declared_types: Sequence[ColumnType | None],
) -> list[TypedColumn]:
    """Raise ValueError if a value does not match its column's entry in `declared_types`."""
    candidates = list(map(_find_interpretations, columns, declared_types, strict=True))
    # An unambiguous column determines the decimal mark or the date order of the others.
    table_conventions = {min(item) for item in candidates if isinstance(item, dict) and len(item) == 1}
    typed_columns = []
    for column, heading, interpretations, declared_type in zip(
        columns, headings, candidates, declared_types, strict=True
    ):
        if any(UNSAVED in chunk for chunk in column.chunks):
            typed_column = _block_unsaved_formulas(column, context)
        elif declared_type == "text":
            typed_column = TypedColumn("TEXT", column)
        elif isinstance(interpretations, IncompatibleValuesError):
            typed_column = _keep_as_text(column, f"{interpretations}. {_CONVERSION_ADVICE}", context)
        elif not interpretations:
            typed_column = _keep_as_text(column, find_ordering_warning(column.sample_values()), context)
        elif (convention := _select_convention(interpretations, column, context, table_conventions)) is None:
            typed_column = _block_ambiguous_column(column, interpretations, context)
        else:
            typed_column = _apply_interpretation(interpretations[convention], column, context)
            if not declared_type:
                typed_column = _handle_ambiguous_values(typed_column, column, heading, convention, context)
        if declared_type and not typed_column.is_blocked:
            _require_declared_type(typed_column, column, heading, declared_type, context)
        typed_columns.append(typed_column)
    return typed_columns


def infer_stored_text_type(column: ColumnBuffer) -> TypedColumn:
    """Keep a database's text column as text, unless it has ISO dates, for which SQLite has no type."""
    sample = column.sample_values()
    if sample and all(re.match(r"\d{4}-\d\d-\d\d", value) for value in sample):
        interpretations = _find_interpretations(column, None)
        interpretation = interpretations.get("") if isinstance(interpretations, dict) else None
        if interpretation and interpretation.invalid_row is None:
            return TypedColumn(interpretation.sql_type, interpretation.cells)
    return TypedColumn("TEXT", column, type_warning=find_ordering_warning(sample))


def find_ordering_warning(sample: Sequence[str]) -> str:
    """Return why text like `sample` would sort incorrectly, with advice, or an empty string."""
    values = _remove_null_markers(sample)
    numeric_values = [value for value in values if _NUMERIC_TEXT.fullmatch(value)]
    shapes = {get_shape(value).replace("0", "1") for value in numeric_values}
    # Values of one shape sort correctly as text if they contain one number, or start with the year.
    if len(shapes) == 1 and re.fullmatch(r"[^\w-]*1+\D*|[A-Z]{3} 1+|\W?111.*", min(shapes)):
        return ""
    has_codes = any(CODE_PATTERN.fullmatch(value) and value[0] != "0" for value in numeric_values)
    if len(numeric_values) < 2 or len(numeric_values) * 2 < len(values) or has_codes:
        return ""
    if all(map(_PLAIN_DECIMAL.fullmatch, values)):
        return "its numbers are stored as text. Write TRY_CAST({} AS DOUBLE)."
    return f"it has values such as {numeric_values[0]!r}. {_CONVERSION_ADVICE}"


def _find_interpretations(
    column: ColumnBuffer, declared_type: ColumnType | None
) -> Interpretations | IncompatibleValuesError:
    """Parse every value with the parser for `declared_type`, or else with the parser that fits a sample."""
    sample = _remove_null_markers(column.sample_values()) or _remove_null_markers(dict.fromkeys(column))[:200]
    if not sample or declared_type == "text":
        return {}
    parser = _get_declared_parser(declared_type) if declared_type else _select_parser(sample)
    try:
        return parser(_normalize_column(column)) if parser else {}
    except IncompatibleValuesError as error:
        return error


def _select_parser(sample: list[str]) -> Callable[[ColumnBuffer], Interpretations] | None:
    # A column with only `f` may abbreviate another word.
    if {value.lower() for value in sample} <= {"true", "false"} or {"t"} <= set(sample) <= _POSTGRESQL_BOOLEANS:
        spellings = _POSTGRESQL_BOOLEANS if "t" in sample else {"true", "false"}
        return partial(_interpret_booleans, spellings=spellings)
    sample = [_normalize_digits(value[:60]) for value in sample]
    if not _is_majority(sample, re.compile(r"\d").search):
        return None
    if _is_majority(sample, is_date):
        return interpret_dates
    if all(map(is_time, sample)):
        return interpret_times
    return interpret_numbers if _is_majority(sample, is_number) else None


def _get_declared_parser(declared_type: ColumnType) -> Callable[[ColumnBuffer], Interpretations]:
    match declared_type:
        case "integer" | "number":
            return partial(interpret_numbers, allow_codes=True)
        case "boolean":
            return partial(_interpret_booleans, spellings={"true", "false", "t", "f", "yes", "no", "y", "n", "1", "0"})
        case "past_date":
            return partial(interpret_dates, pivot_year=date.today().year % 100)
        case "future_date":
            return partial(interpret_dates, pivot_year=99)
        case "time":
            return interpret_times
        case "minutes_seconds":
            return interpret_minutes_seconds
    return interpret_dates


def _interpret_booleans(column: ColumnBuffer, spellings: set[str]) -> Interpretations:
    values = set(column) - {""}
    if not {value.lower() for value in values} <= spellings:
        return {}
    replacements = {value: "true" if value.lower()[0] in "ty1" else "false" for value in values}
    return {"": Interpretation("BOOLEAN", partial(column.replace_values, replacements))}


def _remove_null_markers(values: Iterable[str]) -> list[str]:
    return [value for value in values if value and value.lower() not in _NULL_MARKERS]


def _is_majority(values: Sequence[str], predicate: Callable[[str], object]) -> bool:
    return sum(1 for value in values if predicate(value)) * 2 >= len(values)


def _normalize_digits(text: str) -> str:
    """Convert digits, spaces and full-width punctuation to ASCII."""
    if text.isascii():
        return text
    text = re.sub(r"[\uff01-\uff5e\u00a0\u2009\u202f]", lambda match: unicodedata.normalize("NFKC", match[0]), text)
    return re.sub(r"[^\D0-9]", lambda match: str(int(match[0])), text)


def _normalize_column(column: ColumnBuffer) -> ColumnBuffer:
    """Convert digits to ASCII, and null markers to empty cells."""
    if not all(map(str.isascii, column.chunks)):
        column = column.map_chunks(_normalize_digits)
    return column.replace_values({value: "" for value in column.shapes if value.lower() in _NULL_MARKERS})


def _select_convention(
    interpretations: Interpretations, column: ColumnBuffer, context: InferenceContext, table_conventions: set[str]
) -> str | None:
    """Return the only key of `interpretations`, or else the one that the settings, other columns or default select."""
    if len(interpretations) == 1:
        return min(interpretations)
    preferences: list[str | None] = [context.settings.decimal, context.settings.date_order]
    shared_conventions = table_conventions & interpretations.keys()
    if len(shared_conventions) == 1:
        preferences += shared_conventions
    # In €1.200 the point is more often a thousands separator than a decimal mark.
    has_unit = next(iter(interpretations.values())).unit not in ("", "%")
    if not (has_unit and "." in "".join(column.sample_values())):
        preferences.append(context.default_decimal_mark)
    return next((key for key in preferences if key and key in interpretations), None)


def _apply_interpretation(
    interpretation: Interpretation, column: ColumnBuffer, context: InferenceContext
) -> TypedColumn:
    """Convert the column. If some values are invalid it remains text, with the valid values in DuckDB's syntax."""
    cells = interpretation.cells
    if interpretation.invalid_row is None:
        return TypedColumn(interpretation.sql_type, cells, interpretation)
    if alternatives := _build_cast_alternatives(cells, interpretation.invalid_shapes, context):
        return TypedColumn("TEXT", cells, interpretation, alternatives[0].message, alternatives=alternatives)
    cast_type = "DOUBLE" if interpretation.is_numeric else interpretation.sql_type
    location = _describe_cell(column, interpretation.invalid_row, context)
    warning = f"{location}. Write TRY_CAST({{}} AS {cast_type}) to leave out such values."
    return TypedColumn("TEXT", cells, interpretation, warning)


def _keep_as_text(column: ColumnBuffer, warning: str, context: InferenceContext) -> TypedColumn:
    """Keep the column as text. If it has a `warning` and only some values are plain numbers, guard casts."""
    shapes = column.shapes - {""} if warning else set()
    invalid_shapes = {shape for shape in shapes if not _PLAIN_DECIMAL.fullmatch(shape)}
    alternatives = _build_cast_alternatives(column, invalid_shapes, context) if invalid_shapes != shapes else []
    return TypedColumn("TEXT", column, type_warning=warning, alternatives=alternatives)


def _build_cast_alternatives(
    column: ColumnBuffer, invalid_shapes: set[str], context: InferenceContext
) -> list[ColumnAlternative]:
    """Replace the amounts that a cast would omit with extreme values, which expose any result that depends on them."""
    # A value with digits is an amount in an unknown format, unless it is an error such as #DIV/0!.
    amount_shapes = {shape for shape in invalid_shapes if re.match(r"(?!#).*\d", shape)}
    if not amount_shapes:
        return []
    rows = [row for row, shape in enumerate(column.shape_column) if shape in amount_shapes]
    amounts = {column[row] for row in rows}
    location = _describe_cell(column, rows[0], context)
    return [
        ColumnAlternative(
            category=f"unknown amount {bound}",
            cells=column.replace_values(dict.fromkeys(amounts, bound)),
            message=f"{location}, which a cast would omit. Correct the file, or exclude its row by another column.",
            operations=frozenset({Operation.CAST}),
        )
        for bound in ("-999999999", "999999999")
    ]


def _handle_ambiguous_values(
    typed_column: TypedColumn, column: ColumnBuffer, heading: str, convention: str, context: InferenceContext
) -> TypedColumn:
    """Handle values that parse but have a second meaning: the version 3.10, the time 3:45 and the year 38."""
    sql_type = typed_column.sql_type
    heading_words = set(split_words(heading))
    if sql_type.startswith("DECIMAL") and (version := _find_version(column, heading_words)):
        warning = (
            f"it has values such as {version!r}, which could be a version or a number. "
            "Write string_split({}, '.')::INT[] for versions, or TRY_CAST({} AS DOUBLE) for numbers."
        )
        return TypedColumn("TEXT", column, type_warning=warning)
    if sql_type == "TIME" and heading_words.isdisjoint(_HOUR_HEADINGS):
        return _add_minutes_alternative(typed_column, _normalize_column(column), context)
    if sql_type in ("DATE", "TIMESTAMP") and has_two_digit_years(normalized_column := _normalize_column(column)):
        return _add_century_alternative(typed_column, normalized_column, convention, context)
    return typed_column


def _find_version(column: ColumnBuffer, heading_words: set[str]) -> str | None:
    """Return an example value if the column may contain versions or codes, which conversion to numbers would alter."""
    if not all(re.fullmatch(r"(?:\d+(?:\.\d+)?)?", shape) for shape in _remove_null_markers(column.shapes)):
        return None
    if not heading_words.isdisjoint(_CODE_HEADINGS):
        return next(value for value in column if "." in value)
    values_by_fraction = {}
    for value in column:
        fraction = value.partition(".")[2]
        if not re.fullmatch(r"\d?|[1-4]\d", fraction):  # Decimals such as .05 and .99 indicate a quantity.
            return None
        values_by_fraction[fraction] = value
    if not any(len(fraction) == 1 for fraction in values_by_fraction):
        return None
    return next((value for fraction, value in values_by_fraction.items() if fraction[1:] == "0"), None)


def _add_minutes_alternative(typed_column: TypedColumn, column: ColumnBuffer, context: InferenceContext) -> TypedColumn:
    if not has_ambiguous_time_units(column):
        return typed_column
    location = _describe_cell(column, next(row for row, cell in enumerate(column) if cell.count(":") == 1), context)
    operations = {Operation.INTERVAL, Operation.TIME_PART, Operation.SUM}
    if any(shape.count(":") == 2 for shape in column.shapes):  # The order of 3:45 and 1:02:10 depends on the units.
        operations.add(Operation.ORDER)
    cells = zip(column, typed_column.cells, strict=True)
    alternative = ColumnAlternative(
        category="minutes",
        cells=ColumnBuffer(f"00:{time[:5]}" if text.count(":") == 1 else time for text, time in cells),
        message=(
            f"{location}, which could be hours and minutes, or minutes and seconds. "
            'To settle it, set its column_types entry in definitions.toml to "time" or "minutes_seconds".'
        ),
        operations=frozenset(operations),
    )
    return replace(typed_column, alternatives=[alternative])


def _add_century_alternative(
    typed_column: TypedColumn, column: ColumnBuffer, convention: str, context: InferenceContext
) -> TypedColumn:
    """If a two-digit year would be far in the future, store past dates, with future dates as the alternative."""
    current_year = date.today().year
    years = {int(cell[:4]) for cell in typed_column.cells if cell}
    last_plausible_year = current_year if min(years) < 2000 else current_year + _MAX_FUTURE_YEARS
    if max(years) <= last_plausible_year:
        return typed_column
    past = interpret_dates(column, current_year % 100).get(convention)
    future = interpret_dates(column, _POSIX_PIVOT_YEAR).get(convention)
    if not past or not future:
        return typed_column
    row = _find_first_difference(past.cells, future.cells)
    message = (
        f"{_describe_cell(column, row, context)}, whose two-digit year could be {past.cells[row][:4]} or "
        f"{future.cells[row][:4]}. To settle it, set its column_types entry in definitions.toml to "
        '"past_date" or "future_date".'
    )
    return replace(typed_column, cells=past.cells, alternatives=[ColumnAlternative("century", future.cells, message)])


def _require_declared_type(
    typed_column: TypedColumn, column: ColumnBuffer, heading: str, declared_type: ColumnType, context: InferenceContext
) -> None:
    if declared_type == "text":
        return
    is_fractional = declared_type == "integer" and typed_column.sql_type != "BIGINT"
    if typed_column.sql_type != "TEXT" and not is_fractional:
        return
    parser = _get_declared_parser(declared_type)
    is_valid = cache(lambda value: _is_valid_value(parser, ColumnBuffer([value]), declared_type))
    for row, value in enumerate(_normalize_column(column)):
        if value and not is_valid(value):
            location = _describe_cell(column, row, context)
            raise ValueError(f'{location}, but column_types declares the column {heading!r} as "{declared_type}"')
    if typed_column.sql_type == "TEXT" and typed_column.type_warning:
        cause = typed_column.type_warning.partition(". ")[0]
        raise ValueError(f'column_types declares the column {heading!r} as "{declared_type}", but {cause}')


def _is_valid_value(
    parser: Callable[[ColumnBuffer], Interpretations], column: ColumnBuffer, declared_type: ColumnType
) -> bool:
    """Return whether the single cell of `column` parses as `declared_type`."""
    try:
        interpretations = parser(column).values()
    except IncompatibleValuesError:
        return False
    if declared_type == "integer":
        return any(float(interpretation.cells[0]).is_integer() for interpretation in interpretations)
    return any(interpretation.invalid_row is None for interpretation in interpretations)


def _block_unsaved_formulas(column: ColumnBuffer, context: InferenceContext) -> TypedColumn:
    location = context.describe_row(next(row for row, cell in enumerate(column) if UNSAVED in cell))
    warning = f"{location} has a formula with no saved value. Open the workbook in a spreadsheet program, and save it."
    return TypedColumn("TEXT", column, type_warning=warning, is_blocked=True)


def _block_ambiguous_column(
    column: ColumnBuffer, interpretations: Interpretations, context: InferenceContext
) -> TypedColumn:
    first, second, *_ = interpretations.values()
    row = _find_first_difference(first.cells, second.cells)
    setting = "decimal" if "." in interpretations else "date_order"
    setting_values = " or ".join(f'"{key}"' for key in interpretations)
    warning = (
        f"{_describe_cell(column, row, context)}, which could be {first.cells[row]} or {second.cells[row]}. "
        f"To settle it, set tools.sql.{setting} to {setting_values}."
    )
    return TypedColumn("TEXT", column, second, warning, is_blocked=True)


def _find_first_difference(first: ColumnBuffer, second: ColumnBuffer) -> int:
    return next((row for row, (left, right) in enumerate(zip(first, second, strict=True)) if left != right), 0)


def _describe_cell(column: ColumnBuffer, row: int, context: InferenceContext) -> str:
    return f"{context.describe_row(row)} has {column[row][:40]!r}"
