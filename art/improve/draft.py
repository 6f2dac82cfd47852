"""Correcting a run's program: edit it, let the model continue it, and save it as a demonstration."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, Unpack

from art.core.concurrency import run_in_thread, run_sync
from art.core.errors import FileError, SetupError, ToolError, format_unknown_name
from art.core.number_parsing import read_number
from art.core.result import Result
from art.core.serialization import truncate_text
from art.core.tool import Tool
from art.core.transcript import DECLINE, Step, Transcript
from art.improve.destination import get_task_file
from art.improve.stale_values import find_stale_result
from art.improve.step_dependencies import (
    describe_stale_values,
    find_dependencies,
    find_referenced_steps,
    find_stale_steps,
    restore_recorded_results,
)
from art.library.editor import extract_comments, splice_lines
from art.library.parser import parse_task
from art.library.redaction import redact_private_results
from art.library.task import Demonstration
from art.notations.references import normalize_answer
from art.notations.syntax import (
    REASONING,
    format_outcome,
    read_marker,
    write_answer,
    write_call,
    write_field,
    write_result,
)
from art.project import run_log
from art.project.feedback import mark_reviewed
from art.retrieval.selection import SelectionReason
from art.runtime.answer_resolution import resolve_answer
from art.runtime.answer_spec import AnswerValidationError, create_answer_spec
from art.runtime.request import Options
from art.solver import Solver
from art.tools.program_executor import execute_program, select_rerunnable_tools

if TYPE_CHECKING:
    from art.improve.terms.preview import TermPreview
    from art.improve.terms.proposals import TermProposal

_DEFAULT_PATH = Path("program")


@dataclass(frozen=True)
class Draft:
    """An editable program. Each edit returns a new draft, and runs only read-only tools.

        draft = Draft.of(solver, result)
        draft.edit(draft.text.replace("12 + 4", "12 * 4")).save("buses")

    `Draft(solver, text)` treats the results in `text` as the recorded ones, so `text` is the whole state.
    """

    solver: Solver
    text: str
    task: str | None = None
    """The run's named or nearest task."""
    notes: tuple[str, ...] = ()
    """Messages to the user about the last edit."""
    run: str | None = None
    """The id of the corrected run. Saving the draft removes that run from the review queue."""
    context: Any = None
    """Passed to tools as `ToolContext.context`."""
    original_steps: tuple[Step, ...] | None = None
    """The steps of the corrected run, which `propose_terms` compares with."""

    @classmethod
    def of(cls, solver: Solver, run: Result | str | None = None) -> Self:
        """Create a draft from a result, or from the id of a logged run. The default is the latest run."""
        record: Mapping[str, Any] = run.to_dict() if isinstance(run, Result) else run_log.find_run(run)
        task_names = [entry["task"] for entry in record["demonstrations"] if entry["reason"] != SelectionReason.DEFAULT]
        return cls(
            solver,
            record["program"] + "\n",
            task=task_names[-1] if task_names else None,
            run=record["id"],
            original_steps=read_logged_steps(record),
        )

    @cached_property
    def program(self) -> Demonstration:
        """The parsed `text`. Its answer is None if there is no `Ans:` line."""
        return _parse_program(self.text, _DEFAULT_PATH)

    @property
    def is_finished(self) -> bool:
        return self.program.answer is not None or DECLINE in self.program.tool_names

    def edit(self, text: str, path: Path = _DEFAULT_PATH) -> Self:
        """Return a draft of `text`, with new results for the steps that changed and for their dependants.

        Raises a FileError that names `path` if `text` has a syntax error or calls an unknown tool.
        """
        text = text.replace("\r\n", "\n")
        parsed = _parse_program(text, path)
        tools = self._get_tools()
        self._require_known_tools(parsed, tools, path)
        unreplayable_tools = {name for name, tool in tools.items() if not tool.is_replayable}
        program = replace(parsed, steps=restore_recorded_results(self.program, parsed, unreplayable_tools))
        stale_numbers = find_stale_steps(self.program, program, tools)
        steps = self._execute_steps(program, find_dependencies(stale_numbers, program, tools), stale_numbers).steps
        edits = {}
        for number, (before, after, location) in enumerate(
            zip(parsed.steps, steps, parsed.step_locations, strict=True), 1
        ):
            if after.outcome and (
                not before.outcome or format_outcome(before.outcome) != format_outcome(after.outcome)
            ):
                edits[location.result_lines.start, location.result_lines.stop] = write_result(number, after.outcome)
        notes = [
            f"[{step.tool}] has effects or needs approval, so step {number} was not run: check its result."
            for number, step in enumerate(steps, 1)
            if number in stale_numbers and step.tool in unreplayable_tools and step.outcome
        ]
        edited = replace(self, text=splice_lines(text.encode(), edits).decode())
        edited, answer_notes = edited._update_stale_answer(self.program)
        return replace(edited, notes=(*notes, *describe_stale_values(self.program, edited.program), *answer_notes))

    def until(self, number: int) -> Self:
        """Return a draft that ends after step `number`, without an answer."""
        lines = self.text.split("\n")
        line_count = _count_lines_through(self.program, self.program.steps[:number], lines)
        return replace(self, text="\n".join(lines[:line_count]) + "\n", notes=())

    def with_step(self, number: int, step: Step) -> Self:
        """Replace step `number` and its reasoning. A number after the last appends `step` and removes the answer."""
        step_text = _format_reasoning(step.reasoning) + write_call(number, step.tool, step.argument)
        if step.outcome:
            step_text += f"\n{write_result(number, step.outcome)}"
        if number > len(self.program.steps):
            return self.edit(f"{self.until(number).text}{step_text}\n")
        lines = self.text.split("\n")
        location = self.program.step_locations[number - 1]
        start = _count_lines_through(self.program, self.program.steps[: number - 1], lines)
        step_text = "\n".join([*extract_comments(lines[start : location.call_line - 1]), step_text])
        edits = {(start + 1, location.result_lines.stop): step_text}
        return self.edit(splice_lines(self.text.encode(), edits).decode())

    def with_answer(self, answer: str, reasoning: str = "") -> Self:
        """Replace the answer and its reasoning, or the `[decline]` step."""
        step_count = sum(step.tool != DECLINE for step in self.program.steps)
        text = f"{self.until(step_count).text}{_format_reasoning(reasoning)}{write_answer(step_count + 1, answer)}\n"
        return replace(self, text=text, notes=())

    def go_on(self, **options: Unpack[Options]) -> Self:
        """Remove the answer, and let the model continue from the last step. It stops before a call with effects."""
        return run_sync(self.ago_on(**options))

    async def ago_on(self, **options: Unpack[Options]) -> Self:
        """The async, cancellable version of `go_on`."""
        program = self.program
        snapshot = await run_in_thread(self.solver.libraries.get_snapshot)
        if DECLINE in program.tool_names:
            raise SetupError(f"The program ends with [{DECLINE}]: delete that step for the model to go on.")
        self._require_results()
        transcript = await run_in_thread(lambda: self._execute_steps(program, range(1, len(program.steps) + 1)))
        tools = {
            name: tool if tool.is_replayable else replace(tool, approval=True) for name, tool in snapshot.tools.items()
        }
        solver = self.solver.create_variant(replace(snapshot, tools=tools), direct=False)
        overrides = Options(approve=None, samples=1, fallback=False, history=program.earlier_turns)
        result = await solver.acontinue_transcript(transcript, **options | overrides)
        draft_lines = self.text.split("\n")
        result_lines = result.program.split("\n")
        draft_end = _count_lines_through(program, program.steps, draft_lines)
        result_start = _count_lines_through(_parse_program(result.program, _DEFAULT_PATH), program.steps, result_lines)
        lines = [*draft_lines[:draft_end], *extract_comments(draft_lines[draft_end:]), *result_lines[result_start:]]
        notes = () if result.status in ("answered", "declined") else (f"The model stopped: {result.reason}",)
        return replace(self, text="\n".join(lines) + "\n", notes=(*self.notes, *notes))

    def answer(self) -> str | None:
        """Return the answer with references resolved, or None if it declines. Raises SetupError if it is invalid."""
        program = self.program
        self._require_results()
        if not self.is_finished:
            raise SetupError("The program has no 'Ans:' yet.")
        if program.answer is None:
            return None
        tools = self._get_tools()
        # A recorded result may be a preview of a longer value, unless it is a number.
        previewed_numbers = {
            number
            for number in find_referenced_steps(program.answer, len(program.steps))
            if read_number(program.steps[number - 1].result or "") is None
        }
        transcript = self._execute_steps(program, find_dependencies(previewed_numbers, program, tools))
        try:
            answer = normalize_answer(program.answer, transcript)
            termination = resolve_answer(answer, transcript, create_answer_spec(program.input), tools)
        except (AnswerValidationError, ToolError) as error:
            raise SetupError(str(error)) from None
        if termination.answer is None:
            raise SetupError(termination.reason)
        return termination.answer

    def save(self, task: str | None = None, *, replace: bool = False, user: str | None = None) -> Path:
        """Add the program to the file of `task`, without the results that depend on the caller's `context`.

        The corrected run's feedback records the task and `user`.
        Raises DuplicateInputError if the task has another program for the input, unless `replace` is True.
        """
        if not (task_name := task or self.task):
            raise SetupError("Name the task to save it under, with --task NAME.")
        answer = self.answer()
        redacted = redact_private_results(self.program, self.solver.libraries.get_snapshot().context_tools)
        task_file = get_task_file(self.solver, task_name)
        text = self.text if redacted is self.program else redacted.text
        task_file.add_demonstrations([text], same_input="replace" if replace else "refuse")
        if self.run and (run := next(run_log.list_runs(self.run), None)):
            correction = {"task": task_file.path.stem, "user": user}
            mark_reviewed(run, self._get_corrected_answer(run, answer), correction)
        return task_file.path

    def propose_terms(self) -> list[TermProposal]:
        """Return the terms that the correction of the run's queries implies. None applies until `save_term`."""
        if "sql" not in self.program.tool_names:
            return []
        from art.improve.terms.definitions_file import DefinitionsFile
        from art.improve.terms.proposals import TermProposer

        file = DefinitionsFile.from_solver(self.solver)
        if file.catalog is None:
            return []
        return TermProposer(file.load_definitions(), file.catalog).propose_terms(self.program, self.original_steps)

    def preview_term(self, proposal: TermProposal) -> TermPreview:
        """Return what the term fixes and breaks on the marked runs. It calls no model, and writes nothing."""
        from art.improve.terms.preview import preview_term

        return preview_term(self.solver, proposal, self.context)

    def save_term(self, proposal: TermProposal) -> Path:
        """Write the term to definitions.toml. Raises SetupError if it is invalid, or if its name is taken."""
        from art.improve.terms.definitions_file import DefinitionsFile

        return DefinitionsFile.from_solver(self.solver).save_proposal(proposal)

    def _get_corrected_answer(self, run: run_log.RunRecord, answer: str | None) -> str | None:
        """Return the answer that this draft establishes for `run`, or None if its question was edited."""
        choices = run.get("asked", {}).get("choices", ())
        if create_answer_spec(run["question"], None, choices).question != self.program.input:
            return None
        if run["status"] == "answered" and run["program"] == self.program.text:
            return str(run["answer"])  # The run had every full value, including those of tools that cannot run again.
        return answer or "declined"

    def _update_stale_answer(self, old: Demonstration) -> tuple[Self, list[str]]:
        """If the answer was copied from a result of `old` that has changed, replace it by a reference or remove it."""
        new = self.program
        answer = new.answer or ""
        if answer != old.answer or not (number := find_stale_result(answer, new.input, old.steps, new.steps)):
            return self, []
        old_result = old.steps[number - 1].result or ""
        match = re.fullmatch(rf"([^\w\n\"#]*){re.escape(old_result)}([^\w\n\"#]*)", answer)
        if match and "\n" not in old_result and len(old.steps) == len(new.steps):
            edits = {(new.answer_line, new.answer_line + 1): f"Ans: {match[1]}#{number}{match[2]}"}
            note = f"The answer was a copy of the old #{number}, so it now refers to #{number}."
            return replace(self, text=splice_lines(self.text.encode(), edits).decode()), [note]
        note = f"The answer {truncate_text(answer, 80)!r} came from the old #{number}, so it was removed."
        return self.until(len(new.steps)), [note]

    def _get_tools(self) -> Mapping[str, Tool]:
        return self.solver.libraries.get_snapshot().tools

    def _execute_steps(
        self, program: Demonstration, required_numbers: Collection[int], stale_numbers: Collection[int] = ()
    ) -> Transcript:
        """Run the stale steps, and recover the full values of the other required steps, whose text may be rounded."""
        tools = select_rerunnable_tools(self._get_tools())
        context_tools = self.solver.libraries.get_snapshot().context_tools

        def should_run(number: int, step: Step) -> bool:
            # The draft's `context` may differ from the run's, so a recorded result of a context tool stays valid.
            is_reproducible = tools[step.tool].deterministic and step.tool not in context_tools
            return number in stale_numbers or (number in required_numbers and is_reproducible)

        term_usage = None
        if "sql" in tools and "sql" in program.tool_names:
            from art.improve.terms.draft_usage import build_draft_usage

            term_usage = build_draft_usage(program, tools["sql"])
        model_steps = self.solver.settings.model_steps
        return run_sync(
            execute_program(
                program.input,
                program.steps,
                tools,
                model_steps,
                should_run,
                context=self.context,
                restored_numbers=required_numbers,
                term_usage=term_usage,
            )
        )

    def _require_known_tools(self, program: Demonstration, tools: Mapping[str, Tool], path: Path) -> None:
        known_names = [*tools, *self.solver.settings.model_steps]
        for step, location in zip(program.steps, program.step_locations, strict=True):
            if step.tool not in known_names:
                problem = format_unknown_name("tool", step.tool, known_names)
                advice = "If the run had --tools or --docs, give them again."
                raise FileError(path, location.call_line, f"{problem} {advice}")

    def _require_results(self) -> None:
        for number, step in enumerate(self.program.steps, 1):
            if not step.outcome and step.tool not in self.solver.settings.model_steps:
                raise SetupError(f"[{step.tool}] is not run from here, so write its '#{number}:' line yourself.")


