"""An index of stored text values, searched without regard to case, accents or punctuation."""

import re
import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from art.core.errors import ToolError
from art.core.serialization import replace_surrogates
from art.core.tokenization import UNSPACED_SCRIPTS
from art.sources.sql.backend import SqlBackend
from art.sources.sql.duckdb_sql import connect_duckdb, format_table_select
from art.sources.sql.metadata import Column, Table, quote_identifier, quote_literal
from art.sources.sql.quoting import format_storage_name, quote_name

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_MAX_FILE_ROWS = 2_000_000
_MAX_DATABASE_ROWS = 200_000
_MAX_VALUE_LENGTH = 120
_MAX_QUESTION_WORDS = 300
_MAX_VALUE_WORDS = 16
_SEPARATOR = "\x1f"
# In a script without spaces, each character counts as a word.
_WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]|(?:[^\W_{UNSPACED_SCRIPTS}]|[\u0300-\u036f\u0900-\u0dff])+")
_SCHEMA = r"""
    CREATE MACRO fold(x) AS trim(regexp_replace(lower(strip_accents(x)), '[^\pL\pN\pM]+', ' ', 'g'));
    CREATE TABLE stored (key TEXT, value TEXT, table_name TEXT, column_name TEXT)"""


class StoredValue(NamedTuple):
    value: str
    table: str
    column: str
    location: str
    """The table and the column, as a query writes them."""
    is_private: bool

    def __str__(self) -> str:
        return f"{self.location} = {quote_literal(self.value)}"


class ValueMatch(NamedTuple):
    """A stored value that occurs in a question, at `question[start:end]`."""

    stored: StoredValue
    start: int
    end: int


