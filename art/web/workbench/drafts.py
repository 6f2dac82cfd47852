"""Endpoints that edit a program. The page sends the draft's text with each request, so the server is stateless."""

from typing import Any

from fastapi import APIRouter, Response
from pydantic import NonNegativeInt, PositiveInt

from art.core.concurrency import run_in_thread
from art.core.errors import SetupError
from art.core.events import Listener
from art.core.transcript import Outcome, Step
from art.improve.draft import Draft
from art.prompt.demonstrations import render_answer
from art.runtime.request import Options
from art.solver import Solver
from art.web.permissions import require_role, resolve_context
from art.web.schemas import FileText, RequestBody, SolveRequest, Text
from art.web.service import ServiceDependency
from art.web.sse import stream_run

router = APIRouter(prefix="/draft")


class DraftRequest(RequestBody):
    text: FileText
    request: SolveRequest = SolveRequest(question="")
    """The request that produced the program, with the context for its tools."""

    def to_draft(self, solver: Solver) -> Draft:
        return Draft(solver, self.text, context=resolve_context(self.request.context))


class StepEdit(RequestBody):
    number: PositiveInt
    tool: Text
    argument: Text
    result: Text = ""
    reasoning: FileText = ""

    def to_step(self) -> Step:
        result = self.result.strip()
        return Step(self.tool, self.argument, Outcome(result, result) if result else None, self.reasoning)


class EditRequest(DraftRequest):
    """The fields that are given apply in this order."""

    new_text: FileText | None = None
    keep: NonNegativeInt | None = None
    """The number of steps to keep. Later steps and the answer are dropped."""
    step: StepEdit | None = None
    answer: Text | None = None
    reasoning: FileText = ""
    """The reasoning that precedes `answer`."""


class AmendRequest(RequestBody):
    approval: Text
    argument: Text
    reasoning: FileText = ""


@router.post("/edit")
def edit_draft(body: EditRequest, service: ServiceDependency) -> dict[str, Any]:
    draft = body.to_draft(service.solver)
    if body.new_text is not None:
        draft = draft.edit(body.new_text.rstrip("\n") + "\n")
    if body.keep is not None:
        draft = draft.until(body.keep)
    if body.step:
        draft = draft.with_step(body.step.number, body.step.to_step())
    if body.answer is not None:
        draft = draft.with_answer(body.answer, body.reasoning)
    return serialize_draft(draft)


@router.post("/go-on")
async def resume_draft(body: DraftRequest, service: ServiceDependency) -> Response:
    async def execute_run(listener: Listener) -> dict[str, Any]:
        options = service.merge_options(body.request.to_options() | Options(on_event=listener))
        async with service.acquire_slot():
            draft = await body.to_draft(service.solver).ago_on(**options)
        return await run_in_thread(lambda: serialize_draft(draft))

    return stream_run(execute_run)


@router.post("/amend", dependencies=[require_role("admin")])
async def amend_approval(body: AmendRequest, service: ServiceDependency) -> dict[str, Any]:
    return await service.amend_approval(body.approval, body.argument, body.reasoning.strip())


def serialize_draft(draft: Draft) -> dict[str, Any]:
    program = draft.program
    answer = None
    problem = None
    try:
        answer = draft.answer()
    except SetupError as error:
        problem = str(error)
    return {
        "text": draft.text,
        "question": program.input,
        "earlier": [{"question": turn.input, "answer": render_answer(turn) or None} for turn in program.earlier_turns],
        "steps": [step.to_dict() | {"reasoning": step.reasoning} for step in program.steps],
        "reasoning": program.reasoning,
        "finished": draft.is_finished,
        "raw_answer": program.answer,
        "answer": answer,
        "problem": problem,
        "notes": draft.notes,
    }
