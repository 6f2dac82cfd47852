"""The interface between the SQL source and a query engine."""

import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from art.core.errors import ToolError
from art.sources.sql.metadata import Table

MAX_ROWS = 10_000
MAX_RESULT_BYTES = 10_000_000
READ_ONLY_MESSAGE = "The tables are read-only. Write exactly one SELECT statement."

type RowReader = Callable[[str], Sequence[Sequence[Any]]]
"""Runs SQL that ART itself wrote. Raises ToolError if the query fails."""


class BindError(ToolError):
    """The engine knows no such table, column or function, or a function does not accept an argument's type."""


@dataclass(frozen=True)
class Statement:
    """A checked query, ready to run."""

    sql: str
    """In the backend's dialect, with the placeholders of `SqlBackend.parameter_prefix`."""
    parameters: Mapping[str, Any]
    tables: Sequence[Table]
    """The tables that `sql` may read."""
    words: frozenset[str] = frozenset()
    """The keywords and identifiers of the query, in lower case."""


class ResultSet(NamedTuple):
    column_names: list[str]
    rows: list[list[Any]]


class SqlBackend(Protocol):
    """One engine and the tables that it can join."""

    label: str
    """A name for messages. It contains no credentials."""
    engine_name: str
    dialect: str
    """The name of the dialect in sqlglot."""
    parameter_prefix: str
    is_server: bool

    def list_tables(self) -> Sequence[Table]:
        """Return the current tables: the same object for as long as they are unchanged or cached."""

    def open_reader(self, tables: Sequence[Table]) -> AbstractContextManager[RowReader]:
        """Connect in this process to read `tables`. No access rule applies."""

    async def execute(self, statement: Statement) -> ResultSet:
        """Run `statement` read-only in a worker process, within the time, memory and row limits."""


def build_result_set(column_names: Sequence[str], rows: Sequence[Sequence[Any]]) -> ResultSet:
    """Check the size limits and convert the cells. `rows` should be fetched with a limit of `MAX_ROWS + 1`."""
    if len(rows) <= MAX_ROWS:
        converted_rows = [[_convert_cell(cell) for cell in row] for row in rows]
        if len(pickle.dumps(converted_rows)) <= MAX_RESULT_BYTES:
            return ResultSet(list(column_names), converted_rows)
    limits = f"{MAX_ROWS:,} rows or {MAX_RESULT_BYTES // 1_000_000} MB"
    raise ToolError(f"The result is larger than {limits}. Aggregate, or add WHERE or LIMIT.")


def _convert_cell(cell: Any) -> Any:
    """Convert a Decimal to the int or float that other tools expect, if that loses no digit."""
    if not isinstance(cell, Decimal):
        return cell
    if not cell.is_finite():
        return float(cell)
    if cell == int(cell):
        return int(cell)
    return float(cell) if Decimal(f"{float(cell):.15g}") == cell else cell


def format_engine_error(error: object) -> str:
    """Return the first line of an engine's error as a sentence."""
    return str(error).partition("\n")[0][:250].rstrip(".!") + "."
