"""Readers that stream the rows of an input file as named fields."""

import json
import logging
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from art.core.errors import FileError, SetupError, format_unknown_name
from art.core.filesystem import MAX_FILE_BYTES
from art.sources.encoding import open_text
from art.sources.tabular.sheet import CSV_SUFFIXES, WORKBOOK_SUFFIXES, IsHeader, Sheet, open_sheets

JSON_LINES_SUFFIXES = (".jsonl", ".ndjson")
INPUT_SUFFIXES = (*JSON_LINES_SUFFIXES, ".json", *CSV_SUFFIXES, *WORKBOOK_SUFFIXES, ".parquet", ".txt")


class RawRow(NamedTuple):
    line: int
    """In a JSON array or a Parquet file, the row's number."""
    fields: dict[str, Any]
    problem: str | None = None


def read_raw_rows(
    path: Path, is_header: IsHeader, sheet: str | None = None, encoding: str = "utf-8"
) -> Iterator[RawRow]:
    """Yield the rows of `path`. `is_header` identifies the header row, so that titles above it are skipped."""
    suffix = path.suffix.lower()
    try:
        if suffix in JSON_LINES_SUFFIXES:
            yield from _read_json_lines(path, encoding)
        elif suffix == ".json":
            yield from _read_json(path, encoding)
        elif suffix in CSV_SUFFIXES + WORKBOOK_SUFFIXES:
            with open_sheets(path, encoding, is_header) as sheets:
                selected_sheet = _select_sheet(sheets, sheet if suffix in WORKBOOK_SUFFIXES else None)
                yield from _read_sheet(selected_sheet)
                if hidden_content := selected_sheet.layout.describe_hidden_content():
                    logging.getLogger("art").warning("%s: hidden content is left out (%s).", path, hidden_content)
        elif suffix == ".parquet":
            yield from _read_parquet(path)
        elif suffix in (".txt", ""):
            yield from (RawRow(line, {"input": text}) for line, text in _read_lines(path, encoding))
        else:
            raise SetupError(f"Cannot read {path}. Save it as one of: {', '.join(INPUT_SUFFIXES)}.")
    except ValueError as error:
        raise SetupError(f"Cannot read {path}: {error}.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror or error}.") from None


def _read_lines(path: Path, encoding: str) -> Iterator[tuple[int, str]]:
    with open_text(path, encoding) as file:
        for line, text in enumerate(file, 1):
            if text := text.lstrip("\ufeff").strip():  # Concatenated files can have a BOM at the start of each part.
                yield line, text


def _read_json_lines(path: Path, encoding: str) -> Iterator[RawRow]:
    for index, (line, text) in enumerate(_read_lines(path, encoding)):
        if not index and (text == "{" or text.startswith("[")):
            raise ValueError("it is one JSON document, not JSON Lines, so name it .json")
        yield _parse_json_line(line, text)


def _parse_json_line(line: int, text: str) -> RawRow:
    try:
        return _convert_json_row(line, json.loads(text))
    except (ValueError, RecursionError) as error:
        return RawRow(line, {}, f"the line is not JSON ({getattr(error, 'msg', error)}).")


def _convert_json_row(line: int, value: Any) -> RawRow:
    if isinstance(value, str):
        return RawRow(line, {"input": value})
    return RawRow(line, value) if isinstance(value, dict) else RawRow(line, {}, "a row must be a JSON object or text.")


def _read_json(path: Path, encoding: str) -> Iterator[RawRow]:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES // 1_000_000} MB. Split it, or save it as JSON Lines")
    try:
        with open_text(path, encoding) as file:
            data = json.load(file)
    except json.JSONDecodeError as error:
        advice = " If it has one object per line, name it .jsonl." if error.msg == "Extra data" else ""
        raise FileError(path, error.lineno, f"this is not JSON ({error.msg}).{advice}") from None
    if isinstance(data, dict):  # An export often wraps its rows, as in {"examples": [...]}.
        lists = [value for value in data.values() if isinstance(value, list) and value and isinstance(value[0], dict)]
        data = lists[0] if len(lists) == 1 else data
    if not isinstance(data, list):
        raise ValueError("it must contain one list of rows")
    return (_convert_json_row(position, value) for position, value in enumerate(data, 1))


def _select_sheet(sheets: list[Sheet], name: str | None) -> Sheet:
    if name is not None and name not in (names := [sheet.name for sheet in sheets]):
        raise SetupError(format_unknown_name("sheet", name, names))
    candidates = [sheet for sheet in sheets if (sheet.header_matches if name is None else sheet.name == name)]
    if len(candidates) > 1:
        raise ValueError(f"choose one of its sheets with --sheet: {', '.join(sheet.name for sheet in candidates)}")
    return (candidates or sheets)[0]


def _read_sheet(sheet: Sheet) -> Iterator[RawRow]:
    header = sheet.header
    names = _deduplicate_names(header)
    for line, cells, problem in sheet.rows():
        if Sheet.UNSAVED in cells:
            problem = "has a formula with no saved value. Open the workbook in a spreadsheet program, and save it"
        padded_cells = chain(cells, [""] * len(header))
        fields = {
            name: cell
            for name, heading, cell in zip(names, header, padded_cells, strict=False)
            if heading or cell != ""
        }
        yield RawRow(line, fields, problem and f"the row {problem}.")


def _deduplicate_names(header: Iterable[str]) -> list[str]:
    """Append spaces to duplicate names, so that both columns are kept and a lookup of that name is ambiguous."""
    names: list[str] = []
    for position, heading in enumerate(header, 1):
        name = heading or f"column{position}"
        while name in names:
            name += " "
        names.append(name)
    return names


def _read_parquet(path: Path) -> Iterator[RawRow]:
    import duckdb

    path.stat()  # DuckDB would interpret a missing file's name as a glob or a URL.
    with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
        try:
            cursor = database.execute("FROM read_parquet(?)", [re.sub(r"[*?[]", r"[\g<0>]", str(path.resolve()))])
            names = [column[0] for column in cursor.description]
            for position, cells in enumerate(iter(cursor.fetchone, None), 1):
                yield RawRow(position, dict(zip(names, cells, strict=True)))
        except duckdb.Error as error:
            raise ValueError(str(error).splitlines()[0]) from None
