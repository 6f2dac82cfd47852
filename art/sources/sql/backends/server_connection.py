"""Read-only, time-limited connections to a database server, with errors that contain no password."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, NoSuchModuleError, SQLAlchemyError

from art.core.errors import SetupError, ToolError
from art.sources.sql.backend import MAX_ROWS, BindError, ResultSet, Statement, build_result_set, format_engine_error

CONNECT_TIMEOUT = 5
PARAMETER_MARKER = "\0"
"""Precedes a parameter's name in `Statement.sql`. A query cannot contain it, so no string literal can imitate one."""

_DEFAULT_DRIVERS = {
    "postgres": "postgresql+psycopg",
    "postgresql": "postgresql+psycopg",
    "mysql": "mysql+pymysql",
    "mariadb": "mysql+pymysql",
}
_EXTRAS = {"psycopg": "postgresql", "pymysql": "mysql"}
_SECRET_OPTIONS = ("pass", "pwd", "secret", "token", "key")

# PostgreSQL's SQLSTATE codes and MySQL's error numbers.
_BIND_ERROR_CODES = {"42703", "42P01", "42883", 1054, 1109, 1146}
_TIMEOUT_CODES = {"57014", 1969, 3024}
_DIVISION_BY_ZERO_CODE = "22012"


def parse_server_url(url: str) -> URL:
    """Parse `url`, select the default driver, and check that the driver is installed."""
    try:
        parsed_url = make_url(url)
    except ArgumentError, ValueError:
        example = "postgresql://user:${PASSWORD}@host:5432/name"
        raise SetupError(f"Setting databases: expected a URL such as {example}, or a SQLite or DuckDB file.") from None
    # An unescaped @ in the password would move the rest of the password into the host, and so into messages.
    if "@" in f"{parsed_url.host}{parsed_url.database}":
        raise SetupError("Setting databases: write @ in a password as %40, or take the password from a ${VARIABLE}.")
    parsed_url = parsed_url.set(drivername=_DEFAULT_DRIVERS.get(parsed_url.drivername, parsed_url.drivername))
    try:
        parsed_url.get_dialect().import_dbapi()
    except NoSuchModuleError:
        raise SetupError(
            f"Setting databases: no SQLAlchemy dialect is installed for {parsed_url.drivername}."
        ) from None
    except ImportError as error:
        extra = _EXTRAS.get(parsed_url.get_driver_name())
        package = f"'art-orchestrator[{extra}]'" if extra else error.name or parsed_url.get_driver_name()
        raise SetupError(f"The driver for {parsed_url.drivername} is missing: pip install {package}") from None
    return parsed_url


def format_server_label(url: URL) -> str:
    """Return the URL without its driver, credentials and options."""
    return str(URL.create(url.get_backend_name(), host=url.host, port=url.port, database=url.database))


@cache
def _get_engine(url: URL, timeout: float) -> Engine:
    """Connections are not pooled, so no session state survives a query."""
    options: dict[str, Any] = {}
    if url.get_driver_name().startswith("psycopg"):
        options = {"connect_timeout": CONNECT_TIMEOUT, "application_name": "art", "client_encoding": "utf8"}
    elif url.get_driver_name() == "pymysql":
        options = {"connect_timeout": CONNECT_TIMEOUT, "read_timeout": timeout + CONNECT_TIMEOUT}
    connect_args = {name: value for name, value in options.items() if name not in url.query}
    return create_engine(url, poolclass=NullPool, connect_args=connect_args, hide_parameters=True)


@contextmanager
def open_connection(url: URL, timeout: float) -> Iterator[Connection]:
    """Yield a connection whose transactions are read-only and never committed. Raises ToolError."""
    try:
        connection = _get_engine(url, timeout).connect()
    except (SQLAlchemyError, TypeError, ValueError, OSError) as error:  # Drivers reject unknown options with TypeError.
        raise ToolError(_format_connection_error(error, url)) from None
    with translate_errors(url, timeout), connection:
        _configure_session(connection, timeout)
        yield connection


