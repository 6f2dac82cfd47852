"""A result table as a Vega-Lite chart, whose type follows from the column types.

A specification contains only generated field names. Column names and cells appear in it as titles and data, so that
they are never evaluated as expressions. Every row is drawn as it is; only a histogram aggregates.
"""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum, auto
from typing import Any, NamedTuple

from art.core.errors import SetupError
from art.core.table import ResultTable
from art.export.spreadsheets import format_cell

type Spec = dict[str, Any]

MAX_BARS = 100
MAX_POINTS = 10_000
_MAX_SERIES = 10
_MAX_MEASURES = 6
_MAX_LABELLED_DATES = 12
_MAX_LABEL_LENGTH = 80
_WIDTH = 560
_HEIGHT = 280
_PNG_SCALE = 2
_ISO_DATE = re.compile(r"\d{4}-\d\d(?:-\d\d(?:[T ]\d\d:\d\d\S*)?)?")
_KEY_COLUMN_NAME = re.compile(r"(?:.*[_ ])?(?:id|year|quarter|month|week|day|hour)", re.IGNORECASE)
_UNPRINTABLE_CHARACTER = re.compile("[\x00-\x1f\ufffe\uffff]")


class _ColumnType(Enum):
    NUMBER = auto()
    TIME = auto()
    CATEGORY = auto()


class _Column(NamedTuple):
    title: str
    type: _ColumnType
    values: Sequence[Any]


def build_chart_spec(table: ResultTable) -> Spec | None:
    """Return the Vega-Lite specification for `table`, or None if no chart type suits it.

    A date column gives a line chart, and a text column a bar chart. Two number columns alone give a scatter plot, and
    one a histogram. Dates may be ISO strings, as in `ResultTable.to_dict`.
    """
    if not 0 < len(table.rows) <= MAX_POINTS:
        return None
    columns = _classify_columns(table)
    measures = [column for column in columns if column.type == _ColumnType.NUMBER]
    dimensions = [column for column in columns if column.type != _ColumnType.NUMBER]
    if not 0 < len(measures) <= _MAX_MEASURES:
        return None
    if not dimensions:
        return _build_numeric_chart(measures)
    charts = [_build_line_chart(dimensions, measure) or _build_bar_chart(dimensions, measure) for measure in measures]
    if not all(charts):
        return None
    # Each measure gets its own chart, because their units may differ.
    return charts[0] if len(charts) == 1 else {"vconcat": charts}


def render_svg(table: ResultTable) -> str:
    """Raises SetupError if no chart type suits `table`."""
    import vl_convert

    return str(vl_convert.vegalite_to_svg(_serialize_spec(table), allowed_base_urls=[]))


def render_png(table: ResultTable) -> bytes:
    """Raises SetupError if no chart type suits `table`."""
    import vl_convert

    return bytes(vl_convert.vegalite_to_png(_serialize_spec(table), scale=_PNG_SCALE, allowed_base_urls=[]))


def _serialize_spec(table: ResultTable) -> str:
    if (spec := build_chart_spec(table)) is None:
        raise SetupError(
            f"No chart suits a table with {len(table.rows):,} rows and these columns: {', '.join(table.columns)}. "
            f"A chart needs 1 to {_MAX_MEASURES} number columns, more than one value, and at most {MAX_BARS} bars or "
            f"{MAX_POINTS:,} points. Write a .csv or .xlsx file."
        )
    return json.dumps(spec, allow_nan=False)


def _classify_columns(table: ResultTable) -> list[_Column]:
    columns = []
    for index, name in enumerate(table.columns):
        values = [row[index] for row in table.rows]
        non_null_values = [value for value in values if value is not None]
        if not non_null_values:
            continue
        if all(map(_is_number, non_null_values)):
            # An id or a year identifies its row, and is not a quantity.
            is_key = _KEY_COLUMN_NAME.fullmatch(name) and all(map(_is_integer, non_null_values))
            column_type = _ColumnType.CATEGORY if is_key and index < len(table.columns) - 1 else _ColumnType.NUMBER
        elif all(_convert_to_timestamp(value) is not None for value in values):
            column_type = _ColumnType.TIME
        else:
            column_type = _ColumnType.CATEGORY
        columns.append(_Column(_format_label(name), column_type, values))
    return columns


