"""Writes output rows as JSON Lines, CSV or xlsx. In a spreadsheet, text never becomes a formula."""

import json
import math
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from art.batch.readers import JSON_LINES_SUFFIXES
from art.core.errors import SetupError
from art.core.serialization import text_of
from art.export.spreadsheets import write_csv, write_xlsx

Fields = Mapping[str, Any]
Writer = Callable[[Path, Callable[[], Iterable[Fields]]], None]
"""Takes a path, and a function that returns a new iterator of the rows on each call."""


def get_writer(path: Path) -> Writer:
    writers: dict[str, Writer] = {
        **dict.fromkeys(JSON_LINES_SUFFIXES, _write_json_lines),
        ".csv": partial(_write_csv, ","),
        ".tsv": partial(_write_csv, "\t"),
        ".xlsx": _write_workbook,
    }
    if path.suffix.lower() not in writers:
        raise SetupError(f"Cannot write {path}: the output's name must end in one of {', '.join(writers)}.")
    return writers[path.suffix.lower()]


def encode_json_line(row: Fields) -> bytes:
    try:
        text = json.dumps(row, ensure_ascii=False, allow_nan=False, default=text_of)
    except ValueError, TypeError:  # JSON has no NaN, and its keys are text.
        return encode_json_line({name: _convert_to_json_data(value) for name, value in row.items()})
    # Some readers treat these characters as line endings.
    return re.sub("[\x85\u2028\u2029]", lambda match: f"\\u{ord(match[0]):04x}", text).encode(errors="replace") + b"\n"


def _convert_to_json_data(value: Any) -> Any:
    if isinstance(value, dict):
        return {text_of(key): _convert_to_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_convert_to_json_data, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_json_lines(path: Path, rows: Callable[[], Iterable[Fields]]) -> None:
    with path.open("wb") as file:
        file.writelines(map(encode_json_line, rows()))


def _collect_column_names(rows: Iterable[Fields]) -> list[str]:
    return list({name: None for row in rows for name in row})


def _iterate_table(rows: Callable[[], Iterable[Fields]], header: list[str]) -> Iterator[Sequence[Any]]:
    if header:
        yield header
    yield from ([row.get(name) for name in header] for row in rows())


def _write_csv(delimiter: str, path: Path, rows: Callable[[], Iterable[Fields]]) -> None:
    header = _collect_column_names(rows())
    with path.open("wb") as file:
        write_csv(file, partial(_iterate_table, rows, header), delimiter)


def _write_workbook(path: Path, rows: Callable[[], Iterable[Fields]]) -> None:
    header = _collect_column_names(rows())
    with path.open("wb") as file:
        write_xlsx(file, _iterate_table(rows, header), "Answers", parse_numbers=True)
