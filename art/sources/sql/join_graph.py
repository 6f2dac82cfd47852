"""The keys that connect tables, and the paths along them."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from art.sources.sql.metadata import Column, Table

type ColumnId = tuple[str, str]
"""The names of a table and one of its columns."""

_MAX_PATH_LENGTH = 4


@dataclass(frozen=True, eq=False)
class ForeignKey:
    """A declared or inferred reference. Use only the names of its tables and columns: their samples are unfiltered."""

    table: Table
    columns: tuple[Column, ...]
    referenced_table: Table
    referenced_columns: tuple[Column, ...]

    def get_other_table(self, table_name: str) -> Table:
        return self.referenced_table if self.table.name == table_name else self.table

    def format_condition(self, alias: str = "", referenced_alias: str = "") -> str:
        qualifier = alias or self.table.sql_name
        referenced_qualifier = referenced_alias or self.referenced_table.sql_name
        return " AND ".join(
            f"{qualifier}.{column.sql_name} = {referenced_qualifier}.{referenced_column.sql_name}"
            for column, referenced_column in zip(self.columns, self.referenced_columns, strict=True)
        )


class JoinGraph:
    """`row_keys` has, for each table that has any, the names of the columns that identify a row."""

    def __init__(self, foreign_keys: Sequence[ForeignKey], row_keys: Mapping[str, tuple[str, ...]]) -> None:
        self.foreign_keys = foreign_keys
        self._row_keys = row_keys
        self._keys_by_table: dict[str, list[ForeignKey]] = defaultdict(list)
        self._domains: dict[ColumnId, set[ColumnId]] = {}
        for key in foreign_keys:
            for table_name in {key.table.name, key.referenced_table.name}:
                self._keys_by_table[table_name].append(key)
            for column, referenced_column in zip(key.columns, key.referenced_columns, strict=True):
                self._merge_domains((key.table.name, column.name), (key.referenced_table.name, referenced_column.name))

    def _merge_domains(self, first: ColumnId, second: ColumnId) -> None:
        smaller, larger = sorted((self._domains.setdefault(member, {member}) for member in (first, second)), key=len)
        larger |= smaller
        self._domains |= dict.fromkeys(smaller, larger)

    def list_keys(self, table: Table) -> Sequence[ForeignKey]:
        """Return the foreign keys that start or end at `table`."""
        return self._keys_by_table.get(table.name, ())

    def list_outgoing_keys(self, table: Table) -> list[ForeignKey]:
        return [key for key in self.list_keys(table) if key.table.name == table.name]

    def get_row_key(self, table: Table) -> tuple[str, ...]:
        return self._row_keys.get(table.name, ())

    def is_key(self, table: Table, column: Column) -> bool:
        return (table.name, column.name) in self._domains or self.get_row_key(table) == (column.name,)

    def is_unique(self, table: Table, column: Column) -> bool:
        return column.is_unique_in_sample or (column.name,) in (self.get_row_key(table), *table.unique_keys)

    def are_related(self, table: Table, column: Column, other_table: Table, other_column: Column) -> bool:
        """Return whether the columns hold the same kind of identifier, by foreign keys or by a specific shared name."""
        if column.name.lower() == other_column.name.lower():
            are_row_keys = self.get_row_key(table) == self.get_row_key(other_table) == (column.name,)
            if table.name == other_table.name or not (are_row_keys or column.name.lower() == "id"):
                return True
        return (other_table.name, other_column.name) in self._domains.get((table.name, column.name), ())

    def find_path(self, tables: Sequence[Table]) -> list[ForeignKey]:
        """Return short joins that connect all of `tables`, starting at the first, or else an empty list."""
        joined_names = [table.name for table in tables[:1]]
        path: list[ForeignKey] = []
        while targets := {table.name for table in tables} - set(joined_names):
            steps = self._find_nearest_target(joined_names, targets)
            if not steps:
                return []
            path += steps
            step_names = (table.name for key in steps for table in (key.table, key.referenced_table))
            joined_names = list(dict.fromkeys([*joined_names, *step_names]))
        return path

    def _find_nearest_target(self, start_names: Sequence[str], targets: set[str]) -> list[ForeignKey]:
        paths: dict[str, list[ForeignKey]] = {name: [] for name in start_names}
        queue = deque(start_names)
        while queue:
            name = queue.popleft()
            if name in targets:
                return paths[name]
            for key in self._keys_by_table.get(name, ()) if len(paths[name]) < _MAX_PATH_LENGTH else ():
                if (neighbour := key.get_other_table(name).name) not in paths:
                    paths[neighbour] = [*paths[name], key]
                    queue.append(neighbour)
        return []


def format_join_path(first_table: Table, path: Sequence[ForeignKey]) -> str:
    """Return `orders JOIN customers ON orders.customer_id = customers.id`, for a path that starts at `first_table`."""
    joined_names = {first_table.name}
    clauses = [first_table.sql_name]
    for key in path:
        table = key.referenced_table if key.table.name in joined_names else key.table
        joined_names.add(table.name)
        clauses.append(f"JOIN {table.sql_name} ON {key.format_condition()}")
    return " ".join(clauses)
