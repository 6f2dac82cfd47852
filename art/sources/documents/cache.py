"""The cache of extracted text. An entry is kept for as long as its document exists.

Each entry is a gzip file with two JSON lines: the document's path, and its content under a key that identifies the
file's bytes.
"""

import gzip
import hashlib
import json
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from art.core.filesystem import cache_folder, write_atomically
from art.sources.documents.chunking import Passage

_VERSION = 3
"""Increment this when a reader's output changes, so that cached text is extracted again."""
_INVALID_ENTRY_ERRORS = (OSError, EOFError, zlib.error, ValueError, KeyError, TypeError)


class Document(NamedTuple):
    passages: list[Passage]
    warnings: list[str]
    """Descriptions of the content that was not extracted."""


def load_with_cache(path: Path, encoding: str, extract_document: Callable[[], Document]) -> Document:
    """Return the cached content of `path`, or call `extract_document` and replace the entry."""
    entry_path = cache_folder() / "documents" / f"{hashlib.sha256(bytes(path)).hexdigest()[:32]}.json.gz"
    key = f"{_VERSION}:{encoding}:{hashlib.sha256(path.read_bytes()).hexdigest()}"
    with suppress(*_INVALID_ENTRY_ERRORS):
        passage_fields, warnings = json.loads(gzip.decompress(entry_path.read_bytes()).split(b"\n")[-1])[key]
        return Document([Passage(*fields) for fields in passage_fields], warnings)
    with suppress(OSError):  # The old text must not outlive an edit, even if extraction fails.
        entry_path.unlink()
    document = extract_document()
    passage_fields = [(passage.source, passage.title, passage.text) for passage in document.passages]
    content = f"{json.dumps(str(path))}\n{json.dumps({key: [passage_fields, document.warnings]})}"
    with suppress(OSError):  # Without a writable cache, search only starts more slowly.
        entry_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(entry_path, gzip.compress(content.encode()), private=True)
    return document


def evict_deleted_documents() -> None:
    with suppress(OSError):
        for entry_path in (cache_folder() / "documents").glob("*.json.gz"):
            with suppress(*_INVALID_ENTRY_ERRORS), gzip.open(entry_path) as file:
                if Path(json.loads(file.readline())).exists():
                    continue
            entry_path.unlink(missing_ok=True)
