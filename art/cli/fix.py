"""`art fix`."""

import os
import shlex
import subprocess
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from art.cli.arguments import create_solver
from art.cli.console import Console
from art.core.errors import ArtError, SetupError
from art.core.filesystem import get_data_directory, read_text, write_atomically
from art.improve.destination import describe_bypass, get_task_file, require_library
from art.improve.draft import Draft
from art.library.editor import DuplicateInputError
from art.project import run_log
from art.solver import Solver
from art.sources.sql.urls import mask_password

_COMMENT_PREFIX = "## art: "
_INSTRUCTIONS = (
    "Correct the program, then save and close. Changed steps are run, and their results are inserted.",
    "Delete from a step's result to the end, and the model continues from there. An empty file saves nothing.",
)


def fix_run(arguments: Namespace, console: Console) -> int:
    record = run_log.find_run(arguments.run)
    run_id = record["id"]
    with _create_solver_for_run(record, arguments, console) as solver:
        require_library(solver)
        draft = replace(Draft.of(solver, run_id), context=arguments.user_context)
        task_name = arguments.task or draft.task
        if task_name:
            get_task_file(solver, task_name)  # Raises SetupError before the edit if the name is invalid.
        elif not console.is_interactive:
            raise SetupError("Name the task to save it under, with --task NAME.")
        editor_command = None if arguments.no_edit else _get_editor_command(console)
        path = get_data_directory() / "edits" / f"{run_id}-{os.urandom(3).hex()}.art"
        _write_edit_file(path, read_text(arguments.source) if arguments.source else draft.text)
        try:
            saved_draft = _EditSession(arguments, console, path, editor_command).edit_draft(draft, task_name)
        except BaseException:
            console.print_message(f"Your edit is kept. Resume with: art fix {run_id} --from {shlex.quote(str(path))}")
            raise
        path.unlink(missing_ok=True)
        if saved_draft and "sql" in saved_draft.program.tool_names:
            from art.cli.definitions import offer_terms

            offer_terms(saved_draft, console, accepts_all=arguments.accept_terms)
    return 0 if saved_draft else 1


def _create_solver_for_run(record: Mapping[str, Any], arguments: Namespace, console: Console) -> Solver:
    """Return a solver with the run's libraries, documents and tables, for each setting that no flag overrides."""
    solver = create_solver(arguments)
    project = record.get("project")
    if project and not (solver.project and solver.project.resolve() == Path(project)):
        # That project's directories contain code, and it may no longer be trusted.
        console.print_message(
            f"The run was made in another project. For its tools, pass --project {shlex.quote(project)}"
        )
        return solver
    missing_paths: dict[str, list[Path]] = {}
    for setting_name, paths in record.get("paths", {}).items():
        if getattr(arguments, setting_name):
            continue
        configured_paths = {path.resolve() for path in getattr(solver.settings, setting_name)}
        for path in map(Path, paths):
            if not path.exists():
                console.print_message(f"The run used {path}, which no longer exists.", "warning")
            elif path.resolve() not in configured_paths:
                missing_paths.setdefault(setting_name, []).append(path)
                console.print_message(f"Using {path}, as the run did.", "dim")
    return create_solver(arguments, **missing_paths, **_get_missing_sql_settings(record, solver, arguments))


def _get_missing_sql_settings(record: Mapping[str, Any], solver: Solver, arguments: Namespace) -> dict[str, Any]:
    """Return the run's databases and definitions, unless a flag overrides them or the project already has them."""
    settings: dict[str, Any] = {}
    configured_urls = set(map(mask_password, solver.settings.databases))
    if not arguments.databases:
        settings["databases"] = [url for url in record.get("databases", ()) if url not in configured_urls]
    if not arguments.definitions:
        settings["definitions"] = record.get("definitions_path")
    return settings


