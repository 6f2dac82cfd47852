"""Finds the tables, values and joins that a question needs, for the hint below it."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from art.sources.sql.catalog import Catalog
from art.sources.sql.ingestion.identifiers import split_words
from art.sources.sql.join_graph import ForeignKey, JoinGraph, format_join_path
from art.sources.sql.metadata import Table, quote_literal
from art.sources.sql.schema_prompt import format_schema
from art.sources.sql.value_index import ValueMatch

_MAX_TABLES = 6
_MAX_SHOWN_VALUES = 12
_MAX_SCHEMA_LENGTH = 6000
_MAX_JOINS = 4
_MIN_WORD_LENGTH = 4
_TABLE_NAME_WEIGHT = 3
_VALUE_WEIGHT = 2
_MIN_RELATIVE_SCORE = 0.05


def build_hint(catalog: Catalog, question: str, omitted_names: Collection[str]) -> str:
    """Return the relevant tables among `omitted_names`, the mentioned values or else tables, and their join path."""
    matches = _drop_nested_matches(catalog.value_index.find_matches([question])[0])
    relevant_tables = _rank_tables(question, matches, catalog)
    question_words = {word for word in split_words(question) if len(word) >= _MIN_WORD_LENGTH and word.isalpha()}
    named_tables = [table for table in relevant_tables if question_words.intersection(split_words(table.name))]
    # A word that is a stored value, such as "active", does not also name the column `is_active` of another table.
    name_words = question_words.difference(*(split_words(question[match.start : match.end]) for match in matches))
    name_words |= {word for word in question_words if any(_match_name([word], table.name) for table in named_tables)}
    mentioned_tables = _find_mentioned_tables(name_words, matches, relevant_tables, catalog.join_graph)
    path = _find_unambiguous_path(mentioned_tables, catalog)

    lines = []
    path_names = {table.name for key in path for table in (key.table, key.referenced_table)}
    needed_tables = [*relevant_tables, *(table for table in catalog.tables if table.name in path_names)]
    if missing_tables := {table.name: table for table in needed_tables if table.name in omitted_names}:
        tables = catalog.load_samples(list(missing_tables.values()))
        lines.append(format_schema(tables, catalog.join_graph, _MAX_SCHEMA_LENGTH))
    if matches:
        lines += _format_value_locations(matches)[:_MAX_SHOWN_VALUES]
    elif named_tables and not path:
        lines.append(f"See the table {', '.join(table.sql_name for table in named_tables)}.")
    if path:
        if column_names := _find_mentioned_columns(name_words, mentioned_tables, catalog.join_graph):
            lines.append(f"The question mentions {', '.join(column_names)}.")
        lines.append(f"If you join them: {format_join_path(mentioned_tables[0], path)}")
    return "\n".join(lines)


def _drop_nested_matches(matches: Sequence[ValueMatch]) -> list[ValueMatch]:
    """Drop 'York' if the question has it only within 'New York'."""
    spans = {(match.start, match.end) for match in matches}
    return [
        match
        for match in matches
        if not any(start <= match.start and match.end <= end for start, end in spans - {(match.start, match.end)})
    ]


def _format_value_locations(matches: Sequence[ValueMatch]) -> list[str]:
    locations = defaultdict(list)
    for match in matches:
        locations[match.stored.value].append(match.stored.location)
    return [f"{quote_literal(value)} is in {', '.join(dict.fromkeys(names))}." for value, names in locations.items()]


def _match_name(words: Collection[str], name: str) -> set[str]:
    """Return the `words` that occur in `name`, including in one without separators such as `tblcustomer`."""
    name_words = split_words(name)
    return {
        word
        for word in words
        if word in name_words or (len(word) > _MIN_WORD_LENGTH and any(part.endswith(word) for part in name_words))
    }


def _rank_tables(question: str, matches: Sequence[ValueMatch], catalog: Catalog) -> list[Table]:
    """Return the best tables, and the tables that they refer to. A small catalog is returned whole, in order."""
    if len(catalog.tables) <= _MAX_TABLES:
        return catalog.tables
    question_words = set(split_words(question))
    weights_by_table: dict[str, dict[str, float]] = {}
    for table in catalog.tables:
        texts = [table.description, *(f"{column.name} {column.description}" for column in table.columns)]
        weights_by_table[table.name] = {
            word: 1 for text in texts for word in question_words.intersection(split_words(text))
        }
        name_matches = _match_name(question_words, table.name)
        # `orders` is a better match for the word "orders" than `orders_archive` is.
        coverage = len(name_matches) / max(1, len(split_words(table.name)))
        weights_by_table[table.name] |= dict.fromkeys(name_matches, _TABLE_NAME_WEIGHT + coverage)
    for match in matches:
        weights_by_table[match.stored.table][question[match.start : match.end]] = _VALUE_WEIGHT
    table_counts = Counter(term for term_weights in weights_by_table.values() for term in term_weights)
    scores = {
        name: sum(
            weight * math.log(1 + len(weights_by_table) / table_counts[term]) for term, weight in term_weights.items()
        )
        for name, term_weights in weights_by_table.items()
    }
    min_score = _MIN_RELATIVE_SCORE * max(scores.values())
    scored_tables = [table for table in catalog.tables if scores[table.name] > min_score]
    best_tables = sorted(scored_tables, key=lambda table: -scores[table.name])[:_MAX_TABLES]
    best_names = [table.name for table in best_tables]
    referenced_names = [
        key.referenced_table.name for table in best_tables for key in catalog.join_graph.list_outgoing_keys(table)
    ]
    # A table that the top matches refer to matters more than one that shares a single word with the question.
    names = [*best_names[: _MAX_TABLES // 2], *referenced_names[: _MAX_TABLES // 3], *best_names, *referenced_names]
    tables_by_name = {table.name: table for table in catalog.tables}
    return [tables_by_name[name] for name in list(dict.fromkeys(names))[:_MAX_TABLES]]


def _find_mentioned_tables(
    words: set[str], matches: Sequence[ValueMatch], tables: Sequence[Table], graph: JoinGraph
) -> list[Table]:
    """Return the tables that the question identifies by their name, or by a column or value that no other has."""
    # Of `domain` and `domain_author`, the word "domain" means the first.
    table_by_word = {
        word: min(named_tables, key=lambda table: len(table.name))
        for word in words
        if (named_tables := [table for table in tables if _match_name([word], table.name)])
    }
    # In "the price of an order", "price" means `orders.price`, even if there is a table `price_history`.
    mentioned_tables = [
        table
        for word, table in table_by_word.items()
        if not any(
            _match_name([word], column.name) and not graph.is_key(other_table, column)
            for other_table in table_by_word.values()
            if other_table is not table and split_words(table.name) != (word,)
            for column in other_table.columns
        )
    ]
    unmatched_words = words - table_by_word.keys()
    owner_groups = [
        [table for table in tables if any(_match_name([word], column.name) for column in table.columns)]
        for word in sorted(unmatched_words)
    ]
    for span in {(match.start, match.end) for match in matches}:
        names = {match.stored.table for match in matches if (match.start, match.end) == span}
        owner_groups.append([table for table in tables if table.name in names])
    mentioned_tables += [owners[0] for owners in owner_groups if len(owners) == 1]
    mentioned_names = {table.name for table in mentioned_tables}
    return [table for table in tables if table.name in mentioned_names]


def _find_mentioned_columns(words: set[str], tables: Sequence[Table], graph: JoinGraph) -> list[str]:
    """Return `table.column` for each of `words` that ends the name of exactly one non-key column."""
    columns = [(table, column) for table in tables for column in table.columns if not graph.is_key(table, column)]
    names = []
    for word in sorted(words):
        if any(_match_name([word], table.name) for table in tables):
            continue
        matches = [
            f"{table.sql_name}.{column.sql_name}"
            for table, column in columns
            if _match_name([word], " ".join(split_words(column.name)[-1:]))
        ]
        if len(matches) == 1:
            names += matches
    return list(dict.fromkeys(names))


def _find_unambiguous_path(tables: Sequence[Table], catalog: Catalog) -> list[ForeignKey]:
    """Return no path if it is long, or if two keys connect the same tables, as `origin` and `destination` do."""
    graph = catalog.join_graph
    path = graph.find_path(tables)
    for key in path:
        neighbours = [other.get_other_table(key.table.name).name for other in graph.list_keys(key.table)]
        if neighbours.count(key.referenced_table.name) > 1:
            return []
    return path if len(path) <= _MAX_JOINS else []
