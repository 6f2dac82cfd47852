"""Writes typed columns as Parquet, and describes a Parquet file or dataset as a table."""

import glob
import re
import tempfile
import uuid
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from art.sources.sql.duckdb_sql import format_parquet_scan
from art.sources.sql.ingestion.column_buffer import CELL_SEPARATOR
from art.sources.sql.ingestion.column_types import ColumnType, ColumnTypes
from art.sources.sql.ingestion.identifiers import assign_column_names
from art.sources.sql.ingestion.interpretation import TypedColumn
from art.sources.sql.ingestion.type_inference import find_ordering_warning
from art.sources.sql.ingestion.workspace import Workspace
from art.sources.sql.metadata import Column, Table, quote_identifier, quote_literal

_FIELD_SEPARATOR = "\x1f"
_SAMPLE_ROW_COUNT = 1000
_SAMPLE_VALUE_COUNT = 50
_DISPLAY_TYPES = {"VARCHAR": "TEXT", "BIGINT": "INT", "INTEGER": "INT", "DOUBLE": "REAL", "DECIMAL": "REAL"}
_CAST_TEMPLATES: dict[ColumnType, str] = {
    "text": "{}::TEXT",
    "integer": "{}::BIGINT",
    "number": "{}::DOUBLE",
    "boolean": "{}::BOOLEAN",
    "timestamp": "{}::TIMESTAMP",
    "time": "{}::TIME",
    "minutes_seconds": "('0:' || {})::INTERVAL",
}


def write_table(
    table: Table, headings: Sequence[str], typed_columns: Sequence[TypedColumn], workspace: Workspace, null: str = ""
) -> Table:
    """Write `typed_columns` to `workspace`, and return `table` with their metadata. `null` is the text for NULL."""
    path = write_parquet(typed_columns, workspace, null)
    columns = (
        replace(
            column,
            unit=typed.interpretation.unit if typed.interpretation and not typed.is_blocked else "",
            type_warning=typed.type_warning,
            is_blocked=typed.is_blocked,
        )
        for column, typed in zip(_describe_columns(workspace, path, headings), typed_columns, strict=True)
    )
    return replace(table, parquet_path=path, columns=tuple(columns))


def write_parquet(columns: Sequence[TypedColumn], workspace: Workspace, null: str = "") -> Path:
    """Write `columns` to a new file in `workspace`, with the storage names c0, c1 and so on."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="", dir=workspace.directory) as file:
        max_chunk_length = 0
        for chunks in zip(*(column.cells.chunks for column in columns), strict=True):
            # An extra empty field prevents a row with one empty cell from being a blank line.
            rows = zip(*map(_split_csv_fields, chunks), strict=True)
            text = f"{_FIELD_SEPARATOR}\n".join(map(_FIELD_SEPARATOR.join, rows))
            max_chunk_length = max(max_chunk_length, file.write(f"{text}{_FIELD_SEPARATOR}\n"))
        file.flush()
        path = Path(f"{file.name}.parquet")
        csv_types = [*(column.sql_type.replace("BLOB", "TEXT") for column in columns), "TEXT"]
        fields = ", ".join(f"c{index}: '{csv_type}'" for index, csv_type in enumerate(csv_types))
        expressions = ", ".join(
            f"unhex(c{index})" if column.sql_type == "BLOB" else f"c{index}" for index, column in enumerate(columns)
        )
        workspace.database.execute(
            f"""COPY (SELECT {expressions} FROM read_csv(
                {quote_literal(glob.escape(file.name))}, columns = {{{fields}}}, delim = '{_FIELD_SEPARATOR}',
                nullstr = '{null}', quote = '"', escape = '"', new_line = '\\n', header = false, auto_detect = false,
                hive_partitioning = false, max_line_size = {max(2_000_000, 4 * max_chunk_length)}
            )) TO {quote_literal(str(path))}"""
        )
    return path


def describe_parquet_table(table: Table, workspace: Workspace, column_types: ColumnTypes) -> Table:
    """Return `table` with the metadata of the user's Parquet data. The data is copied only to apply `column_types`."""
    path = table.source_path.resolve()
    columns = _describe_columns(workspace, path)
    if any(column.name.lower() in column_types for column in columns):
        path = _copy_with_types(path, columns, column_types, workspace)
        columns = _describe_columns(workspace, path)
    for index, column in enumerate(columns):
        if column.data_type == "TEXT" and column.name.lower() not in column_types:
            columns[index] = replace(column, type_warning=find_ordering_warning(column.sample_values))
    return replace(table, parquet_path=path, columns=tuple(columns))


def _copy_with_types(path: Path, columns: Sequence[Column], column_types: ColumnTypes, workspace: Workspace) -> Path:
    expressions = []
    for column in columns:
        identifier = quote_identifier(column.storage_name)
        column_type = column_types.get(column.name.lower())
        template = _CAST_TEMPLATES.get(column_type, "{}::DATE") if column_type else "{}"
        expressions.append(f"{template.format(identifier)} AS {identifier}")
    copy_path = workspace.directory / f"{uuid.uuid4().hex}.parquet"
    query = f"SELECT {', '.join(expressions)} FROM {format_parquet_scan(path)}"
    workspace.database.execute(f"COPY ({query}) TO {quote_literal(str(copy_path))}")
    return copy_path


def _describe_columns(workspace: Workspace, path: Path, headings: Sequence[str] = ()) -> list[Column]:
    """Describe the columns in `path`. `headings` defaults to their storage names."""
    scan = format_parquet_scan(path)
    descriptions = workspace.database.execute(f"DESCRIBE FROM {scan}").fetchall()
    headings = [" ".join(heading.split()) for heading in headings or [name for name, *_ in descriptions]]
    sample_query = f"SELECT left(COLUMNS(*)::TEXT, 200) FROM {scan} LIMIT {_SAMPLE_ROW_COUNT}"
    rows = workspace.database.execute(sample_query).fetchall()
    columns = []
    for index, name in enumerate(assign_column_names(headings)):
        storage_name, storage_type, *_ = descriptions[index]
        value_counts = Counter(row[index] for row in rows if row[index])
        column = Column(
            name=name,
            heading=headings[index],
            storage_name=storage_name,
            storage_type=storage_type,
            data_type=_DISPLAY_TYPES.get(re.sub(r"\(\d+,\d+\)$", "", storage_type), storage_type),
            sample_values=tuple(value for value, _ in value_counts.most_common(_SAMPLE_VALUE_COUNT)),
        )
        columns.append(column)
    return columns


def _split_csv_fields(chunk: str) -> list[str]:
    if any(character in chunk for character in f'"\n\r\ufeff{_FIELD_SEPARATOR}'):
        chunk = '"' + chunk.replace('"', '""').replace(CELL_SEPARATOR, f'"{CELL_SEPARATOR}"') + '"'
    return chunk.split(CELL_SEPARATOR)
