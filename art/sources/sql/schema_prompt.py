"""Renders tables for the model: one CREATE TABLE line each, with keys, descriptions and example values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from enum import IntEnum

from art.sources.sql.catalog import Catalog
from art.sources.sql.join_graph import JoinGraph
from art.sources.sql.metadata import Column, Table, quote_literal
from art.sources.sql.privacy import MAX_CATEGORIES

_MAX_LENGTH_WITH_EXAMPLES = 2400
_MAX_LENGTH = 6000
_MAX_LISTED_NAMES = 100
_MAX_FILE_CATEGORIES = 5
_MAX_VALUE_LENGTH = 24
_MAX_DESCRIPTION_LENGTH = 300
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")


class Detail(IntEnum):
    KEYS = 1
    """Names, types, units and keys."""
    CATEGORIES = 2
    """Also descriptions, and the values of columns that have few."""
    EXAMPLES = 3
    """Also one value of every other text column."""


@dataclass(frozen=True)
class ToolDescription:
    text: str
    omitted_names: frozenset[str]
    """The tables whose columns did not fit."""


def describe_catalog(catalog: Catalog) -> ToolDescription:
    """Show all tables in as much detail as fits. Of a schema many times too large, show only the names."""
    graph = catalog.join_graph
    lines = {table.name: format_table(table, graph, Detail.EXAMPLES) for table in catalog.tables}
    if sum(map(len, lines.values())) > _MAX_LENGTH_WITH_EXAMPLES:
        lines = {table.name: format_table(table, graph, Detail.CATEGORIES) for table in catalog.tables}
    is_far_too_large = len(lines) > 1 and sum(map(len, lines.values())) > 3 * _MAX_LENGTH
    remaining_length = 0 if is_far_too_large else _MAX_LENGTH

    sections: list[str] = []
    omitted_names: set[str] = set()
    for backend in catalog.backends:
        intro = "Run one {} SELECT on these tables:" if not sections else "Or one {} SELECT on these tables:"
        sections.append(intro.format(backend.engine_name))
        omitted_tables = []
        for table in (table for table in catalog.tables if catalog.get_backend(table) is backend):
            if len(lines[table.name]) <= remaining_length:
                sections.append(lines[table.name])
                remaining_length -= len(lines[table.name])
            else:
                omitted_tables.append(table)
        if omitted_tables:
            sections.append(_format_omitted_tables(omitted_tables))
            omitted_names.update(table.name for table in omitted_tables)
    if any(_is_temporal(column) for table in catalog.tables for column in table.columns):
        sections.append(f"Today is {date.today().isoformat()}.")
    return ToolDescription("\n".join(sections), frozenset(omitted_names))


def format_schema(tables: Sequence[Table], graph: JoinGraph, max_length: int) -> str:
    """Show `tables` within about `max_length` characters. Details are dropped first, and then the last tables."""
    for detail in (Detail.EXAMPLES, Detail.CATEGORIES):
        text = "\n".join(format_table(table, graph, detail) for table in tables)
        if len(text) <= max_length:
            return text
    lines = []
    omitted_tables = []
    for table in tables:
        line = format_table(table, graph, Detail.KEYS)
        if len(line) <= max_length:
            lines.append(line)
            max_length -= len(line)
        else:
            omitted_tables.append(table)
    if omitted_tables:
        lines.append(_format_omitted_tables(omitted_tables))
    return "\n".join(lines)


def format_table(table: Table, graph: JoinGraph, detail: Detail) -> str:
    references = {}
    composite_keys = []
    for key in graph.list_outgoing_keys(table):
        reference = f"REFERENCES {key.referenced_table.sql_name}({_format_names(key.referenced_columns)})"
        if len(key.columns) == 1:
            references[key.columns[0].name] = reference
        else:
            composite_keys.append(f"FOREIGN KEY ({_format_names(key.columns)}) {reference}")
    definitions = []
    for column in table.columns:
        parts = [column.sql_name, column.data_type]
        if table.primary_key == (column.name,):
            parts.append("PRIMARY KEY")
        if column.name in references:
            parts.append(references[column.name])
        if note := format_column_note(table, column, detail, show_values=column.name not in references):
            parts.append(_format_comment(note))
        definitions.append(" ".join(parts))
    line = f"CREATE TABLE {table.sql_name} ({', '.join([*definitions, *composite_keys])});"
    if table.description and detail >= Detail.CATEGORIES:
        return f"{line} {_format_comment(_shorten_description(table.description))}"
    return line


def format_column_note(table: Table, column: Column, detail: Detail, *, show_values: bool = True) -> str:
    notes = []
    if column.description and detail >= Detail.CATEGORIES:
        notes.append(_shorten_description(column.description))
    if column.unit:
        notes.append(f"in {column.unit}")
    elif show_values:
        values = _select_values(table, column, detail)
        # A description such as "one of buy, sell" already shows the spelling.
        if not all(value in column.description for value in values):
            notes.append(f"e.g. {', '.join(map(quote_literal, values))}")
    return "; ".join(notes)


def _select_values(table: Table, column: Column, detail: Detail) -> list[str]:
    """Return values that show how a text column is spelled, which a query has to match."""
    if column.data_type != "TEXT" or detail < Detail.CATEGORIES:
        return []
    values = [value for value in column.visible_values if len(value) <= _MAX_VALUE_LENGTH and value.isprintable()]
    has_repeated_values = bool(table.storage_name) and not column.is_unique_in_sample
    if len(column.sample_values) <= (MAX_CATEGORIES if has_repeated_values else _MAX_FILE_CATEGORIES):
        return values
    if column.is_enum:
        return values[:MAX_CATEGORIES]
    return values[:1] if detail >= Detail.EXAMPLES else []


def _is_temporal(column: Column) -> bool:
    if column.data_type.startswith(("DATE", "TIMESTAMP")) or column.storage_type.upper().startswith("DATE"):
        return True
    return any(map(_ISO_DATE.match, column.sample_values[:1]))


def _format_names(columns: Sequence[Column]) -> str:
    return ", ".join(column.sql_name for column in columns)


def _shorten_description(description: str) -> str:
    return " ".join(description.split())[:_MAX_DESCRIPTION_LENGTH]


def _format_comment(text: str) -> str:
    return f"/* {text.replace('*/', '* /')} */"


def _format_omitted_tables(tables: Sequence[Table]) -> str:
    names = ", ".join(table.sql_name for table in tables[:_MAX_LISTED_NAMES])
    remainder = f" and {len(tables) - _MAX_LISTED_NAMES:,} more" if len(tables) > _MAX_LISTED_NAMES else ""
    return f"-- Write DESCRIBE and a name for the columns of: {names}{remainder}"
