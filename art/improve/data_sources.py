"""Adding files and databases to a project while its solver is running."""

from functools import partial
from pathlib import Path

import tomlkit

from art.core.errors import SetupError
from art.core.filesystem import write_provisionally
from art.core.tool import Tool
from art.project.settings import FILE_NAME
from art.project.toml_editing import update_toml
from art.solver import Solver
from art.sources.documents.loader import READERS
from art.sources.documents.source import DocumentSource
from art.sources.sql.catalog_loader import TABLE_SUFFIXES
from art.sources.sql.source import SqlSource
from art.sources.sql.urls import anchor_database_url, get_database_path, mask_password

DATA_DIRECTORY = "data"

_SOURCE_BY_SETTING = {"tables": "sql", "databases": "sql", "docs": "search"}
_MAX_FILE_NAME_BYTES = 200


class DuplicateFileError(SetupError):
    """The data directory has a file of that name."""


def add_file(solver: Solver, name: str, content: bytes, *, replace: bool = False) -> None:
    """Store `content` as `name` in the project's data directory, and list it in art.toml as a table or a document.

    If nothing can be read from the file, SetupError is raised and nothing is changed.
    """
    project = require_project(solver)
    setting_name = _classify_file(name)
    path = project / DATA_DIRECTORY / name
    if path.is_symlink() or path.is_dir():
        raise SetupError(f"{path} is a link or a directory, so it is not replaced.")
    if path.exists() and not replace:
        raise DuplicateFileError(f"{path} exists already.")
    with write_provisionally(path, content):
        _add_setting_value(solver, setting_name, path, stored_value=f"{DATA_DIRECTORY}/{name}")


def add_database(solver: Solver, url: str) -> str:
    """Connect to `url` and list it in art.toml. Return the stored URL, in which a variable replaces any password."""
    project = require_project(solver)
    stored_url = mask_password(url)
    _add_setting_value(solver, "databases", anchor_database_url(url, project), stored_value=stored_url)
    return stored_url


def require_project(solver: Solver) -> Path:
    if not solver.project:
        raise SetupError("This server has no project to store data in. Run 'art init', and start it again.")
    return solver.project


def _classify_file(name: str) -> str:
    """Return the setting that lists a file called `name`. The name must not be a path."""
    is_plain_name = name.isprintable() and not name.startswith((".", "~")) and not {"/", "\\"} & set(name)
    if not is_plain_name or len(name.encode()) > _MAX_FILE_NAME_BYTES:
        raise SetupError(f"{name!r} cannot name a file: use a short name with no directory and no leading dot.")
    suffix = Path(name).suffix.lower()
    if suffix in TABLE_SUFFIXES:
        return "tables"
    if suffix in READERS:
        return "docs"
    raise SetupError(f"Cannot read {name}. Save it as one of: {', '.join([*TABLE_SUFFIXES, *READERS])}.")


def _add_setting_value(solver: Solver, setting_name: str, value: Path | str, stored_value: str) -> None:
    """Append `value` to a list setting of the running solver, and `stored_value` to the same list in art.toml."""
    values = tuple(dict.fromkeys([*getattr(solver.settings, setting_name), value]))
    settings = solver.settings.model_copy(update={setting_name: values})

    def edit_document(document: tomlkit.TOMLDocument) -> None:
        stored_values = document.get(setting_name, [])
        if isinstance(stored_values, str):
            stored_values = [stored_values]
        if stored_value not in stored_values:
            stored_values.append(stored_value)
        document[setting_name] = stored_values

    validate = partial(_require_readable_file, value if isinstance(value, Path) else get_database_path(value))
    reload_source = partial(solver.libraries.reload_source, _SOURCE_BY_SETTING[setting_name], settings, validate)
    update_toml(require_project(solver) / FILE_NAME, edit_document, reload=reload_source)
    solver.settings = settings


def _require_readable_file(path: Path | None, tool: Tool) -> None:
    """Raise SetupError with the cause if the source of `tool` failed to read anything from `path`."""
    causes: list[str] = []
    if isinstance(tool.source, DocumentSource):
        unreadable_files = [file for file in tool.source.list_files() if file.path == path and not file.passage_count]
        causes = [warning for file in unreadable_files for warning in file.warnings]
    elif isinstance(tool.source, SqlSource):
        catalog = tool.source.load_catalog()
        if all(table.source_path != path for table in catalog.tables):
            causes = [table.load_error for table in catalog.unavailable_tables if table.source_path == path]
    if causes:
        raise SetupError(" ".join(causes))
