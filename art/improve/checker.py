"""`art check`: validates the terms, parses every task file, runs its steps again, and compares the results."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from art.core.concurrency import run_sync
from art.core.errors import FileError, SetupError, ToolError, format_unknown_name
from art.core.filesystem import read_text
from art.core.serialization import truncate_text
from art.core.transcript import Step, Transcript
from art.improve.stale_values import find_stale_result, find_unexplained_numbers
from art.library.directory import TaskDirectory
from art.library.editor import replace_lines
from art.library.redaction import PrivateValueError, find_first_private_step, redact_private_results
from art.library.task import Demonstration, StepLocation, Task
from art.notations.references import substitute_references
from art.notations.syntax import format_outcome, write_result
from art.retrieval.snapshot import Snapshot
from art.reuse.reporting import describe_reusability
from art.solver import Solver
from art.tools.program_executor import execute_program, select_rerunnable_tools

if TYPE_CHECKING:
    from art.improve.terms.proposals import TermProposer

_MAX_QUOTED_LENGTH = 80


@dataclass
class CheckReport:
    problems: list[str] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Findings that may be intentional, and so do not fail the check."""
    reusability: list[str] = field(default_factory=list)
    """For each of the user's demonstrations, whether it can answer without the model, and why not."""
    tasks: int = 0
    demonstrations: int = 0
    steps_run: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """The number of steps that were not run, by tool."""

    @property
    def steps_skipped(self) -> int:
        return self.skipped.total()


class _Finding(NamedTuple):
    line: int
    message: str
    result_lines: range | None = None
    """The lines that `--fix` replaces with `new_result`, or None if it cannot fix this."""
    new_result: str = ""


class _Checker:
    def __init__(self, solver: Solver, snapshot: Snapshot, fix: bool, context: Any) -> None:
        self._context = context
        self._tools = select_rerunnable_tools(snapshot.tools)
        self._context_tools = snapshot.context_tools
        self._model_steps = solver.settings.model_steps
        self._known_names = {*snapshot.known_tools, *self._model_steps}
        self._all_tools = snapshot.tools
        self._reports_reusability = solver.settings.reuse
        self._fix = fix
        self._term_proposer: TermProposer | None = None
        self.report = CheckReport()

    def check_terms(self, solver: Solver, *, reports_errors: bool) -> None:
        """Validate the terms against the current schema, and keep the valid ones for `check_file`."""
        path = solver.settings.get_definitions_path(solver.project)
        if not (path and path.exists()):
            return
        from art.improve.terms.definitions_file import DefinitionsFile
        from art.improve.terms.proposals import TermProposer

        file = DefinitionsFile.from_solver(solver)
        definitions = file.load_definitions()
        if reports_errors:
            self.report.problems += map(
                str, sorted(file.find_errors(definitions).values(), key=lambda error: error.line)
            )
        if file.catalog:
            self._term_proposer = TermProposer(definitions, file.catalog)

    def check_file(self, directory: TaskDirectory, path: Path) -> None:
        text = read_text(path)
        task = directory.parse_file(path, text)
        self.report.tasks += 1
        self.report.demonstrations += len(task.demonstrations)
        findings = [finding for item in task.demonstrations for finding in self._check_demonstration(item)]
        findings += self._find_contradictions(task)
        edits = {
            (finding.result_lines.start, finding.result_lines.stop): finding.new_result
            for finding in findings
            if self._fix and finding.result_lines is not None
        }
        line_shifts = [(stop, result.count("\n") + 1 - (stop - start)) for (start, stop), result in edits.items()]

        def shift_line(line: int) -> int:
            """Return the number that `line` has after `edits`."""
            return line + sum(shift for stop, shift in line_shifts if stop <= line)

        for finding in findings:
            is_fixed = self._fix and finding.result_lines is not None
            messages = self.report.fixed if is_fixed else self.report.problems
            messages.append(f"{path}:{shift_line(finding.line)}: {finding.message}")
        if edits:
            replace_lines(path, text, edits)
            task = directory.parse_file(path, read_text(path))
        if not task.shipped:
            reported_lines = {shift_line(finding.line) for finding in findings}
            self.report.warnings += [
                f"{path}:{warning.line}: {warning.message}"
                for warning in self._find_warnings(task)
                if warning.line not in reported_lines
            ]
        if self._reports_reusability and not task.shipped:
            descriptions = describe_reusability(task.demonstrations, self._all_tools)
            for demonstration, description in zip(task.demonstrations, descriptions, strict=True):
                self.report.reusability.append(f"{path}:{demonstration.line}: {description}")

    def _find_contradictions(self, task: Task) -> Iterator[_Finding]:
        if self._term_proposer and not task.shipped:
            from art.improve.terms.contradictions import find_contradictions

            for demonstration in task.demonstrations:
                for message in find_contradictions(demonstration, self._term_proposer).values():
                    yield _Finding(demonstration.line, message)

    def _find_warnings(self, task: Task) -> Iterator[_Finding]:
        for demonstration in task.demonstrations:
            steps = demonstration.steps
            if steps and all(step.outcome for step in steps if step.tool in self._tools):
                for number in find_unexplained_numbers(demonstration.answer or "", demonstration.input, steps)[:1]:
                    yield _Finding(demonstration.answer_line, f"the answer's {number} is in no result. Is it right?")
            try:
                redact_private_results(demonstration, self._context_tools)
            except PrivateValueError as error:
                yield _Finding(demonstration.line, f"the model is not shown this demonstration. {error}")

    def _check_demonstration(self, demonstration: Demonstration) -> Iterator[_Finding]:
        steps = demonstration.steps
        first_private_index = find_first_private_step(steps, self._context_tools)
        executed_numbers: set[int] = set()

        def should_run(number: int, step: Step) -> bool:
            # A step after an unknown or private result could only fail for lack of that value.
            is_blocked = number > first_private_index and self._context is None
            if is_blocked or any(map(self._has_unknown_result, steps[:number])):
                return False
            tool = self._tools[step.tool]
            if tool.deterministic or tool.code or (self._fix and not step.outcome):
                executed_numbers.add(number)
            return number in executed_numbers

        transcript = run_sync(
            execute_program(
                demonstration.input, steps, self._tools, self._model_steps, should_run, context=self._context
            )
        )
        self.report.steps_run += len(executed_numbers)
        has_new_error = False
        for number, (step, rerun_step, location) in enumerate(
            zip(steps, transcript.steps, demonstration.step_locations, strict=True), 1
        ):
            is_new_error = bool(rerun_step.error and not step.error)
            has_new_error = has_new_error or is_new_error
            if step.tool not in self._known_names:
                problem = format_unknown_name("tool", step.tool, self._known_names)
                yield _Finding(location.call_line, f"{problem} Declare the model's own steps under [steps].")
            elif number in executed_numbers:
                # A non-deterministic result may change with the data or the date, but the step must not fail.
                # A private result is neither compared nor written, because it belongs to one caller.
                is_compared = self._tools[step.tool].deterministic or not step.outcome
                if is_new_error or (is_compared and number <= first_private_index):
                    yield from _compare_results(number, step, rerun_step, location)
            elif step.tool not in self._model_steps:
                self.report.skipped[step.tool] += 1
                if not step.outcome:
                    message = f"[{step.tool}] is not run by this check, so write its '#{number}:' line."
                    yield _Finding(location.call_line, message)
        if not has_new_error and (answer_problem := _find_answer_problem(demonstration, transcript)):
            yield _Finding(demonstration.answer_line, answer_problem)

    def _has_unknown_result(self, step: Step) -> bool:
        return step.tool not in self._tools and step.tool not in self._model_steps and not step.outcome


