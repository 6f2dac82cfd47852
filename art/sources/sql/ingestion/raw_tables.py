"""Extracts the untyped tables of a CSV file or a worksheet, without the notes below them."""

import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, groupby, islice
from typing import NamedTuple

from art.sources.sql.ingestion.column_buffer import ColumnBuffer, normalize_text, transpose_rows
from art.sources.tabular.header_detection import is_metadata_row, is_numeric_cell
from art.sources.tabular.rows import RowBlock, SheetRow, count_filled_cells
from art.sources.tabular.sheet import Sheet

MAX_TABLES_PER_SHEET = 500
_NOTE_PUNCTUATION = re.compile(r"^[*†©#(]|[:：]|\b[a-z]+\b.*[.!]$|。$")


class RawColumn(NamedTuple):
    sheet_index: int
    """The column's index among the visible columns of the sheet."""
    heading: str
    cells: ColumnBuffer


@dataclass
class RawTable:
    title: str
    columns: list[RawColumn]
    lines: array[int]
    """The line number of each row."""
    possible_notes: list[SheetRow] = field(default_factory=list)
    """Single-cell rows after the last blank line, which may be data or notes. They are not in `columns`."""
    possible_table_line: int | None = None
    """The first line that may be the header of another table."""
    warnings: list[str] = field(default_factory=list)

    @property
    def headings(self) -> list[str]:
        return [column.heading for column in self.columns]

    def delete_rows(self, rows: set[int]) -> None:
        mask = bytes(row not in rows for row in range(len(self.lines)))
        self.lines = array("q", compress(self.lines, mask))
        self.columns = [column._replace(cells=column.cells.select_rows(mask)) for column in self.columns]

    def append_rows(self, rows: Sequence[SheetRow]) -> None:
        self.lines.extend(row.line for row in rows)
        self.columns = [
            column._replace(cells=ColumnBuffer(chain(column.cells, [row.cells[column.sheet_index] for row in rows])))
            for column in self.columns
        ]


def extract_raw_tables(first_sheet: Sheet) -> list[RawTable]:
    """Return the tables that are stacked or side by side in `first_sheet`. An empty sheet has none."""
    tables: list[RawTable] = []
    sheet: Sheet | None = first_sheet
    while sheet and sheet.header:
        tables += _split_adjacent_tables(_extract_table(sheet))
        if len(tables) > MAX_TABLES_PER_SHEET:
            raise ValueError(f"it has more than the limit of {MAX_TABLES_PER_SHEET} tables on one sheet")
        sheet = sheet.next_table
    return tables


def _extract_table(sheet: Sheet) -> RawTable:
    table = RawTable(sheet.title, columns=[], lines=array("q"))
    if sheet.is_header_ambiguous:
        table.warnings.append(
            f"line {sheet.header_line} is used as the header. If that is wrong, put the column names on line 1."
        )
    trailing_rows: list[SheetRow] = []
    rows = chain.from_iterable(_iter_data_rows(sheet, table.lines, trailing_rows))
    for index, column in enumerate(transpose_rows(rows, len(sheet.header))):
        if sheet.header[index] or any(column):
            heading = normalize_text(sheet.header[index]) or f"column{index + 1}"
            table.columns.append(RawColumn(index, heading, column.map_chunks(normalize_text)))
    table.possible_table_line = sheet.possible_table_line
    sample = table.columns[0].cells.sample_values()
    for row in trailing_rows:
        cells = list(map(normalize_text, _pad_cells(row.cells, len(sheet.header))))
        if count_filled_cells(cells) > 1 or _is_note(cells[table.columns[0].sheet_index], sample):
            table.warnings.append(f"from line {row.line} on, the text is left out as notes under the table.")
            break
        table.possible_notes.append(row._replace(cells=cells))
    return table


def _iter_data_rows(sheet: Sheet, lines: array[int], trailing_rows: list[SheetRow]) -> Iterator[list[list[str]]]:
    """Yield batches of rows as wide as the header, and append their line numbers to `lines`.

    Rows that look like notes and follow a blank line are collected in `trailing_rows`, unless more data follows them.
    """
    width = len(sheet.header)
    named_indexes = [index for index, name in enumerate(sheet.header) if name]
    first_named_index = named_indexes[0]
    required_width = named_indexes[-1] + 1
    previous_row: SheetRow | None = None
    for part in sheet.iter_parts(stop_at_next_table=True):
        if isinstance(part, SheetRow):
            follows_blank = trailing_rows or (previous_row and sheet.has_blank_line_between(previous_row, part))
            trailing_rows.append(part)
            can_be_note = follows_blank and len(named_indexes) > 1 and not part.problem
            if can_be_note and (not any(part.cells[first_named_index + 1 :]) or is_metadata_row(part.cells)):
                continue
        for row in trailing_rows:
            if row.problem:
                raise ValueError(f"line {row.line} {row.problem}")
            if len(row.cells) < required_width:
                raise ValueError(
                    f"line {row.line} has {len(row.cells)} fields and the header has {width}. "
                    "Delete the line if it is not data"
                )
            lines.append(row.line)
            previous_row = row
            yield [_pad_cells(row.cells, width)]
        trailing_rows.clear()
        if isinstance(part, RowBlock):
            lines.extend(range(part.line, part.line + len(part.rows)))
            previous_row = SheetRow(lines[-1], part.rows[-1])
            yield part.rows


def _pad_cells(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]


def _is_note(text: str, column_sample: Sequence[str]) -> bool:
    """Return whether `text` is clearly not a value of the column that has `column_sample`."""
    if not text or not column_sample:
        return True
    if all(map(is_numeric_cell, column_sample)):
        return not is_numeric_cell(text)
    if _NOTE_PUNCTUATION.search(text) and not any(map(_NOTE_PUNCTUATION.search, column_sample)):
        return True
    words = text.split()
    is_sentence = words[0][0].isupper() and any(word.islower() for word in words)
    return is_sentence and len(words) > max(len(value.split()) for value in column_sample) + 1


def _split_adjacent_tables(table: RawTable) -> list[RawTable]:
    """Split `table` at empty columns, if the parts have different lengths and so cannot share their rows."""
    runs = groupby(enumerate(table.columns), key=lambda item: item[1].sheet_index - item[0])
    groups = [[column for _, column in run] for _, run in runs]
    if len(groups) == 1 or any(len(group) == 1 for group in groups):
        return [table]
    masks = [bytes(map(any, zip(*(column.cells for column in group), strict=True))) for group in groups]
    lengths = [len(mask.rstrip(b"\0")) for mask in masks]
    is_sparse = any(0 in mask[:length] or length < 2 for mask, length in zip(masks, lengths, strict=True))
    if is_sparse or len(set(lengths)) == 1:
        return [table]
    return [
        RawTable(
            title="",
            columns=[column._replace(cells=ColumnBuffer(islice(column.cells, length))) for column in group],
            lines=table.lines[:length],
            warnings=table.warnings + [f"line {row.line} is left out as a note." for row in table.possible_notes[:1]],
        )
        for group, length in zip(groups, lengths, strict=True)
    ]
