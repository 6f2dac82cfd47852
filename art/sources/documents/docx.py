"""The visible content of a Word file as HTML.

An element without a handler contributes the text of its children, so that no wrapper can make text disappear.
"""

import email
import email.policy
import posixpath
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from html import escape
from io import BytesIO
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import Element
from zipfile import BadZipFile, ZipFile

from lxml import etree

from art.sources.documents.docx_styles import Properties, StyleSheet, get_attribute, is_enabled, read_properties
from art.sources.documents.equations import format_omml, get_local_name
from art.sources.documents.html import CHECKED_BOX, UNCHECKED_BOX

MAX_TEXT_MEGABYTES = 30

_MAX_SKIPPED_COLUMNS = 63  # Word's limit on the columns of a table.
_SKIPPED_ELEMENTS = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "sdtEndPr", "sectPr", "tcPr", "rt", "rubyPr"}
_SPECIAL_CHARACTERS = {"tab": " ", "ptab": " ", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_EMBEDDED_OBJECTS = {"chart": "a chart", "relIds": "a SmartArt diagram", "object": "an embedded object"}
_SYMBOL_FONTS = ("Symbol", "Wingdings", "Wingdings 2", "Wingdings 3", "Webdings")
_SYMBOL_CODE_OFFSET = 0xF000
_ARCHIVE_ERRORS = (BadZipFile, KeyError, EOFError, RuntimeError, zlib.error, etree.XMLSyntaxError)


def convert_docx_to_html(path: Path, warn: Callable[[str], None]) -> str:
    """Return the HTML of the file at `path`, and call `warn` for content that cannot be extracted.

    Raises ValueError if the file is damaged, encrypted or too large.
    """
    try:
        with ZipFile(path) as archive:
            return _Converter(archive, _SizeBudget(), warn).convert_document()
    except _ARCHIVE_ERRORS as error:
        raise ValueError(f"the Word file is damaged, or needs a password ({error})") from None


@dataclass
class _SizeBudget:
    """Limits the decompressed size of a file's parts, including those of the files that it embeds."""

    remaining_bytes: int = MAX_TEXT_MEGABYTES * 1_000_000

    def read_part(self, archive: ZipFile, name: str) -> bytes:
        self.remaining_bytes -= archive.getinfo(name).file_size
        if self.remaining_bytes < 0:
            raise ValueError(f"its text unpacks to more than the limit of {MAX_TEXT_MEGABYTES} MB; split it")
        return archive.read(name)


class _Span(NamedTuple):
    text: str
    tags: tuple[str, ...] = ()
    """The HTML elements around `text`."""


@dataclass
class _Cell:
    html: str
    column_span: int = 1
    row_span: int = 1


class _Converter:
    def __init__(self, archive: ZipFile, budget: _SizeBudget, warn: Callable[[str], None]) -> None:
        self._archive = archive
        self._budget = budget
        self._warn = warn
        main_part = self._read_relationships("").get("officeDocument", "word/document.xml")
        self._document = self._parse_part(main_part)
        self._part_names = self._read_relationships(main_part)
        self._styles = StyleSheet(self._parse_optional_part("styles"))
        self._paragraph_properties: Properties = {}
        self._open_fields: list[bool] = []
        """For each open complex field, whether its instruction has ended and its result has begun."""
        self._text_boxes: list[Element] = []
        self._note_numbers: dict[tuple[str, str], int] = {}
        # White text is known to be invisible only outside tables, and only if no shape or page color is behind it.
        backdrops = (self._document.find(f".//{{*}}{name}") for name in ("background", "anchor", "pict"))
        self._may_have_backdrop = any(backdrop is not None for backdrop in backdrops)

    def convert_document(self) -> str:
        body = self._convert_blocks(self._document)
        return body + "".join(self._convert_notes())

    def _parse_part(self, name: str) -> Element:
        parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)
        root = etree.fromstring(self._budget.read_part(self._archive, name), parser)
        etree.strip_elements(root, etree.Entity, with_tail=False)
        return root  # type: ignore[no-any-return]

    def _parse_optional_part(self, relationship_type: str) -> Element | None:
        name = self._part_names.get(relationship_type, f"word/{relationship_type}.xml")
        return self._parse_part(name) if name in self._archive.namelist() else None

    def _read_relationships(self, part_name: str) -> dict[str, str]:
        """Return the names of the parts that `part_name` refers to, by relationship id and by relationship type."""
        directory, file_name = posixpath.split(part_name)
        relationships_name = posixpath.join(directory, "_rels", f"{file_name}.rels")
        part_names = {}
        for relationship in (
            self._parse_part(relationships_name) if relationships_name in self._archive.namelist() else ()
        ):
            target = posixpath.normpath(posixpath.join(directory, relationship.get("Target", ""))).lstrip("/")
            part_names[relationship.get("Id", "")] = target
            part_names[posixpath.basename(relationship.get("Type", ""))] = target
        return part_names

    def _convert_blocks(self, parent: Element) -> str:
        blocks = []
        for name, element in _iterate_content(parent):
            if name == "p":
                blocks.append(self._convert_paragraph(element))
            elif name == "tbl":
                blocks.append(self._convert_table(element))
            elif name == "altChunk":
                blocks.append(self._convert_embedded_document(element))
            elif name in ("oMath", "oMathPara"):
                blocks.append(f"<p>{escape(self._format_equation(element))}</p>")
            else:
                blocks.append(self._convert_blocks(element))
        return "".join(blocks)

    def _convert_paragraph(self, paragraph: Element) -> str:
        self._paragraph_properties = self._styles.get_paragraph_properties(paragraph)
        level = self._styles.get_heading_level(self._paragraph_properties)
        fragments = []
        # Word splits text into runs at arbitrary positions, so adjacent runs with equal formatting are joined.
        for tags, spans in groupby(self._read_spans(paragraph, ()), lambda span: span.tags):
            html = escape("".join(span.text for span in spans)).replace("\n", "<br>")
            for tag in tags:
                html = f"<{tag}>{html}</{tag}>"
            fragments.append(html)
        content = "".join(fragments)
        tag = f"h{level}" if level and content.strip() else "p"
        text_boxes = self._text_boxes
        self._text_boxes = []
        return f"<{tag}>{content}</{tag}>" + "".join(map(self._convert_blocks, text_boxes))

    def _read_spans(self, parent: Element, tags: tuple[str, ...], font: str = "") -> Iterator[_Span]:
        for name, element in _iterate_content(parent):
            if name == "r":
                yield from self._read_run(element)
            elif name == "fldChar":
                yield _Span(self._read_field_character(element), tags)
            elif not all(self._open_fields):  # The element is part of a field's instruction.
                if name != "t":
                    yield from self._read_spans(element, tags, font)
            elif name == "t":
                yield _Span(_decode_symbols(element.text or "", font), tags)
            elif name == "sym":
                character = chr(int(get_attribute(element, "char", "20"), 16))
                yield _Span(_decode_symbols(character, get_attribute(element, "font")), tags)
            elif name in _SPECIAL_CHARACTERS:
                yield _Span(_SPECIAL_CHARACTERS[name], tags)
            elif name in ("oMath", "oMathPara"):
                yield _Span(self._format_equation(element))
            elif name in ("footnoteReference", "endnoteReference"):
                key = (name.removesuffix("Reference"), get_attribute(element, "id"))
                yield _Span(f"[{self._note_numbers.setdefault(key, len(self._note_numbers) + 1)}]", ("sup",))
            elif name == "sdt" and (checkbox := element.find("{*}sdtPr/{*}checkbox")) is not None:
                yield _Span(_format_checkbox(is_enabled(read_properties(checkbox), "checked")))
            elif name == "txbxContent":
                self._text_boxes.append(element)
            elif name in _EMBEDDED_OBJECTS:
                self._warn(f"the text of {_EMBEDDED_OBJECTS[name]} is not extracted")
            elif name != "drawing" or not _is_hidden_drawing(element):
                yield from self._read_spans(element, tags, font)

    def _read_run(self, run: Element) -> Iterator[_Span]:
        properties = self._styles.get_run_properties(run, self._paragraph_properties)
        if self._is_hidden(properties):
            for field_character in run.findall("{*}fldChar"):  # The field may end in a visible run.
                self._read_field_character(field_character)
            return
        tags = []
        if is_enabled(properties, "strike") or is_enabled(properties, "dstrike"):
            tags.append("s")
        if properties.get("vertAlign") in ("superscript", "subscript"):
            tags.append(properties["vertAlign"][:3])
        yield from self._read_spans(run, tuple(tags), properties.get("rFonts", ""))

    def _is_hidden(self, run_properties: Properties) -> bool:
        if is_enabled(run_properties, "vanish"):
            return True
        if self._may_have_backdrop or run_properties.get("color", "").upper() != "FFFFFF":
            return False
        fills = (run_properties.get("shd"), run_properties.get("highlight"), self._paragraph_properties.get("shd"))
        return all(fill in (None, "none", "auto", "white", "FFFFFF", "ffffff") for fill in fills)

    def _read_field_character(self, element: Element) -> str:
        """Track the boundaries of a complex field. Return the value of a legacy check box or drop-down list."""
        match get_attribute(element, "fldCharType"):
            case "begin":
                self._open_fields.append(False)
            case "separate" if self._open_fields:
                self._open_fields[-1] = True
            case "end" if self._open_fields:
                self._open_fields.pop()
        if (checkbox := element.find("{*}ffData/{*}checkBox")) is not None:
            properties = read_properties(checkbox)
            return _format_checkbox(is_enabled(properties, "checked" if "checked" in properties else "default"))
        if (dropdown := element.find("{*}ffData/{*}ddList")) is not None:
            properties = read_properties(dropdown)
            index = int(properties.get("result", properties.get("default", "0")))
            return "".join(get_attribute(entry, "val") for entry in dropdown.findall("{*}listEntry")[index : index + 1])
        return ""

    def _format_equation(self, equation: Element) -> str:
        return format_omml(equation, lambda run: "".join(span.text for span in self._read_run(run)))

    def _convert_table(self, table: Element) -> str:
        had_backdrop = self._may_have_backdrop
        self._may_have_backdrop = True
        rows = []
        cells_above: dict[int, _Cell] = {}
        for row in _find_content(table, "tr"):
            row_properties = read_properties(row.find("{*}trPr"))
            if "del" in row_properties:
                continue
            column = min(int(row_properties.get("gridBefore", "0")), _MAX_SKIPPED_COLUMNS)
            cells = [_Cell("") for _ in range(column)]
            for element in _find_content(row, "tc"):
                properties = read_properties(element.find("{*}tcPr"))
                column_span = int(properties.get("gridSpan", "1"))
                if properties.get("vMerge", "restart") != "restart" and column in cells_above:
                    cells_above[column].row_span += 1
                elif properties.get("hMerge", "restart") != "restart" and cells:
                    cells[-1].column_span += column_span
                else:
                    cells.append(_Cell(self._convert_blocks(element), column_span))
                    cells_above[column] = cells[-1]
                column += column_span
            rows.append(cells)
        self._may_have_backdrop = had_backdrop
        return f"<table>{''.join(map(_format_row, rows))}</table>"

    def _convert_embedded_document(self, element: Element) -> str:
        """Convert an `altChunk`: a whole file that Word merges into the text when it opens the document."""
        name = self._part_names.get(get_attribute(element, "id"), "")
        suffix = posixpath.splitext(name)[1].lower()
        if suffix not in (".docx", ".html", ".htm", ".xhtml", ".mht", ".mhtml", ".txt"):
            self._warn(f"the embedded file {name!r} is not extracted; save the document again in Word")
            return ""
        content = self._budget.read_part(self._archive, name)
        if suffix == ".docx":
            with ZipFile(BytesIO(content)) as archive:
                return _Converter(archive, self._budget, self._warn).convert_document()
        if suffix in (".mht", ".mhtml"):
            body = email.message_from_bytes(content, policy=email.policy.default).get_body(("html",))
            return str(body.get_content()) if body else ""
        text = content.decode("utf-8-sig", errors="replace")
        return escape(text).replace("\n", "<br>") if suffix == ".txt" else text

    def _convert_notes(self) -> Iterator[str]:
        """Yield the footnotes and endnotes that visible text refers to."""
        notes: dict[tuple[str, str], Element] = {}
        for kind in {kind for kind, _ in self._note_numbers}:
            part = self._parse_optional_part(f"{kind}s")
            notes |= {(kind, get_attribute(note, "id")): note for note in (() if part is None else part)}
        for key, number in list(self._note_numbers.items()):
            if key in notes:
                yield self._convert_blocks(notes[key]).replace("<p>", f"<p>[{number}] ", 1)


