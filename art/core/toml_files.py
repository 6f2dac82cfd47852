"""Parsing TOML, and locating keys in it for error messages."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from art.core.errors import FileError


def parse_toml(path: Path, text: str) -> dict[str, Any]:
    """Parse `text`, the content of `path`. Raises FileError."""
    try:
        return tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise FileError(path, error.lineno, f"this is not TOML: {error}.") from None


def find_key_line(keys: Sequence[str], text: str) -> int:
    """Return the line of the dotted key `keys` in the TOML `text`, or else that of its innermost table."""
    offset = 0
    for depth in range(1, len(keys) + 1):
        dotted_key = r"[\"']?[ \t]*\.[ \t]*[\"']?".join(map(re.escape, keys[:depth]))
        qualified_match = re.search(rf"^[ \t[]*{dotted_key}[\"']?[ \t]*[].=]", text, re.MULTILINE)
        # Below a table header, a key is written without the table's name.
        bare_key_pattern = re.compile(rf"(?:^|[{{,])[ \t\"']*{re.escape(keys[depth - 1])}[ \t\"']*=", re.MULTILINE)
        if match := qualified_match or bare_key_pattern.search(text, offset):
            offset = match.start()
    return text.count("\n", 0, offset) + 1
