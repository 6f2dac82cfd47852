"""What PDFium reports about one page: its visible words, form values, rules and images, with their positions.

Coordinates are in points, and y increases upwards.
"""

import ctypes
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import pypdfium2
import pypdfium2.raw as pdfium

from art.sources.documents.bidi import has_right_to_left_text
from art.sources.documents.html import CHECKED_BOX, UNCHECKED_BOX

_MAX_RULE_THICKNESS = 3
_MAX_BITMAP_SIDE = 2000
_MIN_CONTRAST = 8
"""The difference in gray level, out of 255, below which an area is uniform."""
_MIN_FONT_SIZE = 1.5
_MAX_FIELD_FONT_SIZE = 12
_LINE_END_HYPHENS = "\x02\ufffe"
_HIDDEN_ANNOTATION = pdfium.FPDF_ANNOT_FLAG_HIDDEN | pdfium.FPDF_ANNOT_FLAG_NOVIEW
_PASSWORD_FIELD = 1 << 13


class Box(NamedTuple):
    left: float
    bottom: float
    right: float
    top: float

    def rotate(self, quarter_turns: int) -> Box:
        """Return the box rotated clockwise about the origin."""
        box = self
        for _ in range(quarter_turns % 4):
            box = Box(left=box.bottom, bottom=-box.right, right=box.top, top=-box.left)
        return box


@dataclass(slots=True)
class Word:
    """Characters of one style without a space. Its coordinates are rotated so that it runs from left to right."""

    text: str
    left: float
    right: float
    baseline: float
    font_size: float
    quarter_turns: int = 0
    """The direction in which it is written, counterclockwise."""
    follows_space: bool = True


@dataclass(frozen=True)
class PageContent:
    words: list[Word]
    """In drawing order."""
    field_values: list[Word]
    rules: list[Box]
    """Thin lines: table borders, underlines and strikethroughs."""
    image_coverage: float
    """The area of the largest image, as a fraction of the page."""
    has_ocr_layer: bool
    is_blank: bool


class _TextStyle(NamedTuple):
    font_size: float
    quarter_turns: int
    is_painted: bool
    has_embedded_font: bool


def read_page_content(page: Any) -> PageContent:
    page_turns = page.get_rotation() // 90
    page.set_rotation(0)  # The bitmap then has the same orientation as the text coordinates.
    bitmap = _PageBitmap(page)
    rules = []
    largest_image_area = 0.0
    for object_type, box in _iterate_graphics(page):
        width = box.right - box.left
        height = box.top - box.bottom
        if object_type == pdfium.FPDF_PAGEOBJ_IMAGE:
            largest_image_area = max(largest_image_area, width * height)
        elif min(width, height) <= _MAX_RULE_THICKNESS < max(width, height):
            rules.append(box)
    field_values = []
    for annotation in _iterate_visible_annotations(page):
        if pdfium.FPDFAnnot_GetSubtype(annotation) == pdfium.FPDF_ANNOT_STRIKEOUT:
            rules += _read_strikeout_rules(annotation)
        elif text := " ".join(_read_annotation_text(page.formenv, annotation).split()):
            field_values.append(_create_field_word(text, annotation, page_turns))
    reader = _WordReader(page, bitmap, has_image=largest_image_area > 0)
    words = list(reader.read_words())
    return PageContent(
        words=words,
        has_ocr_layer=reader.has_unpainted_text(),
        field_values=field_values,
        rules=rules,
        image_coverage=largest_image_area / math.prod(page.get_size()),
        is_blank=bitmap.is_uniform(Box(*page.get_bbox())),
    )


class _PageBitmap:
    """The rendered page. Text that leaves no mark on it is white on white, covered, clipped or off the page."""

    def __init__(self, page: Any) -> None:
        self._bounds = Box(*page.get_bbox())
        self._scale = min(1, _MAX_BITMAP_SIDE / max(page.get_size()))
        pixels = page.render(scale=self._scale, grayscale=True, may_draw_forms=False).to_numpy()
        self._height, self._width = pixels.shape[:2]
        self._pixels = pixels.tobytes()

    def is_uniform(self, box: Box) -> bool:
        """Return whether `box` has one gray level. For visible text, the first row of pixels usually decides."""
        left = max(int((box.left - self._bounds.left) * self._scale), 0)
        right = min(math.ceil((box.right - self._bounds.left) * self._scale), self._width)
        top = max(int((self._bounds.top - box.top) * self._scale), 0)
        bottom = min(math.ceil((self._bounds.top - box.bottom) * self._scale), self._height)
        levels: set[int] = set()
        for row in range(top, bottom) if left < right else ():
            levels.update(self._pixels[row * self._width + left : row * self._width + right])
            if max(levels) - min(levels) >= _MIN_CONTRAST:
                return False
        return True


