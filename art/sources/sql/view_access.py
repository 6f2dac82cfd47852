"""Withholds views and related tables through which a query could read restricted data."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.backend import SqlBackend
from art.sources.sql.metadata import Table
from art.sources.sql.name_resolution import iter_table_references
from art.sources.sql.parsing import parse_sql
from art.sources.sql.safe_functions import find_unsafe_function


def withhold_dependent_tables(
    tables: Sequence[Table], defined_names: Collection[str], get_backend: Callable[[Table], SqlBackend]
) -> list[Table]:
    """Mark as unavailable each table that may depend on a restricted one, unless it is among `defined_names`."""
    restricted_sheets = {table.shared_sheet for table in tables if table.is_restricted and table.shared_sheet}
    withheld_names = {
        table.name for table in tables if table.shared_sheet in restricted_sheets and table.name not in defined_names
    }
    for backend in {get_backend(table) for table in tables if table.is_restricted and table.storage_name}:
        backend_tables = [table for table in tables if get_backend(table) is backend]
        withheld_names |= _find_dependent_tables(backend_tables, defined_names, backend.dialect)
    return [
        replace(table, is_withheld=True, load_error=f"{table.name} is not available, as it may show restricted data.")
        if table.name in withheld_names
        else table
        for table in tables
    ]


def _find_dependent_tables(tables: Sequence[Table], defined_names: Collection[str], dialect: str) -> set[str]:
    candidates = [table for table in tables if table.name not in defined_names]
    dependencies = {table.name: _list_dependencies(table, dialect) for table in candidates}
    known_storage_names = {table.storage_name.lower() for table in tables}
    unsafe_storage_names = {table.storage_name.lower() for table in tables if table.is_restricted}

    def is_dependent(table: Table) -> bool:
        names = dependencies[table.name]
        if names is None or names & unsafe_storage_names:
            return True
        # An unknown relation, such as a partition or a view in another schema, may hold restricted rows.
        return table.view_sql is not None and not names <= known_storage_names

    dependent_names: set[str] = set()
    while batch := [table for table in candidates if table.name not in dependent_names and is_dependent(table)]:
        dependent_names.update(table.name for table in batch)
        unsafe_storage_names.update(table.storage_name.lower() for table in batch)
    return dependent_names


def _list_dependencies(table: Table, dialect: str) -> set[str] | None:
    """Return the lower-case names of the relations whose rows `table` shows, or None if they cannot be determined."""
    if table.view_sql is None:
        return set(map(str.lower, table.inheritance_relatives))
    try:
        tree = parse_sql(table.view_sql, dialect)
    except ToolError:
        return None
    select = tree.expression if isinstance(tree, exp.Create) else tree
    if not isinstance(select, exp.Query) or find_unsafe_function(select):
        return None
    return {reference.name.lower() for reference in iter_table_references(select)}
