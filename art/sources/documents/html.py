"""The visible text of HTML under its headings, with tables as `| rows |` and struck-out text as `~~text~~`."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder

from lxml.etree import HTMLParser

from art.sources.documents.chunking import Section
from art.sources.documents.css import Declaration, Style, compute_style, match_stylesheets
from art.sources.documents.equations import format_mathml
from art.sources.documents.segmentation import MAX_HEADER_ROWS, MAX_LABEL_LENGTH, format_table_row

CHECKED_BOX = "☒"
UNCHECKED_BOX = "☐"

_SKIPPED_TAGS = {
    "script", "style", "template", "noscript", "nav", "svg", "rt", "rp", "title", "iframe", "datalist", "noembed",
}  # fmt: skip
_HEADING_TAGS = {"h1", "h2", "h3", "h4", "h5", "h6"}
_BLOCK_TAGS = {
    "p", "div", "li", "ul", "ol", "br", "hr", "pre", "dt", "dd", "blockquote", "table", "caption", "figcaption",
    "section", "article", "aside", "header", "footer", "summary", "address", "option", "center", "legend", "button",
    "main", "figure", "form", "fieldset", "details", "dialog", "textarea",
}  # fmt: skip
_MAX_SPANNED_COLUMNS = 100
# Control characters mark the structure, because whitespace in the source is not significant.
_BLOCK_MARK, _HEADING_MARK, _BODY_MARK, _ROW_MARK, _STRIKE_MARK, _SUBSCRIPT_MARK, _SCRIPT_END_MARK = "\1\2\3\4\5\6\7"
_MARKS = re.compile("[\1-\7]")


def extract_html_sections(html: str, read_stylesheet: Callable[[str], str | None] = lambda url: None) -> list[Section]:
    """Return the sections of `html`. The first holds the text before any heading.

    `read_stylesheet(url)` returns the source of a linked stylesheet, or None if it is not available.
    """
    parser = HTMLParser(target=_TreeTarget(), huge_tree=True)
    parser.feed(html or " ")
    root: Element = parser.close()
    stylesheets = list(_read_stylesheets(root, read_stylesheet))
    # A missing stylesheet may set the background, so white text cannot be assumed to be invisible.
    root_style = Style(background=None) if None in stylesheets else Style()
    builder = _TextBuilder(match_stylesheets(root, filter(None, stylesheets)))
    marked_text = builder.build_text(root, root_style)

    preamble, *parts = re.split(f"{_HEADING_MARK}(\\d)([^{_BODY_MARK}]*){_BODY_MARK}", _resolve_marks(marked_text))
    sections = list(map(Section, map(int, parts[::3]), parts[1::3], parts[2::3], strict=True))
    has_top_heading = any(section.level == 1 for section in sections)
    title = "" if has_top_heading else root.findtext(".//head/title", "")
    return [Section(0, title, preamble), *sections]


class _TreeTarget:
    """A parser target that builds an ElementTree. Unlike lxml's own tree, it has no depth limit."""

    def __init__(self) -> None:
        self._builder = TreeBuilder()
        self._builder.start("document", {})
        self.end = self._builder.end
        self.data = self._builder.data

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        self._builder.start(tag, dict(attributes))

    def close(self) -> Element:
        self._builder.end("document")
        return self._builder.close()


def _read_stylesheets(root: Element, read_stylesheet: Callable[[str], str | None]) -> Iterator[str | None]:
    for element in root.iter():
        if element.get("media") == "print":
            continue
        if element.tag == "style":
            yield element.text or ""
        elif element.tag == "link" and element.get("rel", "").lower() == "stylesheet":
            yield read_stylesheet(element.get("href", ""))


def _resolve_marks(text: str) -> str:
    """Replace all marks but those of headings with text."""
    text = re.sub(f"(?<=\\d){_SUBSCRIPT_MARK}(?=\\d)", "_", text)
    text = re.sub(f"{_SCRIPT_END_MARK}(?=\\d)", " ", text)
    text = re.sub(f"[{_SUBSCRIPT_MARK}{_SCRIPT_END_MARK}]", "", text)
    text = " ".join(text.replace(_STRIKE_MARK * 2, "").split())
    text = re.sub(f"{_STRIKE_MARK} ?(.*?) ?{_STRIKE_MARK}", r" ~~\1~~ ", text)
    text = re.sub("  +", " ", text)
    return re.sub(f" ?{_BLOCK_MARK}[{_BLOCK_MARK} ]*", "\n\n", text).replace(_ROW_MARK, "\n")


class _Cell(NamedTuple):
    text: str
    column_span: int
    row_span: int


@dataclass
class _Table:
    cells: list[_Cell] = field(default_factory=list)
    """The cells of the current row."""
    spanning_cells: dict[int, tuple[str, int]] = field(default_factory=dict)
    """For each column index, the text of the latest cell and the number of the last row that it spans."""
    row_count: int = 0
    is_in_header: bool = True

    def finish_row(self) -> str:
        """Return the text of the current row. A merged cell is repeated in each position that it spans."""
        cells = self.cells
        self.cells = []
        if len(cells) <= 1 and not self.row_count:  # A title above the header, or a frame around some text.
            return "".join(f"{_BLOCK_MARK}{cell.text}{_BLOCK_MARK}" for cell in cells)
        self.row_count += 1
        texts = {column: text for column, (text, last_row) in self.spanning_cells.items() if last_row >= self.row_count}
        column = 0
        for cell in cells:
            while column in texts:
                column += 1
            label = _truncate_label(cell.text)
            for spanned_column in range(column, min(column + cell.column_span, _MAX_SPANNED_COLUMNS)):
                texts[spanned_column] = label
                self.spanning_cells[spanned_column] = (label, self.row_count + cell.row_span - 1)
            texts[column] = cell.text
        row = format_table_row(texts.get(index, "") for index in range(max(texts, default=0) + 1)) + _ROW_MARK

        # A header cell that spans columns names a group, whose column names are in the next row.
        has_groups = any(cell.column_span > 1 for cell in cells)
        if self.is_in_header and (self.row_count == MAX_HEADER_ROWS or not has_groups):
            self.is_in_header = False
            if self.row_count > 1:
                return f"{row}|---|{_ROW_MARK}"
        return row


