"""Segments: the parts of a text that can be shown alone, namely sentences, list items and table rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, zip_longest
from typing import NamedTuple

MAX_HEADER_ROWS = 3
MAX_LABEL_LENGTH = 70
MAX_SEGMENT_LENGTH = 400
_MIN_WRAPPED_LINE_LENGTH = 50

_LIST_MARKER = re.compile(r"[-*+•|]|\d+[.)] ")
_SENTENCE_BOUNDARY = re.compile(
    r"(?:(?<=[.!?؟।])|(?<=[.!?][\"”)]))(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|No|Jr|vs)\.)(?<!^\d\.) (?![a-z])"
    r"|(?<=[。！？])"
)
_SEGMENT = re.compile(rf"\S.{{0,{MAX_SEGMENT_LENGTH - 1}}}(?= |$)|\S{{{MAX_SEGMENT_LENGTH}}}")
_STRIKE_MARKER = re.compile(r"(?<!~)~~(?!~)")
_TABLE_ROW = re.compile(r"\|.*\|")
_TABLE_DELIMITER = re.compile(r"(?=.*(?:--|==|\|:?-))[|+][-=:+| ]+")


class Segment(NamedTuple):
    text: str
    header: str = ""
    """The header of the table, if `text` is a row."""


def format_table_row(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def split_segments(text: str) -> list[Segment]:
    """Split `text` into segments. A table is a sequence of lines such as `| Oak | 12 |`."""
    segments: list[Segment] = []
    normalized_lines = (" ".join(line.split()) for line in text.splitlines())
    for is_table, group in groupby(normalized_lines, _is_table_line):
        lines = list(group)
        segments += _split_table(lines) if is_table else _split_sentences(lines)
    return segments


def join_segments(segments: Iterable[Segment]) -> str:
    """The inverse of `split_segments`. Consecutive rows follow one copy of their header."""
    groups = groupby(segments, lambda segment: segment.header)
    return "\n\n".join("\n".join([header, *(segment.text for segment in group)]).strip() for header, group in groups)


def _is_table_line(line: str) -> bool:
    return bool(_TABLE_ROW.fullmatch(line) or _TABLE_DELIMITER.fullmatch(line))


def _count_header_rows(lines: Sequence[str]) -> int:
    """The header is the first row, or up to MAX_HEADER_ROWS rows above a delimiter line."""
    if _TABLE_DELIMITER.fullmatch(lines[0]):  # The top border of a grid table.
        lines = lines[1:]
    row_count = next((index for index, line in enumerate(lines) if _TABLE_DELIMITER.fullmatch(line)), 1)
    return row_count if 1 < row_count <= MAX_HEADER_ROWS else 1


def _split_table(lines: Sequence[str]) -> Iterator[Segment]:
    rows = [line for line in lines if not _TABLE_DELIMITER.fullmatch(line)]
    header_row_count = _count_header_rows(lines)
    header_rows = rows[:header_row_count]
    body_rows = rows[header_row_count:]
    header = "\n".join([*header_rows, "|---|"] if header_row_count > 1 else header_rows)
    if not body_rows or len(header) > MAX_SEGMENT_LENGTH / 2:
        for row in header_rows:
            yield from _split_sentences([row.strip("| ")])
    header_columns = zip_longest(*map(_split_cells, header_rows), fillvalue="")
    column_names = [" ".join(dict.fromkeys(column)) for column in header_columns]
    for row in body_rows:
        if len(header) + len(row) <= MAX_SEGMENT_LENGTH:
            yield Segment(row, header)
        else:
            yield from _split_wide_row(row, column_names)


def _split_wide_row(row: str, column_names: Sequence[str]) -> Iterator[Segment]:
    """Yield each cell of `row`, labelled with the row's first cell and the column's name."""
    cells = _split_cells(row)
    for index, cell in enumerate(cells):
        label_parts = (cells[0] if index else "", *column_names[index : index + 1])
        label = ", ".join(part[:MAX_LABEL_LENGTH] for part in label_parts if part)
        yield from (Segment(f"- {label}: {sentence.text}") for sentence in _split_sentences([cell]))


def _split_cells(row: str) -> list[str]:
    return [cell.strip() for cell in re.split(r"(?<!\\)\|", row[1:-1])]


def _unwrap_paragraphs(lines: Sequence[str]) -> list[str]:
    paragraphs: list[list[str]] = []
    previous_line = ""
    for line in lines:
        if line:
            is_mid_sentence = bool(paragraphs) and line[0].islower() and paragraphs[-1][-1][-1].isalpha()
            is_continuation = len(previous_line) >= _MIN_WRAPPED_LINE_LENGTH or is_mid_sentence
            if is_continuation and not _LIST_MARKER.match(line):
                paragraphs[-1].append(line)
            else:
                paragraphs.append([line])
        previous_line = line
    return [" ".join(paragraph) for paragraph in paragraphs]


def _split_sentences(lines: Sequence[str]) -> Iterator[Segment]:
    """A sentence from the middle of `~~struck-out text~~` gets its own markers, so that it is not read as valid."""
    for paragraph in _unwrap_paragraphs(lines):
        has_paired_markers = len(_STRIKE_MARKER.findall(paragraph)) % 2 == 0
        is_in_strike = False
        for sentence in _SENTENCE_BOUNDARY.split(paragraph):
            for text in _SEGMENT.findall(sentence):
                if is_in_strike:
                    text = f"~~{text}"
                is_in_strike = has_paired_markers and len(_STRIKE_MARKER.findall(text)) % 2 == 1
                yield Segment(f"{text}~~" if is_in_strike else text)
