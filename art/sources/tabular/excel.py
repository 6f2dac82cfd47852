"""Reads the visible cells of an .xlsx workbook, in Transitional or Strict Open XML.

The XML is parsed here because ingestion needs each cell's number format, merged ranges and hidden rows and columns.
python-calamine exposes neither formats nor hidden rows, and openpyxl needs 50 times the file's size in memory for them.
"""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from art.sources.tabular.number_formats import NumberFormat, format_temporal_value, get_builtin_format
from art.sources.tabular.rows import SheetRow

UNSAVED = "#UNSAVED!"
"""The cell value for a formula that no spreadsheet program has calculated."""

_MAX_MEGABYTES = 500
_MAX_COLUMNS = 16_384
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, SyntaxError, LookupError, TypeError, RuntimeError)
_TRUE = ("1", "true")
_ESCAPED_CHARACTER = re.compile(r"_x((?![dD][89a-fA-F])[0-9a-fA-F]{4})_")
# These patterns find what the streaming parser needs before it reaches the elements.
_MERGED_RANGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_FORMULA_RESULT = re.compile(
    rb"""\br=["']([A-Z]+)\d+["'][^<>]*>\s*<(?:\w+:)?f\b[^<]*(?:</[\w:]*f>\s*)?<(?:\w+:)?v\b[^>]*>([^<]+)"""
)


@dataclass
class SheetLayout:
    """What the rows of a sheet do not show. It is complete once all rows are read."""

    hidden_lines: set[int] = field(default_factory=set)
    """The non-blank hidden rows, which are skipped."""
    has_filter: bool = False
    """Whether an AutoFilter may be what hides those rows."""
    hidden_column_count: int = 0
    hidden_cell_count: int = 0
    """The number of values that the number format `;;;` hides."""
    merged_lines: dict[int, set[int]] = field(default_factory=dict)
    """For each column index, the lines whose value is copied from a merged cell above."""

    def describe_hidden_content(self) -> str:
        """Return text such as "2 hidden rows, 1 hidden column", or an empty string."""
        counts = {"row": len(self.hidden_lines), "column": self.hidden_column_count, "cell": self.hidden_cell_count}
        return ", ".join(
            f"{count:,} hidden {noun}{'s' if count > 1 else ''}" for noun, count in counts.items() if count
        )


@contextmanager
def open_workbook(path: Path, *, as_text: bool) -> Iterator[Workbook]:
    """Raise ValueError if `path` is not a workbook. With `as_text`, every cell is unambiguous text, with its unit."""
    with path.open("rb") as file:
        try:
            archive = zipfile.ZipFile(file)
            if sum(member.file_size for member in archive.infolist()) > _MAX_MEGABYTES * 1_000_000:
                raise ValueError(f"it unpacks to more than the limit of {_MAX_MEGABYTES} MB")
            workbook = Workbook(archive, as_text)
        except _CORRUPTION_ERRORS:
            raise ValueError("it is not a workbook, or it is damaged or has a password") from None
        yield workbook


