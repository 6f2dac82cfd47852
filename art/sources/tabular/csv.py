"""CSV separator detection and row parsing."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from art.sources.tabular.rows import SAMPLE_ROW_COUNT, RowBlock, SheetRow, flatten_blocks

_SEPARATORS = ("\t", ";", ",", "|")
_NO_SEPARATOR = "\x1f"
_MAX_CELL_LENGTH = 50_000_000
_BLOCK_LINE_COUNT = 1024


def csv_rows(
    file: Iterable[str], is_header: Callable[[list[str]], bool] = lambda cells: False
) -> tuple[str, Iterator[SheetRow]]:
    """Return the separator and the non-blank rows. Iteration raises ValueError if a quoting error spans lines.

    If `is_header` accepts a row, the separator of that row is used, regardless of the data.
    """
    separator, parts = read_csv_parts(file, is_header)
    return separator, flatten_blocks(parts)


def read_csv_parts(
    file: Iterable[str], is_header: Callable[[list[str]], bool]
) -> tuple[str, Iterator[SheetRow | RowBlock]]:
    """Like `csv_rows`, but rows after the first `SAMPLE_ROW_COUNT` may be grouped in blocks."""
    csv.field_size_limit(max(csv.field_size_limit(), _MAX_CELL_LENGTH))
    remaining_lines = iter(file)
    sample = list(islice(remaining_lines, SAMPLE_ROW_COUNT))
    if sample and (declaration := re.fullmatch(r"sep=(.)[\r\n]*", sample[0])):
        separator = declaration[1]
        sample[0] = "\n"
    else:
        separator = _detect_separator_from_header(sample, is_header) or _detect_separator_from_widths(sample)
    return separator, _parse_lines(chain(sample, remaining_lines), separator)


def _create_reader(lines: Iterable[str], separator: str, *, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def _detect_separator_from_header(lines: list[str], is_header: Callable[[list[str]], bool]) -> str | None:
    header_widths = {
        separator: max((len(cells) for cells in _create_reader(lines, separator) if is_header(cells)), default=0)
        for separator in (_NO_SEPARATOR, *_SEPARATORS)
    }
    return max(header_widths, key=header_widths.__getitem__) if any(header_widths.values()) else None


def _detect_separator_from_widths(lines: list[str]) -> str:
    def score_separator(separator: str) -> tuple[int, int]:
        """Return the largest number of rows that have the same width, and that width."""
        widths = Counter(map(len, _create_reader(lines, separator)))
        row_count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
        # In a single-column file, a few values may contain a separator.
        return (row_count, width) if row_count * 4 >= widths[1] or width > 3 else (0, 0)

    best_separator = max(_SEPARATORS, key=score_separator)
    return best_separator if score_separator(best_separator)[0] else ","


def _parse_lines(lines: Iterator[str], separator: str) -> Iterator[SheetRow | RowBlock]:
    line_offset = 0
    row_count = 0
    last_text = ""
    while block := list(islice(lines, _BLOCK_LINE_COUNT)):
        if row_count >= SAMPLE_ROW_COUNT and (rows := _parse_clean_block(block, separator)):
            yield RowBlock(line_offset + 1, rows)
            line_offset += len(block)
            continue
        # The last row of `block` may continue in `lines`.
        texts = (last_text := text.replace("\0", "") for text in chain(block, lines))
        reader = _create_reader(texts, separator, strict=True)
        while reader.line_num < len(block):
            line = line_offset + reader.line_num + 1
            problem = None
            try:
                cells = next(reader)
            except csv.Error as error:
                cells = []
                problem = f"is not valid CSV ({error}). Check its quotes"
            end_line = line_offset + reader.line_num
            if end_line > line and problem:
                raise ValueError(f"line {line} {problem}")
            if separator == "\t" and end_line > line and _contains_complete_rows(cells):
                raise ValueError(f"line {line} opens a quote that encloses the rows down to line {end_line}. Remove it")
            if separator == "\t" and problem:  # Many programs write TSV without quoting, so a quote is literal.
                cells = last_text.split("\t")
                problem = None
            cells = list(map(str.strip, cells))
            if any(cells) or problem:
                row_count += 1
                yield SheetRow(line, cells, problem)
        line_offset += reader.line_num


def _parse_clean_block(lines: list[str], separator: str) -> list[list[str]]:
    """Return one row per line if all have the same width and need no cleanup. Otherwise return an empty list."""
    with suppress(csv.Error):
        rows = list(_create_reader(lines, separator, strict=True))
        cells = list(chain.from_iterable(rows))
        is_clean = cells == list(map(str.strip, cells)) and all(map(any, rows)) and "\0" not in "".join(lines)
        if is_clean and len(rows) == len(lines) and len(set(map(len, rows))) == 1:
            return rows
    return []


def _contains_complete_rows(cells: list[str]) -> bool:
    """Return whether each line of a multi-line TSV row would be a complete row if its quotes were literal."""
    tab_counts = {line.count("\t") for line in "\t".join(cells).split("\n") if line}
    return len(tab_counts) == 1 and 0 not in tab_counts
