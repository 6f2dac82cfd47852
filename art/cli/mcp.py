"""`art mcp`: the solver as an MCP server on standard input and output."""

import asyncio
import json
from argparse import Namespace
from contextlib import suppress
from importlib.metadata import version
from importlib.util import find_spec
from itertools import count
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from art.cli.arguments import build_options, create_solver
from art.cli.console import Console, format_call
from art.cli.solve import save_if_paused
from art.core.answer_types import TypeName
from art.core.concurrency import run_in_thread, run_sync
from art.core.errors import ArtError, create_missing_extra_error, format_unknown_name
from art.solver import Solver

if TYPE_CHECKING:
    from mcp import types
    from mcp.server import ServerRequestContext

_RESULT_FIELDS = (
    "id", "status", "answer", "table", "answer_source", "sources", "assumed", "definitions",
    "reason", "steps", "pending", "warnings",
)  # fmt: skip
_PROGRESS_INTERVAL_SECONDS = 5
_SUCCESS_STATUSES = ("answered", "guessed", "declined")
_ANSWER_FORMAT_FLAGS = ("answer_type", "answer_schema", "choices")


class Examples(BaseModel):
    """Worked examples that are like a question, as chat messages. They show how such questions are answered here."""

    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    question: str
    """The whole question, with every fact that it needs."""
    task: str | None = None
    """The name of a task whose examples to use. Leave it out unless you know one."""


class Solve(Examples):
    """Answer a question by running a program of tools, guided by worked examples. Gives the answer and its steps."""

    answer_type: TypeName | None = None
    """The type that the answer must have."""
    choices: list[str] | None = Field(None, min_length=2)
    """The allowed answers."""


_INPUT_MODELS: dict[str, type[Examples]] = {"solve": Solve, "examples": Examples}


def serve_mcp(arguments: Namespace, console: Console) -> int:
    if not find_spec("mcp"):
        raise create_missing_extra_error("'art mcp'", "mcp")
    # There is no approver, because a client's model must not be able to approve a call for its user.
    with create_solver(arguments, log=True) as solver:
        run_sync(_McpServer(solver, arguments).serve_stdio(console))
    return 0


async def _report_progress(context: ServerRequestContext[Any]) -> None:
    """Report the elapsed seconds until cancelled, which lets a client that asked for progress reset its timeout."""
    with suppress(Exception):  # The client may have disconnected.
        for seconds in count(0, _PROGRESS_INTERVAL_SECONDS):
            await context.session.report_progress(seconds, message=f"Running for {seconds:g} s")
            await asyncio.sleep(_PROGRESS_INTERVAL_SECONDS)


class _McpServer:
    def __init__(self, solver: Solver, arguments: Namespace) -> None:
        self._solver = solver
        self._arguments = arguments
        self._run_semaphore = asyncio.Semaphore(solver.concurrency)

    async def serve_stdio(self, console: Console) -> None:
        import anyio
        from mcp.server import Server
        from mcp.server.stdio import stdio_server

        server = Server(
            "art", version=version("art-orchestrator"), on_list_tools=self._list_tools, on_call_tool=self._call_tool
        )
        async with stdio_server(stdout=anyio.wrap_file(console.stdout)) as (read_stream, write_stream):
            await server.run(read_stream, write_stream, server.create_initialization_options())

    async def _list_tools(self, *_: object) -> types.ListToolsResult:
        from mcp import types

        tools = [
            types.Tool(
                name=name,
                description=input_model.__doc__,
                input_schema=input_model.model_json_schema(),
                annotations=types.ToolAnnotations(read_only_hint=input_model is Examples),
            )
            for name, input_model in _INPUT_MODELS.items()
        ]
        return types.ListToolsResult(tools=tools)

    async def _call_tool(
        self, context: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        from mcp import MCPError, types

        if call.name not in _INPUT_MODELS:
            raise MCPError(types.INVALID_PARAMS, format_unknown_name("tool", call.name, _INPUT_MODELS))
        progress_task = asyncio.create_task(_report_progress(context))
        try:
            data = await self._handle_request(_INPUT_MODELS[call.name].model_validate(call.arguments or {}))
        except ValidationError as error:
            messages = (f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}" for detail in error.errors())
            data = {"error": "; ".join(messages)}
        except ArtError as error:
            data = {"error": str(error)}
        finally:
            progress_task.cancel()
        is_error = "error" in data or data.get("status") not in (None, *_SUCCESS_STATUSES)
        text = types.TextContent(type="text", text=json.dumps(data, ensure_ascii=False))
        return types.CallToolResult(content=[text], structured_content=data, is_error=is_error)

    async def _handle_request(self, request: Examples) -> dict[str, Any]:
        arguments = self._merge_arguments(request)
        if not isinstance(request, Solve):
            messages = await run_in_thread(lambda: self._solver.examples(request.question, **build_options(arguments)))
            return {"messages": messages}
        options = build_options(arguments)
        async with self._run_semaphore:
            result = await self._solver.asolve(request.question, **options)
        save_if_paused(result, self._solver, options, arguments)
        data = {name: value for name, value in result.to_dict().items() if name in _RESULT_FIELDS}
        if result.pending:
            data["reason"] = (
                f"This call needs the user's approval, and has not run: {format_call(result.pending)}. Show it to the "
                f"user, who can decide in a terminal with 'art resume {result.id}' and --approve or --refuse."
            )
        return data

    def _merge_arguments(self, request: Examples) -> Namespace:
        """Return the server's arguments with those of `request`, whose answer format replaces the server's."""
        overrides = request.model_dump(exclude={"question"}, exclude_none=True)
        if not overrides.keys().isdisjoint(_ANSWER_FORMAT_FLAGS):
            overrides = dict.fromkeys(_ANSWER_FORMAT_FLAGS) | overrides
        return Namespace(**vars(self._arguments) | overrides)
