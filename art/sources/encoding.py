"""Opens the user's documents, tables and rows as text in the configured encoding."""

import codecs
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO


def validate_encoding(name: str) -> str:
    """Return the canonical name of the text encoding `name`. Raise ValueError if it is unknown."""
    try:
        "x".encode(name)
    except LookupError:
        raise ValueError(f"there is no encoding named {name!r}. Common ones are utf-8, cp1252 and utf-16") from None
    return codecs.lookup(name).name


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[TextIO]:
    """Open `path` for reading, removing any BOM and normalizing line endings.

    A decoding error raises a ValueError that names the `encoding` setting, worded to follow "Cannot read FILE: ".
    """
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            yield file
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding.upper()} text. Name its encoding with --encoding, or with encoding in art.toml: "
            "cp1252 for Excel's CSV on Western Windows, utf-16 for Unicode Text, or else utf-8"
        ) from None