class _WordReader:
    def __init__(self, page: Any, bitmap: _PageBitmap, has_image: bool) -> None:
        self._text_page = page.get_textpage()
        self._handle = self._text_page.raw
        self._bitmap = bitmap
        self._has_image = has_image
        self._styles: dict[bytes, _TextStyle] = {}

    def has_unpainted_text(self) -> bool:
        return not all(style.is_painted for style in self._styles.values())

    def read_words(self) -> Iterator[Word]:
        text = self._read_characters()
        # PDFium reorders right-to-left lines unreliably, so each of their characters is ordered by its position.
        splits_characters = has_right_to_left_text(text)
        for match in re.finditer(f"[^\\s{_LINE_END_HYPHENS}]+[{_LINE_END_HYPHENS}]?", text):
            # PDFium inserts a line break, not a space, where the baseline shifts.
            follows_space = not text.endswith("\r\n", 0, match.start()) or text.endswith(" \r\n", 0, match.start())
            for start, end in self._split_word(match, splits_characters):
                word = self._create_word(text[start:end], start, end)
                if word is not None:
                    word.follows_space = follows_space and start == match.start()
                    yield word

    def _read_characters(self) -> str:
        """Return a string whose indexes are PDFium's character indexes."""
        character_count = self._text_page.count_chars()
        text: str = self._text_page.get_text_range()
        if len(text) == character_count:  # The bulk export omits some characters, which would shift the indexes.
            return text
        codes = (pdfium.FPDFText_GetUnicode(self._handle, index) for index in range(character_count))
        return "".join(chr(code) if 0 < code <= 0x10FFFF else "\ufffd" for code in codes)

    def _split_word(self, match: re.Match[str], splits_characters: bool) -> Iterator[tuple[int, int]]:
        """Yield the start and end index of each character, or of each run that one text object draws."""
        start, end = match.span()
        if splits_characters:
            yield from ((index, index + 1) for index in range(start, end))
        elif self._get_object_key(start) == self._get_object_key(end - 1):
            yield start, end
        else:
            for _, group in groupby(range(start, end), self._get_object_key):
                indexes = list(group)
                yield indexes[0], indexes[-1] + 1

    def _get_object_key(self, index: int) -> bytes:
        """Return the address of the text object that draws the character at `index`."""
        return bytes(pdfium.FPDFText_GetTextObject(self._handle, index))

    def _get_style(self, index: int) -> _TextStyle:
        key = self._get_object_key(index)
        if key not in self._styles:
            text_object = pdfium.FPDFText_GetTextObject(self._handle, index)
            matrix = pdfium.FS_MATRIX()
            pdfium.FPDFText_GetMatrix(self._handle, index, matrix)
            self._styles[key] = _TextStyle(
                font_size=abs(pdfium.FPDFText_GetFontSize(self._handle, index)) * math.hypot(matrix.c, matrix.d),
                quarter_turns=round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4,
                is_painted=pdfium.FPDFTextObj_GetTextRenderMode(text_object) != pdfium.FPDF_TEXTRENDERMODE_INVISIBLE,
                has_embedded_font=pdfium.FPDFFont_GetIsEmbedded(pdfium.FPDFTextObj_GetFont(text_object)) == 1,
            )
        return self._styles[key]

    def _create_word(self, text: str, start: int, end: int) -> Word | None:
        """Return the word at the character indexes from `start` to `end`, or None if it is not visible."""
        style = self._get_style(start)
        first = self._get_character_box(start).rotate(style.quarter_turns)
        last = self._get_character_box(end - 1).rotate(style.quarter_turns)
        origin_x = ctypes.c_double()
        origin_y = ctypes.c_double()
        pdfium.FPDFText_GetCharOrigin(self._handle, start, origin_x, origin_y)
        baseline = (origin_y.value, -origin_x.value, -origin_y.value, origin_x.value)[style.quarter_turns]
        left = min(first.left, last.left)
        right = max(first.right, last.right)
        # The x-height band: neighboring lines do not reach into it.
        band = Box(left, baseline + 0.1 * style.font_size, right, baseline + 0.5 * style.font_size)
        if not any(map(str.isalnum, text)):
            band = Box(left, min(first.bottom, last.bottom), right, max(first.top, last.top))
        if not self._is_visible(text, style, band.rotate(-style.quarter_turns)):
            return None
        if text[-1] in _LINE_END_HYPHENS:
            text = f"{text[:-1]}-"
        return Word(text, left, right, baseline, style.font_size, style.quarter_turns)

    def _get_character_box(self, index: int) -> Box:
        rectangle = pdfium.FS_RECTF()
        pdfium.FPDFText_GetLooseCharBox(self._handle, index, rectangle)
        return Box(rectangle.left, rectangle.bottom, rectangle.right, rectangle.top)

    def _is_visible(self, text: str, style: _TextStyle, band: Box) -> bool:
        # Unpainted text over an image is the OCR layer of a scan.
        if 0 < style.font_size < _MIN_FONT_SIZE or not (style.is_painted or self._has_image):
            return False
        may_lack_glyphs = not (style.has_embedded_font or text.isascii())
        return may_lack_glyphs or not self._bitmap.is_uniform(band)


