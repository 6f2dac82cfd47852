"""OpenAI's chat completions API, so that any OpenAI client can use the solver as a model."""

import re
import secrets
import time
from functools import partial
from typing import Any, Literal

from fastapi import APIRouter, Response
from pydantic import BaseModel, ConfigDict

from art.core.concurrency import run_in_thread
from art.core.errors import SetupError
from art.core.events import Event, Listener, StepFinished, StepStarted
from art.notations.syntax import write_call, write_result
from art.runtime.request import Options
from art.web.api import AUTHENTICATED_ROUTE
from art.web.errors import ApiError
from art.web.responses import JsonResponse
from art.web.schemas import Temperature, Text
from art.web.service import Service, ServiceDependency
from art.web.sse import EventSender, EventStreamResponse, format_event

MODEL_NAME = "art"
_TASK_MODEL_PREFIX = f"{MODEL_NAME}:"
_INSTRUCTION_ROLES = ("system", "developer")
_METADATA_REQUEST_PATTERN = re.compile(r"### Task:.*</chat_history>", re.DOTALL)
"""Matches Open WebUI's requests for a chat's title or tags. They quote the chat, so no tool may run for them."""

router = APIRouter(prefix="/v1", **AUTHENTICATED_ROUTE)


class ContentPart(BaseModel):
    type: str
    text: Text = ""


class ChatMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: Text | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        if not isinstance(self.content, list):
            return self.content or ""
        for part in self.content:
            if part.type != "text":
                raise SetupError(f"ART reads only text, but a message has a content part of type '{part.type}'.")
        return "\n".join(part.text for part in self.content)


class ChatRequest(BaseModel):
    """Other fields are ignored, because clients send many by default."""

    model_config = ConfigDict(
        use_attribute_docstrings=True,
        json_schema_extra={
            "examples": [{"model": MODEL_NAME, "messages": [{"role": "user", "content": "What is 6 * 7?"}]}]
        },
    )

    model: Text = MODEL_NAME
    """Either art, or art:TASK to use that task's demonstrations first."""
    messages: list[ChatMessage]
    """The last is the question, system messages are the instruction, and the others are history."""
    stream: bool | None = None
    """Send the steps as reasoning_content while they run, and then the answer."""
    stream_options: dict[str, Any] | None = None
    """With include_usage, a last chunk has the token counts."""
    temperature: Temperature | None = None
    """The sampling temperature."""
    seed: int | None = None
    """The sampling seed."""
    n: Literal[1] | None = None
    """Only one choice is supported."""
    tool_choice: Literal["auto", "none"] | None = None
    """The solver uses its own tools, and never calls the client's."""
    response_format: dict[Literal["type"], Literal["text"]] | None = None
    """Only text. /v1/solve has typed answers."""

    def parse_messages(self) -> tuple[str, Options]:
        """Return the question and the run's options. The client's own tool messages are skipped."""
        turns = [message for message in self.messages if message.role not in _INSTRUCTION_ROLES]
        if not turns or turns[-1].role != "user":
            raise SetupError("The last message must be the user's question.")
        history = [message for message in turns[:-1] if message.role in ("user", "assistant")]
        instructions = [message.text for message in self.messages if message.role in _INSTRUCTION_ROLES]
        return turns[-1].text, Options(
            task=self.model.removeprefix(_TASK_MODEL_PREFIX) if self.model.startswith(_TASK_MODEL_PREFIX) else None,
            describe="\n\n".join(instructions) or None,
            history=[{"role": message.role, "content": message.text} for message in history],
            temperature=self.temperature,
            seed=self.seed,
        )


@router.post("/chat/completions")
async def create_chat_completion(body: ChatRequest, service: ServiceDependency) -> Response:
    """Answer as an OpenAI model does. The field art has the whole run. A run without an answer is a 422."""
    if body.stream:
        return EventStreamResponse(partial(_stream_completion, body, service))
    run = await _solve_chat(body, service)
    choice = {"index": 0, "message": {"role": "assistant", **_build_message(run)}, "finish_reason": "stop"}
    envelope = _build_envelope(body, "chat.completion")
    return JsonResponse(envelope | {"choices": [choice], "usage": _build_usage(run), "art": run})


@router.get("/models")
def list_models(service: ServiceDependency) -> dict[str, Any]:
    """List the solver, and each of your own tasks, as models."""
    tasks = service.solver.libraries.get_snapshot().tasks
    task_models = sorted(_TASK_MODEL_PREFIX + name for name, task in tasks.items() if not task.shipped)
    models = [
        {"id": name, "object": "model", "created": 0, "owned_by": MODEL_NAME} for name in (MODEL_NAME, *task_models)
    ]
    return {"object": "list", "data": models}


async def _solve_chat(body: ChatRequest, service: Service, listener: Listener | None = None) -> dict[str, Any]:
    question, options = body.parse_messages()
    if not _METADATA_REQUEST_PATTERN.fullmatch(question.strip()):
        return await service.solve_question(question, options, listener)
    async with service.acquire_slot():
        snapshot = await run_in_thread(service.solver.libraries.get_snapshot)
        direct_solver = service.solver.create_variant(snapshot, direct=True, samples=1)
        return (await direct_solver.asolve(question)).to_dict()


async def _stream_completion(body: ChatRequest, service: Service, send_event: EventSender) -> None:
    envelope = _build_envelope(body, "chat.completion.chunk")
    role_field = {"role": "assistant"}

    def send_chunk(delta: dict[str, Any], finish_reason: str | None = None, **extra_fields: Any) -> None:
        choice = {"index": 0, "delta": role_field | delta, "finish_reason": finish_reason}
        send_event(format_event(envelope | {"choices": [choice], **extra_fields}))
        role_field.clear()  # Clients concatenate each field of the deltas, so only the first has the role.

    def handle_event(event: Event) -> None:
        match event:
            case StepStarted(number, step):
                send_chunk({"reasoning_content": write_call(number, step.tool, step.argument, exact=False) + "\n"})
            case StepFinished(number, step) if step.outcome:
                send_chunk({"reasoning_content": write_result(number, step.outcome, exact=False) + "\n"})

    run = await _solve_chat(body, service, handle_event)
    send_chunk(_build_message(run))
    send_chunk({}, "stop", art=run)
    if (body.stream_options or {}).get("include_usage"):
        send_event(format_event(envelope | {"choices": [], "usage": _build_usage(run)}))
    send_event("data: [DONE]\n\n")


def _build_envelope(body: ChatRequest, object_type: str) -> dict[str, Any]:
    completion_id = f"chatcmpl-{secrets.token_hex(12)}"
    return {"id": completion_id, "object": object_type, "created": int(time.time()), "model": body.model}


def _build_message(run: dict[str, Any]) -> dict[str, Any]:
    """Raise ApiError if `run` has no answer, because a client would treat any content as the answer."""
    if run["status"] == "declined":
        return {"content": f"Declined: {run['reason']}", "refusal": run["reason"]}  # Many clients show only content.
    if run["answer"] is None:
        status_code = 502 if run["status"] == "model_error" else 422
        raise ApiError(status_code, run["status"], f"No answer ({run['status']}): {run['reason']}", art=run)
    return {"content": run["answer"]}


def _build_usage(run: dict[str, Any]) -> dict[str, int]:
    token_counts = {name: run["usage"][name] for name in ("prompt_tokens", "completion_tokens")}
    return token_counts | {"total_tokens": sum(token_counts.values())}
