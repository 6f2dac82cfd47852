"""Tells the model what to write when a query fails or finds nothing."""

import re
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

from sqlglot import exp

from art.sources.sql.backends.type_checks import format_type_warning
from art.sources.sql.ingestion.identifiers import normalize_identifier
from art.sources.sql.join_graph import format_join_path
from art.sources.sql.metadata import Column, Table, quote_literal
from art.sources.sql.name_resolution import find_source, iter_scopes, iter_table_references, iter_unknown_columns
from art.sources.sql.query import Query
from art.sources.sql.schema_prompt import format_schema

_DUCKDB_TYPE_HINTS = {
    r"sum\((?:TIME|INTERVAL)\)": "Write sum(epoch(column)) for the seconds.",
    r"~~\*?\((?:DATE|TIMESTAMP)": "Compare dates with dates, or use year(column) and month(column).",
}
_MAX_SCHEMA_LENGTH = 600
_MAX_SUGGESTED_TABLES = 20
_MAX_SUGGESTED_COLUMNS = 4
_MAX_SEARCHED_TEXTS = 5
_MAX_SUGGESTED_VALUES = 3
_MISSPELLING_SIMILARITY = 0.8


def explain_bind_error(error: str, query: Query) -> str:
    """Explain an engine's error about a name or a type. `query` is as the model wrote it, without access rules."""
    catalog = query.catalog
    for reference in iter_table_references(query.tree):
        if not query.find_table(reference):
            table_names = [table.sql_name for table in catalog.tables]
            names = _find_similar_names(reference.name, table_names, _MAX_SUGGESTED_TABLES, cutoff=0)
            return f"There is no table {reference.name}. The tables, nearest first: {', '.join(names)}."
    tables = query.list_tables()
    if unknown_column := next(iter_unknown_columns(query.tree, catalog.lookup), None):
        error = _explain_unknown_column(unknown_column, query)
    elif "VARCHAR" in error:
        columns = [column for table in tables for column in table.columns if column.name.lower() in query.words]
        if warnings := [format_type_warning(column) for column in columns if column.type_warning]:
            return " ".join(warnings[:2])
    elif hints := [hint for pattern, hint in _DUCKDB_TYPE_HINTS.items() if re.search(pattern, error)]:
        return f"{error.partition(' You might')[0]} {hints[0]}"
    return f"{error}\n{format_schema(tables or catalog.tables, catalog.join_graph, _MAX_SCHEMA_LENGTH)}"


def _explain_unknown_column(reference: exp.Column, query: Query) -> str:
    name = reference.name
    sources = [
        (source, table) for scope in iter_scopes(reference) for source in scope if (table := query.find_table(source))
    ]
    owners = [(source, table, column) for source, table in sources if (column := table.find_column(name))]
    if owners and not find_source(reference):
        source, _, column = min(owners, key=lambda owner: owner[0].name.lower() != reference.table.lower())
        return f"{reference.table} is not a name in this FROM clause. Use `{source.alias_or_name}.{column.sql_name}`."
    if owners:
        locations = ", ".join(_format_location(table, column) for _, table, column in owners)
        return f"{reference.table}.{name} does not exist: only {locations}."

    used_tables = [table for _, table in sources] or query.list_tables()
    all_tables = query.catalog.tables
    exists_elsewhere = any(table.find_column(name) for table in all_tables)
    join_advice = _suggest_join(name, used_tables, query)
    # A model writes the first name that it is given, so a column that the query can reach goes first.
    cutoff = _MISSPELLING_SIMILARITY
    if exists_elsewhere:
        cutoff = 0.6 if join_advice else 0.4
    reachable_columns = _find_similar_columns(name, used_tables, cutoff)[:2]
    other_columns = _find_similar_columns(name, all_tables, max(cutoff, 0.6))
    suggestions = list(dict.fromkeys([*reachable_columns, *other_columns]))[:_MAX_SUGGESTED_COLUMNS]

    sentences = [f"There is no column {name} {'here' if exists_elsewhere else 'in any table'}."]
    if suggestions:
        sentences.append(f"Nearest: {', '.join(suggestions)}.")
    if join_advice:
        sentences.append(join_advice)
    elif reference.this.args.get("quoted") and not suggestions:
        sentences.append("Text goes in 'single quotes'.")
    if not exists_elsewhere:
        sentences.append("If no column means the same, decline.")
    return " ".join(sentences)


def _suggest_join(name: str, used_tables: Sequence[Table], query: Query) -> str:
    """Say how `used_tables` reach a column called `name`."""
    graph = query.catalog.join_graph
    for table in used_tables:
        for key in graph.list_outgoing_keys(table):
            if [column.name.lower() for column in key.referenced_columns] == [name.lower()]:
                return f"In {table.sql_name}, write {key.columns[0].sql_name} for it."
    owners = [table for table in query.catalog.tables if table.find_column(name)][:_MAX_SUGGESTED_TABLES]
    paths = [path for owner in owners if (path := graph.find_path([*used_tables, owner]))]
    return f"Write FROM {format_join_path(used_tables[0], min(paths, key=len))}." if paths else ""


def _format_location(table: Table, column: Column) -> str:
    return f"{table.sql_name}.{column.sql_name}"


def _find_similar_columns(name: str, tables: Sequence[Table], cutoff: float) -> list[str]:
    names = _find_similar_names(name, (column.name for table in tables for column in table.columns), 3, cutoff)
    return [
        _format_location(table, column)
        for similar_name in names
        for table in tables
        if (column := table.find_column(similar_name))
    ]


def _find_similar_names(name: str, known_names: Iterable[str], count: int, cutoff: float) -> list[str]:
    target = normalize_identifier(name).lower()
    names = {known_name.lower(): known_name for known_name in known_names}
    close_names = get_close_matches(target, names, count, cutoff)
    containing_names = [lower_name for lower_name in names if len(target) > 2 and target in lower_name]
    return [names[key] for key in dict.fromkeys([*close_names[:1], *containing_names, *close_names])][:count]


def suggest_stored_values(query: Query, *, equivalent_only: bool = False) -> str:
    """Name the stored values nearest to each text that the query did not find, or return an empty string.

    With `equivalent_only`, name only values that differ from the text in case, accents or punctuation.
    """
    table_names = {table.name for table in query.list_tables()}
    literals = [literal.name for literal in query.tree.find_all(exp.Literal, bfs=False) if literal.is_string]
    values = dict.fromkeys(value for value in (*literals, *query.parameters.values()) if isinstance(value, str))
    hints = []
    for text in [value for value in values if re.search(r"[^\W\d]", value)][:_MAX_SEARCHED_TEXTS]:
        target = text.strip("%")[:200]
        is_pattern = target != text
        candidates = query.catalog.value_index.find_similar_values(target)
        queried_values = [
            stored for stored, _ in candidates if stored.column.lower() in query.words and stored.table in table_names
        ]
        if any(target == stored.value or (is_pattern and target in stored.value) for stored in queried_values):
            continue
        suggestions = [
            stored
            for stored, is_equivalent in candidates
            if not equivalent_only or (is_equivalent and stored in queried_values)
        ]
        suggestions.sort(key=lambda stored: (stored.value != target, stored not in queried_values))
        if suggestions:
            listing = "; ".join(map(str, suggestions[:_MAX_SUGGESTED_VALUES]))
            hints.append(f"Stored values nearest to {quote_literal(target)}: {listing}.")
    return " ".join(hints)