class Workbook:
    def __init__(self, archive: zipfile.ZipFile, as_text: bool) -> None:
        from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

        self._archive = archive
        self._members = {name.replace("\\", "/").lower(): name for name in archive.namelist()}
        self._as_text = as_text
        workbook_path = dict(self._read_relationships("").values())["officeDocument"]
        root = self._parse_member(workbook_path)
        relationships = self._read_relationships(workbook_path)
        self._paths_by_type = dict(relationships.values())
        is_1904 = any(element.get("date1904") in _TRUE for element in root.findall("{*}workbookPr"))
        self._formats = self._read_formats(MAC_EPOCH if is_1904 else WINDOWS_EPOCH)
        self._needs_calculation = any(element.get("fullCalcOnLoad") in _TRUE for element in root.findall("{*}calcPr"))
        self._sheet_paths: dict[str, str] = {}
        self.is_hidden_by_sheet: dict[str, bool] = {}
        """Whether each worksheet is hidden, by name and in order."""
        for sheet in root.findall("{*}sheets/{*}sheet"):
            relationship_id = next((value for name, value in sheet.items() if name.endswith("}id")), "")
            member_type, member_path = relationships.get(relationship_id, ("", ""))
            if member_type == "worksheet":
                name = _decode_escapes(sheet.attrib["name"])
                self._sheet_paths[name] = member_path
                self.is_hidden_by_sheet[name] = sheet.get("state", "visible") != "visible"

    def iter_rows(
        self, sheet_name: str, layout: SheetLayout, *, hidden_rows: bool = False, hidden_columns: bool = False
    ) -> Iterator[SheetRow]:
        """Yield the non-blank rows and fill in `layout`. The keywords include hidden content."""
        try:
            with self._open_member(self._sheet_paths[sheet_name]) as file:
                xml = file.read()
            layout.has_filter = b"filterColumn " in xml or self._has_table_filter(sheet_name)
            yield from self._parse_rows(xml, layout, hidden_rows, hidden_columns)
        except _CORRUPTION_ERRORS as error:
            raise ValueError(f"the sheet is damaged ({error})") from None

    def _parse_rows(
        self, xml: bytes, layout: SheetLayout, hidden_rows: bool, hidden_columns: bool
    ) -> Iterator[SheetRow]:
        merged_cells = _MergedCells(xml)
        calculated_columns = _find_calculated_columns(xml) if self._needs_calculation else None
        skipped_columns: set[int] = set()
        skipped_columns_with_data: set[int] = set()
        visible_indexes: dict[int, int] = {}
        line = 0
        for _, element in ElementTree.iterparse(io.BytesIO(xml)):
            if element.tag.endswith("}col") and _is_hidden(element, "width") and not hidden_columns:
                skipped_columns.update(range(int(element.attrib["min"]) - 1, _MAX_COLUMNS)[: _get_span(element)])
            if not element.tag.endswith("}row"):
                continue
            line = int(element.get("r") or line + 1)
            values = self._parse_cells(element, calculated_columns, None if hidden_columns else layout)
            is_skipped = _is_hidden(element, "ht") and not hidden_rows
            element.clear()
            copied_columns = merged_cells.fill_values(values, line, is_skipped)
            if values and is_skipped:
                layout.hidden_lines.add(line)
                continue
            if skipped_columns:
                visible_indexes = visible_indexes or _map_visible_columns(skipped_columns)
                skipped_columns_with_data |= values.keys() & skipped_columns
                layout.hidden_column_count = len(skipped_columns_with_data)
                values = {visible_indexes[index]: value for index, value in values.items() if index in visible_indexes}
                copied_columns = [visible_indexes[index] for index in copied_columns if index in visible_indexes]
            for index in copied_columns:
                layout.merged_lines.setdefault(index, set()).add(line)
            if values:
                yield SheetRow(line, [values.get(index, "") for index in range(max(values) + 1)])

    def _parse_cells(
        self, row: Element, calculated_columns: set[int] | None, layout: SheetLayout | None
    ) -> dict[int, Any]:
        """Map column indexes to non-empty values. If `layout` is given, hidden cells are counted there and skipped."""
        namespace = row.tag.removesuffix("row")
        values = {}
        index = -1
        for cell in row:
            reference = cell.get("r")
            index = _parse_column_letters(reference.rstrip("0123456789")) if reference else index + 1
            text = cell.findtext(f"{namespace}v")
            number_format = self._formats.get(cell.get("s", "0")) or self._formats[""]
            value = self._parse_value(cell, text, number_format)
            if cell.find(f"{namespace}f") is not None:
                # A program that cannot calculate saves 0 for each formula, and sets fullCalcOnLoad.
                is_placeholder = text == "0" and calculated_columns is not None and index not in calculated_columns
                if is_placeholder or (value == "" and cell.get("t") not in ("str", "s", "inlineStr")):
                    value = UNSAVED
            if value != "" and number_format.hides_value and layout:
                layout.hidden_cell_count += 1
            elif value != "":
                values[index] = value
        return values

    def _parse_value(self, cell: Element, text: str | None, number_format: NumberFormat) -> Any:
        cell_type = cell.get("t", "n")
        if cell_type == "inlineStr":
            return "".join(_read_rich_text(child) for child in cell if child.tag.endswith("}is"))
        if not text:
            return ""
        if cell_type == "s":
            return self._shared_strings[int(text)]
        if cell_type == "n":
            return number_format.format_number(int(text) if text.lstrip("-").isdecimal() else float(text))
        if cell_type == "b":
            return str(text in _TRUE) if self._as_text else text in _TRUE
        if cell_type == "d":
            from openpyxl.utils.datetime import from_ISO8601

            return format_temporal_value(from_ISO8601(text), self._as_text)
        return _decode_escapes(text).strip()

    @cached_property
    def _shared_strings(self) -> list[str]:
        strings = []
        with self._open_member(self._paths_by_type["sharedStrings"]) as file:
            for _, element in ElementTree.iterparse(file):
                if element.tag.endswith("}si"):
                    strings.append(_read_rich_text(element))
                    element.clear()
        return strings

    def _read_formats(self, epoch: Any) -> dict[str, NumberFormat]:
        """Map each style index to its number format. The key "" has the default format."""
        codes = {"": "General"}
        if self._paths_by_type.get("styles") in self._members:
            root = self._parse_member(self._paths_by_type["styles"])
            custom_codes = {item.get("numFmtId"): item.get("formatCode") for item in root.findall("{*}numFmts/*")}
            for index, style in enumerate(root.findall("{*}cellXfs/{*}xf")):
                format_id = style.get("numFmtId", "0")
                codes[str(index)] = custom_codes.get(format_id) or get_builtin_format(int(format_id))
        formats = {code: NumberFormat(code, epoch, self._as_text) for code in set(codes.values())}
        return {style_index: formats[code] for style_index, code in codes.items()}

    def _has_table_filter(self, sheet_name: str) -> bool:
        relationships = self._read_relationships(self._sheet_paths[sheet_name]).values()
        tables = (self._parse_member(path) for member_type, path in relationships if member_type == "table")
        return any(table.findall("{*}autoFilter/{*}filterColumn") for table in tables)

    def _read_relationships(self, member_path: str) -> dict[str, tuple[str, str]]:
        """Map each relationship id of a member to the type and the lowercase path of its target."""
        directory, name = posixpath.split(member_path)
        relationships_path = posixpath.join(directory, "_rels", f"{name}.rels")
        if relationships_path not in self._members:
            return {}
        relationships = {}
        for element in self._parse_member(relationships_path):
            target = posixpath.normpath(posixpath.join("/", directory, unquote(element.attrib["Target"])))
            relationships[element.attrib["Id"]] = (posixpath.basename(element.attrib["Type"]), target[1:].lower())
        return relationships

    def _open_member(self, path: str) -> IO[bytes]:
        return self._archive.open(self._members[path])

    def _parse_member(self, path: str) -> Element:
        with self._open_member(path) as file:
            return ElementTree.parse(file).getroot()


