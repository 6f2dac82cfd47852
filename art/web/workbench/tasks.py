"""The Tasks pages. Each request reads the task files directly, so that a broken one can be opened and fixed."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Response
from fastapi.responses import RedirectResponse

from art.core.errors import SetupError
from art.core.filesystem import read_text
from art.improve.checker import check_tasks
from art.improve.destination import get_save_directory, require_library
from art.library.directory import TASK_FILE_SUFFIX, TaskDirectory
from art.library.editor import TaskFile, validate_task_name
from art.library.parser import parse_task
from art.library.task import Task
from art.solver import Solver
from art.web.errors import to_api_error
from art.web.responses import render_page
from art.web.schemas import FileText, RequestBody, Text
from art.web.service import Service, ServiceDependency
from art.web.workbench.text_search import count_matching_words, matches_query

_UNSAVED_PATH = Path(f"unsaved{TASK_FILE_SUFFIX}")

router = APIRouter()


class CheckRequest(RequestBody):
    text: FileText
    fix: bool = False


class TaskFileRequest(RequestBody):
    name: Text
    version: str
    """The version that the page read. The request fails if the file has changed since."""


class SaveTaskRequest(TaskFileRequest):
    text: FileText


class RenameTaskRequest(TaskFileRequest):
    new_name: Text


@dataclass(frozen=True)
class TaskListing:
    """A row of the task list. If the file does not parse, `task` is empty and `problem` is the error message."""

    task: Task
    text: str
    problem: str | None = None

    def find_best_line(self, query: str) -> tuple[int, str] | None:
        """Return the number and text of the first line that has the most words of `query`."""
        numbered_lines = enumerate(self.text.split("\n"), 1)
        line_number, line = max(numbered_lines, key=lambda item: count_matching_words(item[1], query))
        return (line_number, line) if count_matching_words(line, query) else None


def resolve_task_name(solver: Solver, typed_name: str) -> str:
    """Return the task that `typed_name` names, ignoring case and reading spaces as underscores, or a new name."""
    task_names = _locate_task_files(solver)
    if typed_name in task_names:
        return typed_name
    new_name = _replace_spaces(typed_name)
    return next((name for name in task_names if _replace_spaces(name).lower() == new_name.lower()), new_name)


def _replace_spaces(name: str) -> str:
    return "_".join(name.split())


def require_loaded_tools(names: Iterable[str], loaded_names: Container[str], load_errors: Sequence[SetupError]) -> None:
    """Raise SetupError with the tools' `load_errors` if one of `names` is missing, since they may be the cause."""
    messages = [str(error) for error in load_errors if "task" not in to_api_error(error).details]
    for name in names:
        if messages and name not in loaded_names:
            raise SetupError(f"The tool '{name}' is not loaded. {' '.join(messages)}")


def get_save_error(solver: Solver) -> str | None:
    """Return a message if `solver` has no directory to save tasks in."""
    try:
        require_library(solver)
    except SetupError as error:
        return f"{error} Then start the server again."
    return None


@router.get("/tasks")
def list_tasks(service: ServiceDependency, q: str = "", new: str = "") -> Response:
    solver = service.solver
    query = q.strip()
    page_error = None
    try:
        if name := resolve_task_name(solver, new):
            _get_task_file(solver, name)  # Validates the name.
            return RedirectResponse(f"task?{urlencode({'name': name})}", 303)
        solver.libraries.get_snapshot()
    except SetupError as error:
        page_error = to_api_error(error).to_dict()
    listings = [_load_listing(directory, path) for directory, path in _locate_task_files(solver).values()]
    listings.sort(key=lambda listing: (listing.task.shipped, listing.task.cluster, listing.task.name))
    groups: dict[str, list[TaskListing]] = {}
    for listing in listings:
        task = listing.task
        if matches_query(f"{task.cluster} {task.name} {listing.text}", query):
            groups.setdefault(task.cluster if task.shipped else "yours", []).append(listing)
    return render_page("tasks", groups=groups, query=query, new_name=new, error=page_error)


@router.get("/task")
def show_editor(name: str, service: ServiceDependency) -> Response:
    task_file = read_task_file(resolve_task_name(service.solver, name), service)
    return render_page("task", save_error=get_save_error(service.solver), data=task_file)


@router.get("/task/file")
def read_task_file(name: str, service: ServiceDependency) -> dict[str, Any]:
    task_file = _get_task_file(service.solver, name)
    text, version = task_file.read_with_version()
    if not task_file.source:
        state = "new"
    elif task_file.source == task_file.path:
        state = "yours"
    else:
        state = "shipped"
    return {"name": name, "text": text, "version": version, "state": state, "path": str(task_file.path)}


