"""Descriptions of tables and columns, for files and databases alike."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Column:
    name: str
    heading: str
    """The name in the user's file."""
    storage_name: str
    storage_type: str
    """The name and the type in the Parquet file or the database."""
    data_type: str
    """The type that the schema prompt shows."""
    sample_values: tuple[str, ...]
    """Distinct values from the first rows, the most frequent first."""
    unit: str = ""
    type_warning: str = ""
    """Why the column is text although it looks like numbers or dates, and what to write. `{}` stands for `name`."""
    is_blocked: bool = False
    """Whether a query may only select and count the values, because their format is ambiguous."""
    description: str = ""
    quoted_name: str = ""
    """The name with the quotes that its dialect requires, or an empty string if it requires none."""
    is_enum: bool = False
    """Whether `sample_values` are the labels of the column's type, and so part of the schema."""
    is_private: bool = False
    """Whether `sample_values` must stay out of prompts."""
    is_unique_in_sample: bool = False

    @property
    def sql_name(self) -> str:
        return self.quoted_name or self.name

    @property
    def visible_values(self) -> tuple[str, ...]:
        """The sample values that a prompt may show."""
        return () if self.is_private else self.sample_values


@dataclass(frozen=True)
class DeclaredForeignKey:
    """A foreign key, with the names that the database uses. Empty `referenced_columns` mean the primary key."""

    columns: tuple[str, ...]
    referenced_schema: str | None
    """None if `referenced_table` is a name in the catalog instead."""
    referenced_table: str
    referenced_columns: tuple[str, ...]


@dataclass(frozen=True)
class Alternative:
    """Another plausible reading of a file's table. A query is refused if its result depends on the reading."""

    parquet_path: Path
    """Has the same storage names as the table's own data."""
    message: str
    column: str = ""
    """The column whose values differ. It is empty if the set of rows differs."""
    operations: frozenset[str] = frozenset()
    """If not empty, the `ambiguity.Operation` values that make a query depend on this alternative."""


@dataclass(frozen=True)
class Table:
    names: tuple[str, ...]
    """The canonical name, followed by aliases that a query may use too."""
    source_path: Path
    parquet_path: Path = Path()
    """The data of a table that DuckDB reads as Parquet."""
    columns: tuple[Column, ...] = ()
    load_error: str = ""
    """Why the table cannot be queried."""
    has_dropped_totals: bool = False
    alternatives: tuple[Alternative, ...] = ()
    warnings: tuple[str, ...] = ()
    """What was excluded when the file was loaded. They accompany the result of each query that reads the table."""

    candidate_names: tuple[str, ...] = ()
    """The names that the backend proposed, including those that another table has too."""
    schema: str = ""
    storage_name: str = ""
    """The schema and the name in the database. Both are empty for a table from a file."""
    quoted_name: str = ""
    """The name as its database's dialect writes it, if no other table has that name."""
    description: str = ""
    primary_key: tuple[str, ...] = ()
    unique_keys: tuple[tuple[str, ...], ...] = ()
    foreign_keys: tuple[DeclaredForeignKey, ...] = ()
    view_sql: str | None = None
    """The definition of a view or virtual table; an empty string if it is unknown; None for an ordinary table."""
    inheritance_relatives: tuple[str, ...] = ()
    """The storage names of the tables that share rows with this one, through partitioning or inheritance."""
    shared_sheet: str = ""
    """The file and sheet from which this table was split, if other tables were split from it too."""
    is_sampled: bool = False
    is_fully_sampled: bool = False
    """Whether the sample covered every row."""

    hidden_columns: tuple[Column, ...] = ()
    """Columns that only `row_filter` may read. They are absent from `columns`."""
    row_filter: str = ""
    is_withheld: bool = False
    """Whether the table is unavailable because it could expose another table's hidden data."""

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def sql_name(self) -> str:
        return self.quoted_name or self.name

    @property
    def is_restricted(self) -> bool:
        return bool(self.hidden_columns or self.row_filter)

    def find_column(self, name: str) -> Column | None:
        """Return the visible column called `name`, ignoring case unless two columns differ only in case."""
        matches = [column for column in self.columns if column.name.lower() == name.lower()]
        return min(matches, key=lambda column: column.name != name, default=None)


class TableLookup:
    """Finds a table by the name that a query uses for it."""

    def __init__(self, tables: Iterable[Table]) -> None:
        self._by_name: dict[str, Table] = {}
        self._by_storage_name: dict[tuple[str, str], list[Table]] = {}
        for table in tables:
            for name in table.names:
                self._by_name.setdefault(name.lower(), table)
            storage_key = (table.schema.lower() or "main", (table.storage_name or table.name).lower())
            self._by_storage_name.setdefault(storage_key, []).append(table)

    def find_table(self, name: str, schema: str = "") -> Table | None:
        if not schema:
            return self._by_name.get(name.lower())
        matches = self._by_storage_name.get((schema.lower(), name.lower()), [])
        return matches[0] if len(matches) == 1 else None


def quote_literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def quote_identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