class _EditSession:
    """Edits, runs and shows a draft until it is saved or discarded. The file at `path` always has the latest text."""

    def __init__(self, arguments: Namespace, console: Console, path: Path, editor_command: list[str] | None) -> None:
        self._arguments = arguments
        self._console = console
        self._path = path
        self._editor_command = editor_command
        self._should_continue = arguments.should_continue

    def edit_draft(self, draft: Draft, task_name: str | None) -> Draft | None:
        """Return the saved draft, or None if nothing was saved."""
        saves_without_confirmation = bool(self._editor_command) and not self._console.is_interactive
        while text := self._read_edited_text():
            if saves_without_confirmation and text.strip() == draft.text.strip() and not self._should_continue:
                self._console.print_message(
                    "Nothing was changed, so nothing was saved. --no-edit saves a run as it is."
                )
                return None
            try:
                draft = draft.edit(text, self._path)
                _write_edit_file(self._path, draft.text)
                if self._should_continue or not draft.is_finished:
                    draft = self._continue_program(draft, task_name)
                self._show_draft(draft)
                choice = self._read_save_choice()
                if choice in ("", "y"):
                    self._save_draft(draft, task_name)
                    return draft
                if choice == "n":
                    break
            except ArtError as error:
                self._handle_error(error)
            self._editor_command = self._editor_command or _get_editor_command(self._console)
        self._console.print_message("Nothing was saved.")
        return None

    def _read_edited_text(self) -> str:
        if self._editor_command:
            exit_code = subprocess.run([*self._editor_command, self._path], check=False).returncode
            if exit_code:
                raise SetupError(f"The editor exited with status {exit_code}, so nothing was saved.")
        text = _remove_comments(read_text(self._path))
        return text if text.strip() else ""

    def _continue_program(self, draft: Draft, task_name: str | None) -> Draft:
        uses_named_task = self._arguments.task and task_name in draft.solver.libraries.load_tasks()
        draft = draft.go_on(task=task_name if uses_named_task else None, context=draft.context)
        self._should_continue = False
        _write_edit_file(self._path, draft.text)
        return draft

    def _show_draft(self, draft: Draft) -> None:
        self._console.print_message(draft.text.rstrip())
        self._console.print_warnings(draft.notes)
        if (answer := draft.answer()) is not None:
            self._console.print_result(answer)

    def _read_save_choice(self) -> str:
        if not self._console.is_interactive:
            return "y"
        return self._read_reply("Save it? [Y]es, [e]dit, [n]o: ")[:1].lower()

    def _save_draft(self, draft: Draft, task_name: str | None) -> None:
        if self._console.is_interactive and not self._arguments.task:
            default = f" [{task_name}]" if task_name else ""
            task_name = self._read_reply(f"Under which task?{default}: ") or task_name
        try:
            path = draft.save(task_name, replace=self._arguments.replace)
        except DuplicateInputError as error:
            reply = self._read_reply(f"{error} Replace it? [y/N]: ") if self._console.is_interactive else "n"
            if not reply.lower().startswith("y"):
                raise SetupError(f"{error} --replace overwrites it.") from None
            path = draft.save(task_name, replace=True)
        self._console.print_message(f"Saved in {path}.", "success")
        if task_name and (warning := describe_bypass(draft.solver, task_name)):
            self._console.print_message(warning, "warning")

    def _handle_error(self, error: ArtError) -> None:
        """Add `error` to the edit file, and raise unless the user chooses to edit again."""
        _write_edit_file(self._path, read_text(self._path), str(error))
        if not (self._console.is_interactive and self._editor_command):
            raise error
        self._console.print_message(str(error), "warning")
        if self._read_reply("Edit it again? [Y/n]: ").lower().startswith("n"):
            raise SetupError("Nothing was saved.") from None

    def _read_reply(self, prompt: str) -> str:
        if not (line := self._console.read_line(prompt)):
            raise KeyboardInterrupt
        return line.strip()


def _get_editor_command(console: Console) -> list[str]:
    default = "vi" if console.is_interactive else ""
    command = shlex.split(os.environ.get("VISUAL") or os.environ.get("EDITOR") or default)
    if not command:
        raise SetupError("Set $EDITOR, or pass the corrected program with --from FILE --no-edit.")
    return command


def _write_edit_file(path: Path, text: str, error_message: str = "") -> None:
    """The comments follow `text`, so that the line numbers in `error_message` stay valid."""
    comments = "".join(f"{_COMMENT_PREFIX}{line}\n" for line in (*error_message.splitlines(), *_INSTRUCTIONS))
    write_atomically(path, _remove_comments(text) + comments, private=True)


def _remove_comments(text: str) -> str:
    return "\n".join(line for line in text.split("\n") if not line.startswith(_COMMENT_PREFIX)).rstrip("\n") + "\n"
