"""Loads one of the user's files as tables, dispatching on its type."""

import gc
import logging
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from art.sources.discovery import within_limit
from art.sources.sql.ingestion.column_buffer import normalize_text
from art.sources.sql.ingestion.column_types import ColumnTypes, select_column_types
from art.sources.sql.ingestion.parquet import describe_parquet_table
from art.sources.sql.ingestion.raw_tables import RawTable, extract_raw_tables
from art.sources.sql.ingestion.spreadsheet import TableConverter
from art.sources.sql.ingestion.sqlite import copy_table, list_table_names, open_database
from art.sources.sql.ingestion.workspace import Workspace
from art.sources.sql.metadata import Alternative, Table
from art.sources.sql.settings import SqlSettings
from art.sources.tabular.excel import Workbook, open_workbook
from art.sources.tabular.sheet import CSV_SUFFIXES, WORKBOOK_SUFFIXES, Sheet, open_sheets, open_worksheet

SPREADSHEET_SUFFIXES = CSV_SUFFIXES + WORKBOOK_SUFFIXES
PARQUET_SUFFIXES = (".parquet",)
SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
MAX_MEGABYTES = 500

_MAX_TITLE_LENGTH = 40
_HIDDEN_ADVICE = 'To include hidden content, set tools.sql.hidden to "keep".'
_logger = logging.getLogger("art")


def read_tables(
    path: Path,
    workspace: Workspace,
    settings: SqlSettings,
    encoding: str,
    column_types: Mapping[str, ColumnTypes] | None = None,
) -> list[Table]:
    """Return the tables in `path`, each with its candidate names. A table that cannot be read has a `load_error`.

    `column_types` maps table names to the types that override inference. The tables' warnings are also logged.
    """
    loader = _FileLoader(path, workspace, settings, encoding, column_types or {})
    was_collecting = gc.isenabled()
    gc.disable()  # Rows create many objects but no cycles, and scanning them would double the loading time.
    try:
        tables = _capture_load_error(loader.load_file, Table(loader.file_table_names, path))
    finally:
        if was_collecting:
            gc.enable()
    for warning in dict.fromkeys(warning for table in tables for warning in table.warnings):
        _logger.warning("%s", warning)
    return tables


def _capture_load_error(load: Callable[[Table], list[Table]], table: Table, member_name: str = "") -> list[Table]:
    """Return `load(table)`, or `table` with a `load_error`. `member_name` is a sheet or table within the file."""
    import duckdb

    try:
        return load(table)
    except (OSError, ValueError, sqlite3.Error, duckdb.Error) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        location = f"{member_name} in {table.source_path}" if member_name else table.source_path
        return [replace(table, load_error=f"Cannot read {location}: {cause}.")]


