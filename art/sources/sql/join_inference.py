"""Collects the declared foreign keys, and infers others from names and values."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from art.sources.sql.backend import SqlBackend
from art.sources.sql.ingestion.identifiers import split_words
from art.sources.sql.join_graph import ForeignKey, JoinGraph
from art.sources.sql.metadata import Column, Table, quote_identifier

_MAX_KEY_VALUES = 100_000
_MIN_CONTAINED_FRACTION = 0.7
_KEY_TYPES = ("TEXT", "INT")
_KEY_WORDS = {"id", "no", "nr", "num", "number", "code", "key", "ref"}


@dataclass(frozen=True, eq=False)
class _CandidateKey:
    """A column whose values are unique."""

    table: Table
    column: Column
    values: frozenset[str]
    is_complete: bool
    """Whether `values` are all of its values."""


def build_join_graph(tables: Sequence[Table], get_backend: Callable[[Table], SqlBackend]) -> JoinGraph:
    foreign_keys = list(_iter_declared_keys(tables, get_backend))
    row_keys: dict[str, tuple[str, ...]] = {}
    # SQLite tables can be joined with other files. Other databases allow only internal joins.
    groups = defaultdict(list)
    for table in tables:
        is_joinable_file = not table.storage_name or get_backend(table).dialect == "sqlite"
        groups[None if is_joinable_file else get_backend(table)].append(table)
    for group in groups.values():
        candidates = _find_candidate_keys(group, get_backend) if len(group) > 1 else []
        row_keys |= {candidate.table.name: (candidate.column.name,) for candidate in reversed(candidates)}
        foreign_keys += _infer_keys(group, candidates, foreign_keys)
    for table in tables:
        if table.primary_key:
            row_keys.pop(table.name, None)
            if all(map(table.find_column, table.primary_key)):
                row_keys[table.name] = table.primary_key
    return JoinGraph(foreign_keys, row_keys)


def _iter_declared_keys(tables: Sequence[Table], get_backend: Callable[[Table], SqlBackend]) -> Iterator[ForeignKey]:
    """Yield the declared keys whose tables are available and whose columns are all visible."""
    by_name = {table.name: table for table in tables}
    by_storage_name = {(get_backend(table), table.schema, table.storage_name.lower()): table for table in tables}
    for table in tables:
        for declared in table.foreign_keys:
            if declared.referenced_schema is None:
                referenced_table = by_name.get(declared.referenced_table)
            else:
                storage_key = (get_backend(table), declared.referenced_schema, declared.referenced_table.lower())
                referenced_table = by_storage_name.get(storage_key)
            if referenced_table is None:
                continue
            referenced_names = (
                declared.referenced_columns or referenced_table.primary_key or [referenced_table.columns[0].name]
            )
            columns = tuple(filter(None, map(table.find_column, declared.columns)))
            referenced_columns = tuple(filter(None, map(referenced_table.find_column, referenced_names)))
            if len(columns) == len(referenced_columns) == len(declared.columns):
                yield ForeignKey(table, columns, referenced_table, referenced_columns)


def _find_candidate_keys(tables: Sequence[Table], get_backend: Callable[[Table], SqlBackend]) -> list[_CandidateKey]:
    """Return each table's primary key, or else an ID column named after it, or else a unique first column."""
    candidates = []
    for table in (table for table in tables if table.storage_name and table.columns):
        if table.primary_key:
            columns = [table.find_column(table.primary_key[0])] if len(table.primary_key) == 1 else []
        else:
            named_columns = (column for column in table.columns if _is_named_after_table(column, table))
            columns = [column for column in (*named_columns, table.columns[0]) if column.is_unique_in_sample]
        if columns and (column := columns[0]):
            candidates.append(_CandidateKey(table, column, frozenset(column.sample_values), table.is_fully_sampled))
    file_tables = [table for table in tables if not table.storage_name and table.columns[0].data_type in _KEY_TYPES]
    if file_tables:
        with get_backend(file_tables[0]).open_reader(file_tables) as read_rows:
            for table in file_tables:
                column = table.columns[0]
                select = f"SELECT {quote_identifier(column.name)}::TEXT FROM {quote_identifier(table.name)}"
                rows = read_rows(f"{select} LIMIT {_MAX_KEY_VALUES}")
                values = frozenset(row[0] for row in rows)
                if 0 < len(values) == len(rows):
                    candidates.append(_CandidateKey(table, column, values, len(rows) < _MAX_KEY_VALUES))
    return candidates