def _compare_results(number: int, step: Step, rerun_step: Step, location: StepLocation) -> Iterator[_Finding]:
    assert rerun_step.outcome
    if rerun_step.error is not None and step.error is None:
        # This has no fix, because writing the error into the file would make a broken demonstration pass.
        yield _Finding(location.call_line, f"[{step.tool}] fails: {rerun_step.error}")
        return
    new_text = format_outcome(rerun_step.outcome)
    actual = f"[{step.tool}] gives {truncate_text(new_text, _MAX_QUOTED_LENGTH)!r}"
    new_result = write_result(number, rerun_step.outcome)
    if step.outcome is None:
        yield _Finding(location.call_line, f"#{number} is missing; {actual}.", location.result_lines, new_result)
    elif (old_text := format_outcome(step.outcome)) != new_text:
        message = f"#{number} is {truncate_text(old_text, _MAX_QUOTED_LENGTH)!r}, but {actual}."
        yield _Finding(location.result_lines.start, message, location.result_lines, new_result)


def _find_answer_problem(demonstration: Demonstration, transcript: Transcript) -> str | None:
    """Report a reference that does not resolve, or a value that was copied from a result that has changed."""
    answer = demonstration.answer or ""
    try:
        substitute_references(answer, transcript)
    except ToolError as error:
        return str(error)
    is_reference = answer.startswith("#") and answer[1:].isdigit() and answer not in demonstration.input
    if is_reference and int(answer[1:]) > len(transcript.steps):
        return f"the answer refers to {answer}, which does not exist."
    if number := find_stale_result(answer, demonstration.input, demonstration.steps, transcript.steps):
        return f"the answer holds the old result of #{number}. Correct it, or write #{number} in its place."
    return None


def check_tasks(
    solver: Solver, only: Sequence[Path] = (), fix: bool = False, snapshot: Snapshot | None = None, context: Any = None
) -> CheckReport:
    """Check all terms and task files, or only the paths in `only`. `fix` rewrites wrong and missing results.

    `snapshot` supplies the tools. By default they are the solver's current ones. Steps that need a `context`
    run only if one is given.
    """
    checker = _Checker(solver, snapshot or solver.libraries.build_snapshot({}), fix, context)
    checker.check_terms(solver, reports_errors=not only)
    for directory, paths in _list_task_files(solver, only):
        path_by_name: dict[str, Path] = {}
        for path in paths:
            try:
                if path_by_name.setdefault(path.stem, path) != path:
                    raise FileError(path, 1, f"{path_by_name[path.stem]} has the same name. Rename one of them.")
                checker.check_file(directory, path)
            except SetupError as error:
                checker.report.problems.append(str(error))
    return checker.report


def _list_task_files(solver: Solver, only: Sequence[Path]) -> Iterator[tuple[TaskDirectory, Sequence[Path]]]:
    if not only:
        for directory in solver.libraries.get_task_directories():
            yield directory, list(directory.list_paths())
    for path in only:
        directory = TaskDirectory(path if path.is_dir() else path.parent)
        yield directory, list(directory.list_paths()) if path.is_dir() else [path]
