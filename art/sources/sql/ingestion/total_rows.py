"""Detects total rows, which a query would count twice.

A total row equals the sum of a group of rows, but data can do so by chance, as 10, 20 and 30 do. A row is therefore
classified as a total only if its label or the table's structure confirms the arithmetic.
"""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from enum import Enum
from itertools import accumulate
from typing import NamedTuple

from art.sources.sql.ingestion.column_buffer import CELL_SEPARATOR, CHUNK_SIZE, ColumnBuffer
from art.sources.sql.ingestion.interpretation import TypedColumn

_TOTAL_WORD = re.compile(
    r"\b(?:(?:sub)?tot(?:aal|al[es]?|alt|aux)|sum(?:a|ma|me)?|somm[ae]|soma|overall|average|avg|mean|razem|celkem|toplam"
    r"|(?:gesamt|zwischen|end)(?:summe|ergebnis)?|insgesamt|ergebnis|yhteensä|összesen|jumlah|итого?|всего)\b"
    r"|[合总總小][计計]|[汇彙][总總]|集計|[합소총]계"
)
_AVERAGE_LABEL = re.compile(r"(?:average|avg|mean)\W*", re.IGNORECASE)
_LONG_TABLE_ROW_COUNT = 20_000
_MAX_FAILED_CANDIDATES = 200
_MAX_GROUPS = 500
_ROUNDING_TOLERANCE = 0.002
# Thresholds on the odds against a sum that matches by chance.
_SUSPICIOUS_ODDS = 10
_LIKELY_ODDS = 20
_CONCLUSIVE_ODDS = 1000


class RowClass(Enum):
    """The values are predicates for warnings."""

    TOTAL = "is left out as a row of totals"
    AMBIGUOUS = "may be a row of totals"
    COINCIDENCE = "is kept as data, although it could be a row of totals"


class _GroupStart(NamedTuple):
    position: int
    data_row_count: int
    """The number of data rows before `position`."""
    sums: list[float]
    """The sum of those rows for each numeric column."""


def find_total_rows(columns: Sequence[TypedColumn], headings: Sequence[str], row_count: int) -> dict[int, RowClass]:
    """Classify the rows that are, or may be, totals of the rows above or below them."""
    numeric_columns = [
        column.interpretation.cells for column in columns if column.interpretation and _is_numeric(column)
    ]
    if row_count < 2 or not any(
        re.search(r"\d", column.cells[row]) for column in columns for row in (0, row_count - 1)
    ):
        return {}
    if row_count > _LONG_TABLE_ROW_COUNT and not _may_have_outer_total(columns, numeric_columns, row_count - 1):
        return {}
    numbers = [array("d", _parse_floats(column.chunks)) for column in numeric_columns]
    labels = _RowLabels(columns, headings, row_count)
    trailing_totals = _TotalSearch(numbers, labels, range(row_count)).classify_rows()
    if RowClass.TOTAL in trailing_totals.values() or not (labels.total_word_rows or 0 in labels.unlabelled_rows):
        return trailing_totals
    reversed_search = _TotalSearch([column[::-1] for column in numbers], labels, range(row_count - 1, -1, -1))
    leading_totals = {
        row: row_class
        for row, row_class in reversed_search.classify_rows().items()
        if row in labels.total_word_rows or row in labels.unlabelled_rows
    }
    if RowClass.TOTAL in leading_totals.values():
        return trailing_totals | leading_totals
    return leading_totals | trailing_totals


def _is_numeric(column: TypedColumn) -> bool:
    return bool(column.interpretation and column.interpretation.is_numeric)


def _may_have_outer_total(
    columns: Sequence[TypedColumn], numeric_columns: Sequence[ColumnBuffer], last_row: int
) -> bool:
    """Check the first and last chunks only. A table with totals starts or ends with one."""
    text_columns = [column.cells for column in columns if column.sql_type == "TEXT"]
    outer_chunks = (chunk for column in text_columns for chunk in (column.chunks[0], *column.chunks[-2:]))
    if any(_TOTAL_WORD.search(chunk.lower()) for chunk in outer_chunks):
        return True
    if not all(column.cells[last_row] for column in columns[:2]):
        return True
    tails = (list(map(abs, _parse_floats(column.chunks[-2:]))) for column in numeric_columns)
    return any(tail[-1] > 2 * max(tail[:-1]) for tail in tails)


