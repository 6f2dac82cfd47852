"""DuckDB connections, and SQL that reads a table's Parquet data."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Any

from art.sources.sql.metadata import Table, quote_identifier, quote_literal

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_OFFLINE_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


def connect_duckdb(**settings: Any) -> DuckDBPyConnection:
    """Open an in-memory database that loads no extension and does not depend on the host's time zone."""
    import duckdb

    connection = duckdb.connect(config=_OFFLINE_SETTINGS | settings)
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    return connection


def format_parquet_scan(path: Path) -> str:
    """Return SQL that reads one file or a partitioned directory, even if `path` contains glob characters."""
    escaped_path = glob.escape(str(path))
    if path.is_dir():
        pattern = quote_literal(f"{escaped_path}/**/*.parquet")
        return f"read_parquet({pattern}, hive_partitioning = true, union_by_name = true)"
    return f"read_parquet({quote_literal(escaped_path)}, hive_partitioning = false)"


def format_table_select(table: Table) -> str:
    """Return a SELECT of all rows and columns of `table`, including those that access rules hide."""
    projections = ", ".join(
        f"{quote_identifier(column.storage_name)} AS {quote_identifier(column.name)}"
        for column in (*table.columns, *table.hidden_columns)
    )
    return f"SELECT {projections} FROM {format_parquet_scan(table.parquet_path)}"


def create_view(connection: DuckDBPyConnection, table: Table, select: str) -> None:
    connection.execute(f"CREATE OR REPLACE TEMPORARY VIEW {quote_identifier(table.name)} AS {select}")
