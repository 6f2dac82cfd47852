"""The tables in a CSV file or a workbook: each one's header and data rows."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

from art.core.serialization import text_of
from art.sources.encoding import open_text
from art.sources.tabular.csv import read_csv_parts
from art.sources.tabular.excel import UNSAVED, SheetLayout, Workbook, open_workbook
from art.sources.tabular.header_detection import (
    TableStart,
    combine_header_rows,
    detect_table_start,
    find_header_index,
    is_numeric_cell,
)
from art.sources.tabular.rows import SAMPLE_ROW_COUNT, RowBlock, RowStream, SheetRow, count_filled_cells, flatten_blocks

IsHeader = Callable[[Sequence[Any]], bool]

CSV_SUFFIXES = (".csv", ".tsv")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")

_MAX_TITLE_ROWS = 5


class Sheet:
    """The table in a CSV file or a worksheet. Reading raises a ValueError with a line number if it cannot continue.

    with open_sheets(Path("orders.xlsx")) as sheets:
        records = [dict(zip(sheets[0].header, row.cells)) for row in sheets[0].rows()]
    """

    UNSAVED = UNSAVED
    """The cell value for a formula that has no saved result."""

    def __init__(self, name: str, separator: str, stream: RowStream, is_header: IsHeader, layout: SheetLayout) -> None:
        self.name = name
        """Empty for a CSV file."""
        self.separator = separator
        """Empty for a worksheet."""
        self.layout = layout
        self.next_table: Sheet | None = None
        """The table below this one. `iter_parts` sets it."""
        self.possible_table_line: int | None = None
        """The first line that may be the header of another table. `iter_parts` sets it."""
        self._stream = stream
        self._is_header = is_header

    @cached_property
    def _sample(self) -> list[SheetRow]:
        rows = self._stream.take_rows(SAMPLE_ROW_COUNT)
        width = max((index for row in rows for index, cell in enumerate(row.cells, 1) if cell != ""), default=0)
        return [self._resize_row(row, width) for row in rows]

    @cached_property
    def _sample_texts(self) -> list[list[str]]:
        return [list(map(text_of, row.cells)) for row in self._sample]

    @cached_property
    def header_matches(self) -> list[int]:
        """The indexes of the leading rows that `is_header` accepts."""
        return [index for index, cells in enumerate(self._sample_texts) if self._is_header(cells)]

    @cached_property
    def _header_index(self) -> int:
        if self.header_matches:  # A title can equal a column name, but is the only cell in its row.
            wide_rows = (index for index in self.header_matches if count_filled_cells(self._sample_texts[index]) > 1)
            return next(wide_rows, self.header_matches[0])
        follows_blank = [False, *(self.has_blank_line_between(*pair) for pair in pairwise(self._sample))]
        index = find_header_index(self._sample_texts, follows_blank)
        for row in self._sample[: index + 1]:
            if row.problem:  # That line may be the header.
                raise ValueError(f"line {row.line} {row.problem}")
        return index

    @cached_property
    def header(self) -> list[str]:
        """The column names, which may be empty or duplicated. The list is empty if the sheet is."""
        if not self._sample:
            return []
        names = self._sample_texts[self._header_index]
        if self.header_matches or self._header_index == 0:
            return names
        return combine_header_rows(self._sample_texts[self._header_index - 1], names)

    @property
    def header_line(self) -> int:
        return self._sample[self._header_index].line

    @property
    def is_header_ambiguous(self) -> bool:
        """Whether the header has numbers, or a row above it has several cells."""
        rows_above = self._sample_texts[: self._header_index]
        return any(count_filled_cells(cells) > 1 for cells in rows_above) or any(map(is_numeric_cell, self.header))

    @property
    def title(self) -> str:
        """The text of the nearest single-cell row above the header, or an empty string."""
        rows_above = reversed(self._sample_texts[: self._header_index])
        return next(("".join(cells) for cells in rows_above if count_filled_cells(cells) == 1), "")

    def has_blank_line_between(self, first: SheetRow, second: SheetRow | RowBlock) -> bool:
        if second.line == first.line + 1:
            return False
        end_line = first.line + "".join(first.cells).count("\n") if self.separator else first.line
        return any(line not in self.layout.hidden_lines for line in range(end_line + 1, second.line))

    def rows(self) -> Iterator[SheetRow]:
        """Yield all rows below the header. The rows can be iterated only once."""
        return flatten_blocks(self.iter_parts(stop_at_next_table=False))

    def iter_parts(self, *, stop_at_next_table: bool) -> Iterator[SheetRow | RowBlock]:
        """Like `rows`, but valid rows may be grouped in blocks that are as wide as the header."""
        if not self.header:
            return
        self._stream.push_back(self._sample[self._header_index + 1 :])
        # Titles and the header are repeated where files or pages were concatenated.
        heading_rows = [row.cells for row in self._sample[: self._header_index + 1] if row.cells]
        can_split = stop_at_next_table and count_filled_cells(self.header) > 1
        previous_row: SheetRow | None = None
        titles: list[SheetRow] = []  # Single-cell rows, buffered because a header may follow them.
        for part in self._stream:
            if isinstance(part, RowBlock):
                is_continuation = previous_row and part.line == previous_row.line + 1
                has_heading = any(map(part.rows.__contains__, heading_rows))
                if is_continuation and len(part.rows[0]) == len(self.header) and not has_heading:
                    previous_row = SheetRow(part.line + len(part.rows) - 1, part.rows[-1])
                    yield part
                else:
                    self._stream.push_back([part])
                continue
            row = self._resize_row(part, len(self.header))
            if can_split and previous_row and count_filled_cells(row.cells) == 1 and len(titles) < _MAX_TITLE_ROWS:
                titles.append(row)
                continue
            if can_split and previous_row and self._start_next_table(row, previous_row, titles, heading_rows):
                yield from (self._validate_row(title) for title in titles)
                return
            for pending_row in (*titles, row):
                if pending_row.cells not in heading_rows:
                    yield self._validate_row(pending_row)
            titles.clear()
            previous_row = row
        yield from (self._validate_row(row) for row in titles if row.cells not in heading_rows)

    def _start_next_table(
        self, row: SheetRow, previous_row: SheetRow, titles: list[SheetRow], heading_rows: list[list[Any]]
    ) -> bool:
        """If `row` is another table's header, set `next_table`, move its titles out of `titles` and return True."""
        gaps = [self.has_blank_line_between(*pair) for pair in pairwise([previous_row, *titles, row])]
        follows_blank = any(gaps)
        if not follows_blank and not titles:
            return False
        # Single-cell rows directly below the data belong to this table.
        title_start = gaps.index(True) if follows_blank else len(titles) - 1
        is_heading = row.cells in heading_rows
        start = detect_table_start(
            self.header if is_heading else list(map(text_of, row.cells)),
            header=self.header,
            previous_cells=list(map(text_of, previous_row.cells)),
            has_title=any(title.cells not in heading_rows for title in titles[title_start:]),
            follows_blank=follows_blank,
        )
        if start is TableStart.YES and not follows_blank and not self.title:  # The title may be a row of data.
            start = TableStart.POSSIBLE
        is_page_break = is_heading and any(title.cells in heading_rows for title in titles)
        if start is TableStart.POSSIBLE and not is_page_break:
            self.possible_table_line = self.possible_table_line or row.line
        if start is not TableStart.YES:
            return False
        self._stream.push_back([*titles[title_start:], row])
        del titles[title_start:]
        self.next_table = Sheet(self.name, self.separator, self._stream, self._is_header, self.layout)
        return True

    def _resize_row(self, row: SheetRow, width: int) -> SheetRow:
        """Pad or trim a worksheet's row to `width`, unless it has values beyond that."""
        if self.separator or count_filled_cells(row.cells[width:]):
            return row
        return row._replace(cells=row.cells[:width] + [""] * (width - len(row.cells)))

    def _validate_row(self, row: SheetRow) -> SheetRow:
        width = len(self.header)
        if not count_filled_cells(row.cells[width:]):
            return row
        advice = f"Quote values that contain {self.separator!r}" if self.separator else "Name the last column"
        return row._replace(problem=f"has {len(row.cells)} fields and the header has {width}. {advice}")


