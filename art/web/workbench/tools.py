"""The Tools page: listing the tools, and calling one."""

import time
from collections.abc import Iterable
from typing import Any

from fastapi import APIRouter, Response
from pydantic import JsonValue, StrictBool

from art.core.concurrency import run_in_thread
from art.core.errors import require_known_names
from art.core.tool import ToolCall
from art.library.task import Task
from art.notations.signature import format_signature
from art.tools.executor import run_single_tool
from art.web.errors import to_api_error
from art.web.permissions import resolve_context
from art.web.responses import render_page
from art.web.schemas import RequestBody, Text
from art.web.service import ServiceDependency
from art.web.workbench.tasks import require_loaded_tools

_MAX_EXAMPLE_COUNT = 4
_REFERENCE_CHARACTERS = {"#", "`"}
"""An argument that has one of these refers to its own run, so it cannot be an example."""

router = APIRouter()


class ToolCallRequest(RequestBody):
    name: Text
    argument: Text
    context: JsonValue = None
    approved: StrictBool = False
    """Approves this tool only, and not any tool that it calls."""


@router.get("/tools")
def show_tools(service: ServiceDependency, name: str = "") -> Response:
    snapshot, load_errors = service.solver.libraries.load_partial_snapshot()
    if name and not load_errors:
        require_known_names("tool", [name], snapshot.tools)
    tools = sorted(snapshot.tools.values(), key=lambda tool: (tool.name not in snapshot.user_tools, tool.name))
    selected_tool = snapshot.tools.get(name) or next(iter(tools), None)
    return render_page(
        "tools",
        tools=tools,
        problems=[to_api_error(error).to_dict() for error in load_errors],
        selected_tool=selected_tool,
        usage=selected_tool and format_signature(selected_tool),
        examples=_select_example_arguments(snapshot.tasks.values(), selected_tool.name) if selected_tool else [],
        user_tool_names=snapshot.user_tools,
        disabled_tool_names=sorted(set(snapshot.known_tools) - snapshot.tools.keys()),
    )


def _select_example_arguments(tasks: Iterable[Task], tool_name: str) -> list[str]:
    arguments = (
        step.argument
        for task in tasks
        for demonstration in task.demonstrations[:2]
        for step in demonstration.steps
        if step.tool == tool_name and _REFERENCE_CHARACTERS.isdisjoint(step.argument)
    )
    return list(dict.fromkeys(arguments))[:_MAX_EXAMPLE_COUNT]


@router.post("/tools/run")
async def call_tool(body: ToolCallRequest, service: ServiceDependency) -> dict[str, Any]:
    def is_approved(call: ToolCall) -> bool:
        return body.approved and call.tool == body.name

    snapshot, load_errors = await run_in_thread(service.solver.libraries.load_partial_snapshot)
    require_loaded_tools([body.name], snapshot.tools, load_errors)
    start_time = time.perf_counter()
    outcome = await run_single_tool(
        snapshot.tools, body.name, body.argument, is_approved, resolve_context(body.context)
    )
    seconds = time.perf_counter() - start_time
    return {"text": outcome.text, "failed": outcome.failed, "sources": outcome.sources, "seconds": seconds}