class ValueIndex:
    """Built on first use. It has no value of a table with a row filter, and only the sampled values of a server."""

    def __init__(self, tables: Sequence[Table], get_backend: Callable[[Table], SqlBackend]) -> None:
        self._tables = {table.name: table for table in tables if not table.row_filter}
        self._get_backend = get_backend
        self._lock = threading.Lock()
        self._connection: DuckDBPyConnection | None = None

    def find_matches(self, questions: Sequence[str]) -> list[list[ValueMatch]]:
        """Return the values that occur in each question as whole words, the longest first."""
        occurrences = defaultdict(list)
        for question_index, question in enumerate(questions):
            spans = [word.span() for word in _WORD.finditer(question)][:_MAX_QUESTION_WORDS]
            for word_index, (start, _) in enumerate(spans):
                for _, end in spans[word_index : word_index + _MAX_VALUE_WORDS]:
                    occurrences[question[start:end].replace(_SEPARATOR, " ")].append((question_index, start, end))
        matches: list[list[ValueMatch]] = [[] for _ in questions]
        if not occurrences:
            return matches
        rows = self._fetch_rows(
            """SELECT value, table_name, column_name, position - 1 FROM stored
            JOIN unnest(string_split($1, chr(31))) WITH ORDINALITY AS phrases(phrase, position) ON key = fold(phrase)
            -- A short value must match exactly: the word "in" does not mention the state IN.
            WHERE length(key) > 2 OR value = phrase""",
            _SEPARATOR.join(occurrences),
        )
        phrase_occurrences = list(occurrences.values())
        for value, table_name, column_name, phrase_index in rows:
            stored = self._create_stored_value(value, table_name, column_name)
            for question_index, start, end in phrase_occurrences[phrase_index]:
                matches[question_index].append(ValueMatch(stored, start, end))
        for question_matches in matches:
            question_matches.sort(key=lambda match: (match.start - match.end, match.start, match.stored))
        return matches

    def find_similar_values(self, text: str) -> list[tuple[StoredValue, bool]]:
        """Return the values most similar to `text`, each with whether only case, accents or punctuation differ.

        A private value is returned only in that case, so it reveals nothing but its spelling.
        """
        rows = self._fetch_rows(
            """SELECT value, table_name, column_name, key = fold($1) FROM (
                SELECT *, CASE WHEN key = fold($1) THEN 2 WHEN contains(' ' || key || ' ', ' ' || fold($1) || ' ')
                THEN 0.95 ELSE jaro_winkler_similarity(key, fold($1)) END AS similarity FROM stored
            ) WHERE similarity > 0.8 ORDER BY similarity DESC, length(key), table_name, column_name, value LIMIT 50""",
            text,
        )
        candidates = [(self._create_stored_value(*row[:3]), row[3]) for row in rows]
        return [
            (stored, is_equivalent) for stored, is_equivalent in candidates if is_equivalent or not stored.is_private
        ]

    def has_all_values(self, table: Table) -> bool:
        """Return whether the index covers `table`, up to the row limit for files."""
        return table.name in self._tables and not table.storage_name

    def has_other_spelling(self, table: Table, column: Column, text: str) -> bool:
        rows = self._fetch_rows("SELECT table_name, column_name FROM stored WHERE key = fold($1) AND value != $1", text)
        return (table.name, column.name) in rows

    def _create_stored_value(self, value: str, table_name: str, column_name: str) -> StoredValue:
        table = self._tables[table_name]
        column = next(column for column in table.columns if column.name == column_name)
        return StoredValue(value, table_name, column_name, f"{table.sql_name}.{column.sql_name}", column.is_private)

    def _fetch_rows(self, sql: str, text: str) -> list[Any]:
        with self._lock:
            self._connection = self._connection or self._build_index()
            return self._connection.execute(sql, [replace_surrogates(text)]).fetchall()

    def _build_index(self) -> DuckDBPyConnection:
        connection = connect_duckdb()
        connection.execute(_SCHEMA)
        fields: list[str] = []
        for table in self._tables.values():
            columns = [column for column in table.columns if column.data_type == "TEXT"]
            if columns and not table.storage_name:
                _index_file_table(connection, table, columns)
                continue
            for column in columns:
                for value in self._list_database_values(table, column):
                    if len(value) <= _MAX_VALUE_LENGTH and _SEPARATOR not in value:
                        fields += (value, table.name, column.name)
        if fields:  # Binding one long string is many times faster than binding a list.
            connection.execute(
                """INSERT INTO stored SELECT fold(value), value, table_name, column_name FROM (
                    SELECT any_value(field) FILTER (position % 3 = 1) AS value,
                        any_value(field) FILTER (position % 3 = 2) AS table_name,
                        any_value(field) FILTER (position % 3 = 0) AS column_name
                    FROM unnest(string_split($1, chr(31))) WITH ORDINALITY AS fields(field, position)
                    GROUP BY (position - 1) // 3
                ) WHERE fold(value) != ''""",
                [_SEPARATOR.join(fields)],
            )
        return connection

    def _list_database_values(self, table: Table, column: Column) -> Sequence[str]:
        backend = self._get_backend(table)
        if table.is_sampled and not (backend.is_server or table.is_fully_sampled or table.view_sql is not None):
            name = quote_name(column.name, backend.dialect)
            rows = f"SELECT {name} FROM {format_storage_name(table, backend.dialect)} LIMIT {_MAX_DATABASE_ROWS}"
            select = f"SELECT DISTINCT {name} FROM ({rows}) WHERE length({name}) <= {_MAX_VALUE_LENGTH}"
            with suppress(ToolError), backend.open_reader([table]) as read_rows:
                return [str(row[0]) for row in read_rows(select)]
        return column.sample_values


def _index_file_table(connection: DuckDBPyConnection, table: Table, columns: Sequence[Column]) -> None:
    """The aliases start with a space, so that they cannot collide with a column's name."""
    names = ", ".join(quote_identifier(column.name) for column in columns)
    connection.execute(
        f"""INSERT INTO stored SELECT fold(" value"), " value", {quote_literal(table.name)}, " column" FROM (
            SELECT DISTINCT " value", " column"
            FROM (SELECT {names} FROM ({format_table_select(table)}) LIMIT {_MAX_FILE_ROWS})
            UNPIVOT (" value" FOR " column" IN ({names})) WHERE length(" value") <= {_MAX_VALUE_LENGTH}
        ) WHERE fold(" value") != ''"""
    )
