"""ART's own HTTP endpoints."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from fastapi import APIRouter, Depends, Response
from fastapi.security import HTTPBearer

from art.core.events import Listener
from art.project.feedback import mark_run
from art.web.keys import get_current_key
from art.web.permissions import require_role
from art.web.responses import JsonResponse
from art.web.schemas import (
    ApprovalListing,
    ApprovalRequest,
    ErrorResponse,
    FeedbackRequest,
    FeedbackResponse,
    RunResponse,
    SolveRequest,
)
from art.web.service import ServiceDependency
from art.web.sse import stream_run

AUTHENTICATED_ROUTE: dict[str, Any] = {
    # This dependency only describes the scheme in the OpenAPI document. AuthMiddleware validates the key.
    "dependencies": [Depends(HTTPBearer(auto_error=False))],
    "responses": {"default": {"model": ErrorResponse, "description": "An error"}},
}
_ADMIN_ROUTE: dict[str, Any] = AUTHENTICATED_ROUTE | {
    "dependencies": [*AUTHENTICATED_ROUTE["dependencies"], require_role("admin")]
}

router = APIRouter()


@router.post("/v1/solve", response_model=RunResponse, **AUTHENTICATED_ROUTE)
async def solve_question(body: SolveRequest, service: ServiceDependency) -> Response:
    """Answer a question. A run that ends without an answer is still a 200: read its status."""
    return await _build_run_response(partial(service.solve_question, body.question, body.to_options()), body.stream)


@router.get("/v1/approvals", **_ADMIN_ROUTE)
def list_approvals(service: ServiceDependency) -> list[ApprovalListing]:
    """List the calls that wait for approval, newest first. It needs an admin key."""
    return [
        ApprovalListing(
            id=approval.id,
            run=approval.run_id,
            question=approval.run["question"],
            user=approval.run.get("user"),
            time=approval.run["time"],
            **approval.run["pending"],
        )
        for approval in service.list_approvals()
    ]


@router.post("/v1/approvals/{id}", response_model=RunResponse, **_ADMIN_ROUTE)
async def decide_approval(id: str, body: ApprovalRequest, service: ServiceDependency) -> Response:
    """Approve or refuse a run's pending call, and resume the run. It needs an admin key."""
    return await _build_run_response(partial(service.decide_approval, id, body.approved), body.stream)


@router.post("/v1/runs/{id}/feedback", **AUTHENTICATED_ROUTE)
def save_feedback(id: str, body: FeedbackRequest, service: ServiceDependency) -> FeedbackResponse:
    """Mark a run as right or wrong, replacing any earlier mark. A marked run is exempt from log rotation."""
    feedback = mark_run(service.get_run_record(id), body.correct, body.answer, body.note, get_current_key().name)
    return FeedbackResponse(id=id, **{name: value for name, value in feedback.items() if name != "correction"})


@router.get("/health")
async def get_health() -> dict[str, str]:
    """Report that the server is up. This is the only endpoint that needs no key."""
    return {"status": "ok"}


async def _build_run_response(
    execute_run: Callable[[Listener | None], Awaitable[dict[str, Any]]], stream: bool
) -> Response:
    return stream_run(execute_run) if stream else JsonResponse(await execute_run(None))
