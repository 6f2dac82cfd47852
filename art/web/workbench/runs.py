"""The Ask page and the Runs pages."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

from fastapi import APIRouter, Response
from pydantic import NonNegativeInt

from art.batch.writers import encode_json_line
from art.core.concurrency import run_in_thread
from art.core.normalization import is_same_answer
from art.core.tool import Tool
from art.core.transcript import DECLINE, THINK
from art.improve import review_queue
from art.library.task import Task
from art.notations.signature import format_signature
from art.project import run_log
from art.project.feedback import mark_reviewed, mark_run
from art.project.run_log import RunRecord
from art.prompt.formatting import split_request
from art.solver import Solver
from art.tools.executor import NOT_APPROVED
from art.tools.program_executor import select_rerunnable_tools
from art.web.environment import describe_environment_mismatch
from art.web.keys import get_current_key
from art.web.permissions import can_view_run
from art.web.responses import render_page
from art.web.schemas import RequestBody, SolveRequest, Text
from art.web.service import Service, ServiceDependency
from art.web.workbench.drafts import DraftRequest, serialize_draft
from art.web.workbench.results import summarize_answer
from art.web.workbench.tasks import get_save_error
from art.web.workbench.text_search import matches_query

PAGE_SIZE = 50

_POLL_INTERVAL_SECONDS = 0.05
_MAX_EXAMPLE_COUNT = 4
_MAX_EXAMPLE_LENGTH = 60

router = APIRouter()
review_router = APIRouter()


class ConfirmAnswerRequest(RequestBody):
    answer: Text


def render_workbench(service: Service, **initial_state: Any) -> Response:
    """Render the Ask page. `initial_state` may have the `runId` or the report `row` to open."""
    solver = service.solver
    key = get_current_key()
    snapshot = solver.libraries.get_snapshot()
    rerunnable_tools = select_rerunnable_tools(snapshot.tools)
    tools = {
        name: {
            "usage": format_signature(tool),
            "description": tool.description.partition("\n")[0],
            "isReadOnly": tool.read_only,
            "isReplayable": tool.is_replayable,
        }
        for name, tool in sorted(snapshot.tools.items())
    }
    model_steps = {
        name: {"description": description, "hasNoResult": name in (THINK, DECLINE)}
        for name, description in solver.settings.model_steps.items()
    }
    tasks = sorted(snapshot.tasks.values(), key=lambda task: (task.shipped, task.name))
    return render_page(
        "workbench",
        model=solver.model.name,
        tasks=tasks,
        has_data=any(tool.reads_data for tool in snapshot.tools.values()),
        examples=_select_example_questions(tasks, rerunnable_tools),
        save_error=get_save_error(solver),
        data={
            "tools": tools,
            "modelSteps": model_steps,
            "tasks": {task.name: "shipped" if task.shipped else "yours" for task in tasks},
            "task": service.default_options.get("task"),
            "user": key.name,
            "canReview": key.has_role("review"),
            "canApprove": key.has_role("admin"),
            "refusalMessage": NOT_APPROVED,
            **initial_state,
        },
    )


def _select_example_questions(tasks: Sequence[Task], tools: Mapping[str, Tool]) -> list[str]:
    """Return at most one short question for each cluster, whose program uses only `tools`."""
    questions_by_cluster = {
        task.cluster or task.name: demonstration.input
        for task in tasks
        for demonstration in task.demonstrations[:1]
        if demonstration.steps and demonstration.tool_names <= tools.keys() and not demonstration.earlier_turns
        if demonstration.input.endswith("?") and len(demonstration.input) < _MAX_EXAMPLE_LENGTH
    }
    return list(questions_by_cluster.values())[:_MAX_EXAMPLE_COUNT]


@router.get("/")
def show_ask_page(service: ServiceDependency) -> Response:
    return render_workbench(service)


@router.post("/draft/parse")
def parse_program(body: DraftRequest, service: ServiceDependency) -> dict[str, Any]:
    """Describe a program for display. Unlike /draft/edit, this runs no tool."""
    return serialize_draft(body.to_draft(service.solver))


@review_router.post("/prompt")
def build_prompt(body: SolveRequest, service: ServiceDependency) -> dict[str, Any]:
    request, choices = service.solver.prompt(body.question, **service.merge_options(body.to_options()))
    return {"parts": split_request(request), "demonstrations": [choice.to_dict() for choice in choices]}


@router.get("/runs")
def list_runs(service: ServiceDependency, q: str = "", only: str = "", start: NonNegativeInt = 0) -> Response:
    solver = service.solver
    render_list_page = partial(
        render_page,
        query={"q": q, "only": only},
        review_queue=review_queue,
        summarize_answer=summarize_answer,
        is_in_project=partial(run_log.is_from_project, project=solver.project),
    )
    if only == "review":
        review_runs = list(_search_runs(review_queue.list_runs_to_review(solver), q, solver))
        groups = review_queue.group_similar_runs(review_runs, solver.embedder)
        return render_list_page("review", groups=groups, total=len(review_runs))
    runs = _search_runs(_select_runs(only, service), q, solver)
    page_runs = list(islice(runs, start, start + PAGE_SIZE + 1))
    return render_list_page(
        "runs", runs=page_runs[:PAGE_SIZE], has_next_page=len(page_runs) > PAGE_SIZE, start=start, page_size=PAGE_SIZE
    )


def _select_runs(filter_name: str, service: Service) -> Iterable[RunRecord]:
    match filter_name:
        case "everywhere":
            return run_log.list_runs()
        case "waiting":
            return [approval.run for approval in service.list_approvals()]
        case "unanswered":
            return (run for run in review_queue.iter_project_runs(service.solver) if run["status"] != "answered")
    return review_queue.iter_project_runs(service.solver)


def _search_runs(runs: Iterable[RunRecord], query: str, solver: Solver) -> Iterator[RunRecord]:
    """Yield those of `runs` that the current key may see and that match `query`."""
    for run in runs:
        searchable_text = " ".join([run["id"], *review_queue.list_questions(run), run["answer"] or ""])
        if can_view_run(run, solver.project) and matches_query(searchable_text, query):
            yield run


@review_router.get("/marked.jsonl")
def export_marked_runs(service: ServiceDependency) -> Response:
    content = b"".join(encode_json_line(row) for _, row in review_queue.list_labelled_runs(service.solver))
    return Response(content, media_type="application/jsonl", headers={"Content-Disposition": "attachment"})


@router.get("/run")
def show_run(id: str, service: ServiceDependency) -> Response:
    """The page fetches the record itself: after a reload, the run ends only once the previous page has unloaded."""
    if id not in service.active_run_ids:
        service.get_run_record(id)
    return render_workbench(service, runId=id)


@router.get("/run/record")
async def wait_for_run_record(id: str, service: ServiceDependency) -> dict[str, Any]:
    """Wait until the run has ended or paused, and return its record."""
    while id in service.active_run_ids:
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    run = await run_in_thread(lambda: service.get_run_record(id))
    if run["pending"]:
        approval = await run_in_thread(lambda: service.find_approval(id))
        # The id is shown only with the call that it approves.
        run = run | approval.run if approval else run
        run["pending"]["id"] = approval and approval.id
    mismatch = describe_environment_mismatch(run, service.solver)
    return run | {
        "request": run_log.get_request_options(run),
        "environment_mismatch": mismatch and f"{mismatch} 'art fix {id}' corrects it with its original settings.",
        "review_reason": review_queue.get_review_reason(run),
    }


@review_router.post("/run/confirm")
def confirm_answer(id: str, body: ConfirmAnswerRequest, service: ServiceDependency) -> None:
    """Store `body.answer` as the right answer. The run is marked right only if it gave that answer."""
    run = service.get_run_record(id)
    user = get_current_key().name
    run_answer = "declined" if run["status"] == "declined" else run["answer"] or ""
    if is_same_answer(body.answer, run_answer):
        mark_run(run, correct=True, user=user)
    else:
        mark_run(run, correct=False, answer=body.answer, note=run.get("feedback", {}).get("note"), user=user)


@review_router.post("/run/dismiss")
def dismiss_run(id: str, service: ServiceDependency) -> None:
    mark_reviewed(service.get_run_record(id))
