"""Serializes a Solver's settings and files, so that another machine can create an equivalent Solver."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from art.batch.fingerprint import list_files
from art.core.errors import SetupError
from art.core.filesystem import read_text
from art.project.settings import DEFINITIONS_FILE, FILE_NAME, PATH_SETTINGS, Settings
from art.project.trust import TASK_DIRECTORY, TEMPLATE_DIRECTORY, TOOL_DIRECTORY
from art.solver import Solver

MAX_BYTES = 500_000_000


@dataclass(frozen=True)
class SerializedSolver:
    """API keys are excluded: a worker reads them from its own environment."""

    settings: Mapping[str, Any]
    """Paths are relative to the `directory` passed to `create_solver`."""
    files: Mapping[Path, bytes | None]
    """The content of each file, or None for a directory."""

    @classmethod
    def from_solver(cls, solver: Solver) -> Self:
        settings = solver.settings.model_dump(exclude_unset=True)
        roots = {
            Path(part): solver.project / part
            for part in (TASK_DIRECTORY, TOOL_DIRECTORY, TEMPLATE_DIRECTORY)
            if solver.project
        }
        settings.pop("definitions", None)
        if definitions_path := solver.settings.get_definitions_path(solver.project):
            roots[Path(DEFINITIONS_FILE)] = definitions_path
        if solver.settings.definitions:
            read_text(solver.settings.definitions)  # A missing file must not leave the workers without access rules.
        for name in PATH_SETTINGS:
            setting_roots = {
                Path(name, str(index), path.name): path for index, path in enumerate(settings.get(name, ()))
            }
            settings[name] = list(setting_roots)
            roots |= setting_roots
        paths = {
            relative_path / path.relative_to(root): path
            for relative_path, root in roots.items()
            for path in list_files(root)
        }
        if sum(path.stat().st_size for path in paths.values()) > MAX_BYTES:
            raise SetupError(
                f"The libraries, docs and tables exceed the {MAX_BYTES // 10**6} MB limit for Ray workers."
            )
        directories = dict.fromkeys(relative_path for relative_path, root in roots.items() if root.is_dir())
        return cls(settings, directories | {relative_path: path.read_bytes() for relative_path, path in paths.items()})

    def create_solver(self, directory: Path) -> Solver:
        """Write the files to `directory`. Call this only in a worker process: it unsets ART_* environment variables."""
        for name in Settings.model_fields:
            os.environ.pop(f"ART_{name.upper()}", None)
        for relative_path, content in {**self.files, Path(FILE_NAME): b""}.items():
            (directory / (relative_path if content is None else relative_path.parent)).mkdir(
                parents=True, exist_ok=True
            )
            if content is not None:
                (directory / relative_path).write_bytes(content)
        settings = {
            **self.settings,
            **{name: [directory / path for path in self.settings[name]] for name in PATH_SETTINGS},
        }
        solver = Solver(project=directory, tool_options=settings.pop("tools", None), **settings)
        solver.libraries.watch = False
        return solver
