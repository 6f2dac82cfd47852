"""Project discovery and trust.

A project can run code and choose where API keys are sent, so one that is discovered from the working directory is
used only after the user has trusted it.
"""

import hashlib
import logging
import os
from pathlib import Path

from art.core.errors import SetupError
from art.core.filesystem import get_data_directory, write_atomically
from art.project.settings import DEFINITIONS_FILE, FILE_NAME
from art.project.settings import TASK_DIRECTORY as TASK_DIRECTORY

TOOL_DIRECTORY = "tool_library"
TEMPLATE_DIRECTORY = "templates"

_PROJECT_ENTRIES = (FILE_NAME, TASK_DIRECTORY, TOOL_DIRECTORY)
_INITIAL_SETTINGS = """\
# ART's settings for this project. Every one is optional; docs/settings.md lists them all.
version = 1

# model = "openai:NAME"
# base_url = "http://localhost:8000/v1"
# instructions = "Amounts are in euros."
"""


def find_project(path: str | os.PathLike[str] | None) -> Path | None:
    """Return the project at `path` or `ART_PROJECT`, or else the trusted one that contains the working directory."""
    if path := path or os.environ.get("ART_PROJECT"):
        directory = Path(path).expanduser().resolve()
        if directory.name == FILE_NAME:
            directory = directory.parent
        if not any((directory / entry).exists() for entry in (*_PROJECT_ENTRIES, DEFINITIONS_FILE)):
            raise SetupError(f"{directory} is not a project: make it one with 'art init {path}'.")
        return directory
    project = find_nearest_project()
    if project and not _get_trust_marker(project).exists():
        logging.getLogger("art").warning("Ignoring the project in %s. If it is yours, run 'art trust'.", project)
        return None
    return project


def find_nearest_project() -> Path | None:
    """Return the working directory or its closest ancestor that contains art.toml, trusted or not."""
    working_directory = Path.cwd().resolve()
    for directory in (working_directory, *working_directory.parents):
        if (directory / FILE_NAME).is_file():
            return directory
    return None


def trust_project(directory: Path) -> None:
    write_atomically(_get_trust_marker(directory), bytes(directory.resolve()) + b"\n", private=True)


def revoke_trust(directory: Path) -> None:
    _get_trust_marker(directory).unlink(missing_ok=True)


def initialize_project(directory: Path) -> list[Path]:
    """Make `directory` a trusted project, and return the paths that were created. Existing files are kept."""
    created_paths = [directory / entry for entry in _PROJECT_ENTRIES if not (directory / entry).exists()]
    for path in created_paths:
        if path.name == FILE_NAME:
            write_atomically(path, _INITIAL_SETTINGS)
        else:
            path.mkdir(parents=True)
    trust_project(directory)
    return created_paths


def _get_trust_marker(directory: Path) -> Path:
    return get_data_directory() / "trusted" / hashlib.sha256(bytes(directory.resolve())).hexdigest()
