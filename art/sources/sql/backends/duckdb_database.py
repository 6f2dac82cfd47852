"""DuckDB database files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from art.core.errors import ToolError
from art.sources.sql.backend import ResultSet, RowReader, SqlBackend, Statement, format_engine_error
from art.sources.sql.backends.column_types import simplify_type
from art.sources.sql.backends.duckdb_worker import attach_database, run_duckdb_query
from art.sources.sql.duckdb_sql import connect_duckdb
from art.sources.sql.metadata import Column, DeclaredForeignKey, Table
from art.tools.process_pool import run_isolated

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_IN_THIS_DATABASE = "WHERE database_name = current_database()"


class DuckdbDatabaseBackend(SqlBackend):
    """One version of a DuckDB file. The file is open only during a query, since that locks out writers."""

    engine_name = "DuckDB"
    dialect = "duckdb"
    parameter_prefix = "$"
    is_server = False

    def __init__(self, path: Path, timeout: float) -> None:
        self.path = path
        self.label = path.name
        self._timeout = timeout
        try:
            with self.open_reader(()) as read_rows:
                self._tables = _reflect_tables(read_rows, path)
        except ToolError as error:
            self._tables = [Table((path.stem,), path, load_error=f"Cannot read {path}: {error}")]

    def list_tables(self) -> Sequence[Table]:
        return self._tables

    @contextmanager
    def open_reader(self, tables: Sequence[Table]) -> Iterator[RowReader]:
        with connect_duckdb() as connection:
            with _translate_errors():
                attach_database(connection, self.path)
                connection.execute("SET enable_external_access = false")
            yield create_duckdb_reader(connection)

    async def execute(self, statement: Statement) -> ResultSet:
        return await run_isolated(run_duckdb_query, replace(statement, tables=()), self.path, seconds=self._timeout)


def create_duckdb_reader(connection: DuckDBPyConnection) -> RowReader:
    def read_rows(sql: str) -> list[Any]:
        with _translate_errors():
            return connection.execute(sql).fetchall()

    return read_rows


@contextmanager
def _translate_errors() -> Iterator[None]:
    import duckdb

    try:
        yield
    except duckdb.Error as error:
        raise ToolError(format_engine_error(error)) from None


def _reflect_tables(read_rows: RowReader, path: Path) -> list[Table]:
    columns = defaultdict(list)
    for schema, table_name, name, declared_type, comment in read_rows(
        f"""SELECT schema_name, table_name, column_name, data_type, comment
        FROM duckdb_columns() {_IN_THIS_DATABASE} ORDER BY column_index"""
    ):
        column = Column(name, name, name, declared_type, simplify_type(declared_type), (), description=comment or "")
        columns[schema, table_name].append(column)

    primary_keys = {}
    unique_keys = defaultdict(list)
    foreign_keys = defaultdict(list)
    for schema, table_name, constraint_type, column_names, referenced_table, referenced_columns in read_rows(
        f"""SELECT schema_name, table_name, constraint_type, constraint_column_names, referenced_table,
        referenced_column_names FROM duckdb_constraints() {_IN_THIS_DATABASE}"""
    ):
        if constraint_type == "PRIMARY KEY":
            primary_keys[schema, table_name] = tuple(column_names)
        elif constraint_type == "UNIQUE":
            unique_keys[schema, table_name].append(tuple(column_names))
        elif constraint_type == "FOREIGN KEY":
            foreign_key = DeclaredForeignKey(tuple(column_names), schema, referenced_table, tuple(referenced_columns))
            foreign_keys[schema, table_name].append(foreign_key)

    listing = f"""SELECT schema_name, table_name, comment, NULL FROM duckdb_tables() {_IN_THIS_DATABASE}
        UNION ALL SELECT schema_name, view_name, comment, sql FROM duckdb_views() {_IN_THIS_DATABASE} AND NOT internal
        ORDER BY 1, 2"""
    return [
        Table(
            names=(*(() if schema == "main" else (f"{schema}.{name}",)), name, f"{path.stem}_{name}"),
            source_path=path,
            columns=tuple(columns[schema, name]),
            schema=schema,
            storage_name=name,
            description=comment or "",
            primary_key=primary_keys.get((schema, name), ()),
            unique_keys=tuple(unique_keys[schema, name]),
            foreign_keys=tuple(foreign_keys[schema, name]),
            view_sql=view_sql,
        )
        for schema, name, comment, view_sql in read_rows(listing)
    ]
