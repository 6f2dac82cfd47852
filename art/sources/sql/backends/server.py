"""PostgreSQL, MySQL, MariaDB and other servers, through SQLAlchemy."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from typing import Any

from sqlglot.dialects import DIALECT_MODULE_NAMES

from art.core.errors import SetupError, ToolError
from art.sources.sql.backend import ResultSet, RowReader, SqlBackend, Statement
from art.sources.sql.backends.server_connection import (
    CONNECT_TIMEOUT,
    PARAMETER_MARKER,
    execute_sql,
    format_server_label,
    open_connection,
    parse_server_url,
    run_server_query,
    translate_errors,
)
from art.sources.sql.backends.server_reflection import reflect_tables
from art.sources.sql.metadata import Table
from art.sources.sql.settings import SqlSettings
from art.tools.process_pool import run_isolated

_SQLGLOT_DIALECTS = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql"}
_ENGINE_NAMES = {"postgresql": "PostgreSQL", "mysql": "MySQL", "mariadb": "MySQL", "mssql": "SQL Server"}
_REFLECTION_TIMEOUT = 60
_READER_TIMEOUT = 2
_WORKER_STARTUP_SECONDS = 5


class ServerBackend(SqlBackend):
    parameter_prefix = PARAMETER_MARKER
    is_server = True

    def __init__(self, url: str, settings: SqlSettings) -> None:
        self._url = parse_server_url(url)
        self._settings = settings
        backend_name = self._url.get_backend_name()
        self.label = format_server_label(self._url)
        self.engine_name = _ENGINE_NAMES.get(backend_name, backend_name)
        self.dialect = _SQLGLOT_DIALECTS.get(backend_name, backend_name if backend_name in DIALECT_MODULE_NAMES else "")
        self._tables: Sequence[Table] | None = None
        self._expiry_time = 0.0
        if self.dialect == "mysql" and not (self._url.database or settings.schemas):
            raise SetupError(f"Setting databases: add the name of a database to {self.label}.")

    def list_tables(self) -> Sequence[Table]:
        """Reflect the schema at most every `schema_cache_seconds`. If that fails, keep the previous one."""
        if self._tables is not None and time.monotonic() < self._expiry_time:
            return self._tables
        try:
            with open_connection(self._url, _REFLECTION_TIMEOUT) as connection:
                self._tables = reflect_tables(connection, self._settings.schemas)
        except ToolError as error:
            if self._tables is None:
                raise SetupError(str(error)) from None
            logging.getLogger("art").warning("%s The cached schema is used.", error)
        self._expiry_time = time.monotonic() + self._settings.schema_cache_seconds
        return self._tables

    @contextmanager
    def open_reader(self, tables: Sequence[Table]) -> Iterator[RowReader]:
        def read_rows(sql: str) -> list[Any]:
            # In PostgreSQL, an error would otherwise abort the transaction for all later queries.
            needs_savepoint = self.dialect == "postgres"
            with (
                translate_errors(self._url, _READER_TIMEOUT),
                connection.begin_nested() if needs_savepoint else nullcontext(),
            ):
                return list(execute_sql(connection, sql, {}))

        with open_connection(self._url, _READER_TIMEOUT) as connection:
            yield read_rows

    async def execute(self, statement: Statement) -> ResultSet:
        """The server enforces the timeout. The worker's later deadline covers a server that stops responding."""
        timeout = self._settings.timeout
        deadline = timeout + CONNECT_TIMEOUT + _WORKER_STARTUP_SECONDS
        return await run_isolated(run_server_query, replace(statement, tables=()), self._url, timeout, seconds=deadline)
