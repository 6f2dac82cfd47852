"""Maps the columns of an input file to each row's question, id, choices and expected answer."""

import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from art.batch.readers import RawRow, read_raw_rows
from art.core.errors import FileError, SetupError
from art.core.serialization import replace_surrogates, text_of
from art.core.table import ResultTable
from art.runtime.request import Options, check_question, parse_history

QUESTION_COLUMNS = ("input", "question")
TARGET_COLUMNS = ("answer", "target")
ID_COLUMNS = ("id",)
CHOICES_COLUMNS = ("choices",)
CONTEXT_COLUMNS = ("context",)
SQL_COLUMNS = ("sql",)

_PLACEHOLDER = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")


@dataclass(frozen=True)
class Row:
    """One question of a batch or an evaluation, such as `Row("What is 6 * 7?", targets=("42",))`."""

    question: str
    targets: tuple[str, ...] = ()
    """The accepted answers."""
    choices: tuple[str, ...] = ()
    explicit_id: str = ""
    number: int = 0
    line: int = 0
    fields: Mapping[str, Any] = field(default_factory=dict)
    """The user's columns."""
    problem: str | None = None
    """Why the row cannot be run."""
    history: tuple[Any, ...] = ()
    """Earlier turns, as `solve` takes them."""
    answer_fields: tuple[str, ...] = ()
    """If the expected answer is an object, the fields that it specifies."""
    reference_queries: tuple[str, ...] = ()
    """The accepted SQL queries of a row that has no expected answer."""
    expected_tables: tuple[ResultTable, ...] = ()
    """The result sets of `reference_queries`, once they have run."""
    context: Mapping[str, Any] | None = None
    """The caller's context for this row, which replaces that of the job."""

    @property
    def id(self) -> str:
        return self.explicit_id or str(self.number)


@dataclass(frozen=True)
class Columns:
    """Overrides of the default column names. `input` is a column name, or a template with {column} placeholders."""

    input: str | None = None
    target: str | None = None
    id: str | None = None
    sheet: str | None = None
    encoding: str = "utf-8"
    answer_fields: tuple[str, ...] = ()
    """The fields of the answer's schema. The expected answer may have a column for each."""
    accepts_sql: bool = False
    """Whether an `sql` column may replace the expected answer."""

    @cached_property
    def _placeholders(self) -> list[str]:
        return [name for name in _PLACEHOLDER.findall(self.input or "") if name]

    def get_context(self, fields: Mapping[str, Any]) -> Mapping[str, Any] | None:
        """Return the `context` column if it is a JSON object. Many data sets use that name for a passage of text."""
        if find_matching_names(self._placeholders or [self.input or ""], CONTEXT_COLUMNS):
            return None
        context = get_field_value(fields, CONTEXT_COLUMNS, "another name for the other")
        if isinstance(context, str) and context.lstrip().startswith("{"):
            try:
                context = json.loads(context)
            except ValueError as error:
                raise SetupError(f"The context is not a JSON object ({error}).") from None
        return context if isinstance(context, dict) else None

    def is_header(self, cells: Sequence[Any]) -> bool:
        return bool(
            find_matching_names(
                map(text_of, cells), self._placeholders or _get_column_names(self.input, QUESTION_COLUMNS)
            )
        )

    def build_question(self, fields: Mapping[str, Any]) -> str:
        if not self._placeholders:
            return format_cell(
                get_field_value(fields, _get_column_names(self.input, QUESTION_COLUMNS), "--input", required=True)
            )
        values = {
            name: format_cell(get_field_value(fields, [name], "--input", required=True)) for name in self._placeholders
        }
        question = _PLACEHOLDER.sub(lambda match: values[match[1]] if match[1] else match[0][0], self.input or "")
        return question if any(values.values()) else ""


def apply_row_context(row: Row, options: Options) -> Options:
    """Return `options` with the context of `row`, if it has one."""
    return options if row.context is None else options | Options(context=row.context)


def read_rows(path: Path, columns: Columns | None = None, *, labelled: bool = False) -> Iterator[Row]:
    """Yield every row. An invalid row has a `problem`. If no row is valid, raise SetupError after the last one."""
    columns = columns or Columns()
    first_row = None
    has_valid_row = False
    for number, raw_row in enumerate(read_raw_rows(path, columns.is_header, columns.sheet, columns.encoding), 1):
        row = _build_row(raw_row, number, columns, labelled)
        first_row = first_row or row
        has_valid_row = has_valid_row or not row.problem
        yield row
    if first_row is None:
        raise SetupError(f"{path} has no rows. A table needs a header, with a column named 'input' or 'question'.")
    if not has_valid_row:
        raise FileError(path, first_row.line, str(first_row.problem))


