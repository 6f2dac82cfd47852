"""CSV, Excel and Parquet files, queried by DuckDB."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from art.sources.sql.backend import ResultSet, RowReader, SqlBackend, Statement
from art.sources.sql.backends.duckdb_database import create_duckdb_reader
from art.sources.sql.backends.duckdb_worker import run_duckdb_query
from art.sources.sql.duckdb_sql import connect_duckdb, create_view, format_table_select
from art.sources.sql.ingestion.workspace import create_copy_directory
from art.sources.sql.metadata import Table
from art.tools.process_pool import run_isolated


class LoadedFile:
    """The tables of one file, converted to Parquet in a private directory that lives as long as this object."""

    def __init__(self, read_tables: Callable[[Path], list[Table]], digest: bytes | None = None) -> None:
        self.digest = digest
        self.tables = read_tables(create_copy_directory(self))


class FileBackend(SqlBackend):
    """One version of the user's files. The catalog loader creates a new backend when one of them changes."""

    label = "files"
    engine_name = "DuckDB"
    dialect = "duckdb"
    parameter_prefix = "$"
    is_server = False

    def __init__(self, files: Sequence[LoadedFile], timeout: float) -> None:
        self._files = files  # Keeps their directories alive for queries that are still running.
        self._tables = [table for file in files for table in file.tables]
        self._timeout = timeout

    def list_tables(self) -> Sequence[Table]:
        return self._tables

    @contextmanager
    def open_reader(self, tables: Sequence[Table]) -> Iterator[RowReader]:
        with connect_duckdb() as connection:
            for table in tables:
                create_view(connection, table, format_table_select(table))
            yield create_duckdb_reader(connection)

    async def execute(self, statement: Statement) -> ResultSet:
        return await run_isolated(run_duckdb_query, statement, None, seconds=self._timeout)