def _iterate_content(parent: Element) -> Iterator[tuple[str, Element]]:
    """Yield the local name and the element of each child that can hold displayed content."""
    for child in parent:
        name = get_local_name(child)
        if name == "AlternateContent":  # Its branches are equivalent, and the last is the fallback for simple readers.
            for branch in child[-1:] if any(len(branch) for branch in child[-1:]) else child[:1]:
                yield from _iterate_content(branch)
        elif name not in _SKIPPED_ELEMENTS:
            yield name, child


def _find_content(parent: Element, name: str) -> Iterator[Element]:
    """Yield the children named `name`, including those inside wrappers such as content controls."""
    for child_name, child in _iterate_content(parent):
        if child_name == name:
            yield child
        else:
            yield from _find_content(child, name)


def _is_hidden_drawing(drawing: Element) -> bool:
    properties = drawing.find("*/{*}docPr")
    return properties is not None and properties.get("hidden") in ("1", "true")


def _format_checkbox(is_checked: bool) -> str:
    return CHECKED_BOX if is_checked else UNCHECKED_BOX


def _format_row(cells: list[_Cell]) -> str:
    cell_tags = (f"<td colspan={cell.column_span} rowspan={cell.row_span}>{cell.html}</td>" for cell in cells)
    return f"<tr>{''.join(cell_tags)}</tr>"


def _decode_symbols(text: str, font: str) -> str:
    """Return the Unicode characters that `font` draws for `text`. In the font Symbol, `m` is μ."""
    if font not in _SYMBOL_FONTS:
        return text
    from mammoth.docx.dingbats import dingbats

    codes = (code - _SYMBOL_CODE_OFFSET if code >> 8 == 0xF0 else code for code in map(ord, text))
    return "".join(chr(dingbats.get((font, code), code)) for code in codes)