def _is_named_after_table(column: Column, table: Table) -> bool:
    """Return True for `id`, `author_id` and `aid` in the table `authors`."""
    name = column.name.lower()
    return name.endswith("id") and table.storage_name.lower().startswith(name.removesuffix("id").rstrip("_"))


def _infer_keys(
    tables: Sequence[Table], candidates: Sequence[_CandidateKey], declared_keys: Sequence[ForeignKey]
) -> list[ForeignKey]:
    referring_ids = {id(column) for key in declared_keys for column in key.columns}
    key_ids = {id(candidate.column) for candidate in candidates}
    candidates_by_name = _index_by_reference_name(candidates)
    sampled_candidates = [candidate for candidate in candidates if candidate.values]
    columns = [(table, column) for table in tables for column in table.columns if id(column) not in referring_ids]
    foreign_keys = []
    # Keys come first: of two keys that match a column, one that refers to another table is only a copy.
    for table, column in sorted(columns, key=lambda pair: id(pair[1]) not in key_ids):
        target = candidates_by_name.get(split_words(column.name)) if table.storage_name else None
        if target and (target.table is table or not _may_refer_to(column, target)):
            continue
        if target is None and column.sample_values and column.data_type in _KEY_TYPES:
            target = _match_by_values(table, column, sampled_candidates, id(column) in key_ids, referring_ids)
        if target:
            referring_ids.add(id(column))
            foreign_keys.append(ForeignKey(table, (column,), target.table, (target.column,)))
    return foreign_keys


def _index_by_reference_name(candidates: Sequence[_CandidateKey]) -> dict[tuple[str, ...], _CandidateKey]:
    """Return a database's keys by the words of the conventional name for a reference, such as `customer_id`."""
    matches = defaultdict(list)
    for candidate in candidates:
        if candidate.column.name.lower() == "id":
            matches[(*split_words(candidate.table.storage_name), "id")].append(candidate)
        elif _is_named_after_table(candidate.column, candidate.table):
            matches[split_words(candidate.column.name)].append(candidate)
    keys = {}
    for words, matching_keys in matches.items():
        # `domain` owns `did`, and `domain_author` only refers to it.
        lengths = [len(split_words(matching_key.table.storage_name)) for matching_key in matching_keys]
        if lengths.count(min(lengths)) == 1 and min(lengths) > 0:
            keys[words] = matching_keys[lengths.index(min(lengths))]
    return keys


def _may_refer_to(column: Column, key: _CandidateKey) -> bool:
    has_same_type = column.data_type == key.column.data_type
    return has_same_type and (not key.is_complete or _is_contained(column, key))


def _is_contained(column: Column, key: _CandidateKey) -> bool:
    """A few values may be missing from the referenced table."""
    return len(key.values.intersection(column.sample_values)) >= _MIN_CONTAINED_FRACTION * len(column.sample_values)


def _match_by_values(
    table: Table, column: Column, candidates: Sequence[_CandidateKey], is_key: bool, referring_ids: set[int]
) -> _CandidateKey | None:
    scores = {}
    for candidate in candidates:
        if candidate.table is not table and column.data_type == candidate.column.data_type:
            score = _score_name(column, candidate, is_key)
            # Only the first values of a long table are known, so its name must match instead.
            if score and (_is_contained(column, candidate) if candidate.is_complete else score > 1):
                scores[candidate] = score
    top_score = max(scores.values(), default=0)
    best_candidates = [candidate for candidate, score in scores.items() if score == top_score]
    original_keys = [candidate for candidate in best_candidates if id(candidate.column) not in referring_ids]
    best_candidates = original_keys or best_candidates
    return best_candidates[0] if len(best_candidates) == 1 else None


def _score_name(column: Column, key: _CandidateKey, is_key: bool) -> int:
    """Score from 0 to 3 how much the column's name suggests `key`. Integers match by chance, so they need a name."""
    column_words = split_words(column.name) or ("",)
    key_words = split_words(key.column.name)
    table_words = split_words(key.table.name)
    names_table = any(len(word) > 2 and part.startswith(word) for word in column_words for part in table_words)
    if names_table and (column_words == key_words or column_words[-1] in (*_KEY_WORDS, *table_words)):
        return 3
    if is_key:
        return 0
    if column_words == key_words and column_words != ("id",):
        return 2
    return 1 if column.data_type == "TEXT" else 0
