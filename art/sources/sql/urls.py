"""Database URLs as the user writes them: with `${VARIABLE}` references, and possibly with a password."""

import os
import re
from pathlib import Path
from urllib.parse import quote

from art.core.errors import SetupError

SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
DUCKDB_SUFFIXES = (".duckdb", ".ddb")

_VARIABLE = re.compile(r"\$\{(\w+)\}")
_FILE_URL = re.compile(r"(?P<scheme>(?:sqlite|duckdb)(?:\+\w+)?:///)(?P<path>[^?]+)(?:\?.*)?")
_PASSWORD = re.compile(r"(?P<prefix>://[^:/]*:)(?P<secret>.+)(?=@)")
_SECRET_OPTION = re.compile(
    r"(?i)(?P<prefix>[?&]\w*(?:password|passwd|pwd|secret|token|odbc_connect)=)(?P<secret>[^&]+)"
)
# Path() collapses the two slashes of a URL that was given where a path belongs.
_URL_SCHEME = re.compile(r"(?:^|/)([a-z][a-z0-9+]+):/")


def expand_variables(url: str) -> str:
    """Substitute environment variables. A value in the user name or password is percent-encoded."""

    def substitute_variable(match: re.Match[str]) -> str:
        if match[1] not in os.environ:
            raise SetupError(f"Setting databases: the environment variable {match[1]} is not set.")
        value = os.environ[match[1]]
        is_credential = "://" in url[: match.start()] and "@" in url[match.end() :]
        return quote(value, safe="") if is_credential else value

    return _VARIABLE.sub(substitute_variable, url)


def get_database_path(url: str) -> Path | None:
    """Return the file of a SQLite or DuckDB URL, or of a plain path. Return None for a server's URL."""
    if match := _FILE_URL.fullmatch(url):
        return Path(match["path"]).expanduser()
    is_path = "://" not in url and url.lower().endswith(SQLITE_SUFFIXES + DUCKDB_SUFFIXES)
    return Path(url).expanduser() if is_path else None


def anchor_database_url(url: str, directory: Path) -> str:
    """Return `url` with a relative file path resolved against `directory`."""
    path = get_database_path(url)
    if path is None or str(path).startswith("${"):
        return url
    match = _FILE_URL.fullmatch(url)
    return f"{match['scheme'] if match else ''}{directory / path}"


def mask_password(url: str) -> str:
    """Return `url` with each literal secret replaced by a reference to ART_DATABASE_PASSWORD, for storing it."""

    def mask_secret(match: re.Match[str]) -> str:
        return match[0] if _VARIABLE.fullmatch(match["secret"]) else match["prefix"] + "${ART_DATABASE_PASSWORD}"

    return _SECRET_OPTION.sub(mask_secret, _PASSWORD.sub(mask_secret, url))


def reject_url_as_path(path: Path) -> None:
    """Raise SetupError, without repeating any credentials, if `path` is a URL."""
    if (match := _URL_SCHEME.search(str(path))) and not path.exists():
        raise SetupError(f"--table takes a file or a directory. For a {match[1]}:// URL, use --database.")
