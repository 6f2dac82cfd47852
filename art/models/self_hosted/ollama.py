"""The adapter for Ollama's native API. Its OpenAI-compatible API has no context setting and truncates long prompts."""

import json
import logging
from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

from pydantic import Field

from art.core.model import Finish, FunctionCall, Message, Request, StreamChunk, Thinking, Usage
from art.models.errors import parse_finish_reason
from art.models.self_hosted.protocol import (
    Deployment,
    ProtocolRequest,
    ResponseSchema,
    drop_empty_fields,
    escape_control_tokens,
    generate_call_id,
    unescape_control_tokens,
)

_EFFORT_LEVELS = ("minimal", "low", "medium", "high", "xhigh", "max")
_DEFAULT_EFFORT_LEVELS = ("low", "medium", "high", "max")
"""The levels that Ollama accepts for a model that lists none."""


async def build_request(
    deployment: Deployment, request: Request, omitted_parameters: Container[str]
) -> ProtocolRequest:
    options = drop_empty_fields(
        {
            "num_ctx": deployment.context,
            "num_predict": request.max_tokens,
            "stop": list(request.stop),
            "temperature": request.temperature,
            "seed": request.seed,
        }
    )
    body = {
        "model": deployment.model_id,
        "options": {name: value for name, value in options.items() if name not in omitted_parameters},
    }
    if isinstance(request.prompt, str):
        completion_fields = {"prompt": escape_control_tokens(request.prompt), "raw": True}
        return ProtocolRequest("/api/generate", body | completion_fields, _Decoder())
    chat_fields = {
        "messages": [_serialize_message(message) for message in request.prompt],
        "tools": [{"type": "function", "function": vars(function)} for function in request.functions],
        "think": deployment.thinks and request.opens_turn and (deployment.effort or True),
    }
    return ProtocolRequest("/api/chat", body | drop_empty_fields(chat_fields), _Decoder())


def _serialize_message(message: Message) -> dict[str, Any]:
    fields = {"role": message.role, "content": escape_control_tokens(message.text)}
    if message.role == "tool":
        return fields | {"tool_name": message.calls[0].name, "tool_call_id": message.calls[0].id}
    calls = [
        {"id": call.id, "function": {"name": call.name, "arguments": json.loads(escape_control_tokens(call.arguments))}}
        for call in message.calls
    ]
    return fields | drop_empty_fields({"tool_calls": calls, "thinking": message.opaque.get("thinking")})


def select_effort(model: str, effort: str | None, details: ModelDetails) -> str | None:
    """Return the model's level that is nearest to `effort`. Ollama replaces an unsupported level with the default."""
    values = details.thinking.values if details.thinking else _DEFAULT_EFFORT_LEVELS
    if effort is None or effort in values:
        return effort
    distances = {
        level: abs(index - _EFFORT_LEVELS.index(effort))
        for index, level in enumerate(_EFFORT_LEVELS)
        if level in values
    }
    nearest_level = min(distances, key=distances.__getitem__, default=None)
    replacement = f"'{nearest_level}'" if nearest_level else "its default"
    logging.getLogger("art").warning("%s does not support effort '%s', so it uses %s.", model, effort, replacement)
    return nearest_level


async def fetch_model_details(deployment: Deployment) -> ModelDetails:
    return ModelDetails.model_validate(await deployment.endpoint.post_json("/api/show", {"model": deployment.model_id}))


async def fetch_context_size(deployment: Deployment) -> int | None:
    model_info = (await fetch_model_details(deployment)).model_info
    return next((int(value) for name, value in model_info.items() if name.endswith(".context_length")), None)


async def load_model(deployment: Deployment, context_size: int | None) -> int:
    """Load the model and return its context size. The default is Ollama's, but at least the profile's."""
    body = {"model": deployment.model_id}
    if context_size is None:
        default_size = deployment.profile.context or 0
        min_size = min(default_size, await fetch_context_size(deployment) or default_size)
        context_size = await _fetch_loaded_context_size(deployment)
        if context_size < min_size:
            await deployment.endpoint.post_json("/api/chat", body)  # Ollama reports its default only after loading.
            context_size = max(await _fetch_loaded_context_size(deployment), min_size)
    await deployment.endpoint.post_json("/api/chat", body | {"options": {"num_ctx": context_size}})
    return context_size


async def _fetch_loaded_context_size(deployment: Deployment) -> int:
    """Return 0 if the model is not loaded."""
    names = (deployment.model_id.lower(), f"{deployment.model_id.lower()}:latest")
    loaded_models = _LoadedModels.model_validate(await deployment.endpoint.get_json("/api/ps")).models
    return next((model.context_length or 0 for model in loaded_models if model.name.lower() in names), 0)


class _ThinkingControls(ResponseSchema):
    values: list[bool | str]


class ModelDetails(ResponseSchema):
    thinking: _ThinkingControls | None = None
    capabilities: list[str] = Field(default_factory=list)
    """For example `tools` and `thinking`. Old versions of Ollama report none."""
    model_info: dict[str, Any] = Field(default_factory=dict)


class _LoadedModel(ResponseSchema):
    name: str
    context_length: int | None = None


class _LoadedModels(ResponseSchema):
    models: list[_LoadedModel]


class _Function(ResponseSchema):
    name: str
    arguments: dict[str, Any] | None = None


class _ToolCall(ResponseSchema):
    id: str | None = None
    function: _Function


class _Message(ResponseSchema):
    content: str = ""
    thinking: str = ""
    tool_calls: list[_ToolCall] | None = None


class _Event(ResponseSchema):
    message: _Message | None = None
    response: str = ""
    thinking: str = ""
    done_reason: str | None = None
    prompt_eval_count: int = 0
    prompt_eval_cached_count: int = 0
    eval_count: int = 0


@dataclass
class _Decoder:
    last_event: _Event = field(default_factory=_Event)
    previous_text: str = ""
    thinking: str = ""
    calls: list[FunctionCall] = field(default_factory=list)

    def decode_event(self, event: Any) -> Iterator[StreamChunk]:
        self.last_event = parsed_event = _Event.model_validate(event)
        message = parsed_event.message or _Message(content=parsed_event.response, thinking=parsed_event.thinking)
        if message.thinking:
            self.thinking += message.thinking
            yield Thinking(message.thinking)
        if message.content:
            yield unescape_control_tokens(message.content, self.previous_text)
            self.previous_text = message.content
        for call in message.tool_calls or ():
            arguments = unescape_control_tokens(json.dumps(call.function.arguments or {}, ensure_ascii=False))
            self.calls.append(FunctionCall(call.id or generate_call_id(), call.function.name, arguments))

    def build_finish(self) -> Finish:
        event = self.last_event
        usage = Usage(event.prompt_eval_count, event.eval_count, event.prompt_eval_cached_count, requests=1)
        return Finish(
            reason=parse_finish_reason(event.done_reason),
            usage=usage if event.eval_count else None,
            calls=tuple(self.calls),
            opaque={"thinking": self.thinking} if self.thinking else {},
        )
