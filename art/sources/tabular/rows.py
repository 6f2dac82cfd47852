"""The row types that the CSV and Excel readers share."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

SAMPLE_ROW_COUNT = 50
"""The number of leading rows that are used to detect the separator and the header."""


class SheetRow(NamedTuple):
    line: int
    cells: list[Any]
    problem: str | None = None
    """Why the row is invalid, worded to follow "line N"."""


class RowBlock(NamedTuple):
    """Valid rows of equal width on consecutive lines, starting at `line`. Blocks halve a long file's loading time."""

    line: int
    rows: list[list[str]]


def flatten_blocks(parts: Iterable[SheetRow | RowBlock]) -> Iterator[SheetRow]:
    for part in parts:
        if isinstance(part, RowBlock):
            yield from (SheetRow(line, cells) for line, cells in enumerate(part.rows, part.line))
        else:
            yield part


def count_filled_cells(cells: Sequence[Any]) -> int:
    return len(cells) - cells.count("")


class RowStream:
    """An iterator of rows and blocks that supports lookahead through `push_back`."""

    def __init__(self, parts: Iterator[SheetRow | RowBlock]) -> None:
        self._parts = parts
        self._buffer: deque[SheetRow] = deque()

    def __iter__(self) -> RowStream:
        return self

    def __next__(self) -> SheetRow | RowBlock:
        return self._buffer.popleft() if self._buffer else next(self._parts)

    def push_back(self, parts: Iterable[SheetRow | RowBlock]) -> None:
        """Make the rows of `parts` the next items, one row at a time."""
        self._buffer.extendleft(reversed(list(flatten_blocks(parts))))

    def take_rows(self, count: int) -> list[SheetRow]:
        rows: list[SheetRow] = []
        while len(rows) < count and (part := next(self, None)):
            if isinstance(part, RowBlock):
                self.push_back([part])
            else:
                rows.append(part)
        return rows