@contextmanager
def open_sheets(
    path: Path, encoding: str = "utf-8", is_header: IsHeader = lambda cells: False, *, as_text: bool = False
) -> Iterator[list[Sheet]]:
    """Open the table of a CSV file, or every visible sheet of a workbook. Raise OSError, or ValueError with the cause.

    `is_header` identifies the header row; if it accepts none, the header is detected from the layout. `as_text`
    converts a workbook's numbers and dates to text. Hidden rows and columns are skipped.
    """
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        with open_workbook(path, as_text=as_text) as workbook:
            names = [name for name, is_hidden in workbook.is_hidden_by_sheet.items() if not is_hidden]
            if not names:
                raise ValueError("it has no visible worksheet")
            yield [open_worksheet(workbook, name, is_header) for name in names]
    else:
        with open_text(path, encoding) as file:
            separator, parts = read_csv_parts(file, is_header)
            yield [Sheet("", separator, RowStream(parts), is_header, SheetLayout())]


def open_worksheet(
    workbook: Workbook,
    name: str,
    is_header: IsHeader = lambda cells: False,
    *,
    hidden_rows: bool = False,
    hidden_columns: bool = False,
) -> Sheet:
    """Open the worksheet `name`. The keywords include hidden content."""
    layout = SheetLayout()
    rows = workbook.iter_rows(name, layout, hidden_rows=hidden_rows, hidden_columns=hidden_columns)
    return Sheet(name, "", RowStream(rows), is_header, layout)