def _iterate_graphics(page: Any) -> Iterator[tuple[int, Box]]:
    """Yield the type and the bounds of each path and image, including those inside form XObjects."""
    for page_object in page.get_objects(filter=[pdfium.FPDF_PAGEOBJ_PATH, pdfium.FPDF_PAGEOBJ_IMAGE]):
        bounds = page_object.get_bounds()
        container = page_object.container
        while container is not None:
            bounds = container.get_matrix().on_rect(*bounds)
            container = container.container
        yield page_object.type, Box(*bounds)


def _iterate_visible_annotations(page: Any) -> Iterator[Any]:
    for index in range(pdfium.FPDFPage_GetAnnotCount(page)):
        annotation = pdfium.FPDFPage_GetAnnot(page, index)
        try:
            if not pdfium.FPDFAnnot_GetFlags(annotation) & _HIDDEN_ANNOTATION:
                yield annotation
        finally:
            pdfium.FPDFPage_CloseAnnot(annotation)


def _read_strikeout_rules(annotation: Any) -> Iterator[Box]:
    for index in range(pdfium.FPDFAnnot_CountAttachmentPoints(annotation)):
        points = pdfium.FS_QUADPOINTSF()
        pdfium.FPDFAnnot_GetAttachmentPoints(annotation, index, points)
        middle = (points.y1 + points.y3) / 2
        yield Box(min(points.x1, points.x2), middle, max(points.x1, points.x2), middle)


def _read_annotation_text(form: pypdfium2.PdfFormEnv | None, annotation: Any) -> str:
    """Return what a form field or a typed note displays on the page. Pop-up comments display nothing."""
    subtype = pdfium.FPDFAnnot_GetSubtype(annotation)
    if subtype == pdfium.FPDF_ANNOT_FREETEXT:
        return _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"Contents")
    if subtype != pdfium.FPDF_ANNOT_WIDGET:
        return ""
    match pdfium.FPDFAnnot_GetFormFieldType(form, annotation):
        case pdfium.FPDF_FORMFIELD_CHECKBOX | pdfium.FPDF_FORMFIELD_RADIOBUTTON:
            return CHECKED_BOX if pdfium.FPDFAnnot_IsChecked(form, annotation) else UNCHECKED_BOX
        case pdfium.FPDF_FORMFIELD_COMBOBOX | pdfium.FPDF_FORMFIELD_LISTBOX:
            labels = [
                _read_string(pdfium.FPDFAnnot_GetOptionLabel, form, annotation, index)
                for index in range(pdfium.FPDFAnnot_GetOptionCount(form, annotation))
                if pdfium.FPDFAnnot_IsOptionSelected(form, annotation, index)
            ]
            return ", ".join(labels) or _read_string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)
        case pdfium.FPDF_FORMFIELD_TEXTFIELD:
            if not pdfium.FPDFAnnot_GetFormFieldFlags(form, annotation) & _PASSWORD_FIELD:
                return _read_string(pdfium.FPDFAnnot_GetFormFieldValue, form, annotation)
        case -1:  # The page was copied without its document's form, so only the widget holds the value.
            if not _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"AS"):
                return _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"V")
            is_off = _read_string(pdfium.FPDFAnnot_GetStringValue, annotation, b"AS") == "Off"
            return UNCHECKED_BOX if is_off else CHECKED_BOX
    return ""


def _read_string(function: Callable[..., int], *arguments: Any) -> str:
    """Call a PDFium `function` whose last two parameters are a UTF-16 buffer and its size in bytes."""
    byte_count = function(*arguments, None, 0)
    buffer = (pdfium.FPDF_WCHAR * (byte_count // 2))()
    function(*arguments, buffer, byte_count)
    return bytes(buffer).decode("utf-16-le", errors="replace").rstrip("\0")


def _create_field_word(text: str, annotation: Any, quarter_turns: int) -> Word:
    rectangle = pdfium.FS_RECTF()
    pdfium.FPDFAnnot_GetRect(annotation, rectangle)
    left, right = sorted((rectangle.left, rectangle.right))
    bottom, top = sorted((rectangle.bottom, rectangle.top))
    box = Box(left, bottom, right, top).rotate(quarter_turns)
    font_size = min(box.top - box.bottom, _MAX_FIELD_FONT_SIZE)
    # A one-line field centers its text vertically. A taller one starts at its top.
    center = max((box.top + box.bottom) / 2, box.top - font_size)
    return Word(text, box.left, box.right, center - 0.35 * font_size, font_size, quarter_turns)
