"""SQLite files, queried by SQLite itself."""

import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from datetime import date, datetime
from datetime import time as time_of_day
from decimal import Decimal
from itertools import groupby
from pathlib import Path
from typing import Any

from art.core.errors import ToolError
from art.sources.sql.backend import (
    MAX_ROWS,
    READ_ONLY_MESSAGE,
    BindError,
    ResultSet,
    RowReader,
    SqlBackend,
    Statement,
    build_result_set,
    format_engine_error,
)
from art.sources.sql.backends.column_types import simplify_type
from art.sources.sql.metadata import Column, DeclaredForeignKey, Table, quote_identifier
from art.tools.process_pool import run_isolated

_PROGRESS_INSTRUCTIONS = 100_000


class SqliteBackend(SqlBackend):
    """One version of a SQLite file. The catalog loader creates a new backend when the file changes."""

    engine_name = "SQLite"
    dialect = "sqlite"
    parameter_prefix = ":"
    is_server = False

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self.label = path.name
        self._timeout = timeout
        try:
            with closing(connect_sqlite(path)) as connection:
                self._tables = _reflect_tables(connection, path)
        except sqlite3.Error as error:
            self._tables = [Table((path.stem,), path, load_error=f"Cannot read {path}: {format_engine_error(error)}")]

    def list_tables(self) -> Sequence[Table]:
        return self._tables

    @contextmanager
    def open_reader(self, tables: Sequence[Table]) -> Iterator[RowReader]:
        def read_rows(sql: str) -> list[Any]:
            deadline = time.monotonic() + self._timeout
            connection.set_progress_handler(lambda: time.monotonic() > deadline, _PROGRESS_INSTRUCTIONS)
            with _translate_errors():
                return connection.execute(sql).fetchall()

        with _translate_errors(), closing(connect_sqlite(self.path)) as connection:
            yield read_rows

    async def execute(self, statement: Statement) -> ResultSet:
        return await run_isolated(run_sqlite_query, replace(statement, tables=()), self.path, seconds=self._timeout)


def connect_sqlite(path: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
    # SQLite does not validate the encoding of text.
    connection.text_factory = lambda data: data.decode(errors="replace")
    return connection


def run_sqlite_query(statement: Statement, path: Path) -> ResultSet:
    with _translate_errors(), closing(connect_sqlite(path)) as connection:
        # `mode=ro` protects the file. These also prevent temporary tables, ATTACH and VACUUM INTO.
        connection.execute("PRAGMA query_only = ON")
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        parameters = {name: _adapt_parameter(value) for name, value in statement.parameters.items()}
        cursor = connection.execute(statement.sql, parameters)
        if cursor.description is None:
            raise ToolError(READ_ONLY_MESSAGE)
        return build_result_set([column[0] for column in cursor.description], cursor.fetchmany(MAX_ROWS + 1))


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OverflowError) as error:
        error_type = BindError if str(error).startswith("no such ") else ToolError
        raise error_type(format_engine_error(error)) from None


def _adapt_parameter(value: Any) -> Any:
    if isinstance(value, date | datetime | time_of_day):
        return str(value)
    return float(value) if isinstance(value, Decimal) else value


def _reflect_tables(connection: sqlite3.Connection, path: Path) -> list[Table]:
    listing = """SELECT list.name, list.type, master.sql
        FROM pragma_table_list AS list JOIN sqlite_master AS master ON list.name = master.name
        WHERE list.schema = 'main' AND list.type != 'shadow' AND master.type != 'trigger'
        AND list.name NOT GLOB 'sqlite_*' ORDER BY list.name"""
    tables = []
    for name, table_type, definition in connection.execute(listing).fetchall():
        table = Table(
            names=(name, f"{path.stem}_{name}", f"{path.parent.name}_{path.stem}_{name}"),
            source_path=path,
            schema="main",
            storage_name=name,
            view_sql={"view": definition, "virtual": ""}.get(table_type),
        )
        try:
            tables.append(_reflect_columns_and_keys(connection, table))
        except sqlite3.Error as error:
            tables.append(replace(table, load_error=f"Cannot read {name} in {path}: {format_engine_error(error)}"))
    return tables


def _reflect_columns_and_keys(connection: sqlite3.Connection, table: Table) -> Table:
    def read_pragma(sql: str) -> list[Any]:
        return connection.execute(sql, [table.storage_name]).fetchall()

    connection.execute(f"SELECT * FROM {quote_identifier(table.storage_name)} LIMIT 0")  # Fails for a stale view.
    columns = tuple(
        Column(name, name, name, declared_type, simplify_type(declared_type), ())
        for name, declared_type in read_pragma("SELECT name, type FROM pragma_table_xinfo(?) WHERE hidden != 1")
    )
    primary_key = read_pragma("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk")
    index_rows = read_pragma(
        """SELECT list.name, info.name FROM pragma_index_list(?) AS list, pragma_index_info(list.name) AS info
        WHERE list."unique" AND NOT list.partial"""
    )
    key_rows = read_pragma('SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id DESC, seq')
    foreign_keys = []
    for (_, referenced_table), group in groupby(key_rows, key=lambda row: row[:2]):
        rows = list(group)
        referenced_columns = tuple(row[3] for row in rows if row[3])
        foreign_keys.append(
            DeclaredForeignKey(tuple(row[2] for row in rows), "main", referenced_table, referenced_columns)
        )
    return replace(
        table,
        columns=columns,
        primary_key=tuple(name for (name,) in primary_key),
        unique_keys=tuple(tuple(row[1] or "" for row in rows) for _, rows in groupby(index_rows, lambda row: row[0])),
        foreign_keys=tuple(foreign_keys),
    )
