"""`art learn`: samples programs for labelled questions, and keeps those that compute the correct answer."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from art.batch.executor import run_rows
from art.batch.fingerprint import compute_fingerprint, hash_value
from art.batch.journal import Journal
from art.batch.record import MODEL_ERROR, BeforeEffect, Record, Strategy
from art.batch.rows import Row, apply_row_context
from art.core.concurrency import run_in_thread
from art.core.errors import ModelError, SetupError
from art.core.filesystem import get_data_directory, write_atomically
from art.core.model import Usage
from art.core.result import Result
from art.evaluation import strategies
from art.evaluation.experiment import ProgressFactory
from art.evaluation.few_shot import get_question_keys, normalize_question
from art.evaluation.scoring.scorers import create_scorer
from art.evaluation.statistics import Difference, Estimate, Scores, accuracy, difference
from art.evaluation.verdicts import judge_journal, scores
from art.improve.destination import describe_bypass, get_task_file, shuffle_distinct_rows
from art.improve.spurious_programs import find_spurious_reason
from art.library.editor import lock_file
from art.library.parser import parse_task
from art.library.redaction import PrivateValueError, redact_private_results
from art.library.task import Demonstration, Task
from art.runtime.request import Options, get_sample_options
from art.runtime.voting import reject_side_effects
from art.solver import Solver

_SOLVED_FIRST_TRY = "solved at once"
_UNSOLVED = "unsolved"
_MAX_PER_TEMPLATE = 3
"""The maximum number of kept demonstrations that differ only in their numbers."""


@dataclass(frozen=True)
class LearningReport:
    path: Path | None
    """The task's file if `written`. Otherwise a draft outside the library, or None if nothing was learned."""
    written: bool
    demonstrations: int
    rows: int
    """The number of training rows."""
    dropped: dict[str, int]
    """The number of training rows that gave no demonstration, by reason."""
    before: Estimate | None = None
    after: Estimate | None = None
    difference: Difference | None = None


@dataclass(frozen=True)
class Lesson:
    """`Lesson(solver, "refunds", rows).learn()`. After an interruption, the same call resumes from its journal."""

    solver: Solver
    task: str
    rows: Sequence[Row]
    teacher: Solver | None = None
    options: Options = field(default_factory=Options)
    scorer: str = "auto"
    percent_as_fraction: bool = False
    rounds: int = 2
    attempts: int = 4
    keep: int = 100
    held_out: float = 0.25
    seed: int = 0
    force: bool = False
    concurrency: int | None = None

    def learn(self, show: ProgressFactory = lambda label: nullcontext(lambda summary: None)) -> LearningReport:
        task_path = get_task_file(self.solver, self.task).path
        if problem := describe_bypass(self.solver, self.task):
            raise SetupError(problem)
        if not self.solver.settings.allow_effects:
            reject_side_effects(self.solver.libraries.get_snapshot().tools)
        rows = shuffle_distinct_rows(self.rows, self.seed)
        held_out_count = max(1, round(self.held_out * len(rows))) if self.held_out else 0
        if held_out_count >= len(rows):
            raise SetupError("No row is left to learn from: give more rows, or a smaller --held-out.")
        if not held_out_count and not self.force:
            raise SetupError("With no row held out, nothing shows that the demonstrations help: add --force.")
        job_id = hash_value([str(task_path), [(row.question, row.targets) for row in rows]])[:16]
        journal_path = get_data_directory() / "learning" / job_id / "rows.journal"
        with lock_file(journal_path):
            journal_path.parent.mkdir(parents=True, exist_ok=True)
            with Journal(journal_path) as journal:
                learner = _Learner(self, journal, show)
                report = learner.learn(rows[held_out_count:], rows[:held_out_count], journal_path.parent)
            if report.written:
                journal_path.unlink()
        return report


class _Candidate(NamedTuple):
    demonstration: Demonstration
    is_easy: bool
    """Whether the model solved it on the first attempt of the first round."""


