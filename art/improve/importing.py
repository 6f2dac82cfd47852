"""Imports rows and chat logs as demonstrations. Only read-only steps are run, to fill in missing results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from art.batch.readers import RawRow, read_raw_rows
from art.batch.rows import TARGET_COLUMNS, Columns, find_matching_names, format_cell, get_field_value
from art.core.concurrency import run_sync
from art.core.errors import SetupError, ToolError, require_known_names
from art.core.serialization import truncate_text
from art.core.transcript import DECLINE, Step, Transcript
from art.improve.chat_logs import parse_chat_log
from art.improve.destination import get_task_file
from art.improve.label_matching import is_label_supported, is_same_value
from art.library.parser import parse_run
from art.library.redaction import redact_private_results
from art.library.task import Demonstration
from art.notations.references import escape_references, resolve_reference, substitute_references
from art.runtime.request import check_question, parse_history
from art.solver import Solver
from art.tools.program_executor import execute_program, select_rerunnable_tools


@dataclass
class ImportReport:
    path: Path
    added: int = 0
    duplicates: int = 0
    """The number of demonstrations whose questions the task already had."""
    problems: list[str] = field(default_factory=list)
    """A message with the line number for each row that was skipped."""


@dataclass(frozen=True)
class Import:
    """`Import(solver, "sales").of(Path("pairs.csv"))` adds a file's rows to a task."""

    solver: Solver
    task: str
    tool: str | None = None
    argument: str | None = None
    """The name of the column that contains the argument of `tool`."""
    description: str = ""
    columns: Columns = field(default_factory=Columns)
    context: Any = None
    """Passed to the tools that run, unless a row has a `context` column."""

    def of(self, path: Path, limit: int | None = None) -> ImportReport:
        if self.argument and not self.tool:
            raise SetupError("Name the tool that takes --argument, with --tool NAME.")
        task_file = get_task_file(self.solver, self.task)
        snapshot = self.solver.libraries.get_snapshot()
        require_known_names("tool", [self.tool] if self.tool else [], snapshot.tools)
        report = ImportReport(task_file.path)
        programs = []
        seen_questions = {item.questions for item in task_file.task.demonstrations} if task_file.task else set()
        rows = read_raw_rows(path, self.columns.is_header, self.columns.sheet, self.columns.encoding)
        for row_number, row in enumerate(rows, 1):
            if limit and row_number > limit:
                break
            try:
                for demonstration in self._parse_row(row):
                    if demonstration.questions in seen_questions:
                        report.duplicates += 1
                        continue
                    completed = self._fill_in_results(demonstration, self.columns.get_context(row.fields))
                    programs.append(redact_private_results(completed, snapshot.context_tools).text)
                    seen_questions.add(demonstration.questions)
            except SetupError as error:
                report.problems.append(f"{path}:{row.line}: {error}")
        report.added = task_file.add_demonstrations(programs, self.description) if programs else 0
        return report

    def _parse_row(self, row: RawRow) -> Sequence[Demonstration]:
        if row.problem:
            raise SetupError(row.problem)
        if find_matching_names(row.fields, ["messages"]):
            messages = get_field_value(row.fields, ["messages"], "another name for the other")
            return parse_chat_log(messages, self.solver.libraries.get_snapshot().tools)
        if program := format_cell(row.fields.get("program")):
            if (status := format_cell(row.fields.get("status")) or "answered") not in ("answered", "declined"):
                raise SetupError(f"its run ended as {status}.")
            return [parse_run(program)]
        return [self._parse_question_row(row.fields)]

    def _parse_question_row(self, fields: Mapping[str, Any]) -> Demonstration:
        question = check_question(self.columns.build_question(fields), {})
        label = get_field_value(fields, [self.columns.target] if self.columns.target else TARGET_COLUMNS, "--target")
        answer = format_cell(label[0] if isinstance(label, list) and label else label)
        history = parse_history({"history": fields["history"]}) if isinstance(fields.get("history"), list) else ()
        if tool_name := self.tool or next(iter(find_matching_names(fields, ["sql"])), "").strip().lower():
            argument = format_cell(get_field_value(fields, [self.argument or tool_name], "--argument", required=True))
            steps = (Step(tool_name, argument),)
            return Demonstration(question, steps, escape_references(answer, 1) or "#1", earlier_turns=history)
        if not answer:
            raise SetupError("it has no answer. Name its column with --target, or a tool's with --tool and --argument.")
        return Demonstration(question, (), escape_references(answer, 0), earlier_turns=history)

    def _fill_in_results(self, demonstration: Demonstration, row_context: Any) -> Demonstration:
        snapshot = self.solver.libraries.get_snapshot()
        model_steps = self.solver.settings.model_steps
        if unknown_names := demonstration.tool_names - snapshot.tools.keys() - model_steps.keys():
            advice = "Give --table, --database, --docs or --tools as for solving."
            raise SetupError(f"the tool '{min(unknown_names)}' is not available. {advice}")
        transcript = run_sync(
            execute_program(
                demonstration.input,
                demonstration.steps,
                select_rerunnable_tools(snapshot.tools),
                model_steps,
                should_run=lambda _, step: not step.outcome,
                context=self.context if row_context is None else row_context,
            )
        )
        for step, imported_step in zip(transcript.steps, demonstration.steps, strict=True):
            if not step.outcome and step.tool not in model_steps:
                raise SetupError(f"[{step.tool}] has effects or needs approval, so it was not run, and has no result.")
            if step.error is not None and not imported_step.outcome:
                raise SetupError(f"[{step.tool}] fails: {step.error}")
        answer = demonstration.answer
        if answer is None and DECLINE not in demonstration.tool_names:
            raise SetupError("its program has no answer.")
        ran_last_step = bool(transcript.steps) and transcript.steps[-1].outcome and not demonstration.steps[-1].outcome
        if answer and ran_last_step:
            answer = _verify_answer(answer, transcript)
        return replace(demonstration, steps=tuple(transcript.steps), answer=answer)


def _verify_answer(answer: str, transcript: Transcript) -> str:
    """Check `answer` against the last result. Return a reference if it is that whole result, or else `answer`."""
    step = transcript.steps[-1]
    assert step.outcome
    try:
        if resolve_reference(answer, transcript):
            return answer
        label = substitute_references(answer, transcript)
    except ToolError as error:
        raise SetupError(str(error)) from None
    if label == step.result or (step.outcome.shortened and is_same_value(label, step.outcome)):
        return f"#{len(transcript.steps)}"
    if not is_label_supported(label, step.outcome):
        raise SetupError(f"its answer is {truncate_text(label, 200)!r}, but [{step.tool}] gives {step.result!r}.")
    return answer