def _truncate_label(text: str) -> str:
    if len(text) <= MAX_LABEL_LENGTH:
        return text
    label = text[:MAX_LABEL_LENGTH]
    return f"{label}{_STRIKE_MARK}…" if label.count(_STRIKE_MARK) % 2 else f"{label}…"


class _OpenElement(NamedTuple):
    element: Element
    children: Iterator[Element]
    style: Style
    start_index: int
    """The index of its first fragment."""
    structure_count: int
    """The number of tables and headings that had started when it did."""


class _TextBuilder:
    """Walks a tree without recursion, and collects its visible text and structure marks."""

    def __init__(self, declarations: Mapping[Element, list[Declaration]]) -> None:
        self._declarations = declarations
        self._fragments: list[str] = []
        self._tables = [_Table()]
        self._structure_count = 0

    def build_text(self, root: Element, root_style: Style) -> str:
        stack = [self._open_element(root, root_style)]
        while stack:
            parent = stack[-1]
            child = next(parent.children, None)
            if child is None:
                self._close_element(stack.pop())
                if stack:
                    self._add_text(parent.element.tail, stack[-1].style)
                continue
            style = compute_style(child, self._declarations.get(child, ()), parent.style)
            if style.is_displayed and child.tag not in _SKIPPED_TAGS:
                if (text := _format_atomic_element(child)) is None:
                    stack.append(self._open_element(child, style))
                    continue
                self._add_text(text, style)
            self._add_text(child.tail, parent.style)
        cells_outside_tables = (f"{_BLOCK_MARK}{cell.text}" for cell in self._tables[0].cells)
        return "".join([*self._fragments, *cells_outside_tables])

    def _add_text(self, text: str | None, style: Style) -> None:
        if not text:
            return
        text = _MARKS.sub("", text)
        if not text.strip():
            self._fragments.append(text)
        elif not style.is_text_visible:
            self._fragments.append(" ")
        else:
            self._fragments.append(f"{_STRIKE_MARK}{text}{_STRIKE_MARK}" if style.is_struck else text)

    def _open_element(self, element: Element, style: Style) -> _OpenElement:
        if element.tag == "table" or element.tag in _HEADING_TAGS:
            self._structure_count += 1
        if element.tag == "table":
            self._tables.append(_Table())
        if element.tag in _BLOCK_TAGS:
            self._fragments.append(_BLOCK_MARK)
        open_element = _OpenElement(element, iter(element), style, len(self._fragments), self._structure_count)
        self._add_text(element.text, style)
        return open_element

    def _close_element(self, open_element: _OpenElement) -> None:
        element = open_element.element
        contains_structure = open_element.structure_count != self._structure_count
        if element.tag in _HEADING_TAGS and not contains_structure:
            self._fragments.append(f"{_HEADING_MARK}{element.tag[1]}{self._pop_text(open_element)}{_BODY_MARK}")
        elif element.tag in ("td", "th"):
            # A cell that contains headings or tables is page layout, so its content stays in the text flow.
            text = "" if contains_structure else self._pop_text(open_element)
            self._tables[-1].cells.append(_Cell(text, _get_span(element, "colspan"), _get_span(element, "rowspan")))
        elif element.tag in ("tr", "thead", "table") and self._tables[-1].cells:
            self._fragments.append(self._tables[-1].finish_row())
        elif open_element.style.vertical_align in ("super", "sub") and not contains_structure:
            prefix = "^" if open_element.style.vertical_align == "super" else _SUBSCRIPT_MARK
            script = "".join(self._fragments[open_element.start_index :])
            if script.strip():
                self._fragments[open_element.start_index :] = [prefix, script, _SCRIPT_END_MARK]
        if element.tag == "table":
            self._tables.pop()
        if element.tag in _BLOCK_TAGS:
            self._fragments.append(_BLOCK_MARK)

    def _pop_text(self, open_element: _OpenElement) -> str:
        text = "".join(self._fragments[open_element.start_index :])
        del self._fragments[open_element.start_index :]
        return " ".join(text.replace(_BLOCK_MARK, " ").split())


def _format_atomic_element(element: Element) -> str | None:
    """Return the displayed text of a formula or a form control, or None for any other `element`."""
    if element.tag == "math":
        return format_mathml(element)
    if element.tag == "select":
        selected = [option for option in element.iter("option") if "selected" in option.attrib]
        return f" {', '.join(option.text or '' for option in selected)} " if selected else None
    if element.tag != "input":
        return None
    input_type = element.get("type", "text").lower()
    if input_type in ("checkbox", "radio"):
        return f" {CHECKED_BOX if 'checked' in element.attrib else UNCHECKED_BOX} "
    return "" if input_type in ("hidden", "password") else f" {element.get('value', '')} "


def _get_span(cell: Element, attribute: str) -> int:
    value = cell.get(attribute, "")
    return max(int(value), 1) if re.fullmatch(r"\s*\d{1,5}\s*", value) else 1