def _configure_session(connection: Connection, timeout: float) -> None:
    milliseconds = math.ceil(timeout * 1000)
    statements = []
    if connection.dialect.name == "postgresql":
        # These last for one transaction, so they are also safe behind a transaction-level connection pooler.
        statements = [
            "SET TRANSACTION READ ONLY",
            f"SET LOCAL statement_timeout = {milliseconds}",
            "SET LOCAL standard_conforming_strings = on",
        ]
    elif connection.dialect.name in ("mysql", "mariadb"):
        is_mariadb = getattr(connection.dialect, "is_mariadb", False)
        limit = f"max_statement_time = {timeout:f}" if is_mariadb else f"max_execution_time = {milliseconds}"
        statements = [f"SET SESSION {limit}", "SET SESSION TRANSACTION READ ONLY", "START TRANSACTION READ ONLY"]
    for statement in statements:
        connection.exec_driver_sql(statement)


@contextmanager
def translate_errors(url: URL, timeout: float) -> Iterator[None]:
    try:
        yield
    except SQLAlchemyError as error:
        driver_error = error.orig if isinstance(error, DBAPIError) else None
        code = getattr(driver_error, "sqlstate", None) if url.get_backend_name() == "postgresql" else None
        if code is None and driver_error is not None and driver_error.args:
            code = driver_error.args[0]
        message = format_engine_error(_get_driver_message(error))
        if code in _TIMEOUT_CODES:
            raise _create_timeout_error(timeout) from None
        if isinstance(error, DBAPIError) and error.connection_invalidated:
            raise ToolError(f"The connection to {format_server_label(url)} was lost.") from None
        if code == _DIVISION_BY_ZERO_CODE:
            message = "Division by zero. Write NULLIF(divisor, 0)."
        raise (BindError if code in _BIND_ERROR_CODES else ToolError)(message) from None


def _create_timeout_error(timeout: float) -> ToolError:
    return ToolError(f"The query took more than {timeout:g} s, and was stopped. Filter or aggregate earlier.")


def _get_driver_message(error: Exception) -> str:
    """Return the driver's own message, without the statement and the link that SQLAlchemy adds."""
    cause = error.orig if isinstance(error, DBAPIError) and error.orig else error
    return str(cause.args[-1] if cause.args else cause)


def _format_connection_error(error: Exception, url: URL) -> str:
    message = _get_driver_message(error)
    secrets = [url.password] if url.password else []
    for name, values in url.normalized_query.items():
        if any(word in name.lower() for word in _SECRET_OPTIONS):
            secrets.extend(filter(None, values))
    for secret in secrets:
        message = message.replace(secret, "***")
    # libpq starts its messages with the address, which the label has already.
    reason = message.partition("\n")[0].rpartition(" failed: ")[2].removeprefix("FATAL:").strip()
    return f"Cannot connect to {format_server_label(url)}: {format_engine_error(reason)}"


def execute_sql(connection: Connection, sql: str, parameters: dict[str, Any]) -> Any:
    """Run `sql`, in which only `PARAMETER_MARKER` starts a placeholder."""
    return connection.execute(text(sql.replace(":", r"\:").replace(PARAMETER_MARKER, " :")), parameters)


def run_server_query(statement: Statement, url: URL, timeout: float) -> ResultSet:
    with open_connection(url, timeout) as connection:
        start_time = time.monotonic()
        cursor = execute_sql(connection, statement.sql, dict(statement.parameters))
        rows = cursor.fetchmany(MAX_ROWS + 1)
        # MySQL reports no error when the timeout interrupts some functions, and returns a partial result.
        if time.monotonic() - start_time >= timeout:
            raise _create_timeout_error(timeout)
        return build_result_set(list(cursor.keys()), rows)
