"""Copies SQLite tables and views to Parquet, for joins with other files.

It uses Python's driver, because DuckDB's SQLite support is an extension that must be downloaded.
"""

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from art.sources.sql.ingestion.column_buffer import CELL_SEPARATOR, CHUNK_SIZE, ColumnBuffer, transpose_rows
from art.sources.sql.ingestion.interpretation import TypedColumn
from art.sources.sql.ingestion.parquet import write_table
from art.sources.sql.ingestion.type_inference import InferenceContext, infer_stored_text_type, infer_types
from art.sources.sql.ingestion.workspace import Workspace
from art.sources.sql.metadata import Table, quote_identifier
from art.sources.sql.settings import SqlSettings

_NULL = "\x1e"  # In a database, the empty string is a value.


def open_database(path: Path) -> sqlite3.Connection:
    """Open `path` read-only, in a transaction, so that all tables come from one snapshot."""
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    connection.execute("BEGIN")
    return connection


def list_table_names(connection: sqlite3.Connection) -> list[str]:
    query = """SELECT name FROM pragma_table_list
        WHERE schema = 'main' AND type != 'shadow' AND name NOT GLOB 'sqlite_*' ORDER BY name"""
    return [name for (name,) in connection.execute(query)]


def copy_table(connection: sqlite3.Connection, name: str, workspace: Workspace, table: Table) -> list[Table]:
    cursor = connection.execute(f"SELECT * FROM {quote_identifier(name)}")
    headings = [column[0] for column in cursor.description]
    types_by_column: list[set[type]] = [set() for _ in headings]  # SQLite does not enforce declared types.

    def iter_text_rows() -> Iterator[Sequence[str]]:
        while rows := cursor.fetchmany(CHUNK_SIZE):
            for value_types, values in zip(types_by_column, zip(*rows, strict=True), strict=True):
                value_types.update(map(type, values))
            yield from (list(map(_format_value, row)) for row in rows)

    columns = transpose_rows(iter_text_rows(), len(headings))
    typed_columns = list(map(_infer_type, columns, types_by_column, strict=True))
    return [write_table(table, headings, typed_columns, workspace, _NULL)]


def _format_value(value: object) -> str:
    if value is None:
        return _NULL
    return value.hex() if isinstance(value, bytes) else str(value).replace(CELL_SEPARATOR, "")


def _infer_type(column: ColumnBuffer, value_types: set[type]) -> TypedColumn:
    value_types = value_types - {type(None)}
    if value_types == {bytes}:
        return TypedColumn("BLOB", column)
    if value_types and value_types <= {int, float}:
        return TypedColumn("DOUBLE" if float in value_types else "BIGINT", column)
    without_nulls = column.map_chunks(lambda chunk: chunk.replace(_NULL, ""))
    if value_types & {int, float}:
        context = InferenceContext(SqlSettings(decimal="."), lambda row: f"row {row + 1}")
        [typed_column] = infer_types([without_nulls], [""], context, [None])
    else:
        typed_column = infer_stored_text_type(without_nulls)
    if typed_column.cells is without_nulls and typed_column.sql_type == "TEXT":
        return replace(typed_column, cells=column)
    return replace(typed_column, cells=ColumnBuffer(cell or _NULL for cell in typed_column.cells))
