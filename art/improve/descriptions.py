"""Writing the descriptions of tables and columns to definitions.toml."""

from collections.abc import Collection, Iterable

import tomlkit

from art.core.errors import SetupError, format_unknown_name
from art.improve.term_editing import get_writable_definitions_path
from art.project.toml_editing import update_toml
from art.solver import Solver
from art.sources.sql.metadata import Table
from art.sources.sql.source import SqlSource


def set_description(solver: Solver, source: SqlSource, table: Table, column_name: str | None, description: str) -> None:
    """Describe the column `column_name`, or else `table` itself. An empty `description` removes the stored one."""
    column = table.find_column(column_name) if column_name else None
    if column_name and not column:
        raise SetupError(format_unknown_name("column", column_name, [column.name for column in table.columns]))

    def edit_document(document: tomlkit.TOMLDocument) -> None:
        entries = document.setdefault("tables", tomlkit.table(is_super_table=True))
        entry_name = _find_key(entries, [*table.names, f"{table.schema}.{table.storage_name}"]) or table.name
        values = entries.setdefault(entry_name, tomlkit.table())
        key = "description"
        if column:
            values = values.setdefault("columns", tomlkit.inline_table())
            key = _find_key(values, [column.name, column.heading]) or column.name
        if description:
            values[key] = description
        else:
            values.pop(key, None)

    update_toml(get_writable_definitions_path(solver), edit_document, reload=source.load_catalog)


def _find_key(keys: Iterable[str], names: Collection[str]) -> str | None:
    """Return the first of `keys` that equals one of `names`, ignoring case."""
    lowercase_names = {name.lower() for name in names}
    return next((key for key in keys if key.lower() in lowercase_names), None)
