"""Builds the subquery that replaces a table with access rules."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.metadata import Table, TableLookup
from art.sources.sql.name_resolution import (
    create_table_reference,
    find_table,
    iter_table_references,
    iter_unknown_columns,
    resolve_column,
)
from art.sources.sql.parsing import parse_sql

# No engine moves an outer predicate below a LIMIT. Without it, the optimizer could evaluate a failing cast on a
# filtered row, and the error would reveal the value. This is the largest limit that every engine accepts.
_OPTIMIZATION_BARRIER_LIMIT = 2**62 - 1

FLAG_PREFIX = "art_term_"
"""Starts the name of a helper column that holds the value of a term's condition."""
FLAGS_KEY = "term_flags"
"""The key in a table reference's `meta` for the helper columns whose conditions read hidden columns."""


class UnrestrictedLookup(TableLookup):
    """A filter is the administrator's SQL, so it sees hidden columns too."""

    def __init__(self, lookup: TableLookup) -> None:
        self._lookup = lookup

    def find_table(self, name: str, schema: str = "") -> Table | None:
        table = self._lookup.find_table(name, schema)
        return table and replace(table, columns=(*table.columns, *table.hidden_columns), hidden_columns=())


def get_storage_alias(table: Table) -> exp.Identifier:
    return exp.to_identifier(table.storage_name or table.name, quoted=True)


def build_restricted_select(
    table: Table, dialect: str, lookup: TableLookup, flags: Mapping[str, exp.Expr] | None = None
) -> tuple[exp.Select, list[Table]]:
    """Return a SELECT of the visible rows and columns of `table`, and the tables that it reads.

    `flags` maps the names of further columns to their conditions. Raises ToolError if the row filter is invalid.
    """
    alias = get_storage_alias(table)
    projections = [exp.column(column.name, table=alias.copy(), quoted=True) for column in table.columns]
    source = exp.Table(this=exp.to_identifier(table.name), alias=exp.TableAlias(this=alias))
    flag_projections = [exp.alias_(flag, name) for name, flag in (flags or {}).items()]
    select = exp.select(*projections, *flag_projections).from_(source)
    if table.row_filter:
        condition = parse_sql(table.row_filter, dialect)
        if not isinstance(condition, exp.Condition | exp.Subquery):
            raise ToolError("expected a condition, such as sales_rep = :user.")
        select = select.where(condition).limit(_OPTIMIZATION_BARRIER_LIMIT)
        _qualify_columns(select, UnrestrictedLookup(lookup))

    tables = []
    for reference in iter_table_references(select):
        referenced_table = find_table(reference, lookup)
        if referenced_table is None:
            raise ToolError(f"there is no table {reference.name}.")
        table_alias = reference.args.get("alias") or exp.TableAlias(this=reference.this.copy())
        reference.replace(create_table_reference(referenced_table, table_alias))
        tables.append(referenced_table)
    return select, tables


def _qualify_columns(select: exp.Select, lookup: TableLookup) -> None:
    """Bind each column to its table. An unbound name could otherwise refer to a column of the enclosing query."""
    if any(not placeholder.this for placeholder in select.find_all(exp.Placeholder)):
        raise ToolError("a parameter needs a name, such as :user.")
    if unknown_column := next(iter_unknown_columns(select, lookup), None):
        raise ToolError(f"there is no column {unknown_column.sql()}.")
    for reference in list(select.find_all(exp.Column)):
        bound = resolve_column(reference, lookup)
        if bound and find_table(bound.source, lookup):
            qualifier = (bound.source.args.get("alias") or bound.source).this
            reference.replace(
                exp.Column(this=exp.to_identifier(bound.column.name, quoted=True), table=qualifier.copy())
            )


def get_context_value(user_context: Any, name: str) -> Any:
    """Return the item or attribute `name` of the run's context, or None."""
    if isinstance(user_context, Mapping):
        return user_context.get(name)
    value = getattr(user_context, name, None)
    return None if callable(value) else value
