"""Generates demonstrations on the user's own tables, so that the model never sees a name that it cannot use."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from art.core.errors import ToolError
from art.sources.sql.backends.column_types import NUMERIC_TYPES
from art.sources.sql.catalog import Catalog
from art.sources.sql.join_graph import ForeignKey
from art.sources.sql.metadata import Column, Table, quote_literal

_MAX_VALUE_LENGTH = 60
_MAX_RESULT_ROWS = 5
_OMITTED_RESULT = "..."


class _Example(NamedTuple):
    question: str
    sql: str
    tables: Sequence[Table]
    returns_cells: bool = False
    """Whether the result is a stored value, as opposed to a count."""


def generate_demonstrations(catalog: Catalog) -> str:
    """Return the text of a task file. Each query is one line, since the model copies the layout."""
    if not catalog.tables:
        return ""
    programs = []
    generator = _ExampleGenerator(catalog)
    for example in (*generator.iter_single_table_examples(), *generator.iter_join_examples()):
        if result := _compute_result(example, catalog):
            programs.append(f"Input: {example.question}\nQ1: [sql] {example.sql}\n#1: {result}\nAns: #1\n")
    return "".join(programs)


def _compute_result(example: _Example, catalog: Catalog) -> str:
    """Run the example, unless that would scan a large database table or reveal filtered rows or a server's cells."""
    backend = catalog.get_backend(example.tables[0])
    if (backend.is_server and example.returns_cells) or not all(map(_can_query, example.tables)):
        return _OMITTED_RESULT
    try:
        with backend.open_reader(example.tables) as read_rows:
            rows = read_rows(f"SELECT * FROM ({example.sql}) AS result LIMIT {_MAX_RESULT_ROWS}")
    except ToolError:
        return _OMITTED_RESULT
    return ", ".join(" ".join(str(row[0]).split())[:80] for row in rows if row[0] is not None)


def _can_query(table: Table) -> bool:
    is_small_database_table = table.is_fully_sampled and bool(table.quoted_name)
    return not table.row_filter and (not table.storage_name or is_small_database_table)


def _get_example_value(column: Column) -> str | None:
    for value in column.visible_values[:1]:
        if len(value) < _MAX_VALUE_LENGTH and value.isprintable() and not {"`", "\\"} & set(value):
            return value
    return None


def _format_words(column: Column) -> str:
    return column.name.replace("_", " ")