def _parse_floats(chunks: Sequence[str]) -> Iterator[float]:
    """Yield each cell as a number, or 0 if it is empty or invalid."""
    for chunk in chunks:
        cells = chunk.split(CELL_SEPARATOR)
        try:
            numbers = list(map(float, cells))
        except ValueError:
            numbers = [float(cell) if re.fullmatch(r"-?\d*\.?\d+", cell) else 0 for cell in cells]
        yield from numbers


def _find_empty_cells(column: ColumnBuffer) -> set[int]:
    rows = set()
    for index, chunk in enumerate(column.chunks):
        cells = chunk.split(CELL_SEPARATOR)
        if "" in cells:
            rows |= {row for row, cell in enumerate(cells, index * CHUNK_SIZE) if not cell}
    return rows


def _find_total_words(column: ColumnBuffer) -> set[int]:
    rows = set()
    for index, chunk in enumerate(column.chunks):
        cells = chunk.lower().split(CELL_SEPARATOR)
        if _TOTAL_WORD.search(CELL_SEPARATOR.join(set(cells))):
            rows |= {row for row, cell in enumerate(cells, index * CHUNK_SIZE) if _TOTAL_WORD.search(cell)}
    return rows


class _RowLabels:
    """The evidence in a row's non-numeric cells."""

    def __init__(self, columns: Sequence[TypedColumn], headings: Sequence[str], row_count: int) -> None:
        self._label_columns = [column.cells for column in columns if not _is_numeric(column)]
        self._text_columns = [column.cells for column in columns if column.sql_type == "TEXT"]
        self._heading_words = set(re.findall(r"[^\W_]+", " ".join(headings).lower()))
        self.total_word_rows = {row for column in self._text_columns for row in _find_total_words(column)}
        first_column = columns[0]
        self.unlabelled_rows = _find_empty_cells(first_column.cells)
        """The rows with no label, or with only a word in a first column of ids or dates."""
        if first_column.interpretation and first_column.interpretation.invalid_row is not None:
            self.unlabelled_rows |= {row for row, cell in enumerate(first_column.cells) if cell[:1].isalpha()}
        self.incomplete_rows: set[int] = set()
        """The rows with an empty cell in a label column that is mostly filled."""
        for column in self._label_columns:
            empty_rows = _find_empty_cells(column)
            if column is not first_column.cells:
                self.unlabelled_rows &= empty_rows
            if len(empty_rows) * 2 <= row_count:
                self.incomplete_rows |= empty_rows
        self.incomplete_rows |= self.unlabelled_rows

    def has_total_label(self, row: int, previous_row: int) -> bool:
        """Return whether `row` has a word such as "total" and no other description, such as a film's director."""
        if row not in self.total_word_rows:
            return False
        texts = [column[row].lower() for column in self._text_columns if column[row] != column[previous_row]]
        has_description = any(text[:1].isalpha() and not _TOTAL_WORD.search(text) for text in texts)
        return not has_description or any(
            _TOTAL_WORD.fullmatch(text.removeprefix("grand ").rstrip(":")) for text in texts
        )

    def may_be_proper_name(self, row: int, previous_row: int) -> bool:
        """Return whether the label has an unrelated capitalized word or small number, as `Total Recall` does."""
        previous_text = " ".join(column[previous_row] for column in self._text_columns).lower()
        known_words = {"grand", "sub", *self._heading_words, *re.findall(r"[^\W_]+", previous_text)}
        labels = [column[row] for column in self._text_columns if _TOTAL_WORD.search(column[row].lower())]
        label_words = re.findall(r"[^\W_]+", " ".join(labels))
        words = [word.lower() for word in label_words if word.istitle() or re.fullmatch(r"\d{1,3}", word)]
        return any(word not in known_words and not _TOTAL_WORD.search(word) for word in words)

    def has_average_label(self, row: int) -> bool:
        return any(_AVERAGE_LABEL.fullmatch(column[row]) for column in self._text_columns)

    def has_extended_label(self, row: int, previous_row: int) -> bool:
        """Return whether a label contains the previous row's label, as `North Total` contains `North`."""
        pairs = ((column[row], column[previous_row]) for column in self._label_columns)
        return any(f" {previous} " in f" {label} " and previous not in ("", label) for label, previous in pairs)


