"""Converts a raw table to Parquet: infers its types, removes total rows and records alternative interpretations."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from art.sources.sql.ambiguity import Operation
from art.sources.sql.ingestion.column_buffer import ColumnBuffer
from art.sources.sql.ingestion.column_types import ColumnType, ColumnTypes
from art.sources.sql.ingestion.identifiers import assign_column_names, get_utc_column_name
from art.sources.sql.ingestion.interpretation import ColumnAlternative, TypedColumn
from art.sources.sql.ingestion.parquet import write_parquet, write_table
from art.sources.sql.ingestion.raw_tables import RawTable
from art.sources.sql.ingestion.total_rows import RowClass, find_total_rows
from art.sources.sql.ingestion.type_inference import InferenceContext, infer_types
from art.sources.sql.ingestion.workspace import Workspace
from art.sources.sql.metadata import Alternative, Table
from art.sources.sql.settings import SqlSettings

_MAX_LISTED_LINES = 5


class TableConverter:
    """Converts one raw table. `merged_lines` is the attribute of that name in the sheet's `SheetLayout`."""

    def __init__(
        self,
        raw_table: RawTable,
        workspace: Workspace,
        *,
        settings: SqlSettings,
        column_types: ColumnTypes,
        default_decimal_mark: str,
        merged_lines: Mapping[int, Collection[int]],
    ) -> None:
        self._raw_table = raw_table
        self._workspace = workspace
        self._settings = settings
        self._context = InferenceContext(settings, lambda row: f"line {raw_table.lines[row]}", default_decimal_mark)
        self._declared_types = [column_types.get(name.lower()) for name in assign_column_names(raw_table.headings)]
        self._merged_lines = merged_lines
        self._warnings = list(raw_table.warnings)

    def convert_table(self, table: Table) -> Table:
        """Return `table` with its data, columns, alternatives and warnings."""
        raw_table = self._raw_table
        # Declared types are enforced only after total rows, which may violate them, are removed.
        text_types: list[ColumnType | None] = [item if item == "text" else None for item in self._declared_types]
        columns = self._infer_types(text_types)
        if self._starts_with_units(columns):
            self._warnings.append(f"line {raw_table.lines[0]} is left out as a row of units.")
            raw_table.delete_rows({0})
            columns = self._infer_types(text_types)

        lines_by_class = self._classify_total_rows(columns)
        total_lines = set(lines_by_class[RowClass.TOTAL])
        note_rows = raw_table.possible_notes
        if note_rows and raw_table.lines[-1] in total_lines:
            self._warnings.append(f"from line {note_rows[0].line} on, the text is left out as notes under the table.")
            note_rows = []
        if total_lines:
            raw_table.delete_rows({row for row, line in enumerate(raw_table.lines) if line in total_lines})
        if note_rows:
            raw_table.append_rows(note_rows)
        if total_lines or note_rows or text_types != self._declared_types:
            columns = self._infer_types(self._declared_types)

        headings = raw_table.headings
        for heading, column in zip(headings, columns, strict=True):
            if column.is_blocked:
                self._warnings.append(f"in column {heading!r}, {column.type_warning}")
        columns = self._add_merged_cell_alternatives(columns)
        columns, headings = _add_utc_columns(columns, headings)
        table = write_table(table, headings, columns, self._workspace)
        alternatives = [
            *self._write_row_alternatives(columns, lines_by_class[RowClass.AMBIGUOUS], [row.line for row in note_rows]),
            *self._write_column_alternatives(columns, table),
        ]
        return replace(
            table,
            has_dropped_totals=bool(total_lines),
            alternatives=tuple(alternatives),
            warnings=tuple(self._warnings),
        )

    def _infer_types(self, declared_types: Sequence[ColumnType | None]) -> list[TypedColumn]:
        cells = [column.cells for column in self._raw_table.columns]
        return infer_types(cells, self._raw_table.headings, self._context, declared_types)

    def _starts_with_units(self, columns: Sequence[TypedColumn]) -> bool:
        """Return whether the first row has only words or the unit "-", each above numbers or dates."""
        if len(columns) < 2 or len(self._raw_table.lines) < 2:
            return False
        first_row = [column.cells[0] for column in self._raw_table.columns]
        return set(first_row) != {"-"} and all(
            column.interpretation and (cell == "-" or column.interpretation.invalid_row == 0)
            for column, cell in zip(columns, first_row, strict=True)
            if cell
        )

    def _classify_total_rows(self, columns: Sequence[TypedColumn]) -> dict[RowClass, list[int]]:
        """Return the line numbers of each class, and add a warning for each class that has some."""
        lines = self._raw_table.lines
        lines_by_class: dict[RowClass, list[int]] = {row_class: [] for row_class in RowClass}
        if self._settings.totals != "keep":
            for row, row_class in sorted(find_total_rows(columns, self._raw_table.headings, len(lines)).items()):
                lines_by_class[RowClass.TOTAL if self._settings.totals == "skip" else row_class].append(lines[row])
        self._warnings += [_format_total_warning(*item) for item in lines_by_class.items() if item[1]]
        return lines_by_class

    def _add_merged_cell_alternatives(self, columns: Sequence[TypedColumn]) -> list[TypedColumn]:
        """A merged number is stored in each of its rows, but in a sum it may count only once."""
        lines = self._raw_table.lines
        updated_columns = []
        for raw_column, column in zip(self._raw_table.columns, columns, strict=True):
            merged_lines = self._merged_lines.get(raw_column.sheet_index)
            is_numeric = column.interpretation and column.interpretation.is_numeric
            if is_numeric and merged_lines and (line := next(filter(merged_lines.__contains__, lines), None)):
                cells = zip(lines, column.cells, strict=True)
                alternative = ColumnAlternative(
                    category="merged",
                    cells=ColumnBuffer("" if line in merged_lines else cell for line, cell in cells),
                    message=(
                        f"line {line} is part of a merged cell, whose number could count once or in each of its rows. "
                        "Unmerge the cells, or aggregate DISTINCT rows."
                    ),
                    operations=frozenset({Operation.SUM}),
                )
                column = replace(column, alternatives=[*column.alternatives, alternative])
            updated_columns.append(column)
        return updated_columns

    def _write_row_alternatives(
        self, columns: Sequence[TypedColumn], total_lines: Sequence[int], note_lines: Sequence[int]
    ) -> list[Alternative]:
        """Write a copy of the table without each kind of row that may not belong to it."""
        alternatives = []
        if total_lines:
            warning = _format_total_warning(RowClass.AMBIGUOUS, total_lines)
            message = f"{warning} It changes this result. Or leave it out with WHERE."
            alternatives.append(Alternative(self._write_without_lines(columns, set(total_lines)), message))
        if note_lines:
            message = (
                f"{_format_lines(note_lines)} may be a row of data or a note under the table. "
                "To settle it, delete the line or the blank line above it."
            )
            self._warnings.append(message)
            path = self._write_without_lines(columns, set(note_lines))
            alternatives.append(Alternative(path, f"{message} Or leave it out with WHERE."))
        if first_line := self._raw_table.possible_table_line:
            message = (
                f"line {first_line} may be the header of another table, whose rows would be counted with these. "
                "To settle it, give each of the tables a title, or delete the blank line above it."
            )
            self._warnings.append(message)
            path = self._write_without_lines(columns, range(first_line, self._raw_table.lines[-1] + 1))
            alternatives.append(Alternative(path, message, operations=frozenset({Operation.AGGREGATE})))
        return alternatives

    def _write_without_lines(self, columns: Sequence[TypedColumn], excluded_lines: Collection[int]) -> Path:
        mask = bytes(line not in excluded_lines for line in self._raw_table.lines)
        filtered_columns = [replace(column, cells=column.cells.select_rows(mask)) for column in columns]
        return write_parquet(filtered_columns, self._workspace)

    def _write_column_alternatives(self, columns: Sequence[TypedColumn], table: Table) -> list[Alternative]:
        """Write one file per category, not per column, so that the cost is linear in the number of columns."""
        alternatives_by_category: dict[str, dict[int, ColumnAlternative]] = {}
        for index, column in enumerate(columns):
            for alternative in column.alternatives:
                alternatives_by_category.setdefault(alternative.category, {})[index] = alternative
        alternatives = []
        for alternatives_by_index in alternatives_by_category.values():
            alternative_columns = list(columns)
            for index, alternative in alternatives_by_index.items():
                alternative_columns[index] = replace(columns[index], cells=alternative.cells)
            path = write_parquet(alternative_columns, self._workspace)
            for index, alternative in alternatives_by_index.items():
                name = table.columns[index].name
                message = f"column {name}: {alternative.message}"
                alternatives.append(Alternative(path, message, name, alternative.operations))
        return alternatives


