"""HTML files: their declared encoding and their local stylesheets."""

import codecs
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from urllib.parse import unquote, urlsplit

import webencodings

from art.core.errors import SetupError
from art.core.filesystem import read_text
from art.sources.documents.chunking import Section
from art.sources.documents.html import extract_html_sections
from art.sources.encoding import open_text

_PRESCAN_BYTES = 65_536
_COMMENT = re.compile(rb"<!--.*?(?:-->|\Z)", re.DOTALL)
_ENCODING_LABEL = re.compile(rb"(?:<meta\s[^<>]*charset|<\?xml\s[^<>]*encoding)\s*=\s*[\"']?\s*([\w:.-]+)", re.I)
_CODECS_BY_BOM = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16", codecs.BOM_UTF16_BE: "utf-16"}
# Browsers decode a superset of Python's codec of the same name. A label that is readable as ASCII is not in UTF-16.
_CODEC_OVERRIDES = {"gbk": "gb18030", "shift_jis": "cp932", "euc-kr": "cp949", "utf-16le": "utf-8", "utf-16be": "utf-8"}


def read_html_sections(path: Path, default_encoding: str) -> list[Section]:
    """Return the sections of the page at `path`. `default_encoding` applies if the page declares none."""
    with open_text(path, _find_declared_encoding(path) or default_encoding) as file:
        html = file.read()
    return extract_html_sections(html, partial(_read_local_stylesheet, path.parent))


def _find_declared_encoding(path: Path) -> str | None:
    """Return the codec that the WHATWG Encoding Standard assigns to the page's byte order mark or label."""
    with path.open("rb") as file:
        head = file.read(_PRESCAN_BYTES)
    for byte_order_mark, codec in _CODECS_BY_BOM.items():
        if head.startswith(byte_order_mark):
            return codec
    match = _ENCODING_LABEL.search(_COMMENT.sub(b"", head))
    if not match:
        return None
    label = match[1].decode()
    encoding = webencodings.lookup(label)
    if encoding is None:
        return codecs.lookup(label).name
    return _CODEC_OVERRIDES.get(encoding.name, str(encoding.codec_info.name))


def _read_local_stylesheet(directory: Path, url: str) -> str | None:
    """Return the `.css` file at the relative `url`. Nothing is fetched over the network."""
    with suppress(ValueError, OSError, SetupError):
        parts = urlsplit(url)
        path = directory / unquote(parts.path)
        if not (parts.scheme or url.startswith("/")) and path.suffix.lower() == ".css" and path.is_file():
            return read_text(path)
    return None
