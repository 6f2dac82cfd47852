"""The tables of all backends at one moment, with the user's definitions applied."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from art.sources.definitions import Definitions
from art.sources.sql.backend import SqlBackend
from art.sources.sql.ingestion.identifiers import assign_table_names
from art.sources.sql.join_inference import build_join_graph
from art.sources.sql.metadata import Table, TableLookup
from art.sources.sql.quoting import quote_names
from art.sources.sql.sampling import sample_tables
from art.sources.sql.settings import SqlSettings
from art.sources.sql.table_definitions import apply_definitions, remove_row_data
from art.sources.sql.value_index import ValueIndex

if TYPE_CHECKING:
    from art.core.errors import FileError
    from art.sources.sql.terms.compiler import CompiledTerm

_MAX_TABLES_SAMPLED_AT_STARTUP = 100


class Catalog:
    """Prompts and hints read tables only from here, so they never see a hidden column or a filtered row.

    `export_table` gives a SQLite table a Parquet copy, for a query that joins it with another file.
    """

    def __init__(
        self,
        file_backend: SqlBackend,
        databases: Sequence[SqlBackend],
        definitions: Definitions,
        settings: SqlSettings,
        export_table: Callable[[Table], Table],
    ) -> None:
        self.file_backend = file_backend
        self.settings = settings
        self.definitions = definitions
        self.export_table = export_table
        self._backend_by_table: dict[str, SqlBackend] = {}
        self._sampled_on_demand: dict[str, Table] = {}

        tables = self._collect_tables([file_backend, *databases])
        tables, self.definition_warnings = apply_definitions(tables, definitions, self.get_backend)
        self.has_restrictions = any(definition.is_restrictive for definition in definitions.tables.values())
        self.unavailable_tables = [table for table in tables if table.load_error]
        tables = [table for table in tables if not table.load_error]
        self.backends = list(dict.fromkeys(map(self.get_backend, tables))) or [file_backend]

        database_tables = [table for table in tables if table.storage_name]
        sampled_tables = self._sample_by_backend(database_tables[:_MAX_TABLES_SAMPLED_AT_STARTUP])
        tables = [sampled_tables.get(table.name, table) for table in tables]
        self.join_graph = build_join_graph(tables, self.get_backend)
        self.tables = list(map(remove_row_data, tables))
        self.lookup = TableLookup([*self.tables, *self.unavailable_tables])
        self.value_index = ValueIndex(self.tables, self.get_backend)

    @cached_property
    def compiled_terms(self) -> tuple[dict[str, CompiledTerm], dict[str, FileError]]:
        """The valid metrics and named filters, and the errors of the invalid terms, both by name."""
        if not self.definitions.terms:
            return {}, {}
        from art.sources.sql.terms.compiler import compile_terms  # Imports sqlglot.

        return compile_terms(self.definitions, self)

    def get_backend(self, table: Table) -> SqlBackend:
        return self._backend_by_table[table.name]

    def load_samples(self, tables: Sequence[Table]) -> list[Table]:
        """Return `tables` with sample values, reading those that were not sampled at start-up."""
        pending_tables = [
            table
            for table in tables
            if table.storage_name and not table.is_sampled and table.name not in self._sampled_on_demand
        ]
        self._sampled_on_demand |= self._sample_by_backend(pending_tables)
        return [remove_row_data(self._sampled_on_demand.get(table.name, table)) for table in tables]

    def _collect_tables(self, backends: Sequence[SqlBackend]) -> list[Table]:
        """Give each table a name that is unique across all backends."""
        entries = [(backend, table) for backend in backends for table in backend.list_tables()]
        assigned_names = assign_table_names([table.names for _, table in entries])
        tables = []
        for (backend, table), names in zip(entries, assigned_names, strict=True):
            named_table = replace(table, names=tuple(names), candidate_names=table.names)
            tables.append(quote_names(named_table, backend.dialect) if table.storage_name else named_table)
            self._backend_by_table[named_table.name] = backend
        return tables

    def _sample_by_backend(self, tables: Sequence[Table]) -> dict[str, Table]:
        sampled_tables: dict[str, Table] = {}
        for backend in self.backends:
            backend_tables = [table for table in tables if self.get_backend(table) is backend]
            if backend_tables and (self.settings.sample_values or not backend.is_server):
                sampled_tables |= {table.name: table for table in sample_tables(backend, backend_tables)}
        return sampled_tables
