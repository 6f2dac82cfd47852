"""Shared by `fix`, `import`, `learn` and `tune`: the task file that they write, and the order of their rows."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from art.batch.rows import Row
from art.core.errors import SetupError
from art.evaluation.baselines import format_question
from art.evaluation.few_shot import normalize_question
from art.library.editor import TaskFile
from art.project.settings import FILE_NAME
from art.project.trust import TASK_DIRECTORY
from art.solver import Solver


def get_task_file(solver: Solver, name: str) -> TaskFile:
    """Return the user's file for the task `name`. If there is none, its path is in `get_save_directory`."""
    require_library(solver)
    return TaskFile.from_name(name, solver.libraries.load_tasks(), get_save_directory(solver))


def get_save_directory(solver: Solver) -> Path:
    """Return the last `library` directory, or else the project's task directory, which may not exist yet."""
    return solver.settings.library[-1] if solver.settings.library else (solver.project or Path()) / TASK_DIRECTORY


def require_library(solver: Solver) -> None:
    if not solver.project and not solver.settings.library:
        raise SetupError("There is nowhere to save demonstrations: run 'art init', or name a directory with --library.")


def describe_bypass(solver: Solver, name: str) -> str | None:
    """Return a message if the settings of the task `name` make it run without its own demonstrations."""
    if (task_settings := solver.settings.tasks.get(name)) and not task_settings.uses_task_file:
        return (
            f"[tasks.{name}] in {FILE_NAME} makes --task {name} run without the task's own demonstrations. "
            "Remove its direct, cluster and retrieve lines, and tune again afterwards."
        )
    return None


def shuffle_distinct_rows(rows: Sequence[Row], seed: int) -> list[Row]:
    """Return one row for each question, so that a split cannot leak, in an order that depends only on `seed`."""
    row_by_question = {normalize_question(format_question(row)): row for row in reversed(rows)}
    return [
        row_by_question[key]
        for key in sorted(row_by_question, key=lambda key: hashlib.sha256(f"{seed} {key}".encode()).digest())
    ]
