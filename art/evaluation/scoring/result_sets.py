"""Compares result sets, ignoring column names, column order, row order and extra columns.

Cell values are JSON data, as `ResultTable.to_dict` returns them.
"""

import json
import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, time
from fractions import Fraction
from itertools import chain
from typing import Any

from art.batch.rows import format_cell
from art.core.serialization import text_of
from art.core.table import ResultTable
from art.core.tokenization import PLAIN_NUMBER

_RELATIVE_TOLERANCE = Fraction(1, 10**7)
"""Covers the rounding error of single-precision floats. Two integers are always compared exactly."""
_NUMERIC_TEXT = re.compile(rf"-?{PLAIN_NUMBER}")
_TIMESTAMP_PREFIX = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:")

_Column = tuple[Hashable, ...]


def is_correct_table(table: ResultTable, answer: str, expected: ResultTable) -> bool:
    """If `expected` is a single value and `answer` is one cell of `table`, compare that cell and not all of `table`."""
    if len(expected.rows) == 1 and len(expected.columns) == 1:
        for value in chain.from_iterable(table.rows):
            if _normalize_cell(value) == _normalize_cell(answer):
                return matches_result_set(ResultTable(["answer"], [[value]]), expected)
    return matches_result_set(table, expected)


def matches_result_set(actual: ResultTable, expected: ResultTable) -> bool:
    """Whether some columns of `actual` contain the rows of `expected`, each the same number of times."""
    if len(actual.rows) != len(expected.rows):
        return False
    expected_columns = _normalize_columns(expected)
    actual_columns = _normalize_columns(actual)
    candidates = []
    for index, column in enumerate(expected_columns):
        rounder = _NumberRounder(column)
        expected_columns[index] = rounder.round_column(column)
        value_counts = Counter(expected_columns[index])
        rounded_columns = dict(enumerate(map(rounder.round_column, actual_columns)))
        candidates.append({key: values for key, values in rounded_columns.items() if Counter(values) == value_counts})
    return _can_assign_columns(expected_columns, candidates, assigned={})


def _can_assign_columns(
    expected_columns: Sequence[_Column], candidates: Sequence[dict[int, _Column]], assigned: dict[int, _Column]
) -> bool:
    """Extend `assigned` with a distinct candidate for each expected column. Keys are indexes of actual columns."""
    assigned_count = len(assigned)
    if Counter(zip(*assigned.values(), strict=True)) != Counter(zip(*expected_columns[:assigned_count], strict=True)):
        return False
    if assigned_count == len(expected_columns):
        return True
    # Identical columns are interchangeable, so only one of them is tried.
    available = {column: index for index, column in candidates[assigned_count].items() if index not in assigned}
    return any(
        _can_assign_columns(expected_columns, candidates, assigned | {index: column})
        for column, index in available.items()
    )


class _NumberRounder:
    """Replaces numbers that are within the tolerance of an expected number, so that columns can be hashed."""

    def __init__(self, expected_values: Iterable[Hashable]) -> None:
        self._representatives: list[Fraction] = []
        for number in sorted({value for value in expected_values if isinstance(value, Fraction)}):
            if not self._representatives or not _is_close(number, self._representatives[-1]):
                self._representatives.append(number)

    def round_column(self, column: _Column) -> _Column:
        return tuple(self._round_number(value) if isinstance(value, Fraction) else value for value in column)

    def _round_number(self, number: Fraction) -> Fraction:
        index = bisect_left(self._representatives, number)
        neighbours = self._representatives[max(index - 1, 0) : index + 1]
        close_neighbours = [neighbour for neighbour in neighbours if _is_close(number, neighbour)]
        return min(close_neighbours, key=lambda neighbour: abs(neighbour - number), default=number)


def _is_close(left: Fraction, right: Fraction) -> bool:
    if left.is_integer() and right.is_integer():
        return left == right
    return abs(left - right) <= _RELATIVE_TOLERANCE * abs(right)


def _normalize_columns(table: ResultTable) -> list[_Column]:
    return [tuple(map(_normalize_cell, column)) for column in zip(*table.rows, strict=True)]


def _normalize_cell(value: Any) -> Hashable:
    """Return None, a Fraction or a string, so that a cast in a query does not affect equality."""
    if value is None:
        return None
    is_numeric_text = isinstance(value, str) and _NUMERIC_TEXT.fullmatch(value)
    if is_numeric_text or isinstance(value, int | float):
        with suppress(ValueError, OverflowError):  # NaN and infinity are compared as text.
            return Fraction(value)
    if isinstance(value, str) and _TIMESTAMP_PREFIX.match(value):
        with suppress(ValueError, OverflowError):
            return _format_timestamp(datetime.fromisoformat(value))
    return text_of(value)


def _format_timestamp(timestamp: datetime) -> str:
    """Format midnight as a date, and any other time in UTC if it has an offset."""
    if timestamp.time() == time():
        return timestamp.date().isoformat()
    return (timestamp.astimezone(UTC) if timestamp.tzinfo else timestamp).isoformat()


def format_table(table: ResultTable) -> str:
    """Format the rows of `table`: one column as a comma-separated list, and several with one line for each row."""
    lines = [" | ".join("NULL" if value is None else format_cell(value) for value in row) for row in table.rows]
    return (", " if len(table.columns) == 1 else "\n").join(lines) if lines else "No rows"


def parse_json_table(answer: str) -> ResultTable | None:
    """Parse a JSON object, or a JSON list of objects, lists or scalars. Return None for any other text."""
    try:
        data = json.loads(answer)
    except ValueError, RecursionError:
        return None
    if not isinstance(data, list | dict):
        return None
    rows = [_list_cells(item) for item in (data if isinstance(data, list) else [data])]
    column_count = len(rows[0]) if rows else 0
    if any(len(row) != column_count for row in rows):
        return None
    return ResultTable([str(index) for index in range(column_count)], rows)


def _list_cells(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return list(item.values())
    return item if isinstance(item, list) else [item]
