"""Rejects a query that orders numbers as text, where '9' sorts after '10', or computes with ambiguous values.

The query is planned on empty views in which the affected columns have a marker collation. DuckDB propagates it through
aliases, positions, subqueries and text functions, so the plan shows where the values are used.
"""

import json
import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from art.core.errors import ToolError
from art.sources.sql.backend import Statement
from art.sources.sql.duckdb_sql import create_view
from art.sources.sql.metadata import Column, quote_identifier

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MARKER_COLLATION = "posix"
_ORDERING_FUNCTIONS = re.compile(r"[<>]=?|__between|min|max|least|greatest|median|quantile_disc")
_FUNCTIONS_ORDERING_BY_SECOND_ARGUMENT = re.compile(r"arg_?(?:min|max).*|(?:min|max)_by")


def format_type_warning(column: Column) -> str:
    return f"The column {column.name} is text, not numbers or dates: {column.type_warning.replace('{}', column.name)}"


def reject_misused_text_columns(connection: DuckDBPyConnection, statement: Statement) -> None:
    if "summarize" in statement.words:
        return
    columns = [column for table in statement.tables for column in table.columns if column.type_warning]
    for is_blocked in (True, False):
        candidates = [column for column in columns if column.is_blocked == is_blocked]
        if not candidates or not _is_misused(connection, statement, candidates, any_operation=is_blocked):
            continue
        while middle := len(candidates) // 2:  # Bisect to name one misused column.
            is_in_first_half = _is_misused(connection, statement, candidates[:middle], any_operation=is_blocked)
            candidates = candidates[:middle] if is_in_first_half else candidates[middle:]
        raise ToolError(format_type_warning(candidates[0]))


def _is_misused(
    connection: DuckDBPyConnection, statement: Statement, columns: Sequence[Column], *, any_operation: bool
) -> bool:
    marked_ids = set(map(id, columns))
    for table in statement.tables:
        projections = []
        for column in (*table.columns, *table.hidden_columns):
            collation = f" COLLATE {_MARKER_COLLATION}" if id(column) in marked_ids else ""
            projections.append(f"NULL::{column.storage_type}{collation} AS {quote_identifier(column.name)}")
        create_view(connection, table, f"SELECT {', '.join(projections)}")
    [(text,)] = connection.execute("SELECT json_serialize_plan(?, optimize := false)", [statement.sql]).fetchall()
    plan = json.loads(text)
    if "serializ" in plan.get("error_message", ""):  # Without a plan, every reference counts as a misuse.
        is_converted = not any_operation and statement.words & {"collate", "try_cast"}
        return not is_converted and any(column.name.lower() in statement.words for column in columns)
    return any(_MARKER_COLLATION in str(operand.get("return_type")) for operand in _iter_operands(plan, any_operation))


def _iter_operands(node: Any, any_operation: bool) -> Iterator[dict[str, Any]]:
    """Yield the expressions in a plan that are ordered or, with `any_operation`, are operands of anything."""
    if isinstance(node, list):
        for item in node:
            yield from _iter_operands(item, any_operation)
    if not isinstance(node, dict):
        return
    yield from (order["expression"] for order in node.get("orders", ()))
    if "comparison" in node and (any_operation or "THAN" in node["comparison"]):  # A join condition.
        yield from (node["left"], node["right"])
    if "expression_class" in node:
        function_name = node.get("qname", {}).get("path", [""])[-1]
        children = node.get("children", [])
        reads_values = function_name != "count" and not node["type"].endswith("_NULL")
        if _ORDERING_FUNCTIONS.fullmatch(function_name) or (any_operation and reads_values):
            yield from children
        elif _FUNCTIONS_ORDERING_BY_SECOND_ARGUMENT.fullmatch(function_name):
            yield from children[1:]
    yield from _iter_operands(list(node.values()), any_operation)
