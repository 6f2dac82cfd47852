"""The types that `column_types` in definitions.toml can assign to the columns of a file."""

from collections.abc import Iterable, Mapping
from typing import Literal

from art.sources.sql.ingestion.identifiers import normalize_identifier

ColumnType = Literal[
    "text", "integer", "number", "boolean", "date", "timestamp", "past_date", "future_date", "time", "minutes_seconds"
]
ColumnTypes = Mapping[str, ColumnType]
"""Types by column name."""


def select_column_types(types_by_table: Mapping[str, ColumnTypes], table_names: Iterable[str]) -> ColumnTypes:
    """Return the types that are configured under any of `table_names`, keyed by lowercase SQL identifier."""
    identifiers = {normalize_identifier(name).lower() for name in table_names} if types_by_table else set()
    return {
        normalize_identifier(column_name).lower(): column_type
        for table_name, column_types in types_by_table.items()
        if normalize_identifier(table_name).lower() in identifiers
        for column_name, column_type in column_types.items()
    }
