"""Hashes of the configuration and data that determine a row's answer, for detecting changes between runs."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from art.core.filesystem import data_files
from art.models.local.weights import get_file_stamps
from art.models.settings import PERFORMANCE_SETTINGS
from art.project.settings import PATH_SETTINGS, Settings
from art.project.trust import TEMPLATE_DIRECTORY
from art.solver import Solver

# These settings affect only speed, or name files whose content is hashed instead.
_EXCLUDED_SETTINGS = {
    *PERFORMANCE_SETTINGS,
    "cache_responses",
    "api_key_env",
    "strategies",
    "serve",
    "definitions",
    *PATH_SETTINGS,
}


def compute_fingerprint(solver: Solver, options: Mapping[str, Any]) -> dict[str, str]:
    """Return a hash for each setting, flag and library, keyed by its user-facing name. It contains no secrets."""
    settings = solver.settings
    template_directories = [
        Path(__file__).parents[1] / "prompt" / TEMPLATE_DIRECTORY,
        *([solver.project / TEMPLATE_DIRECTORY] if solver.project else []),
    ]
    fingerprint = compute_settings_fingerprint(settings, options)
    if (definitions_path := settings.get_definitions_path(solver.project)) and definitions_path.is_file():
        fingerprint["definitions"] = hash_file(definitions_path)
    return fingerprint | {
        "library": solver.libraries.compute_fingerprint(),
        "templates": _hash_files((root, path) for root in template_directories for path in list_files(root)),
        "docs": _hash_data_files(settings.docs),
        "tables": _hash_data_files(settings.tables),
    }


def compute_settings_fingerprint(settings: Settings, options: Mapping[str, Any]) -> dict[str, str]:
    """Hash the non-default values only, so that a setting added by a later version does not count as a change."""
    changed_settings = settings.model_dump(mode="json", exclude=_EXCLUDED_SETTINGS, exclude_defaults=True)
    flags = {_get_flag_name(name): value for name, value in options.items() if value not in (None, [], ())}
    if files := get_file_stamps(settings.model.removeprefix("local:")):
        changed_settings["model"] = [settings.model, files]
    return {name: hash_value(value) for name, value in (changed_settings | flags).items()}


def _get_flag_name(option_name: str) -> str:
    return "--user-context" if option_name == "context" else f"--{option_name.replace('_', '-')}"


def find_changed_keys(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    return sorted(name for name in before.keys() | after.keys() if before.get(name) != after.get(name))


def hash_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _hash_data_files(roots: Iterable[Path]) -> str:
    """Empty files are skipped, because one may be an output file whose journal does not exist yet."""
    files = sorted(
        (root_index, root, Path(path)) for root_index, root in enumerate(roots) for path, _ in data_files(root)
    )
    return _hash_files((root, path) for _, root, path in files if path.is_file() and path.stat().st_size)


def _hash_files(files: Iterable[tuple[Path, Path]]) -> str:
    return hash_value([(str(path.relative_to(root.parent)), hash_file(path)) for root, path in files])


def list_files(root: Path) -> list[Path]:
    """List `root` if it is a file, or else the files under it, excluding hidden files and Python caches."""
    files = [root]
    for directory, subdirectories, names in os.walk(root, followlinks=True):
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__"))]
        files += (Path(directory, name) for name in names if not name.startswith("."))
    return sorted(path for path in files if path.is_file())
