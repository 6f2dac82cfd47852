"""Keeps the catalog up to date with the user's files, databases and definitions."""

import hashlib
import logging
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from art.core.errors import SetupError, ToolError
from art.core.filesystem import read_text
from art.sources.definitions import Definitions, parse_definitions
from art.sources.discovery import UserFiles
from art.sources.sql.backend import SqlBackend
from art.sources.sql.backends.duckdb_database import DuckdbDatabaseBackend
from art.sources.sql.backends.files import FileBackend, LoadedFile
from art.sources.sql.backends.sqlite import SqliteBackend
from art.sources.sql.catalog import Catalog
from art.sources.sql.duckdb_sql import connect_duckdb
from art.sources.sql.ingestion.column_types import ColumnTypes
from art.sources.sql.ingestion.loader import MAX_MEGABYTES, PARQUET_SUFFIXES, SPREADSHEET_SUFFIXES, read_tables
from art.sources.sql.ingestion.workspace import Workspace
from art.sources.sql.metadata import Table
from art.sources.sql.settings import SqlSettings
from art.sources.sql.urls import (
    DUCKDB_SUFFIXES,
    SQLITE_SUFFIXES,
    expand_variables,
    get_database_path,
    reject_url_as_path,
)
from art.tools.factory import ToolSetup

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_DATABASE_SUFFIXES = SQLITE_SUFFIXES + DUCKDB_SUFFIXES
TABLE_SUFFIXES = SPREADSHEET_SUFFIXES + PARQUET_SUFFIXES + _DATABASE_SUFFIXES
_UNSUPPORTED_SPREADSHEET_SUFFIXES = (".xls", ".xlsb", ".ods", ".numbers")
_EXCEL_LOCK_FILE_PREFIX = "~$"
_DUCKDB_MAGIC_BYTES = b"DUCK"


