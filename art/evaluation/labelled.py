"""Loads and validates rows with targets."""

import logging
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from art.batch.readers import INPUT_SUFFIXES
from art.batch.rows import Columns, Row, read_rows
from art.core.errors import SetupError
from art.core.normalization import normalize_answer
from art.evaluation.scoring.approval import PAUSE_PREFIX, get_expected_calls, parse_call
from art.evaluation.scoring.fields import score_fields
from art.evaluation.scoring.multiple_choice import list_options, match_option
from art.evaluation.scoring.scorers import should_decline

_NUMERIC_CHARACTERS = re.compile(r"[-−\d.,]+")
_DECIMAL_COMMA_NUMBER = re.compile(r"[-−]?(?:[1-9]\d{0,2}(?:\.\d{3})+|\d+)(?:,\d+)?")
_LOOKAHEAD_ROWS = 1000
"""Rows read beyond `limit` to detect the decimal separator."""


def read_labelled(
    path: Path,
    columns: Columns | None = None,
    limit: int | None = None,
    choices: Sequence[str] = (),
    resolve_sql: Callable[[Row], Row] | None = None,
) -> tuple[list[Row], list[Row]]:
    """Return the valid and the invalid rows among the first `limit`, and log each invalid one.

    `choices` applies to rows that have none. With `resolve_sql`, a row may have reference SQL in place of a target.
    """
    columns = replace(columns or Columns(), accepts_sql=resolve_sql is not None)
    file_rows = islice(read_rows(path, columns, labelled=True), limit and limit + _LOOKAHEAD_ROWS)
    rows = [replace(row, choices=row.choices or tuple(choices)) for row in file_rows]
    rows = _normalize_decimal_commas(rows)[:limit]
    rows = [replace(row, problem=_find_target_problem(row) or row.problem) for row in rows]
    if resolve_sql:
        rows = [resolve_sql(row) for row in rows]
    valid_rows = [row for row in rows if not row.problem]
    invalid_rows = [row for row in rows if row.problem]
    if not valid_rows:
        raise SetupError(f"{path}:{invalid_rows[0].line}: {invalid_rows[0].problem}")
    for row in invalid_rows:
        logging.getLogger("art").warning("%s:%d: %s The row is skipped.", path, row.line, row.problem)
    return valid_rows, invalid_rows


def find_companion_file(source: Path, dataset_path: Path) -> Path:
    """Return `source` if it is a file, and otherwise the file in it with the stem of `dataset_path`."""
    if not source.is_dir():
        return source
    matches = [
        path for path in source.iterdir() if path.stem == dataset_path.stem and path.suffix.lower() in INPUT_SUFFIXES
    ]
    if len(matches) != 1:
        raise SetupError(f"{source} must contain exactly one input file with the stem of {dataset_path.name}.")
    return matches[0]


def _find_target_problem(row: Row) -> str | None:
    """Return a message if the targets of `row` cannot be scored."""
    if expected_calls := get_expected_calls(row):
        is_valid = all(map(parse_call, expected_calls))
        return None if is_valid else f'write the call as in: {PAUSE_PREFIX}refund {{"order": "A17"}}.'
    if row.problem or row.reference_queries or should_decline(row):
        return None
    if row.choices:
        options = list_options(row.question, row.choices)
        if not any(match_option(target, options) for target in row.targets):
            return f"the target {row.targets[0]!r} is not one of the choices, nor the letter of one."
    elif row.answer_fields and not score_fields(None, row):
        return "the target must be a JSON object, or the file must have a column for each field."
    return None


def _normalize_decimal_commas(rows: list[Row]) -> list[Row]:
    """If a target such as 2,5 shows that the file uses decimal commas, rewrite its numbers: 1,200 becomes 1.200."""
    numbers = [
        target for row in rows if not row.choices for target in row.targets if _NUMERIC_CHARACTERS.fullmatch(target)
    ]
    if not all(map(_DECIMAL_COMMA_NUMBER.fullmatch, numbers)) or all(map(_is_decimal_point_number, numbers)):
        return rows
    return [row if row.choices else replace(row, targets=_convert_decimal_commas(row.targets)) for row in rows]


def _convert_decimal_commas(targets: Sequence[str]) -> tuple[str, ...]:
    converted_targets = []
    for target in targets:
        is_number = _DECIMAL_COMMA_NUMBER.fullmatch(target)
        if is_number:
            converted_targets.append(target.replace(".", "").replace(",", "."))
        if not is_number or not _is_decimal_point_number(target):  # 2,5 is also kept, because it may be a list.
            converted_targets.append(target)
    return tuple(converted_targets)


def _is_decimal_point_number(text: str) -> bool:
    return not isinstance(normalize_answer(text), str)
