"""The candidate types of a text column, and the type that is selected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from art.sources.sql.ambiguity import Operation
from art.sources.sql.ingestion.column_buffer import ColumnBuffer


class ColumnAlternative(NamedTuple):
    """Other values that a column may have. Queries that apply `operations` to it are also run on these."""

    category: str
    """The alternatives of one category share a Parquet file."""
    cells: ColumnBuffer
    message: str
    operations: frozenset[Operation] = frozenset()


@dataclass
class Interpretation:
    """One way to parse a column."""

    sql_type: str
    convert: Callable[[], ColumnBuffer]
    """Returns each value that parses in DuckDB's syntax, and any other value unchanged."""
    invalid_row: int | None = None
    """The index of the first value that does not parse. If there is one, the column remains text."""
    unit: str = ""
    invalid_shapes: set[str] = field(default_factory=set)
    """For numbers, the shapes of the values that do not parse."""
    utc_offsets: set[str] = field(default_factory=set)
    """For timestamps, their offsets in the form +02:00."""
    convert_to_utc: Callable[[], ColumnBuffer] | None = None

    @cached_property
    def cells(self) -> ColumnBuffer:
        return self.convert()

    @property
    def is_numeric(self) -> bool:
        return self.sql_type.startswith(("BIGINT", "DECIMAL", "DOUBLE"))


Interpretations = dict[str, Interpretation]
"""Keyed by the `decimal` or `date_order` that each one assumes, or by "" if it assumes neither."""


class IncompatibleValuesError(Exception):
    """A column's values look like numbers or dates, but have no common type. The message gives the cause."""


@dataclass(frozen=True)
class TypedColumn:
    sql_type: str
    cells: ColumnBuffer
    interpretation: Interpretation | None = None
    """How most of its values parse, even if the column remains text."""
    type_warning: str = ""
    """Why it remains text although it looks like numbers or dates, with advice. {} is a placeholder for its name."""
    is_blocked: bool = False
    """Whether its values are unknown until the user acts, so that a query can only select or count them."""
    alternatives: Sequence[ColumnAlternative] = ()
