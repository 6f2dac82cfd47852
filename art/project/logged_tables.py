"""Restoring the cell types of a result set in the run log, where dates and long decimals are strings."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from art.core.table import ResultTable

_STRING_PARSERS: dict[str, Callable[[str], Any]] = {
    "date": date.fromisoformat,
    "datetime": datetime.fromisoformat,
    "time": time.fromisoformat,
    "Decimal": Decimal,
}


def get_column_types(table: ResultTable) -> list[str | None]:
    """Return, for each column, the name of the type that its strings in `table.to_dict()` stand for, or None."""
    column_types: list[str | None] = []
    for index in range(len(table.columns)):
        type_names = {type(row[index]).__name__ for row in table.rows} - {"NoneType", "int", "float"}
        is_parseable = len(type_names) == 1 and type_names <= _STRING_PARSERS.keys()
        column_types.append(type_names.pop() if is_parseable else None)
    return column_types


def restore_table(data: Mapping[str, Any], column_types: Sequence[str | None] | None) -> ResultTable:
    """Reverse `ResultTable.to_dict`. Without `column_types`, strings stay strings."""
    parsers = [_STRING_PARSERS.get(name or "", str) for name in column_types or [None] * len(data["columns"])]
    rows = [
        [parse(cell) if isinstance(cell, str) else cell for parse, cell in zip(parsers, row, strict=True)]
        for row in data["rows"]
    ]
    return ResultTable(data["columns"], rows)
