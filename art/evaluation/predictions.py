"""Loads predictions from a file, such as the output of `art batch`."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from art.batch.readers import read_raw_rows
from art.batch.record import Record
from art.batch.rows import ID_COLUMNS, Row, extract_json_object, find_matching_names, format_cell, get_field_value
from art.core.errors import FileError, SetupError
from art.sources.discovery import is_job_output

_PREDICTION_COLUMNS = ("prediction", "answer")
_COUNT_COLUMNS = ("steps", "tool_calls", "tool_failures", "prompt_tokens", "completion_tokens")
_ESCAPED_FORMULA_PREFIXES = ("'=", "'+", "'-", "'@")


def read_predictions(path: Path, rows: Sequence[Row], encoding: str = "utf-8") -> list[Record]:
    """Return a record for each of `rows`, matched by id, or by position if the file has no ids."""
    # An implicit id is a row number, which changes when a file is sorted, so it is checked against the question.
    implicit_ids_by_question: defaultdict[str, set[str]] = defaultdict(set)
    for row in rows:
        if not row.explicit_id:
            implicit_ids_by_question[row.question].add(row.id)
    records_by_key: defaultdict[str, list[Record]] = defaultdict(list)
    has_ids = False
    for row_number, raw_row in enumerate(read_raw_rows(path, _is_header, encoding=_detect_encoding(path, encoding)), 1):
        if raw_row.problem:
            raise FileError(path, raw_row.line, raw_row.problem)
        columns = [name for name in _PREDICTION_COLUMNS if find_matching_names(raw_row.fields, [name])]
        if not columns:
            raise FileError(path, raw_row.line, "there is no column 'prediction' or 'answer'.")
        explicit_id = _read_cell(raw_row.fields, ID_COLUMNS[0])
        has_ids = has_ids or bool(explicit_id)
        key = explicit_id or str(row_number)
        question = _read_cell(raw_row.fields, "input") or _read_cell(raw_row.fields, "question")
        if question in implicit_ids_by_question and key not in implicit_ids_by_question[question]:
            raise FileError(path, raw_row.line, "this question has another id or row number in the labelled file.")
        records_by_key[key].append(_parse_record(raw_row.fields, columns[0]))
    keys = [row.id if has_ids else str(row.number) for row in rows]
    if not records_by_key.keys() & keys:
        raise SetupError(f"No id in {path} matches a labelled row's id, such as '{keys[0]}'.")
    missing_record = Record("empty", reason=f"{path.name} has no prediction for this row.")
    # Rows that share an id receive its predictions in order.
    return [records_by_key[key].pop(0) if records_by_key[key] else missing_record for key in keys]


def _detect_encoding(path: Path, configured_encoding: str) -> str:
    """Batch output is UTF-8 regardless of `configured_encoding`, unless another program has re-encoded it."""
    with suppress(UnicodeError):
        if configured_encoding != "utf-8" and is_job_output(path) and path.read_bytes().decode():
            return "utf-8"
    return configured_encoding


def _is_header(cells: Sequence[Any]) -> bool:
    return bool(find_matching_names(map(str, cells), _PREDICTION_COLUMNS))


def _read_cell(fields: Mapping[str, Any], column: str) -> str:
    """Return the text of `column`, without the apostrophe that escapes a formula in CSV."""
    text = format_cell(get_field_value(fields, [column], "another name for the other"))
    return text[1:] if text.startswith(_ESCAPED_FORMULA_PREFIXES) else text


def _parse_table(fields: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the result set in the `table` column of a batch's output, or None if there is none."""
    match extract_json_object(_read_cell(fields, "table")):
        case {"columns": list(columns), "rows": list(rows)} if all(
            isinstance(row, list) and len(row) == len(columns) for row in rows
        ):
            return {"columns": columns, "rows": rows}
    return None


def _parse_record(fields: Mapping[str, Any], prediction_column: str) -> Record:
    answer = _read_cell(fields, prediction_column) or None
    counts: dict[str, Any] = {
        column: int(text) for column in _COUNT_COLUMNS if (text := _read_cell(fields, column)).isdecimal()
    }
    seconds = _read_cell(fields, "seconds")
    return Record(
        status=_read_cell(fields, "status") or ("answered" if answer else "empty"),
        answer=answer,
        answer_source=_read_cell(fields, "answer_source") or None,
        reason=_read_cell(fields, "reason") or None,
        pending_call=_read_cell(fields, "pending_call") or None,
        table=_parse_table(fields),
        program=_read_cell(fields, "program"),
        seconds=float(seconds) if seconds.replace(".", "", 1).isdecimal() else 0,
        **counts,
    )