class _Learner:
    def __init__(self, lesson: Lesson, journal: Journal, create_progress: ProgressFactory) -> None:
        self._lesson = lesson
        self._journal = journal
        self._create_progress = create_progress
        self._task_file = get_task_file(lesson.solver, lesson.task)
        self._scorer = create_scorer(lesson.scorer, lesson.percent_as_fraction)
        self._initial_snapshot = lesson.solver.libraries.get_snapshot()
        self._base_task = self._task_file.task or Task(lesson.task, lesson.options.get("describe") or "", ())
        solvers = filter(None, (lesson.solver, lesson.teacher))
        fingerprints = [(solver.model.name, compute_fingerprint(solver, lesson.options)) for solver in solvers]
        self._setup_key = [lesson.seed, *fingerprints]

    def learn(self, train_rows: Sequence[Row], held_out_rows: Sequence[Row], draft_directory: Path) -> LearningReport:
        lesson = self._lesson
        known_questions = {normalize_question(item.input) for item in self._base_task.demonstrations}
        unsolved_rows = [row for row in train_rows if known_questions.isdisjoint(get_question_keys(row))]
        dropped = Counter({"already a demonstration": len(train_rows) - len(unsolved_rows)})
        candidates: list[_Candidate] = []
        selected: list[Demonstration] = []
        failure_statuses: list[str] = []
        for round_index in range(lesson.rounds):
            stage_key = [round_index, lesson.attempts, lesson.scorer, lesson.percent_as_fraction]
            strategy = self._create_sampling_strategy(selected, round_index)
            self._run_stage(f"Round {round_index + 1}", strategy, unsolved_rows, selected, stage_key)
            finished = [(entry.row, entry.record) for entry in self._journal.iter_entries() if entry.record]
            solved_records = [record for _, record in finished if record.answer is not None]
            candidates += [
                _Candidate(_parse_program(record.program), round_index == 0 and record.reason == _SOLVED_FIRST_TRY)
                for record in solved_records
            ]
            unsolved_rows = [row for row, record in finished if record.answer is None]
            failure_statuses = [record.status for _, record in finished if record.answer is None]
            selected = _select_candidates(candidates, lesson.keep)
            hard_count = sum(not candidate.is_easy for candidate in candidates)
            if not solved_records or not unsolved_rows or hard_count >= lesson.keep:
                break
        dropped += Counter(failure_statuses)
        dropped += Counter({"like others, or over --keep": len(candidates) - len(selected)})
        report = LearningReport(
            path=None,
            written=False,
            demonstrations=len(selected),
            rows=len(train_rows),
            dropped=dict(dropped.most_common()),
        )
        return self._evaluate_and_save(report, selected, held_out_rows, draft_directory) if selected else report

    def _evaluate_and_save(
        self,
        report: LearningReport,
        demonstrations: Sequence[Demonstration],
        held_out_rows: Sequence[Row],
        draft_directory: Path,
    ) -> LearningReport:
        """Write `demonstrations` to the library, or to `draft_directory` if they lower the held-out accuracy."""
        draft_path = draft_directory / self._task_file.path.name
        write_atomically(draft_path, replace(self._base_task, demonstrations=tuple(demonstrations)).text)
        before = self._score_rows("Before", held_out_rows, ())
        after = self._score_rows("After", held_out_rows, demonstrations)
        gain = difference((after, before))
        report = replace(report, path=draft_path, before=accuracy(before), after=accuracy(after), difference=gain)
        if not self._lesson.force and (gain is None or gain.value < 0):
            return report
        programs = [demonstration.text for demonstration in demonstrations]
        added_count = self._task_file.add_demonstrations(programs, self._base_task.description)
        draft_path.unlink()
        return replace(report, path=self._task_file.path, written=True, demonstrations=added_count)

    def _score_rows(self, label: str, rows: Sequence[Row], demonstrations: Sequence[Demonstration]) -> Scores:
        if not rows:
            return []
        strategy = strategies.art(*self._create_solver(demonstrations, self._lesson.solver))
        self._run_stage(label, strategy, rows, demonstrations, "measure")
        return scores(judge_journal(self._journal, self._scorer))

    def _create_solver(self, demonstrations: Sequence[Demonstration], solver: Solver) -> tuple[Solver, Options]:
        """Return a variant of `solver` and options that behave as if `demonstrations` were in the task's file."""
        lesson = self._lesson
        snapshot = self._initial_snapshot
        options = lesson.options | Options(seed=lesson.seed, fallback=False)
        if demonstrations:
            base_task = self._base_task
            text = replace(base_task, demonstrations=(*base_task.demonstrations, *demonstrations)).text
            task = replace(parse_task(text, self._task_file.path, base_task.cluster), name=lesson.task)
            snapshot = lesson.solver.libraries.build_snapshot({**snapshot.tasks, lesson.task: task})
            if options.get("describe") == task.description:
                options |= Options(describe=None)
        task_exists = lesson.task in snapshot.tasks or lesson.task in solver.settings.tasks
        return solver.create_variant(snapshot), options | Options(task=lesson.task if task_exists else None)

    def _run_stage(
        self,
        label: str,
        strategy: Strategy,
        rows: Sequence[Row],
        demonstrations: Sequence[Demonstration],
        stage_key: object,
    ) -> None:
        journal = self._journal
        journal.load_rows(rows, hash_value([self._setup_key, stage_key, [item.text for item in demonstrations]]))
        for entry in journal.iter_entries():
            if entry.record and entry.record.status == MODEL_ERROR:
                journal.delete_records(entry.key)
        with self._create_progress(label) as progress:
            run_rows(journal, strategy, self._lesson.concurrency or self._lesson.solver.concurrency, progress=progress)
        records = [entry.record for entry in journal.iter_entries() if entry.record]
        if records and all(record.status == MODEL_ERROR for record in records):
            raise ModelError(records[0].reason)

    def _create_sampling_strategy(self, demonstrations: Sequence[Demonstration], round_index: int) -> Strategy:
        """A row's attempts run in sequence, so that they share the cached prompt. The first uses default sampling."""
        lesson = self._lesson
        student, options = self._create_solver(demonstrations, lesson.solver)
        options |= Options(samples=1, seed=lesson.seed * lesson.rounds + round_index)
        if lesson.teacher:
            teacher, _ = self._create_solver(demonstrations, lesson.teacher)
            attempts = [(student, 0), *((teacher, sample_index) for sample_index in range(lesson.attempts))]
        else:
            attempts = [(student, sample_index) for sample_index in range(max(1, lesson.attempts))]

        async def solve_row(row: Row, before_effect: BeforeEffect) -> Record:
            record = Record(_UNSOLVED)
            usage = Usage()
            row_options = apply_row_context(row, options) | Options(history=row.history)
            if row.choices:
                row_options |= Options(choices=row.choices, answer_type=None)
            for attempt_index, (solver, sample_index) in enumerate(attempts):
                sample_options = get_sample_options(sample_index, solver.settings, row_options)
                result = await solver.asolve(row.question, **sample_options)
                usage += result.usage
                if result.answer is None or await run_in_thread(partial(self._scorer, result.answer, row)) != 1:
                    continue
                record = self._build_record(result, solver, is_first_attempt=attempt_index == 0)
                if record.answer is not None:
                    break
            return replace(record, prompt_tokens=usage.prompt_tokens, completion_tokens=usage.completion_tokens)

        return solve_row

    def _build_record(self, result: Result, solver: Solver, is_first_attempt: bool) -> Record:
        """Return the record of a correct `result`. It has an answer only if the program can be a demonstration."""
        program = _parse_program(result.program)
        if reason := find_spurious_reason(result, program, solver.settings.model_steps):
            return Record(f"lucky: {reason}")
        try:
            program = _replace_copied_answer(program, result)
            program = redact_private_results(program, self._initial_snapshot.context_tools)
        except PrivateValueError:
            return Record("it copies a value that depends on the context")
        reason = _SOLVED_FIRST_TRY if is_first_attempt else None
        return Record("answered", result.answer, program=program.text, reason=reason)


def _parse_program(text: str) -> Demonstration:
    return parse_task(text, Path("program")).demonstrations[0]


def _replace_copied_answer(program: Demonstration, result: Result) -> Demonstration:
    """Replace an answer that equals the last result by a reference, which the model cannot miscopy."""
    last_result = result.steps[-1].result
    is_copy = last_result is not None and program.answer == last_result
    return replace(program, answer=f"#{len(result.steps)}") if is_copy else program


def _select_candidates(candidates: Sequence[_Candidate], max_count: int) -> list[Demonstration]:
    """Hard rows come first, because their demonstrations teach the model the most."""
    template_counts: Counter[str] = Counter()
    selected = []
    for demonstration, _ in sorted(candidates, key=lambda candidate: candidate.is_easy):
        template = re.sub(r"\d[\d.,]*", "0", demonstration.text.casefold())
        template_counts[template] += 1
        if template_counts[template] <= _MAX_PER_TEMPLATE:
            selected.append(demonstration)
    return selected[:max_count]