def _build_line_chart(dimensions: Sequence[_Column], measure: _Column) -> Spec | None:
    """Return a line for each category over the first time column, or None if a line would have two values at once."""
    time_column = next((column for column in dimensions if column.type == _ColumnType.TIME), None)
    if time_column is None:
        return None
    categories = [column for column in dimensions if column is not time_column]
    timestamps = [_convert_to_timestamp(value) for value in time_column.values]
    series_keys = [f"0:{label}" for label in _join_labels(categories, len(timestamps))]
    is_unique = len(set(zip(timestamps, series_keys, strict=True))) == len(timestamps)
    if not is_unique or len(set(timestamps)) < 2 or len(set(series_keys)) > _MAX_SERIES:
        return None
    x_axis: Spec = {"field": "x", "type": "temporal", "title": time_column.title, "scale": {"type": "utc"}}
    if len(set(timestamps)) <= _MAX_LABELLED_DATES and all(len(str(value)) <= 10 for value in time_column.values):
        is_monthly = all(str(value)[7:] in ("", "-01") for value in time_column.values)
        date_format = "%Y-%m" if is_monthly else "%Y-%m-%d"
        x_axis["axis"] = {"values": list(dict.fromkeys(timestamps)), "format": date_format, "labelAngle": -45}
    encoding = {"x": x_axis, "y": _encode_measure("y", measure)}
    if categories:
        encoding["color"] = _encode_categories("series", series_keys, _join_titles(categories), "legend")
    return {
        "data": _create_data(x=timestamps, y=_convert_to_floats(measure), series=series_keys),
        "mark": {"type": "line", "point": len(timestamps) <= MAX_BARS},
        "encoding": encoding,
        "width": _WIDTH,
        "height": _HEIGHT,
    }


def _build_bar_chart(dimensions: Sequence[_Column], measure: _Column) -> Spec | None:
    """Return one horizontal bar for each row, in the table's order."""
    if len(measure.values) > MAX_BARS:
        return None
    keys = [f"{index}:{label}" for index, label in enumerate(_join_labels(dimensions, len(measure.values)))]
    y_axis = _encode_categories("y", keys, _join_titles(dimensions), "axis")
    return {
        "data": _create_data(x=_convert_to_floats(measure), y=keys),
        "mark": "bar",
        "encoding": {"x": _encode_measure("x", measure), "y": y_axis},
        "width": _WIDTH,
    }


def _build_numeric_chart(measures: Sequence[_Column]) -> Spec | None:
    if len(measures[0].values) == 1:
        if len(measures) == 1:
            return None
        names = _Column("", _ColumnType.CATEGORY, [measure.title for measure in measures])
        return _build_bar_chart([names], _Column("", _ColumnType.NUMBER, [measure.values[0] for measure in measures]))
    x_column, *y_columns = measures
    x_values = _convert_to_floats(x_column)
    size = {"width": _WIDTH, "height": _HEIGHT}
    if not y_columns:
        encoding = {"x": _encode_measure("x", x_column) | {"bin": True}, "y": {"aggregate": "count", "title": "Rows"}}
        return {"data": _create_data(x=x_values), "mark": "bar", "encoding": encoding, **size}
    x_axis = _encode_measure("x", x_column) | {"scale": {"zero": False}}
    charts = [
        {
            "data": _create_data(x=x_values, y=_convert_to_floats(y_column)),
            "mark": "point",
            "encoding": {"x": x_axis, "y": _encode_measure("y", y_column)},
            **size,
        }
        for y_column in y_columns
    ]
    return charts[0] if len(charts) == 1 else {"vconcat": charts}


def _encode_measure(field: str, measure: _Column) -> Spec:
    return {"field": field, "type": "quantitative", "title": measure.title}


def _create_data(**fields: Sequence[Any]) -> Spec:
    return {"values": [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=True)]}


def _join_labels(columns: Sequence[_Column], row_count: int) -> list[str]:
    return [", ".join(_format_label(column.values[index]) for column in columns) for index in range(row_count)]


def _join_titles(columns: Sequence[_Column]) -> str:
    return ", ".join(column.title for column in columns)


def _encode_categories(field: str, keys: Sequence[str], title: str, guide: str) -> Spec:
    """Return an encoding for `keys` of the form "INDEX:LABEL", whose `guide` (axis or legend) shows only the labels.

    The index keeps rows with equal labels from being stacked. It also keeps a label such as "constructor", which Vega
    would look up on a JavaScript object, from being a key.
    """
    return {
        "field": field,
        "type": "nominal",
        "title": title,
        "scale": {"domain": list(dict.fromkeys(keys))},
        guide: {"labelExpr": "slice(datum.value, indexof(datum.value, ':') + 1)", "labelLimit": _WIDTH // 2},
    }


def _format_label(value: Any) -> str:
    return "NULL" if value is None else _UNPRINTABLE_CHARACTER.sub(" ", format_cell(value)[:_MAX_LABEL_LENGTH])


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def _is_integer(value: Any) -> bool:
    return math.isfinite(value) and value == int(value)


def _convert_to_floats(column: _Column) -> list[float | None]:
    return [float(value) if value is not None and math.isfinite(value) else None for value in column.values]


def _convert_to_timestamp(value: Any) -> float | None:
    """Return the wall-clock time of a date or an ISO string as UTC milliseconds, so that no time zone shifts it."""
    text = value.isoformat() if isinstance(value, date) else value
    if isinstance(text, str) and _ISO_DATE.fullmatch(text):
        with suppress(ValueError):
            moment = datetime.fromisoformat(f"{text}-01" if len(text) == len("YYYY-MM") else text)
            return moment.replace(tzinfo=UTC).timestamp() * 1000
    return None
