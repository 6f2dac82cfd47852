"""Conversion of parsed arguments to a Solver, its options and a column mapping."""

from argparse import Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from art.core.answer_types import ANSWER_TYPES
from art.core.filesystem import read_json
from art.project.settings import Settings, load_settings
from art.project.trust import find_project
from art.runtime.answer_schema import create_schema_type, get_field_names
from art.runtime.request import Options
from art.solver import Solver

if TYPE_CHECKING:
    from art.batch.rows import Columns


def get_solver_keywords(arguments: Namespace) -> dict[str, Any]:
    """Return the flags that are set, as keywords for `Solver`. Each flag's `dest` is the name of its setting."""
    setting_names = {"project", *Settings.model_fields}
    return {name: value for name, value in vars(arguments).items() if name in setting_names and value is not None}


def create_solver(arguments: Namespace, **overrides: Any) -> Solver:
    return Solver(**get_solver_keywords(arguments) | overrides)


def build_options(arguments: Namespace) -> Options:
    is_repeated = len(arguments.choices or ()) > 1  # A repeated --choices flag allows commas within a choice.
    return Options(
        task=arguments.task,
        describe=arguments.describe,
        context=arguments.user_context,
        exclude_tasks=split_list(arguments.exclude_task),
        answer_type=_read_answer_schema(arguments) or ANSWER_TYPES.get(arguments.answer_type),
        choices=arguments.choices if is_repeated else split_list(arguments.choices),
    )


def build_columns(arguments: Namespace, settings: Settings | None = None) -> Columns:
    """Return the column mapping for a file of rows. Pass `settings` if a solver has already loaded them."""
    settings = settings or load_settings(find_project(arguments.project), {"encoding": arguments.encoding})
    from art.batch.rows import Columns  # `art solve` does not need the file readers.

    return Columns(
        input=arguments.input,
        target=getattr(arguments, "target", None),
        id=getattr(arguments, "id", None),
        sheet=arguments.sheet,
        encoding=settings.encoding,
        answer_fields=get_field_names(_read_answer_schema(arguments)),
    )


def split_list(values: list[str] | None) -> list[str]:
    """Return the items of a flag that may be repeated and may contain commas."""
    return [item.strip() for value in values or () for item in value.split(",") if item.strip()]


def _read_answer_schema(arguments: Namespace) -> Any:
    path = getattr(arguments, "answer_schema", None)  # `art import` has no such flag.
    if not path:
        return None
    schema = read_json(Path(path))
    create_schema_type(schema)  # Raises SetupError if the schema is invalid.
    return schema
