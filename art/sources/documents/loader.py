"""Loading a document with the reader for its file type. Each reader imports its parser on first use."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from art.sources.discovery import within_limit
from art.sources.documents.cache import Document, load_with_cache
from art.sources.documents.chunking import Passage, convert_sections, split_passage
from art.sources.documents.json_lines import parse_json_lines
from art.sources.encoding import open_text

MAX_MEGABYTES = 100

type WarningCallback = Callable[[str], None]
type Reader = Callable[[Path, str, WarningCallback], Iterable[Passage]]
"""Takes a path and an encoding. The `source` of each passage is only its location in the file, such as " p. 3"."""


def _read_file(path: Path, encoding: str) -> str:
    with open_text(path, encoding) as file:
        return file.read()


def _read_plain_text(path: Path, encoding: str, warn: WarningCallback) -> Iterable[Passage]:
    return [Passage(source="", title="", text=_read_file(path, encoding))]


def _read_json_lines(path: Path, encoding: str, warn: WarningCallback) -> Iterable[Passage]:
    return parse_json_lines(_read_file(path, encoding))


def _read_markdown(path: Path, encoding: str, warn: WarningCallback) -> Iterable[Passage]:
    from art.sources.documents.markdown import extract_markdown_sections

    return convert_sections(extract_markdown_sections(_read_file(path, encoding)))


def _read_html(path: Path, encoding: str, warn: WarningCallback) -> Iterable[Passage]:
    from art.sources.documents.html_file import read_html_sections

    return convert_sections(read_html_sections(path, encoding))


def _read_docx(path: Path, encoding: str, warn: WarningCallback) -> Iterable[Passage]:
    from art.sources.documents.docx import convert_docx_to_html
    from art.sources.documents.html import extract_html_sections

    return convert_sections(extract_html_sections(convert_docx_to_html(path, warn)))


def _read_pdf(path: Path, encoding: str, warn: WarningCallback) -> Iterable[Passage]:
    from art.sources.documents.pdf import extract_pdf_pages

    pages = enumerate(extract_pdf_pages(path, warn), 1)
    return [Passage(source=f" p. {page_number}", title="", text=text) for page_number, text in pages]


READERS: dict[str, Reader] = {
    **dict.fromkeys((".txt", ".text", ".rst"), _read_plain_text),
    **dict.fromkeys((".md", ".markdown"), _read_markdown),
    **dict.fromkeys((".html", ".htm"), _read_html),
    **dict.fromkeys((".jsonl", ".ndjson"), _read_json_lines),
    ".docx": _read_docx,
    ".pdf": _read_pdf,
}
_UNCACHED_READERS = (_read_plain_text, _read_json_lines)


def load_document(path: Path, name: str, encoding: str) -> Document:
    """Return the file at `path` as passages whose sources start with `name`.

    Raises OSError or ValueError if it cannot be read or has no text.
    """
    reader = READERS[within_limit(path, MAX_MEGABYTES).suffix.lower()]

    def extract_document() -> Document:
        warnings: list[str] = []
        passages = list(reader(path, encoding, warnings.append))
        return Document(passages, list(dict.fromkeys(warnings)))

    document = extract_document() if reader in _UNCACHED_READERS else load_with_cache(path, encoding, extract_document)
    passages = [
        replace(passage, source=name + passage.source)
        for section in document.passages
        for passage in split_passage(section)
    ]
    if not passages:
        raise ValueError("it has no text")
    return Document(passages, document.warnings)
