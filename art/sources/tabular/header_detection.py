"""Finds the header among the first rows of a sheet, and the headers of further tables below it."""

import re
from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from itertools import accumulate, pairwise, zip_longest

from art.sources.tabular.rows import count_filled_cells

Cells = list[str]

_NUMERIC_CELL = re.compile(r"[-−+(]?[$€£¥]?\d[\d.,:/\s-]*(?:[)%$€£¥]|(?<= )[^\W\d]{1,3})?")
_PERIOD = re.compile(r"(?:19|20)\d\d(?:[-/]\d\d){0,2}")
_COLONS = (":", "：")
_MAX_HEADER_CANDIDATES = 10


class TableStart(Enum):
    """Whether a row is the header of another table."""

    NO = auto()
    POSSIBLE = auto()
    YES = auto()


def is_numeric_cell(text: str) -> bool:
    """Return whether `text` looks like a number, an amount, a date or a time."""
    return bool(_NUMERIC_CELL.fullmatch(text))


def is_metadata_row(cells: Cells) -> bool:
    """Return whether the row is a label with at most one value, such as `Exported:, 2024-01-05`."""
    label, *values = filter(None, cells)
    return len(values) < 2 and label.endswith(_COLONS) and not any(value.endswith(_COLONS) for value in values)


def find_header_index(rows: list[Cells], follows_blank: list[bool]) -> int:
    """Return the index of the first row that is as wide as the table. Titles and metadata above it are narrower.

    `follows_blank` says for each row whether a blank line precedes it.
    """
    rows = rows[: _find_first_table_end(rows, follows_blank)]
    width = max((count, width) for width, count in Counter(map(len, rows)).items())[1]
    column_count = len({index for cells in rows for index, cell in enumerate(cells[:width]) if cell})
    filled_counts = list(map(count_filled_cells, rows))
    has_numbers = [any(map(is_numeric_cell, cells)) for cells in rows]

    def is_complete(index: int) -> bool:
        # A data frame that was saved with its index has no name for its first column.
        return bool(rows[index]) and filled_counts[index] >= (column_count if rows[index][0] else column_count - 1)

    candidates = [
        index
        for index, cells in enumerate(rows)
        if (is_complete(index) or filled_counts[index] * 2 > column_count)
        and (column_count == 1 or not is_metadata_row(cells))
    ]
    first_index = candidates[0] if candidates else 0
    # A later row of text with numbers below it is preferred if the rows above it are incomplete or are metadata.
    for index in candidates[1:_MAX_HEADER_CANDIDATES]:
        if has_numbers[index] or not any(has_numbers[index + 1 : index + 2]) or not is_complete(index):
            continue
        preceding = range(first_index, index)
        if not has_numbers[index - 1] and all(filled_counts[above] < filled_counts[index] for above in preceding):
            return index
        is_separated = follows_blank[index] or has_numbers[index - 1]
        if is_separated and all(
            filled_counts[above] <= 2 and not _has_similar_numbers(rows[above], rows[index + 1]) for above in preceding
        ):
            return index
    return first_index + 1 if _has_second_header_row(rows[first_index:]) else first_index


def _find_first_table_end(rows: list[Cells], follows_blank: list[bool]) -> int:
    """Return the end of the first group of rows between blank lines that is a header with numeric data."""
    starts = [index for index in range(1, len(rows)) if follows_blank[index]]
    for start, end in pairwise([0, *starts]):
        group = [cells for cells in rows[start:end] if count_filled_cells(cells) > 1]
        # Two rows of two cells are more often metadata than a table.
        is_large = len(group) > 2 or (len(group) == 2 and min(map(count_filled_cells, group)) > 2)
        if not is_large or any(map(is_metadata_row, group)) or not any(map(is_numeric_cell, group[1])):
            continue
        has_header = all(_PERIOD.fullmatch(cell) or not is_numeric_cell(cell) for cell in group[0])
        if has_header and all(_has_similar_numbers(first, second) for first, second in pairwise(group[1:])):
            return end
    return len(rows)


