"""A compact in-memory column of text cells."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, compress, islice

CHUNK_SIZE = 1024
CELL_SEPARATOR = "\0"
MAX_COLUMNS = 5000
_SHAPE_TRANSLATION = str.maketrans("23456789", "1" * 8)


class ColumnBuffer:
    """Stores one string per `CHUNK_SIZE` rows, which needs a tenth of a list's memory and allows bulk searches."""

    def __init__(self, cells: Iterable[str] = ()) -> None:
        remaining_cells = iter(cells)
        chunks = iter(lambda: list(islice(remaining_cells, CHUNK_SIZE)), [])
        self.chunks = [CELL_SEPARATOR.join(chunk) for chunk in chunks]
        self._cached_chunk_index = -1
        self._cached_cells: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(chunk.split(CELL_SEPARATOR) for chunk in self.chunks)

    def __getitem__(self, row: int) -> str:
        chunk_index, offset = divmod(row, CHUNK_SIZE)
        if self._cached_chunk_index != chunk_index:
            self._cached_chunk_index = chunk_index
            self._cached_cells = self.chunks[chunk_index].split(CELL_SEPARATOR)
        return self._cached_cells[offset]

    def map_chunks(self, function: Callable[[str], str]) -> ColumnBuffer:
        """Apply `function` to whole chunks. It must preserve each `CELL_SEPARATOR`."""
        column = ColumnBuffer()
        column.chunks = list(map(function, self.chunks))
        return column

    def replace_values(self, replacements: Mapping[str, str]) -> ColumnBuffer:
        return ColumnBuffer(map(replacements.get, self, self, strict=True)) if replacements else self

    def select_rows(self, mask: Iterable[object]) -> ColumnBuffer:
        return ColumnBuffer(compress(self, mask))

    @cached_property
    def shape_column(self) -> ColumnBuffer:
        """The `get_shape` of each cell."""
        return self.map_chunks(get_shape)

    @cached_property
    def shapes(self) -> set[str]:
        return set(self.shape_column)

    def sample_values(self, size: int = 200) -> list[str]:
        """Return up to `size` distinct non-empty values from each of the start, the middle and the end."""
        chunks = self.chunks[:: max(1, len(self.chunks) // 2)]
        samples = (islice(dict.fromkeys(chunk.split(CELL_SEPARATOR)), size) for chunk in chunks)
        return list(filter(None, dict.fromkeys(chain.from_iterable(samples))))


def transpose_rows(rows: Iterable[Sequence[str]], width: int) -> list[ColumnBuffer]:
    if width > MAX_COLUMNS:
        raise ValueError(f"it has more than the limit of {MAX_COLUMNS:,} columns")
    columns = [ColumnBuffer() for _ in range(width)]
    remaining_rows = iter(rows)
    while chunk := list(islice(remaining_rows, CHUNK_SIZE)):
        for column, cells in zip(columns, zip(*chunk, strict=True), strict=True):
            column.chunks.append(CELL_SEPARATOR.join(cells))
    return columns


def get_shape(text: str) -> str:
    """Replace each digit except 0 with 1. A million numbers have few shapes, and a shape determines their parsing."""
    return text.translate(_SHAPE_TRANSLATION)


def normalize_text(text: str) -> str:
    """Compose accents and replace no-break spaces, so that a query's string literals match."""
    return unicodedata.normalize("NFC", text).replace("\u00a0", " ")