class _TotalSearch:
    """One pass in which each total follows its group. `row_order` maps positions in that pass to row indexes."""

    def __init__(self, numbers: Sequence[array[float]], labels: _RowLabels, row_order: range) -> None:
        self._numbers = numbers
        self._labels = labels
        self._row_order = row_order
        self._prefix_sums = [array("d", accumulate(column, initial=0)) for column in numbers]
        self._group_starts = [_GroupStart(0, 0, [0.0] * len(numbers))]
        self._labelled_matches: list[int] = []
        """The rows whose sum matches and whose label suggests a total."""

    def classify_rows(self) -> dict[int, RowClass]:
        labels = self._labels
        last_position = len(self._row_order) - 1
        row_classes = {}
        # A kind of label that data rows also have is weak evidence.
        failure_counts: Counter[tuple[bool, bool]] = Counter()
        candidates = {*map(self._row_order.index, labels.total_word_rows | labels.incomplete_rows), last_position}
        for position in sorted(candidates - {0}):
            row = self._row_order[position]
            is_unlabelled = row in labels.unlabelled_rows
            label_kind = (row in labels.total_word_rows, is_unlabelled)
            if failure_counts[label_kind] >= _MAX_FAILED_CANDIDATES and position != last_position:
                continue
            row_class = self._classify_row(position, is_unlabelled=is_unlabelled and not failure_counts[label_kind])
            if row_class:
                row_classes[row] = row_class
            if row_class in (None, RowClass.COINCIDENCE):
                failure_counts[label_kind] += 1
        # Weak matches confirm each other if there are several, and every group has one, including the last.
        if len(self._labelled_matches) > 1 and self._labelled_matches[-1] == self._row_order[-1]:
            row_classes |= dict.fromkeys(self._labelled_matches, RowClass.TOTAL)
        return row_classes

    def _classify_row(self, position: int, is_unlabelled: bool) -> RowClass | None:
        row = self._row_order[position]
        current_group = self._group_starts[-1]
        sums = [
            base + prefix_sums[position] - prefix_sums[current_group.position]
            for base, prefix_sums in zip(current_group.sums, self._prefix_sums, strict=True)
        ]
        next_group = _GroupStart(position + 1, current_group.data_row_count + position - current_group.position, sums)
        has_total_label = self._labels.has_total_label(row, self._row_order[position - 1])
        row_class = None
        group_index = len(self._group_starts) - 1
        for start_index in (*range(group_index, max(group_index - _MAX_GROUPS, 0), -1), 0):
            start = self._group_starts[start_index]
            if odds := self._compute_odds(position, start, next_group, has_total_label):
                group_index = start_index
                group_size = next_group.data_row_count - start.data_row_count
                row_class = self._classify_match(position, odds, group_size, has_total_label, is_unlabelled)
                break
        if not row_class and has_total_label:
            row_class = self._classify_mismatch(position, current_group)
        if row_class in (RowClass.TOTAL, RowClass.AMBIGUOUS):
            self._group_starts[group_index + 1 :] = [next_group]
        return row_class

    def _classify_match(
        self, position: int, odds: float, group_size: int, has_total_label: bool, is_unlabelled: bool
    ) -> RowClass | None:
        """Classify a row that equals the sum of `group_size` rows."""
        labels = self._labels
        row = self._row_order[position]
        previous_row = self._row_order[position - 1]
        is_last = position + 1 == len(self._row_order)
        is_incomplete = row in labels.incomplete_rows
        has_group = group_size > 1 or bool(self._labelled_matches)
        has_suggestive_label = (
            (is_incomplete and labels.has_extended_label(row, previous_row))
            or (has_total_label and (has_group or is_incomplete or is_last))
            or (is_unlabelled and has_group)
        )
        if not has_suggestive_label:
            if has_group and odds >= _SUSPICIOUS_ODDS:
                return RowClass.AMBIGUOUS
            return RowClass.COINCIDENCE if has_group and is_last else None
        self._labelled_matches.append(row)
        if has_total_label and self._has_explicit_total_label(position) and (is_last or is_incomplete):
            return RowClass.TOTAL
        return RowClass.TOTAL if odds >= (_LIKELY_ODDS if is_last else _CONCLUSIVE_ODDS) else RowClass.AMBIGUOUS

    def _classify_mismatch(self, position: int, group: _GroupStart) -> RowClass | None:
        """Classify a row labelled as a total whose sum does not match. It may be stale, or include filtered rows."""
        is_last = position + 1 == len(self._row_order)
        is_incomplete = self._row_order[position] in self._labels.incomplete_rows
        if not (is_last or is_incomplete):
            return None
        is_largest = [
            column[position] >= max(column[group.position : position], default=0)
            for column in self._numbers
            if column[position]
        ]
        if self._numbers and sum(is_largest) * 2 <= len(is_largest):  # A total is never less than its parts.
            return RowClass.COINCIDENCE
        if is_last and self._has_explicit_total_label(position) and (is_incomplete or self._is_prefix_sum(position)):
            return RowClass.TOTAL
        return RowClass.AMBIGUOUS

    def _has_explicit_total_label(self, position: int) -> bool:
        """Exclude labels that data also has: a proper name, or the rating `Average`."""
        row = self._row_order[position]
        if self._labels.may_be_proper_name(row, self._row_order[position - 1]):
            return False
        return row in self._labels.incomplete_rows or not self._labels.has_average_label(row)

    def _is_prefix_sum(self, position: int) -> bool:
        """Return whether the row sums the first rows, like a formula that was not extended to rows added later."""
        totals = [
            (column[position], prefix_sums)
            for column, prefix_sums in zip(self._numbers, self._prefix_sums, strict=True)
            if column[position]
        ]
        return bool(totals) and any(
            all(math.isclose(total, prefix_sums[end]) for total, prefix_sums in totals) for end in range(2, position)
        )

    def _compute_odds(self, position: int, start: _GroupStart, end: _GroupStart, has_total_label: bool) -> float:
        """Estimate the odds against the row matching the group's sum by chance. Return 0 if it does not match."""
        row = self._row_order[position]
        group_size = end.data_row_count - start.data_row_count
        divisor = max(1, group_size) if has_total_label and self._labels.has_average_label(row) else 1
        tolerance = _ROUNDING_TOLERANCE if has_total_label and group_size > 1 else 1e-9
        expected_totals = [
            (column, (end_sum - start_sum) / divisor)
            for column, start_sum, end_sum in zip(self._numbers, start.sums, end.sums, strict=True)
            if column[position]
        ]
        matches = [
            column for column, total in expected_totals if math.isclose(column[position], total, rel_tol=tolerance)
        ]
        odds = 1.0
        for column in matches:
            recent_values = column[max(start.position, position - 20) : position + 1]
            terms = [round(value * 1e6) for value in recent_values if 0 < abs(value) < 1e18]
            if len(terms) > 2:  # Dividing by the common factor makes 10 + 20 = 30 as likely as 1 + 2 = 3.
                # An average lies among its terms, so more terms do not make a match less likely.
                term_weight = (len(terms) - 2) ** 2 if divisor == 1 else 1
                odds *= max(1, abs(column[position]) * 1e6 / (math.gcd(*terms) or 1)) * term_weight
        # A total row may also contain numbers that are not sums, such as a year or an average price.
        has_label_evidence = group_size > 1 and (has_total_label or row in self._labels.incomplete_rows)
        required_matches = (len(expected_totals) + 1) // 2 if has_label_evidence else len(expected_totals) // 2 + 1
        return odds if matches and (len(matches) >= required_matches or odds >= _CONCLUSIVE_ODDS) else 0