class CatalogLoader:
    """Raises SetupError if a server is unreachable, the definitions are invalid, or no table can be read."""

    def __init__(self, setup: ToolSetup, settings: SqlSettings) -> None:
        for table_path in setup.tables:
            reject_url_as_path(table_path)
        self._setup = setup
        self._settings = settings
        self._lock = threading.Lock()
        self._definitions = Definitions()
        self._column_types: dict[str, ColumnTypes] = {}
        self._loaded_files: dict[Path, LoadedFile] = {}
        self._ingestion_connection: DuckDBPyConnection | None = None
        self._table_files = self._watch_table_files()

        urls = list(dict.fromkeys(map(expand_variables, setup.databases)))
        database_paths = [path for url in urls if (path := get_database_path(url))]
        suffixes = {path.suffix.lower() for path in database_paths}
        self._database_files = UserFiles(database_paths, suffixes, lambda path, _: self._open_database_file(path))
        self._servers = [_create_server_backend(url, settings) for url in urls if not get_database_path(url)]

        self._inputs: Sequence[object] = []
        self.warnings: Sequence[str] = ()
        self._update_catalog()
        if not self.catalog.tables:
            raise SetupError(self._explain_empty_catalog(database_paths))
        self._log_new_warnings()

    def refresh(self) -> Catalog:
        """Return the current catalog, which is the same object for as long as nothing has changed."""
        with self._lock:
            self._update_catalog()
            self._log_new_warnings()
            return self.catalog

    def _update_catalog(self) -> None:
        self._update_definitions()
        items = [*self._table_files.current(), *self._database_files.current()]
        self._ingestion_connection = None  # One connection serves all files, and then releases its memory.
        inputs = [self._definitions, *items, *(server.list_tables() for server in self._servers)]
        if list(map(id, inputs)) == list(map(id, self._inputs)):
            return
        files = [item for item in items if isinstance(item, LoadedFile)]
        databases = [item for item in items if not isinstance(item, LoadedFile)]
        self.catalog = Catalog(
            file_backend=FileBackend(files, self._settings.timeout),
            databases=[*databases, *self._servers],
            definitions=self._definitions,
            settings=self._settings,
            export_table=partial(self._export_sqlite_table, {}),
        )
        self._inputs = inputs
        current_files = set(files)
        self._loaded_files = {path: file for path, file in self._loaded_files.items() if file in current_files}

    def _update_definitions(self) -> None:
        path = self._setup.definitions
        # A file that disappears, as it can while an editor saves it, must not lift the access rules.
        is_required = self._setup.requires_definitions or bool(self._definitions.text)
        text = read_text(path) if path and (is_required or path.exists()) else ""
        if text == self._definitions.text:
            return
        self._definitions = parse_definitions(path, text) if path else Definitions()
        column_types: dict[str, ColumnTypes] = {
            table_name: definition.column_types
            for table_name, definition in self._definitions.tables.items()
            if definition.column_types
        }
        if column_types != self._column_types:
            self._column_types = column_types
            self._loaded_files = {}
            self._table_files = self._watch_table_files()

    def _watch_table_files(self) -> UserFiles[LoadedFile | SqlBackend]:
        return UserFiles(self._setup.tables, TABLE_SUFFIXES, self._load_file)

    def _load_file(self, path: Path, _name: str) -> LoadedFile | SqlBackend:
        """A file's modification time is unreliable just after it is saved, so its content is compared."""
        if path.suffix.lower() in _DATABASE_SUFFIXES:
            return self._open_database_file(path)
        digest = _hash_spreadsheet(path)
        previous = self._loaded_files.get(path)
        if not (previous and digest and previous.digest == digest):
            self._loaded_files[path] = LoadedFile(partial(self._read_tables, path), digest)
        return self._loaded_files[path]

    def _read_tables(self, path: Path, directory: Path) -> list[Table]:
        if path.name.startswith(_EXCEL_LOCK_FILE_PREFIX):
            return []
        self._ingestion_connection = self._ingestion_connection or connect_duckdb()
        workspace = Workspace(self._ingestion_connection, directory)
        return read_tables(path, workspace, self._settings, self._setup.encoding, self._column_types)

    def _open_database_file(self, path: Path) -> SqlBackend:
        """Both engines use the suffix `.db`, so the file's header decides."""
        header = b""
        with suppress(OSError):  # The backend reports the error.
            if path.is_file():
                with path.open("rb") as file:
                    header = file.read(12)
        is_duckdb = header.endswith(_DUCKDB_MAGIC_BYTES) or path.suffix.lower() in DUCKDB_SUFFIXES
        return (DuckdbDatabaseBackend if is_duckdb else SqliteBackend)(path, self._settings.timeout)

    def _export_sqlite_table(self, exported_files: dict[Path, LoadedFile], table: Table) -> Table:
        """Return `table` with a Parquet copy of its data. `exported_files` caches the copies for one catalog."""
        with self._lock:
            if table.source_path not in exported_files:
                exported_files[table.source_path] = LoadedFile(partial(self._read_tables, table.source_path))
                self._ingestion_connection = None
        copies = exported_files[table.source_path].tables
        copy = next((copy for copy in copies if copy.name == table.storage_name), None)
        if copy is None or copy.load_error:
            raise ToolError(f"{table.name} cannot be joined with another file. Query it in a step of its own.")
        copied_columns = {column.heading: column for column in copy.columns}
        columns = tuple(
            replace(copied_columns[" ".join(column.name.split())], name=column.name) for column in table.columns
        )
        return replace(table, parquet_path=copy.parquet_path, columns=columns, hidden_columns=())

    def _explain_empty_catalog(self, database_paths: Sequence[Path]) -> str:
        if self.catalog.unavailable_tables:
            return " ".join(table.load_error for table in self.catalog.unavailable_tables[:3])
        sources = [*map(str, (*self._setup.tables, *database_paths)), *(server.label for server in self._servers)]
        advice = "Check the user's privileges." if self._servers else "Give CSV, xlsx, Parquet or SQLite files."
        return f"There is no table in {', '.join(sources)}. {advice}"

    def _log_new_warnings(self) -> None:
        load_errors = {table.load_error for table in self.catalog.unavailable_tables if not table.is_withheld}
        load_errors |= {
            f"Cannot read {path}: save it as .xlsx."
            for path in self._table_files.skipped_paths
            if path.lower().endswith(_UNSUPPORTED_SPREADSHEET_SUFFIXES)
        }
        warnings = [f"{error} The other tables can be queried." for error in sorted(load_errors)]
        warnings += self.catalog.definition_warnings
        warnings += map(str, self.catalog.compiled_terms[1].values())
        for warning in warnings:
            if warning not in self.warnings:
                logging.getLogger("art").warning("%s", warning)
        self.warnings = warnings


def _create_server_backend(url: str, settings: SqlSettings) -> SqlBackend:
    from art.sources.sql.backends.server import ServerBackend

    return ServerBackend(url, settings)


def _hash_spreadsheet(path: Path) -> bytes | None:
    with suppress(OSError):
        is_spreadsheet = path.suffix.lower() in SPREADSHEET_SUFFIXES and path.is_file()
        if is_spreadsheet and path.stat().st_size <= MAX_MEGABYTES * 1_000_000:
            with path.open("rb") as file:
                return hashlib.file_digest(file, "sha256").digest()
    return None