def _build_row(raw_row: RawRow, number: int, columns: Columns, labelled: bool) -> Row:
    fields = raw_row.fields
    row = Row("", number=number, line=raw_row.line, fields=fields, problem=raw_row.problem)
    try:
        id_value = get_field_value(
            fields, _get_column_names(columns.id, ID_COLUMNS), "--id", required=bool(columns.id and fields)
        )
        row = replace(row, explicit_id=format_cell(id_value))
        if row.problem:
            return row
        question = check_question(columns.build_question(fields), {})
        choices = _format_cells(_parse_choices(get_field_value(fields, CHOICES_COLUMNS, "another name for the other")))
        row = _add_targets(row, columns) if labelled else row
        history = _parse_history(get_field_value(fields, ["history"], "another name for the other"))
        return replace(row, question=question, choices=choices, history=history, context=columns.get_context(fields))
    except SetupError as error:
        return replace(row, problem=str(error)[0].lower() + str(error)[1:])


def _add_targets(row: Row, columns: Columns) -> Row:
    names = _get_column_names(columns.target, TARGET_COLUMNS)
    # A column with the name of an answer field may be the question or id column.
    reserved_names = [*_get_column_names(columns.input, QUESTION_COLUMNS), *_get_column_names(columns.id, ID_COLUMNS)]
    answer_columns = [
        name
        for name in columns.answer_fields
        if find_matching_names(row.fields, [name]) and not find_matching_names([name], reserved_names)
    ]
    has_sql = columns.accepts_sql and not columns.target and bool(find_matching_names(row.fields, SQL_COLUMNS))
    targets = _format_cells(get_field_value(row.fields, names, "--target", required=not (answer_columns or has_sql)))
    if has_sql and not targets and not answer_columns:
        return _add_reference_queries(row)
    if answer_columns and (
        not targets or (find_matching_names(answer_columns, names) and extract_json_object(targets[0]) is None)
    ):
        cells = {name: get_field_value(row.fields, [name], "another name for the other") for name in answer_columns}
        return replace(row, targets=(format_cell(cells),), answer_fields=tuple(answer_columns))
    if not targets:
        raise SetupError("The expected answer is missing.")
    return replace(row, targets=targets, answer_fields=columns.answer_fields)


def _add_reference_queries(row: Row) -> Row:
    """Read one query or a JSON list of queries. An empty list means that the question must be declined."""
    value = get_field_value(row.fields, SQL_COLUMNS, "another name for the other")
    if isinstance(value, str) and value.lstrip().startswith("["):
        try:
            value = json.loads(value)
        except ValueError as error:
            raise SetupError(f"The list of reference queries is not JSON ({error}).") from None
    if value == []:
        return replace(row, targets=("declined",))
    if not (queries := _format_cells(value)):
        raise SetupError("The expected answer and the reference SQL are both missing.")
    return replace(row, reference_queries=queries)


def find_matching_names(names: Iterable[str], expected_names: Collection[str]) -> list[str]:
    """Return the `names` that are in `expected_names`, ignoring case and whitespace."""
    normalized_names = {_normalize_name(name) for name in expected_names}
    return [name for name in names if _normalize_name(name) in normalized_names]


def get_field_value(
    fields: Mapping[str, Any], expected_names: Sequence[str], flag: str, *, required: bool = False
) -> Any:
    """Return the value of the only column that matches `expected_names`. Error messages recommend `flag`."""
    matches = find_matching_names(fields, expected_names)
    if len(matches) > 1:
        if len(expected_names) == 1 and expected_names[0] in fields and f"{expected_names[0]} " not in fields:
            return fields[expected_names[0]]
        raise SetupError(f"The columns {' and '.join(map(repr, matches))} could both be meant. Choose with {flag}.")
    if required and not matches:
        names = " or ".join(map(repr, expected_names))
        raise SetupError(f"There is no column {names} among: {', '.join(fields)}. Name the column with {flag}.")
    return fields[matches[0]] if matches else None


def format_cell(value: Any) -> str:
    return (
        "" if value is None or value != value else replace_surrogates(text_of(value)).strip()
    )  # NaN differs from itself.


def extract_json_object(text: str) -> dict[str, Any] | None:
    """Return the JSON object that starts at the first brace of `text`, or None if there is none."""
    try:
        return dict(json.JSONDecoder().raw_decode(text, text.index("{"))[0])
    except ValueError, RecursionError:
        return None


def _normalize_name(name: str) -> str:
    return "_".join(name.casefold().split())


def _get_column_names(configured_name: str | None, default_names: Sequence[str]) -> Sequence[str]:
    return [configured_name] if configured_name else default_names


def _format_cells(value: Any) -> tuple[str, ...]:
    return tuple(filter(None, map(format_cell, value if isinstance(value, list) else [value])))


def _parse_history(history: Any) -> tuple[Any, ...]:
    """Accept only a JSON list, because a column named `history` may contain unrelated text."""
    if isinstance(history, str) and history.lstrip().startswith("["):
        try:
            history = json.loads(history)
        except ValueError as error:
            raise SetupError(f"The history is not JSON ({error}).") from None
    turns = tuple(history) if isinstance(history, list) else ()
    parse_history({"history": turns})
    return turns


def _parse_choices(choices: Any) -> list[Any]:
    """Return `choices` as a list. A CSV or workbook cell contains it as JSON."""
    if isinstance(choices, str) and choices:
        with suppress(ValueError):
            choices = json.loads(choices)
    if choices and not isinstance(choices, list):
        raise SetupError('The choices must be a list, as in ["red", "green"].')
    return choices or []
