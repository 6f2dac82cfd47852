"""A PDF page's lines as text, with tables as `| rows |` in which an empty cell keeps its position.

Lines stay in drawing order, which keeps the columns of a multi-column page apart. Distances are multiples of the font
size.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from art.sources.documents.bidi import has_right_to_left_text
from art.sources.documents.pdf_lines import Fragment, RuleIndex
from art.sources.documents.segmentation import format_table_row

_MAX_LINE_PITCH = 1.5
_MAX_ROW_GAP = 2.5
_MIN_WRAPPED_LINE_WIDTH = 8
_MAX_SEPARATE_CELL_WORDS = 3
_MAX_ROW_LOOKBACK = 300
_LIST_MARKER_OR_LABEL = re.compile(r"[^\w\s]|\(?\w{1,4}[.)]|\d+(?:\.\d+)+\.?|.*:")

type _Interval = tuple[float, float]


@dataclass
class _Block:
    """A table cell or a paragraph: fragments that wrap from one line to the next."""

    fragments: list[Fragment]
    left: float
    right: float

    @property
    def text(self) -> str:
        return " ".join(fragment.text for fragment in self.fragments)

    @property
    def top(self) -> float:
        return self.fragments[0].baseline + 0.7 * self.fragments[0].font_size

    @property
    def bottom(self) -> float:
        return self.fragments[-1].baseline

    def add_fragment(self, fragment: Fragment) -> None:
        self.fragments.append(fragment)
        self.left = min(self.left, fragment.left)
        self.right = max(self.right, fragment.right)


type _Row = list[_Block]


def format_page(lines: Sequence[Sequence[Fragment]], rules: RuleIndex) -> str:
    rows = _group_into_rows(_group_into_blocks(lines, rules))
    parts = []
    for run in _group_into_tables(rows):
        if len(run) > 1:
            parts.append(f"\n{_format_table(run)}\n")
        elif all(len(block.fragments) == 1 for block in run[0]):
            is_right_to_left = has_right_to_left_text(max((block.text for block in run[0]), key=len))
            blocks = sorted(run[0], key=lambda block: block.left, reverse=is_right_to_left)
            parts.append(" ".join(block.text for block in blocks))
        else:
            parts += [fragment.text for block in run[0] for fragment in block.fragments]
    return "\n".join(parts)


def _group_into_blocks(lines: Sequence[Sequence[Fragment]], rules: RuleIndex) -> list[_Block]:
    blocks: list[_Block] = []
    for line in lines:
        if blocks and len(line) == 1 and _is_wrapped(blocks[-1].fragments[-1], line[0], rules):
            blocks[-1].add_fragment(line[0])
        else:
            blocks += [_Block([fragment], fragment.left, fragment.right) for fragment in line]
    return blocks


def _is_wrapped(upper: Fragment, lower: Fragment, rules: RuleIndex) -> bool:
    """Return whether `lower` continues the text of `upper`."""
    is_below = 0 < upper.baseline - lower.baseline <= _MAX_LINE_PITCH * upper.font_size
    if not is_below or _measure_overlap((upper.left, upper.right), (lower.left, lower.right)) <= 0:
        return False
    if rules.find_horizontal_rules(lower.baseline + 0.6 * lower.font_size, upper.baseline, max(upper.left, lower.left)):
        return False
    is_in_bordered_cell = rules.has_vertical_rule(upper.left - upper.font_size, upper.left, upper.baseline)
    is_wide = upper.right - upper.left >= _MIN_WRAPPED_LINE_WIDTH * upper.font_size
    return is_wide or (_has_letters(lower.text) and (is_in_bordered_cell or not lower.text[0].isupper()))


def _group_into_rows(blocks: Sequence[_Block]) -> list[_Row]:
    rows: list[_Row] = []
    for block in blocks:
        if rows and _is_beside(block, rows[-1]):
            rows[-1].append(block)
        elif row := _find_earlier_row(block, rows):
            row.append(block)
        else:
            rows.append([block])
    return rows


def _is_beside(block: _Block, row: _Row) -> bool:
    is_level = any(_measure_overlap((block.bottom, block.top), (cell.bottom, cell.top)) > 0 for cell in row)
    return is_level and all(cell.right <= block.left or block.right <= cell.left for cell in row)


def _find_earlier_row(block: _Block, rows: Sequence[_Row]) -> _Row | None:
    """Return the row of a short value that is drawn later than its label, as in a table drawn column by column."""
    if len(block.fragments) > 1 or len(block.text.split()) > _MAX_SEPARATE_CELL_WORDS:
        return None
    for row in rows[-_MAX_ROW_LOOKBACK:]:
        shares_baseline = abs(row[0].bottom - block.bottom) < 0.2 * block.fragments[0].font_size
        if shares_baseline and all(len(cell.fragments) == 1 and cell.right <= block.left for cell in row):
            return row
    return None


def _group_into_tables(rows: Sequence[_Row]) -> Iterator[list[_Row]]:
    """Yield each table as its rows, and each other row alone."""
    table: list[_Row] = []
    for index, row in enumerate(rows):
        next_row = rows[index + 1] if index + 1 < len(rows) else []
        if table and _is_directly_below(row, table[-1]) and _can_continue_table(row, table[0], next_row):
            table.append(row)
            continue
        if table:
            yield table
        table = [row] if _has_cells(row) else []
        if not table:
            yield [row]
    if table:
        yield table


def _has_cells(row: _Row) -> bool:
    """A list item after its marker, or a value after its label, is not a table row."""
    first_block = min(row, key=lambda block: block.left)
    return len(row) > 2 or (len(row) == 2 and not _LIST_MARKER_OR_LABEL.fullmatch(first_block.text))


def _can_continue_table(row: _Row, header: _Row, next_row: _Row) -> bool:
    """A row with one cell continues a table if it is a number, or if a row of data follows it."""
    if len(row) > 1:
        is_multi_column_prose = len(row) != len(header) and all(len(cell.fragments) > 2 for cell in row)
        return not is_multi_column_prose
    if len(row[0].fragments) > 1:
        return False
    is_followed_by_data = len(next_row) > 1 and not all(_has_letters(cell.text) for cell in next_row)
    return not _has_letters(row[0].text) or (is_followed_by_data and _is_directly_below(next_row, row))


def _is_directly_below(row: _Row, upper_row: _Row) -> bool:
    gap = min(cell.bottom for cell in upper_row) - max(cell.top for cell in row)
    is_lower = max(cell.top for cell in row) < max(cell.top for cell in upper_row)
    return is_lower and gap <= _MAX_ROW_GAP * row[0].fragments[0].font_size


def _format_table(rows: Sequence[_Row]) -> str:
    rows = [sorted(row, key=lambda cell: cell.left) for row in rows]
    columns = _find_columns(rows)
    lines = []
    for row in rows:
        texts: list[list[str]] = [[] for _ in columns]
        for cell in row:
            texts[_find_column_index(cell, columns)].append(cell.text)
        lines.append(format_table_row(map(" ".join, texts)))
    return "\n".join(lines)


def _find_columns(rows: Sequence[_Row]) -> list[_Interval]:
    """Return the horizontal extent of each column, from left to right."""
    cell_count = max(map(len, rows))
    fullest_rows = [row for row in rows if len(row) == cell_count]
    columns = [
        (min(cell.left for cell in cells), max(cell.right for cell in cells))
        for cells in zip(*fullest_rows, strict=True)
    ]
    if any(previous[1] > column[0] for previous, column in pairwise(columns)):  # Those rows have empty cells too.
        columns = _merge_intervals([(cell.left, cell.right) for row in fullest_rows for cell in row])
    for row in rows:
        indexes = [_find_column_index(cell, columns) for cell in row]
        for cell, index in zip(row, indexes, strict=True):
            interval = (cell.left, cell.right)
            is_unaligned = all(_measure_overlap(interval, column) <= 0 for column in columns)
            if is_unaligned and (indexes.count(index) > 1 or (len(row) > 1 and cell.right <= columns[0][0])):
                columns = sorted([*columns, interval])
    return columns


def _merge_intervals(intervals: Sequence[_Interval]) -> list[_Interval]:
    merged: list[_Interval] = []
    for start, end in sorted(intervals):
        if merged and start <= merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], end))
        else:
            merged.append((start, end))
    return merged


def _find_column_index(cell: _Block, columns: Sequence[_Interval]) -> int:
    """Return the column that overlaps `cell` most, or else the nearest.

    A number between two columns is right-aligned under the left one's header.
    """
    overlaps = [_measure_overlap((cell.left, cell.right), column) for column in columns]
    if max(overlaps) <= 0 and not _has_letters(cell.text):
        return max((index for index, column in enumerate(columns) if column[0] < cell.left), default=0)
    return overlaps.index(max(overlaps))


def _measure_overlap(first: _Interval, second: _Interval) -> float:
    """Return the length of the intersection, or the negative length of the gap."""
    return min(first[1], second[1]) - max(first[0], second[0])


def _has_letters(text: str) -> bool:
    return any(map(str.isalpha, text))