class _MergedCells:
    """Copies the value of each vertically merged range to the range's other non-blank rows."""

    def __init__(self, xml: bytes) -> None:
        self._ranges_by_line: dict[int, list[tuple[int, int]]] = {}
        for letters, first_line, last_line in _MERGED_RANGE.findall(xml):
            merged_range = (_parse_column_letters(letters.decode()), int(last_line))
            self._ranges_by_line.setdefault(int(first_line), []).append(merged_range)
        self._open_ranges: dict[int, tuple[int, Any]] = {}
        """The last line and the value, by column index."""
        self._displayed_columns: set[int] = set()
        """The open ranges whose value has appeared in a visible row."""

    def fill_values(self, values: dict[int, Any], line: int, is_hidden: bool) -> list[int]:
        """Update `values`, and return the indexes of those that repeat a value from a visible row."""
        if not values or not self._ranges_by_line:
            return []
        self._open_ranges = {index: item for index, item in self._open_ranges.items() if item[0] >= line}
        for index, last_line in self._ranges_by_line.get(line, ()):
            if index in values:
                self._open_ranges[index] = (last_line, values[index])
                self._displayed_columns.discard(index)
        values.update((index, value) for index, (_, value) in self._open_ranges.items())
        repeated_columns = [index for index in self._open_ranges if index in self._displayed_columns]
        if not is_hidden:
            self._displayed_columns.update(self._open_ranges)
        return repeated_columns


def _find_calculated_columns(xml: bytes) -> set[int]:
    """Return the columns in which a formula has a saved result other than 0, so that 0 is a real result too."""
    matches = _FORMULA_RESULT.finditer(xml)
    return {_parse_column_letters(match[1].decode()) for match in matches if match[2] != b"0"}


def _is_hidden(element: Element, size_attribute: str) -> bool:
    return element.get("hidden") in _TRUE or float(element.get(size_attribute) or 1) == 0


def _get_span(column_element: Element) -> int:
    return int(column_element.attrib["max"]) - int(column_element.attrib["min"]) + 1


def _map_visible_columns(hidden_columns: set[int]) -> dict[int, int]:
    visible_columns = (index for index in range(_MAX_COLUMNS) if index not in hidden_columns)
    return {index: visible_index for visible_index, index in enumerate(visible_columns)}


@cache
def _parse_column_letters(letters: str) -> int:
    from openpyxl.utils.cell import column_index_from_string

    return int(column_index_from_string(letters)) - 1


def _read_rich_text(element: Element) -> str:
    """Join the text runs of a string element, without its phonetic guides."""
    pieces = []
    for child in element:
        if child.tag.endswith("}t"):
            pieces.append(child.text or "")
        elif child.tag.endswith("}r"):
            pieces.append(child.findtext("{*}t") or "")
    return _decode_escapes("".join(pieces)).strip()


def _decode_escapes(text: str) -> str:
    """Decode `_xHHHH_` escapes, normalize line endings and remove NUL characters."""
    if "_x" in text:
        text = _ESCAPED_CHARACTER.sub(lambda match: chr(int(match[1], 16)), text).replace("\0", "")
    return re.sub(r"\r\n?", "\n", text) if "\r" in text else text
