"""Endpoints that save a draft as a demonstration, or compare the marked runs with and without it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, Self

from fastapi import APIRouter, Response

from art.batch.record import Record, create_solve_strategy, run_row
from art.batch.rows import Row, extract_json_object
from art.core.concurrency import run_in_thread
from art.core.errors import SetupError
from art.core.normalization import is_same_answer
from art.evaluation import summary_table
from art.evaluation.scoring.approval import PAUSE_PREFIX, get_expected_calls
from art.evaluation.scoring.scorers import create_scorer
from art.evaluation.statistics import difference
from art.evaluation.verdicts import Verdict, judge_record, scores
from art.improve.destination import describe_bypass, get_task_file
from art.improve.draft import Draft
from art.improve.review_queue import get_expected_answer, list_labelled_runs
from art.library.task import Task
from art.project import run_log
from art.runtime.concurrent_map import amap_concurrently
from art.runtime.request import Options
from art.solver import Solver
from art.web.environment import describe_environment_mismatch
from art.web.errors import ApiError
from art.web.keys import get_current_key
from art.web.permissions import can_view_run
from art.web.schemas import SolveRequest, Text
from art.web.service import Service, ServiceDependency
from art.web.sse import EventSender, EventStreamResponse, format_event
from art.web.workbench.drafts import DraftRequest
from art.web.workbench.tasks import resolve_task_name

MAX_COMPARED_RUNS = 50

_COMPARISON_CONCURRENCY = 4
"""Low, so that other requests still get model slots."""
_CHANGE_LABELS = {
    (False, False): "still wrong",
    (False, True): "fixed",
    (True, False): "broken",
    (True, True): "still right",
}
"""By whether the answer is right without the demonstration, and with it."""

type _LabelledRun = tuple[run_log.RunRecord, dict[str, Any]]

router = APIRouter(prefix="/draft")


class SaveRequest(DraftRequest):
    task: Text
    run: Text | None = None
    """The id of the run that the draft corrects."""
    targets: tuple[Text, ...] = ()
    """The answers that a report accepts."""
    replace: bool = False
    force: bool = False
    """Save the draft even if its answer is known to be wrong."""

    def to_validated_draft(self, service: Service) -> Draft:
        solver = service.solver
        logged_run = next(run_log.list_runs(self.run), None) if self.run else None
        if logged_run and not can_view_run(logged_run, solver.project):
            raise ApiError(404, "no_such_run", f"The log has no run '{self.run}'.")
        draft = replace(self.to_draft(solver), task=resolve_task_name(solver, self.task), run=self.run)
        return draft.edit(self.text)  # Rejects a step that names an unknown tool.


@router.post("/save")
def save_demonstration(body: SaveRequest, service: ServiceDependency) -> dict[str, Any]:
    draft = body.to_validated_draft(service)
    if not body.force and (problem := _describe_wrong_answer(draft, body.targets)):
        raise ApiError(409, "still_wrong", f"Not saved: {problem}")
    path = draft.save(replace=body.replace, user=get_current_key().name)
    return {"task": path.stem, "path": str(path), "warning": describe_bypass(service.solver, path.stem)}


def _describe_wrong_answer(draft: Draft, targets: Sequence[str]) -> str | None:
    """Return a message if the draft's answer contradicts its run's feedback or `targets`."""
    answer = draft.answer()
    run = next(run_log.list_runs(draft.run), {}) if draft.run else {}
    expected_answer = get_expected_answer(run)
    row = _build_row(draft.program.input, [expected_answer] if expected_answer else targets)
    if row.targets and not get_expected_calls(row):
        verdict = judge_record(row, Record("declined" if answer is None else "answered", answer), create_scorer())
        return None if verdict.kind == "right" else f"the answer should be {' or '.join(row.targets)}."
    is_marked_wrong = run.get("feedback", {}).get("correct") is False
    if is_marked_wrong and is_same_answer(answer or "", run["answer"] or ""):
        return "this answer was marked as wrong."
    return None


def _build_row(question: str, targets: Sequence[str], **row_fields: Any) -> Row:
    answer_fields = dict.fromkeys(
        name for target in targets if target.startswith("{") for name in extract_json_object(target) or ()
    )
    return Row(question, tuple(targets), answer_fields=tuple(answer_fields), **row_fields)


class _VerdictPair(NamedTuple):
    before: Verdict
    after: Verdict


@dataclass(frozen=True)
class _Comparison:
    service: Service
    solvers: tuple[Solver, Solver]
    """The dry-run solvers without the demonstration and with it."""
    context: Any

    @classmethod
    def from_draft(cls, draft: Draft, service: Service) -> Self:
        draft.answer()  # Raises SetupError if the program is incomplete.
        solver = service.solver
        task_name = draft.task or ""
        task = get_task_file(solver, task_name).task or Task(task_name, "", ())
        other_demonstrations = [
            demonstration for demonstration in task.demonstrations if demonstration.questions != draft.program.questions
        ]
        updated_task = replace(task, demonstrations=(*other_demonstrations, draft.program), shipped=False)
        snapshot = solver.libraries.build_snapshot(solver.libraries.load_tasks() | {task_name: updated_task})
        solvers = solver.create_dry_run_solver(), solver.create_variant(snapshot).create_dry_run_solver()
        return cls(service, solvers, draft.context)

    def iter_affected_cases(self, labelled_runs: Sequence[_LabelledRun]) -> Iterator[tuple[Row, Options]]:
        """Skip a question whose prompt is unchanged, because its answers could differ only by chance."""
        for run, row_fields in labelled_runs:
            question = run["question"]
            request = SolveRequest(question=question, context=self.context, **run_log.get_request_options(run))
            options = self.service.merge_options(request.to_options()) | Options(samples=1, fallback=False)
            try:
                prompt_before, prompt_after = (solver.prompt(question, **options)[0] for solver in self.solvers)
            except SetupError:  # The run named a task that no longer exists.
                continue
            if prompt_before != prompt_after:
                choices = tuple(options.get("choices") or ())
                yield _build_row(question, [row_fields["answer"]], choices=choices, explicit_id=run["id"]), options

    async def judge_case(self, case: tuple[Row, Options]) -> _VerdictPair:
        row, options = case
        async with self.service.acquire_slot():
            records = [
                await run_row(create_solve_strategy(solver, options), row, lambda tool: None) for solver in self.solvers
            ]
        for record in records:
            if record.status == "model_error":
                raise ApiError(502, "model_error", str(record.reason))
        verdicts = await run_in_thread(lambda: [judge_record(row, record, create_scorer()) for record in records])
        return _VerdictPair(*verdicts)


@router.post("/try")
async def compare_marked_runs(body: SaveRequest, service: ServiceDependency) -> Response:
    solver = service.solver

    def load_labelled_runs() -> list[_LabelledRun]:
        return [(run, row) for run, row in list_labelled_runs(solver) if not describe_environment_mismatch(run, solver)]

    async def produce_events(send_event: EventSender) -> None:
        comparison = await run_in_thread(lambda: _Comparison.from_draft(body.to_validated_draft(service), service))
        labelled_runs = await run_in_thread(load_labelled_runs)
        cases = await run_in_thread(
            lambda: list(islice(comparison.iter_affected_cases(labelled_runs), MAX_COMPARED_RUNS))
        )
        pairs: list[_VerdictPair] = []
        send_event(format_event({"done": 0, "total": len(cases)}, "progress"))
        async for pair in amap_concurrently(comparison.judge_case, cases, _COMPARISON_CONCURRENCY):
            pairs.append(pair)
            send_event(format_event({"done": len(pairs), "total": len(cases)}, "progress"))
        result = {
            "marked_count": len(labelled_runs),
            "truncated": len(cases) == MAX_COMPARED_RUNS,
            "rows": [_serialize_pair(pair) for pair in pairs],
            "verdict": await run_in_thread(lambda: _summarize_pairs(pairs)),
        }
        send_event(format_event(result, "result"))

    return EventStreamResponse(produce_events)


def _summarize_pairs(pairs: Sequence[_VerdictPair]) -> str | None:
    gain = difference((scores([pair.after for pair in pairs]), scores([pair.before for pair in pairs])))
    return summary_table.format_conclusion(vars(gain)) if gain else None


def _serialize_pair(pair: _VerdictPair) -> dict[str, Any]:
    row = pair.after.row
    return {
        "id": row.id,
        "question": row.question,
        "expected": row.targets[0],
        "change": _CHANGE_LABELS[pair.before.kind == "right", pair.after.kind == "right"],
        "before": _describe_answer(pair.before.record),
        "after": _describe_answer(pair.after.record),
    }


def _describe_answer(record: Record) -> str:
    return record.answer or (PAUSE_PREFIX + record.pending_call if record.pending_call else "no answer")