def _has_second_header_row(rows: list[Cells]) -> bool:
    """Return whether `rows[1]` continues the header `rows[0]`, as `, 2023, 2024` does below `region, Sales, Sales`."""
    if len(rows) < 3 or len(rows[0]) != len(rows[1]) or len(rows[0]) < 2:
        return False
    header, second, *data = rows
    indexes = [index for index in range(1, len(second)) if second[index]]
    groups = [header[index] for index in indexes]
    names = [second[index] for index in indexes if second[index] != header[index]]
    needs_names = "" in groups or len(set(groups)) < len(groups)
    has_no_label = second[0] in ("", header[0]) and all(cells[0] for cells in data[:2] if cells)
    cells_below = [cell for cells in data for index, cell in enumerate(cells) if second[index : index + 1] != [""]]
    if names and all(map(_PERIOD.fullmatch, names)) and not any(map(_PERIOD.fullmatch, cells_below)):
        return needs_names or has_no_label
    if not needs_names or not has_no_label:
        return False
    combined_names = combine_header_rows(header, second)
    names_repeat = len(set(names)) < len(names)
    is_text = not any(map(is_numeric_cell, names)) and any(map(is_numeric_cell, data[0]))
    is_numbering = names == [str(number) for number in range(1, len(names) + 1)] or (names_repeat and len(names) >= 4)
    return len(set(combined_names)) == len(combined_names) and (is_text or is_numbering)


def combine_header_rows(group_row: Cells, names: Cells) -> Cells:
    """Complete empty, duplicate or numeric `names` from the row above, as in `Sales 2024`."""
    if len(group_row) != len(names) or count_filled_cells(group_row) < 2 or is_metadata_row(group_row):
        return names
    name_counts = Counter(names)
    groups: Iterator[str] = accumulate(group_row, lambda group, cell: cell or group)
    combined_names = []
    for name, cell, group in zip(names, group_row, groups, strict=True):
        needs_group = name_counts[name] > 1 or (is_numeric_cell(name) and not names[0])
        combined_names.append(f"{group} {name}".strip() if name and needs_group else name or cell)
    return combined_names


def detect_table_start(
    cells: Cells, *, header: Cells, previous_cells: Cells, has_title: bool, follows_blank: bool
) -> TableStart:
    """Decide whether `cells` is the header of another table. `previous_cells` is the last data row above it."""
    names = [cell.casefold() for cell in cells if cell]
    header_names = [name.casefold() for name in header if name]
    if names == header_names:
        if has_title:
            return TableStart.YES
        return TableStart.POSSIBLE if follows_blank else TableStart.NO
    has_numbers = any(is_numeric_cell(name) and not (has_title and _PERIOD.fullmatch(name)) for name in names)
    if not follows_blank or has_numbers or len(names) < 2 or len(set(names)) < len(names) or is_metadata_row(cells):
        return TableStart.NO
    # In a header, text replaces the numbers of the rows above.
    mismatch_count = sum(
        is_numeric_cell(previous) and bool(_PERIOD.fullmatch(cell) or re.search(r"[^\W\d]{2}", cell))
        for previous, cell in zip(previous_cells, cells, strict=False)
    )
    columns = zip_longest(cells, header, previous_cells, fillvalue="")
    is_wider = any(cell and not (name or previous) for cell, name, previous in columns)
    evidence = [has_title, is_wider, not set(names).isdisjoint(header_names), mismatch_count > 0, mismatch_count > 1]
    if sum(evidence) >= 2:
        return TableStart.YES
    return TableStart.POSSIBLE if mismatch_count or has_title else TableStart.NO


def _has_similar_numbers(first: Cells, second: Cells) -> bool:
    """Return whether, in some column, both rows have numeric cells of the same kind, such as numbers or dates."""
    return any(
        is_numeric_cell(left) and is_numeric_cell(right) and _find_separators(left) == _find_separators(right)
        for left, right in zip(first, second, strict=False)
    )


def _find_separators(text: str) -> list[str]:
    return re.findall(r"\d([-/:])", text)
