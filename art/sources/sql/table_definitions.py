"""Applies the `[tables.NAME]` entries of definitions.toml to the catalog's tables."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace

from art.core.errors import ToolError, format_unknown_name
from art.sources.definitions import Definitions
from art.sources.sql.backend import SqlBackend
from art.sources.sql.ingestion.identifiers import get_utc_column_name
from art.sources.sql.metadata import Column, DeclaredForeignKey, Table, TableLookup

_REDACTED_TYPE_WARNING = "some of its values have another format. Convert it with CAST, or ask for it to be corrected."


def apply_definitions(
    tables: Sequence[Table], definitions: Definitions, get_backend: Callable[[Table], SqlBackend]
) -> tuple[list[Table], list[str]]:
    """Return the updated tables, and warnings about descriptions that match nothing.

    An access rule that cannot be applied raises FileError, because ignoring it would expose the data.
    """
    if not definitions.tables:
        return list(tables), []
    applier = _DefinitionApplier(tables, definitions, get_backend)
    entry_names = applier.match_entries()
    updated_tables = [
        applier.apply_entry(table, entry_names[table.name]) if table.name in entry_names else table for table in tables
    ]
    if any(definition.is_restrictive for definition in definitions.tables.values()):
        from art.sources.sql.view_access import withhold_dependent_tables

        updated_tables = withhold_dependent_tables(updated_tables, entry_names.keys(), get_backend)
    return updated_tables, applier.warnings


def remove_row_data(table: Table) -> Table:
    """Drop everything that was read from the rows of a filtered table, since the catalog serves all users."""
    if not table.row_filter:
        return table
    columns = tuple(
        replace(
            column,
            sample_values=column.sample_values if column.is_enum else (),
            type_warning=column.type_warning and _REDACTED_TYPE_WARNING,
        )
        for column in table.columns
    )
    return replace(table, columns=columns)


class _DefinitionApplier:
    def __init__(
        self, tables: Sequence[Table], definitions: Definitions, get_backend: Callable[[Table], SqlBackend]
    ) -> None:
        self._tables = tables
        self._definitions = definitions
        self._get_backend = get_backend
        self._lookup = TableLookup(tables)
        self.warnings: list[str] = []

    def match_entries(self) -> dict[str, str]:
        """Return the name of the entry for each table. An ambiguous name applies to every table that has it."""
        exact_matches = defaultdict(list)
        ambiguous_matches = defaultdict(list)
        for table in self._tables:
            for name in {*map(str.lower, table.names), f"{table.schema}.{table.storage_name}".lower()}:
                exact_matches[name].append(table)
            for name in set(map(str.lower, table.candidate_names)):
                ambiguous_matches[name].append(table)

        entry_names: dict[str, str] = {}
        for entry_name in self._definitions.tables:
            for table in exact_matches[entry_name.lower()]:
                if entry_names.setdefault(table.name, entry_name) != entry_name:
                    problem = f"[tables.{entry_names[table.name]}] is the same table. Merge the two."
                    raise self._definitions.create_error(("tables", entry_name), problem)
        for entry_name, definition in self._definitions.tables.items():
            for table in ambiguous_matches[entry_name.lower()] if definition.is_restrictive else ():
                # A more specific entry replaces this one only if that has access rules of its own.
                other_entry_name = entry_names.setdefault(table.name, entry_name)
                if not self._definitions.tables[other_entry_name].is_restrictive:
                    problem = f"this name also matches the table of [tables.{other_entry_name}]. Qualify it."
                    raise self._definitions.create_error(("tables", entry_name), problem)
            if entry_name not in entry_names.values():
                problem = format_unknown_name("table", entry_name, [table.name for table in self._tables])
                self._report_problem(("tables", entry_name), problem, is_fatal=definition.is_restrictive)
        return entry_names

    def apply_entry(self, table: Table, entry_name: str) -> Table:
        definition = self._definitions.tables[entry_name]
        if definition.is_restrictive:  # These messages can quote cells.
            table = replace(
                table,
                load_error=table.load_error and f"Cannot read {table.name}. Load it without access rules to see why.",
                warnings=(f"Parts of {table.source_path} were left out.",) if table.warnings else (),
                alternatives=tuple(
                    replace(alternative, message="some values are ambiguous. Load it without access rules to see why.")
                    for alternative in table.alternatives
                ),
            )
        if table.load_error:
            return table

        keys = ("tables", entry_name)
        descriptions = {
            column.name: description
            for name, description in definition.columns.items()
            for column in self._find_columns(table, name, (*keys, "columns"))
        }
        hidden_names = {
            hidden_name
            for name in definition.hidden_columns
            for column in self._find_columns(table, name, (*keys, "hidden_columns"), is_fatal=True)
            for hidden_name in (column.name, get_utc_column_name(column.name))
        }
        for name in definition.column_types:
            self._find_columns(table, name, (*keys, "column_types"))
        if definition.column_types and table.storage_name:
            self._report_problem((*keys, "column_types"), "this applies only to CSV, Excel and Parquet files.")
        if definition.row_filter:
            self._validate_row_filter(replace(table, row_filter=definition.row_filter), (*keys, "row_filter"))
        columns = [
            replace(column, description=descriptions.get(column.name, column.description)) for column in table.columns
        ]
        if all(column.name in hidden_names for column in columns) and hidden_names:
            raise self._definitions.create_error((*keys, "hidden_columns"), "at least one column must stay visible.")
        return replace(
            table,
            description=definition.description or table.description,
            columns=tuple(column for column in columns if column.name not in hidden_names),
            hidden_columns=tuple(
                replace(column, sample_values=(), type_warning="") for column in columns if column.name in hidden_names
            ),
            row_filter=definition.row_filter or "",
            foreign_keys=(*self._parse_references(table, entry_name), *table.foreign_keys),
        )

    def _find_columns(self, table: Table, name: str, keys: Sequence[str], *, is_fatal: bool = False) -> list[Column]:
        matches = [column for column in table.columns if name.lower() in (column.name.lower(), column.heading.lower())]
        if not matches:
            problem = format_unknown_name("column", name, [column.name for column in table.columns])
            self._report_problem(keys, problem, is_fatal=is_fatal)
        return matches

    def _parse_references(self, table: Table, entry_name: str) -> list[DeclaredForeignKey]:
        keys = ("tables", entry_name, "references")
        foreign_keys = []
        for name, target in self._definitions.tables[entry_name].references.items():
            table_name, _, column_name = target.rpartition(".")
            referenced_table = self._lookup.find_table(table_name)
            if referenced_table is None:
                self._report_problem(keys, f"{target!r} must have the form TABLE.COLUMN, with an existing table.")
                continue
            columns = self._find_columns(table, name, keys)
            referenced_columns = self._find_columns(referenced_table, column_name, keys)
            if columns and referenced_columns:
                foreign_key = DeclaredForeignKey(
                    (columns[0].name,), None, referenced_table.name, (referenced_columns[0].name,)
                )
                foreign_keys.append(foreign_key)
        return foreign_keys

    def _validate_row_filter(self, table: Table, keys: Sequence[str]) -> None:
        from art.sources.sql.row_filters import build_restricted_select

        backend = self._get_backend(table)
        try:
            _, filter_tables = build_restricted_select(table, backend.dialect, self._lookup)
        except ToolError as error:
            raise self._definitions.create_error(keys, str(error)) from None
        if any(self._get_backend(filter_table) is not backend for filter_table in filter_tables):
            raise self._definitions.create_error(keys, "a filter can read only tables of the same database.")

    def _report_problem(self, keys: Sequence[str], problem: str, *, is_fatal: bool = False) -> None:
        error = self._definitions.create_error(keys, problem)
        if is_fatal:
            raise error
        self.warnings.append(str(error))