class _ExampleGenerator:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._graph = catalog.join_graph
        self._tables = {table.name: table for table in catalog.tables}

    def iter_single_table_examples(self) -> Iterator[_Example]:
        """Yield a count, two rankings and a lookup."""
        tables = self._catalog.tables
        table = next((table for table in tables if self._find_label(table) and self._find_measure(table)), tables[0])
        source = table.sql_name
        yield _Example(f"How many rows does the {table.name} table have?", f"SELECT COUNT(*) FROM {source}", [table])
        label = self._find_label(table)
        measure = self._find_measure(table)
        if label is None or measure is None:
            return
        label_words = _format_words(label)
        measure_words = _format_words(measure)
        select_label = f"SELECT {label.sql_name} FROM {source}"
        yield _Example(
            f"Which {label_words} has the highest total {measure_words}?",
            f"{select_label} GROUP BY {label.sql_name} ORDER BY SUM({measure.sql_name}) DESC LIMIT 1",
            [table],
            returns_cells=True,
        )
        if value := _get_example_value(label):
            yield _Example(
                f"What is the {measure_words} of {value}?",
                f"SELECT {measure.sql_name} FROM {source} WHERE {label.sql_name} = {quote_literal(value)}",
                [table],
                returns_cells=True,
            )
        yield _Example(
            f"What is the smallest {label_words.removesuffix(' name')}, by {measure_words}?",
            f"{select_label} ORDER BY {measure.sql_name} LIMIT 1",
            [table],
            returns_cells=True,
        )

    def iter_join_examples(self) -> Iterator[_Example]:
        """Yield a query with one join and a query with two, if the schema has such keys."""
        keys = [key for key in self._graph.foreign_keys if self._is_usable(key)]
        if keys:
            yield self._create_single_join_example(keys[0])
        for first_key in keys:
            for second_key in keys:
                names = {first_key.table.name, first_key.referenced_table.name, second_key.referenced_table.name}
                starts_at_first_join = second_key.table.name in (first_key.table.name, first_key.referenced_table.name)
                if starts_at_first_join and len(names) == 3:
                    yield self._create_double_join_example(first_key, second_key)
                    return

    def _create_single_join_example(self, key: ForeignKey) -> _Example:
        table = self._tables[key.table.name]
        other_table, label = self._get_referenced_label(key)
        source = f"{table.sql_name} a JOIN {other_table.sql_name} b ON {key.format_condition('a', 'b')}"
        if value := _get_example_value(label):
            question = f"How many {table.name} rows belong to the {_format_words(label)} {value}?"
            sql = f"SELECT COUNT(*) FROM {source} WHERE b.{label.sql_name} = {quote_literal(value)}"
            return _Example(question, sql, [table, other_table])
        question = f"Which {_format_words(label)} has the most {table.name} rows?"
        sql = f"SELECT b.{label.sql_name} FROM {source} GROUP BY b.{label.sql_name} ORDER BY COUNT(*) DESC LIMIT 1"
        return _Example(question, sql, [table, other_table], returns_cells=True)

    def _create_double_join_example(self, first_key: ForeignKey, second_key: ForeignKey) -> _Example:
        table = self._tables[first_key.table.name]
        second_table, second_label = self._get_referenced_label(first_key)
        third_table, third_label = self._get_referenced_label(second_key)
        origin_alias = "a" if second_key.table.name == table.name else "b"
        source = (
            f"{table.sql_name} a JOIN {second_table.sql_name} b ON {first_key.format_condition('a', 'b')} "
            f"JOIN {third_table.sql_name} c ON {second_key.format_condition(origin_alias, 'c')}"
        )
        question = f"Which {second_table.name} {_format_words(second_label)} has the most"
        third_words = f"{third_table.name} {_format_words(third_label)}"
        grouping = f"GROUP BY b.{second_label.sql_name} ORDER BY"
        if value := _get_example_value(third_label):
            question = f"{question} {table.name} rows with the {third_words} {value}?"
            clauses = f"WHERE c.{third_label.sql_name} = {quote_literal(value)} {grouping} COUNT(*)"
        else:
            question = f"{question} different {third_words} values?"
            clauses = f"{grouping} COUNT(DISTINCT c.{third_label.sql_name})"
        sql = f"SELECT b.{second_label.sql_name} FROM {source} {clauses} DESC LIMIT 1"
        return _Example(question, sql, [table, second_table, third_table], returns_cells=True)

    def _is_usable(self, key: ForeignKey) -> bool:
        columns = (*key.columns, *key.referenced_columns)
        has_same_type = len({column.data_type for column in columns}) == 1
        has_same_backend = self._catalog.get_backend(key.table) is self._catalog.get_backend(key.referenced_table)
        if not (has_same_type and has_same_backend) or any(column.is_blocked for column in columns):
            return False
        return self._find_label(self._tables[key.referenced_table.name], key.referenced_columns[0].name) is not None

    def _get_referenced_label(self, key: ForeignKey) -> tuple[Table, Column]:
        table = self._tables[key.referenced_table.name]
        label = self._find_label(table, key.referenced_columns[0].name)
        assert label is not None
        return table, label

    def _find_label(self, table: Table, excluded_name: str = "") -> Column | None:
        """Return a text column, preferably one with several values that may be shown."""
        columns = [
            column
            for column in table.columns
            if column.data_type == "TEXT" and not column.is_blocked and column.name != excluded_name
        ]
        return min(
            columns,
            key=lambda column: (
                _get_example_value(column) is None,
                len(column.sample_values) == 1,
                not column.visible_values and self._graph.is_key(table, column),
            ),
            default=None,
        )

    def _find_measure(self, table: Table) -> Column | None:
        """Return the last numeric column that is not a key."""
        for column in reversed(table.columns):
            if column.data_type in NUMERIC_TYPES and not column.is_blocked and not self._graph.is_key(table, column):
                return column
        return None
