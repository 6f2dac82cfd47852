"""Endpoints that propose the terms which a correction implies, and save one that the user confirms."""

from dataclasses import asdict, replace
from typing import Any

from fastapi import APIRouter

from art.core.errors import SetupError
from art.improve.draft import Draft, read_logged_steps
from art.improve.terms.proposals import TermProposal, describe_term
from art.project import run_log
from art.web.errors import ApiError
from art.web.schemas import Text
from art.web.service import Service, ServiceDependency
from art.web.workbench.demonstrations import SaveRequest

router = APIRouter(prefix="/draft")


class SaveTermRequest(SaveRequest):
    summary: Text
    """Identifies the proposal that the user saw. The server derives it again, so the page cannot send other SQL."""
    name: Text


@router.post("/terms")
def propose_terms(body: SaveRequest, service: ServiceDependency) -> dict[str, Any]:
    draft = _load_draft(body, service)
    return {"proposals": [_serialize_proposal(proposal, draft) for proposal in draft.propose_terms()]}


@router.post("/terms/save")
def save_term(body: SaveTermRequest, service: ServiceDependency) -> dict[str, Any]:
    draft = _load_draft(body, service)
    proposal = next((proposal for proposal in draft.propose_terms() if proposal.summary == body.summary), None)
    if proposal is None:
        raise ApiError(409, "stale_proposal", "The terms have changed since this was proposed. Save the program again.")
    proposal = proposal.rename(body.name)
    draft.save_term(proposal)
    return {"name": proposal.term.name}


def _load_draft(body: SaveRequest, service: Service) -> Draft:
    draft = body.to_validated_draft(service)
    run = next(run_log.list_runs(draft.run), None) if draft.run else None
    return replace(draft, original_steps=read_logged_steps(run) if run else None)


def _serialize_proposal(proposal: TermProposal, draft: Draft) -> dict[str, Any]:
    try:
        preview = draft.preview_term(proposal)
        effect = {"effect": preview.summary, "changes": list(map(asdict, preview.changes))}
    except SetupError as error:
        effect = {"effect": str(error), "changes": []}
    return effect | {
        "summary": proposal.summary,
        "name": proposal.term.name,
        "definition": describe_term(proposal.term),
        "is_new": proposal.previous is None,
    }