class _FileLoader:
    def __init__(
        self,
        path: Path,
        workspace: Workspace,
        settings: SqlSettings,
        encoding: str,
        column_types: Mapping[str, ColumnTypes],
    ) -> None:
        self._path = path
        self._suffix = path.suffix.lower()
        self._workspace = workspace
        self._settings = settings
        self._encoding = encoding
        self._column_types = column_types
        stem = re.sub(r"\W+", "_", normalize_text(path.stem)).strip("_")
        preferred_name = stem if path.stem.isascii() else path.stem
        self._file_names = (preferred_name, f"{path.parent.name}_{stem}", f"{stem}_{self._suffix[1:]}")
        self.file_table_names = (*self._file_names, path.stem, stem)
        """The candidate names of a file that is one table."""

    def load_file(self, table: Table) -> list[Table]:
        if self._suffix in PARQUET_SUFFIXES or self._path.is_dir():
            return [
                describe_parquet_table(table, self._workspace, select_column_types(self._column_types, table.names))
            ]
        within_limit(self._path, MAX_MEGABYTES)
        if self._suffix in SQLITE_SUFFIXES:
            return self._load_sqlite()
        if self._suffix in WORKBOOK_SUFFIXES:
            with open_workbook(self._path, as_text=True) as workbook:
                tables = self._load_workbook(workbook)
        else:
            with open_sheets(self._path, self._encoding) as [sheet]:
                tables = self._convert_sheet(sheet, extract_raw_tables(sheet), table)
        if not tables:
            raise ValueError("the file is empty")
        return tables

    def _create_member_table(self, name: str) -> Table:
        return Table((name, *(f"{file_name}_{name}" for file_name in self._file_names)), self._path)

    def _load_sqlite(self) -> list[Table]:
        tables = []
        with closing(open_database(self._path)) as connection:
            for name in list_table_names(connection):
                load = partial(copy_table, connection, name, self._workspace)
                tables += _capture_load_error(load, self._create_member_table(name), name)
        return tables

    def _load_workbook(self, workbook: Workbook) -> list[Table]:
        keep_hidden = self._settings.hidden == "keep"
        names = [name for name, is_hidden in workbook.is_hidden_by_sheet.items() if keep_hidden or not is_hidden]
        extracted: dict[str, tuple[Sheet, list[RawTable]]] = {}

        def extract_sheet(name: str, table: Table) -> list[Table]:
            sheet = open_worksheet(workbook, name, hidden_rows=keep_hidden, hidden_columns=keep_hidden)
            extracted[name] = (sheet, extract_raw_tables(sheet))
            return []

        failures = {
            name: _capture_load_error(partial(extract_sheet, name), self._create_member_table(name), name)
            for name in names
        }
        # The workbook's only table gets the file's name, even next to sheets of notes, which have one column.
        used_names = [name for name in names if failures[name] or extracted[name][1]]
        main_names = [name for name in used_names if failures[name] or len(extracted[name][1][0].columns) > 1]
        tables = []
        for name in used_names:
            table = failures[name][0] if failures[name] else self._create_member_table(name)
            if (main_names or used_names) == [name]:
                table = replace(table, names=(self._file_names[0], *table.names))
            if failures[name]:
                tables.append(table)
            else:
                tables += _capture_load_error(partial(self._convert_worksheet, workbook, *extracted[name]), table, name)
        hidden_count = len(workbook.is_hidden_by_sheet) - len(names)
        if hidden_count and not tables:
            raise ValueError(f"its only data is in hidden sheets. {_HIDDEN_ADVICE}")
        if hidden_count and not self._settings.hidden:
            warning = f"{self._path}: hidden sheets are left out ({hidden_count}). {_HIDDEN_ADVICE}"
            tables = [replace(table, warnings=(*table.warnings, warning)) for table in tables]
        return tables

    def _convert_worksheet(
        self, workbook: Workbook, sheet: Sheet, raw_tables: list[RawTable], table: Table
    ) -> list[Table]:
        """Convert the visible rows. If a filter hides others, the unfiltered table becomes an alternative."""
        tables = self._convert_sheet(sheet, raw_tables, table)
        if self._settings.hidden or not (sheet.layout.has_filter and sheet.layout.hidden_lines):
            return tables
        message = (
            "a filter in the workbook hides rows that change this result. "
            'To settle it, clear the filter, or set tools.sql.hidden to "skip" or "keep".'
        )
        with suppress(ValueError):  # An error about a hidden row must not reveal its content.
            unfiltered_sheet = open_worksheet(workbook, sheet.name, hidden_rows=True)
            unfiltered_tables = self._convert_sheet(unfiltered_sheet, extract_raw_tables(unfiltered_sheet), table)
            return [
                replace(visible, alternatives=(*visible.alternatives, Alternative(unfiltered.parquet_path, message)))
                for visible, unfiltered in zip(tables, unfiltered_tables, strict=True)
            ]
        raise ValueError('its filtered rows do not fit the table. Clear the filter, or set tools.sql.hidden to "skip"')

    def _convert_sheet(self, sheet: Sheet, raw_tables: list[RawTable], sheet_table: Table) -> list[Table]:
        location = f"{self._path}, sheet {sheet.name}" if sheet.name else str(self._path)
        names_by_table = _name_sheet_tables(raw_tables, sheet_table.names)
        sheet_warnings = []
        if len(raw_tables) > 1:
            table_names = ", ".join(names[0] for names in names_by_table[:10])
            sheet_warnings.append(f"it has {len(raw_tables)} separate tables, including {table_names}.")
        if not self._settings.hidden and (hidden_content := sheet.layout.describe_hidden_content()):
            sheet_warnings.append(f"hidden content is left out ({hidden_content}). {_HIDDEN_ADVICE}")
        tables = []
        for raw_table, names in zip(raw_tables, names_by_table, strict=True):
            converter = TableConverter(
                raw_table,
                self._workspace,
                settings=self._settings,
                column_types=select_column_types(self._column_types, names),
                # If commas separate the fields, they are rarely also decimal marks.
                default_decimal_mark="." if sheet.separator == "," and self._suffix == ".csv" else "",
                merged_lines=sheet.layout.merged_lines,
            )
            table = converter.convert_table(replace(sheet_table, names=names))
            warnings = tuple(f"{location}: {warning}" for warning in (*sheet_warnings, *table.warnings))
            tables.append(replace(table, warnings=warnings, shared_sheet=location if len(raw_tables) > 1 else ""))
        return tables


def _name_sheet_tables(raw_tables: Sequence[RawTable], sheet_names: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Return the candidate names of each table on a sheet.

    The largest table gets `sheet_names`, unless another has the same columns, so that either could be meant. The others
    are named by their titles, or else numbered.
    """
    heading_counts = Counter(tuple(table.headings) for table in raw_tables)
    largest_table = max(raw_tables, key=lambda table: len(table.lines) * len(table.columns), default=None)
    names_by_table = []
    for number, table in enumerate(raw_tables, 1):
        title = normalize_text(table.title)[:_MAX_TITLE_LENGTH]
        title_names = (title, f"{sheet_names[0]}_{title}") if title and len(raw_tables) > 1 else ()
        if table is largest_table and heading_counts[tuple(table.headings)] == 1:
            names_by_table.append((*sheet_names, *title_names))
        else:
            names_by_table.append((*title_names, f"{sheet_names[0]}_{number}"))
    return names_by_table
