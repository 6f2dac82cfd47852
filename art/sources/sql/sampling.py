"""Reads the first rows of a database's tables, to learn their values without a full scan."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from art.core.errors import ToolError
from art.sources.sql.backend import RowReader, SqlBackend
from art.sources.sql.ingestion.type_inference import find_ordering_warning
from art.sources.sql.metadata import Column, Table
from art.sources.sql.privacy import can_show_values
from art.sources.sql.quoting import format_storage_name, quote_name

_SAMPLE_ROWS = 1000
_TYPE_CHECK_VALUES = 50
_TOTAL_SECONDS = 10
_TRUNCATED_TEXT = {
    "postgres": "substr({0}::text, 1, 200)",
    "duckdb": "substr({0}::text, 1, 200)",
    "mysql": "substr({0}, 1, 200)",
    "sqlite": "iif(typeof({0}) IN ('text', 'blob'), substr({0}, 1, 200), {0})",
}
_SQLITE_TYPES = {
    frozenset({str}): "TEXT",
    frozenset({int}): "INT",
    frozenset({float}): "REAL",
    frozenset({int, float}): "REAL",
    frozenset({bytes}): "BLOB",
}
_TEXT_ORDER_WARNING = "'9' sorts after '10'. Convert it with CAST, or add COLLATE to order it as text."


def sample_tables(backend: SqlBackend, tables: Sequence[Table]) -> list[Table]:
    """Return `tables` with sample values. A table that cannot be read in time is returned without any."""
    sampled_tables = {table.name: replace(table, is_sampled=True) for table in tables}
    deadline = time.monotonic() + _TOTAL_SECONDS
    # On a server, the first rows of a view can cost a full scan of its tables.
    readable_tables = [table for table in sampled_tables.values() if table.view_sql is None or not backend.is_server]
    if readable_tables and backend.dialect in _TRUNCATED_TEXT:
        with suppress(ToolError), backend.open_reader(readable_tables) as read_rows:
            for table in readable_tables:
                if time.monotonic() > deadline:
                    break
                with suppress(ToolError):
                    sampled_tables[table.name] = _sample_table(read_rows, backend, table)
    return list(sampled_tables.values())


def _sample_table(read_rows: RowReader, backend: SqlBackend, table: Table) -> Table:
    dialect = backend.dialect
    projections = []
    for column in table.columns:
        name = quote_name(column.storage_name, dialect)
        if column.data_type == "TEXT" or dialect == "sqlite":
            projections.append(_TRUNCATED_TEXT[dialect].format(name))
        else:
            projections.append(name if column.data_type == "INT" else "NULL")
    storage_name = format_storage_name(table, dialect)
    rows = read_rows(f"SELECT {', '.join(projections)} FROM {storage_name} LIMIT {_SAMPLE_ROWS + 1}")
    columns = tuple(
        _profile_column(column, [row[index] for row in rows], backend) for index, column in enumerate(table.columns)
    )
    return replace(table, columns=columns, is_fully_sampled=len(rows) <= _SAMPLE_ROWS)


def _profile_column(column: Column, cells: Sequence[Any], backend: SqlBackend) -> Column:
    if column.is_enum:
        return column
    values = [cell for cell in cells if cell is not None and cell != ""]
    counts = Counter(map(str, values))
    data_type = column.data_type
    if backend.dialect == "sqlite":  # A declared type does not constrain the values in SQLite.
        data_type = _SQLITE_TYPES.get(frozenset(map(type, values)), data_type or "TEXT")
    sample_values = tuple(value for value, _ in counts.most_common())
    is_misordered = data_type == "TEXT" and find_ordering_warning(sample_values[:_TYPE_CHECK_VALUES])
    return replace(
        column,
        data_type=data_type,
        sample_values=sample_values,
        is_unique_in_sample=0 < len(counts) == len(cells),
        is_private=backend.is_server and not can_show_values(column.name, counts),
        type_warning=_TEXT_ORDER_WARNING if is_misordered else "",
    )