@router.post("/task/file")
def save_task_file(body: SaveTaskRequest, service: ServiceDependency) -> dict[str, Any]:
    require_library(service.solver)
    parse_task(body.text, _UNSAVED_PATH)  # A file that does not parse would make every run fail.
    _get_task_file(service.solver, body.name).rewrite_text(body.text, body.version)
    return read_task_file(body.name, service)


@router.post("/task/rename")
def rename_task(body: RenameTaskRequest, service: ServiceDependency) -> dict[str, Any]:
    existing_name = resolve_task_name(service.solver, body.new_name)
    if existing_name != body.name and existing_name in _locate_task_files(service.solver):
        raise SetupError(f"There is already a task named '{existing_name}'.")
    new_name = _replace_spaces(body.new_name)
    validate_task_name(new_name)
    with _lock_removable_file(body, service) as path:
        path.rename(path.with_stem(new_name))
    return read_task_file(new_name, service)


@router.post("/task/delete")
def delete_task(body: TaskFileRequest, service: ServiceDependency) -> dict[str, Any]:
    with _lock_removable_file(body, service) as path:
        path.unlink()
    return read_task_file(body.name, service)


@contextmanager
def _lock_removable_file(body: TaskFileRequest, service: Service) -> Iterator[Path]:
    """Yield the path of the user's file. Raise SetupError if it has changed, or if a setting needs its name."""
    name = body.name
    task_file = _get_task_file(service.solver, name)
    directories = service.solver.libraries.get_task_directories()
    file_count = sum(path.stem == name for directory in directories for path in directory.list_paths())
    if name in _list_configured_task_names(service) and file_count < 2:
        raise SetupError(f"art.toml or a flag of this server names '{name}'. Change that first, and start it again.")
    with task_file.lock_at_version(body.version):
        if task_file.source != task_file.path:
            raise SetupError(f"You have no file for '{name}'. To disable a shipped task, list it in exclude_tasks.")
        yield task_file.path


def _list_configured_task_names(service: Service) -> set[str]:
    settings = service.solver.settings
    options = service.default_options
    return {
        *settings.tasks,
        *settings.exclude_tasks,
        *(settings.allow_tasks or ()),
        options.get("task") or "",
        *(options.get("exclude_tasks") or ()),
    }


@router.post("/task/check")
def check_task_text(body: CheckRequest, service: ServiceDependency) -> dict[str, Any]:
    """Run `art check` on a text that is not saved yet. A broken tool file matters only if the text may need it."""
    solver = service.solver
    snapshot, load_errors = solver.libraries.load_partial_snapshot()
    if load_errors:
        demonstrations = parse_task(body.text, _UNSAVED_PATH).demonstrations
        tool_names = sorted({name for demonstration in demonstrations for name in demonstration.tool_names})
        require_loaded_tools(tool_names, {*snapshot.known_tools, *solver.settings.model_steps}, load_errors)
    with TemporaryDirectory() as directory:
        path = Path(directory, _UNSAVED_PATH)
        path.write_bytes(body.text.encode())
        report = check_tasks(solver, [path], body.fix, snapshot)
        text = read_text(path)

    def serialize_findings(findings: list[str]) -> list[dict[str, Any]]:
        messages = [finding.replace(f"{path}:", "Line ", 1) for finding in findings]
        return [{"line": int(re.findall(r"\d+", message)[0]), "message": message} for message in messages]

    return {
        "text": text,
        "fixed": len(report.fixed),
        "demonstrations": report.demonstrations,
        "problems": serialize_findings(report.problems),
        "warnings": serialize_findings(report.warnings),
    }


def _locate_task_files(solver: Solver) -> dict[str, tuple[TaskDirectory, Path]]:
    """Map each task name to its effective file. Requests carry only names, never paths."""
    return {
        path.stem: (directory, path)
        for directory in solver.libraries.get_task_directories()
        for path in directory.list_paths()
    }


def _load_listing(directory: TaskDirectory, path: Path) -> TaskListing:
    text = ""
    try:
        text = read_text(path)
        return TaskListing(directory.parse_file(path, text), text)
    except SetupError as error:
        return TaskListing(directory.parse_file(path, ""), text, str(error).replace(f"{path}:", "Line ", 1))


def _get_task_file(solver: Solver, name: str) -> TaskFile:
    """Read only the file of task `name`, so that another broken file does not cause an error."""
    location = _locate_task_files(solver).get(name)
    tasks = {name: _load_listing(*location).task} if location else {}
    return TaskFile.from_name(name, tasks, get_save_directory(solver))
