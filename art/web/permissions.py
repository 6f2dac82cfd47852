"""Role and visibility checks for the API key of the current request."""

from copy import deepcopy
from pathlib import Path
from typing import Any

from fastapi import Depends

from art.project import run_log
from art.project.settings import Role
from art.web.errors import ApiError
from art.web.keys import get_current_key


def require_role(role: Role) -> Any:
    """Return a FastAPI dependency that rejects a key below `role`."""

    async def check_role() -> None:
        key = get_current_key()
        if not key.has_role(role):
            raise ApiError(
                403, "forbidden", f"This needs the role '{role}', but the key '{key.name}' has '{key.role}'."
            )

    return Depends(check_role)


def resolve_context(request_context: Any) -> Any:
    """Return the key's context if it has one, and otherwise `request_context`."""
    key = get_current_key()
    if key.context is None:
        return request_context
    if request_context not in (None, key.context):
        raise ApiError(403, "fixed_context", f"The key '{key.name}' has a fixed context. Send no 'context' field.")
    return deepcopy(key.context)  # A tool may modify its context.


def can_view_run(run: run_log.RunRecord, project: Path | None) -> bool:
    """Admin keys can view all runs, review keys those of `project`, and ask keys those they started there."""
    key = get_current_key()
    if key.has_role("admin"):
        return True
    return run_log.is_from_project(run, project) and (key.has_role("review") or run.get("user") == key.name)
