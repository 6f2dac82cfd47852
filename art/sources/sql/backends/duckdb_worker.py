"""Runs one model-written query in a worker process, on a DuckDB instance that can open only the given data."""

import glob
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from art.core.errors import ToolError
from art.sources.sql.ambiguity import has_different_result
from art.sources.sql.backend import (
    MAX_ROWS,
    READ_ONLY_MESSAGE,
    BindError,
    ResultSet,
    Statement,
    build_result_set,
    format_engine_error,
)
from art.sources.sql.backends.type_checks import reject_misused_text_columns
from art.sources.sql.duckdb_sql import connect_duckdb, create_view, format_table_select
from art.sources.sql.metadata import Alternative, Table, quote_identifier, quote_literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_SETTINGS: dict[str, Any] = {
    "memory_limit": "1GB",
    "threads": 2,
    "python_enable_replacements": False,
    "ieee_floating_point_ops": False,
    "allow_persistent_secrets": False,
    "secret_directory": "/",  # The default value would reveal the user's home directory.
}


def run_duckdb_query(statement: Statement, database_path: Path | None) -> ResultSet:
    """Query the DuckDB file `database_path`, or else the Parquet data of `statement.tables`.

    Each query gets a new instance, so none can affect another.
    """
    import duckdb

    try:
        with connect_duckdb(**_SETTINGS) as connection:
            connection.execute("SET error_on_division_by_zero = false")
            if database_path:
                attach_database(connection, database_path)
            else:
                _allow_parquet_paths(connection, statement.tables)
            connection.execute("SET enable_external_access = false; SET lock_configuration = true")
            statement_types = [parsed.type for parsed in connection.extract_statements(statement.sql)]
            if statement_types != [duckdb.StatementType.SELECT]:
                raise ToolError(READ_ONLY_MESSAGE)
            return _fetch_result(connection, statement) if database_path else _query_parquet(connection, statement)
    except duckdb.PermissionException:
        raise ToolError("A query cannot open files.") from None
    except duckdb.OutOfMemoryException:
        raise ToolError("The query needs too much memory. Filter or aggregate earlier.") from None
    except (duckdb.BinderException, duckdb.CatalogException) as error:
        raise BindError(format_engine_error(error)) from None
    except duckdb.Error as error:
        raise ToolError(format_engine_error(error)) from None


def attach_database(connection: DuckDBPyConnection, path: Path) -> None:
    """Attach the file read-only under its default name, which its views may refer to, and make it current."""
    connection.execute(f"ATTACH {quote_literal(str(path))} (READ_ONLY, TYPE duckdb)")
    [(name,)] = connection.execute("SELECT database_name FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
    connection.execute(f"USE {quote_identifier(name)}")


def _allow_parquet_paths(connection: DuckDBPyConnection, tables: Sequence[Table]) -> None:
    paths = {table.parquet_path for table in tables}
    paths |= {alternative.parquet_path for table in tables for alternative in table.alternatives}
    directories = {path for path in paths if path.is_dir()}
    for setting, allowed_paths in (("allowed_paths", paths - directories), ("allowed_directories", directories)):
        # DuckDB checks the glob pattern that names a file as well as the file.
        spellings = {spelling for path in allowed_paths for spelling in (str(path), glob.escape(str(path)))}
        connection.execute(f"SET {setting} = [{', '.join(map(quote_literal, spellings))}]::TEXT[]")


def _query_parquet(connection: DuckDBPyConnection, statement: Statement) -> ResultSet:
    reject_misused_text_columns(connection, statement)
    for table in statement.tables:
        create_view(connection, table, format_table_select(table))
    result = _fetch_result(connection, statement)
    for table in statement.tables:
        for alternative in table.alternatives:
            _reject_dependence_on_alternative(connection, statement, table, alternative, result)
    return result


def _reject_dependence_on_alternative(
    connection: DuckDBPyConnection, statement: Statement, table: Table, alternative: Alternative, result: ResultSet
) -> None:
    import duckdb

    error = ToolError(f"In {table.name}, {alternative.message}")

    def fetch_alternative_rows() -> Sequence[Any]:
        create_view(connection, table, format_table_select(replace(table, parquet_path=alternative.parquet_path)))
        try:
            rows = _fetch_result(connection, statement).rows
        except duckdb.Error:
            raise error from None
        create_view(connection, table, format_table_select(table))
        return rows

    if has_different_result(alternative, statement.sql, result.rows, fetch_alternative_rows):
        raise error


def _fetch_result(connection: DuckDBPyConnection, statement: Statement) -> ResultSet:
    cursor = connection.execute(statement.sql, statement.parameters)
    return build_result_set([column[0] for column in cursor.description], cursor.fetchmany(MAX_ROWS + 1))