def _add_utc_columns(columns: Sequence[TypedColumn], headings: Sequence[str]) -> tuple[list[TypedColumn], list[str]]:
    """If the table has several UTC offsets, append a UTC copy of each local timestamp column, for ordering."""
    updated_columns = list(columns)
    updated_headings = list(headings)
    offsets = {offset for column in columns if column.interpretation for offset in column.interpretation.utc_offsets}
    if len(offsets) < 2:
        return updated_columns, updated_headings
    names = assign_column_names(headings)
    for index, (name, column) in enumerate(zip(names, columns, strict=True)):
        if column.sql_type == "TIMESTAMP" and column.interpretation and column.interpretation.convert_to_utc:
            utc_name = get_utc_column_name(name)
            alternative = ColumnAlternative(
                category="utc",
                cells=column.interpretation.convert_to_utc(),
                message=f"it has local times with different zone offsets. Order and subtract {utc_name} instead.",
                operations=frozenset({Operation.ORDER, Operation.INTERVAL}),
            )
            updated_columns[index] = replace(column, alternatives=[*column.alternatives, alternative])
            if utc_name.lower() not in map(str.lower, names):
                updated_columns.append(TypedColumn("TIMESTAMP", alternative.cells))
                updated_headings.append(utc_name)
    return updated_columns, updated_headings


def _format_total_warning(row_class: RowClass, lines: Sequence[int]) -> str:
    if row_class is RowClass.TOTAL:
        advice = 'If it is data, set tools.sql.totals to "keep"'
    else:
        advice = 'To settle it, set tools.sql.totals to "skip" or "keep"'
    return f"{_format_lines(lines)} {row_class.value}. {advice}."


def _format_lines(lines: Sequence[int]) -> str:
    if len(lines) == 1:
        return f"line {lines[0]}"
    text = f"each of lines {', '.join(map(str, lines[:_MAX_LISTED_LINES]))}"
    omitted_count = len(lines) - _MAX_LISTED_LINES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