def read_logged_steps(record: Mapping[str, Any]) -> tuple[Step, ...]:
    """Return the calls of a logged run that did not fail."""
    return tuple(Step(step["tool"], step["argument"]) for step in record["steps"] if not step["error"])


def _format_reasoning(text: str) -> str:
    return f"{write_field(REASONING, text.strip())}\n" if text.strip() else ""


def _parse_program(text: str, path: Path) -> Demonstration:
    """Parse exactly one program, which may lack an answer."""
    markers = [marker for line in text.split("\n") if (marker := read_marker(line.removeprefix(" ")))]
    last_turn_markers = takewhile(lambda marker: marker.kind != "input", reversed(markers))
    is_finished = any(marker.kind == "answer" or marker.tool == DECLINE for marker in last_turn_markers)
    task = parse_task(text if is_finished else f"{text}\nAns:", path)
    if len(task.demonstrations) != 1 or any(marker.kind == "description" for marker in markers):
        raise FileError(path, 1, "write one program, from its 'Input:' to its 'Ans:'.")
    return task.demonstrations[0] if is_finished else replace(task.demonstrations[0], answer=None)


def _count_lines_through(program: Demonstration, steps: Sequence[Step], lines: Sequence[str]) -> int:
    """Return how many of `lines` contain the input of `program` and `steps`, which are its first steps."""
    if steps:
        result_lines = program.step_locations[len(steps) - 1].result_lines
        return (result_lines.stop if steps[-1].outcome else result_lines.start) - 1
    unindented_indexes = (index for index, line in enumerate(lines[program.line :], program.line) if line[:2].strip())
    input_end = next(unindented_indexes, len(lines))
    return max(line_number for line_number, line in enumerate(lines[:input_end], 1) if line.strip())
