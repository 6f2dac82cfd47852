"""The visible text of a PDF's pages."""

import logging
import re
import threading
import unicodedata
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import pypdfium2
import pypdfium2.raw as pdfium

from art.sources.documents.pdf_lines import RuleIndex, build_lines
from art.sources.documents.pdf_page import read_page_content
from art.sources.documents.pdf_tables import format_page

_MAX_LISTED_PAGES = 20
_MIN_SCAN_COVERAGE = 0.7
_MAX_SCAN_WORDS = 10
"""A scanned page may carry this much real text, such as a stamp or a page number."""
_MAX_UNMAPPED_FRACTION = 0.3
_LIGATURES = re.compile("[\ufb00-\ufdff\ufe70-\ufefc]+")
_UNMAPPED_CHARACTER = re.compile("[\x00-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
_PDFIUM_LOCK = threading.Lock()  # PDFium is not thread-safe, even across documents.

# Both libraries log each defect that they work around. Without a handler, those records would reach the terminal.
logging.getLogger("pypdf").addHandler(logging.NullHandler())
logging.getLogger("pypdfium2").addHandler(logging.NullHandler())

_SCANNED = "an image without text; run OCR on the file"
_UNMAPPED = "a font without a Unicode mapping; run OCR on the file"
_DAMAGED = "damaged content"


def extract_pdf_pages(path: Path, warn: Callable[[str], None]) -> list[str]:
    """Return the text of each page, and call `warn` for each reason why pages are skipped.

    Raises ValueError if the file cannot be opened or no page has text.
    """
    with _PDFIUM_LOCK, closing(_open_document(path)) as document:
        if document.get_formtype() == pdfium.FORMTYPE_XFA_FULL:
            warn("its XFA form is not extracted; print the file to PDF")
        pages = [_extract_page(document, index) for index in range(len(document))]
    texts = [text for text, _ in pages]
    problems = [problem for _, problem in pages]
    for index in _find_damaged_pages(path, [index for index, page in enumerate(pages) if page == ("", None)]):
        problems[index] = _DAMAGED
    if not any(texts):
        if _DAMAGED in problems:
            raise ValueError("the PDF is damaged")
        raise ValueError("the PDF has no text; if it is a scan, run OCR on it first")
    for problem in dict.fromkeys(filter(None, problems)):
        page_numbers = [number for number, page_problem in enumerate(problems, 1) if page_problem == problem]
        warn(f"{_format_page_numbers(page_numbers)} {problem}")
    return texts


def _open_document(path: Path) -> Any:
    try:
        document = pypdfium2.PdfDocument(path)
    except pypdfium2.PdfiumError as error:
        if error.err_code == pdfium.FPDF_ERR_PASSWORD:
            raise ValueError("the PDF needs a password; save a copy without one") from None
        raise ValueError(f"the PDF is damaged ({error})") from None
    document.init_forms()
    return document


def _extract_page(document: Any, index: int) -> tuple[str, str | None]:
    """Return the text of the page at `index`, and the reason why content is missing from it, if any."""
    try:
        with closing(document[index]) as page:
            content = read_page_content(page)
    except pypdfium2.PdfiumError:
        return "", _DAMAGED
    text = format_page(build_lines(content), RuleIndex(content.rules)).strip()
    if len(_UNMAPPED_CHARACTER.findall(text)) > _MAX_UNMAPPED_FRACTION * len(text):
        return "", _UNMAPPED
    text = text.encode("utf-16", errors="surrogatepass").decode("utf-16", errors="replace")  # Joins surrogate pairs.
    text = _LIGATURES.sub(lambda match: unicodedata.normalize("NFKC", match[0]), _UNMAPPED_CHARACTER.sub(" ", text))
    is_scan = content.image_coverage >= _MIN_SCAN_COVERAGE and len(content.words) <= _MAX_SCAN_WORDS
    if (is_scan and not content.has_ocr_layer) or not (text or content.is_blank):
        return text, _SCANNED
    return text, None


def _find_damaged_pages(path: Path, blank_page_indexes: Sequence[int]) -> list[int]:
    """Return those of `blank_page_indexes` whose content stream is invalid. PDFium renders such a page as blank."""
    if not blank_page_indexes:
        return []
    from pypdf import PdfReader

    def is_damaged(page: Any) -> bool:
        if "/Contents" not in page:
            return False
        contents = page.get_contents()
        operators = {operator for _, operator in contents.operations}
        # pypdf decodes a corrupt compressed stream as empty. A compressed empty stream has at most a dozen bytes.
        return not operators and len(getattr(page["/Contents"], "_data", b"")) > 16

    damaged_indexes = []
    reader = None
    for index in blank_page_indexes:
        try:
            reader = reader or PdfReader(path)
            if is_damaged(reader.pages[index]):
                damaged_indexes.append(index)
        except Exception:  # pypdf raises many built-in exception types for invalid input.
            damaged_indexes.append(index)
    return damaged_indexes


def _format_page_numbers(numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return f"page {numbers[0]} has"
    listed_numbers = ", ".join(map(str, numbers[:_MAX_LISTED_PAGES]))
    if len(numbers) > _MAX_LISTED_PAGES:
        return f"pages {listed_numbers} and {len(numbers) - _MAX_LISTED_PAGES:,} more have"
    return f"pages {listed_numbers} have"
