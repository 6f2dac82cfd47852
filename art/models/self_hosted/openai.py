"""The adapter for OpenAI-compatible chat completions and completions."""

import json
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field
from typing import Any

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
from art.notations.argument_encoding import parse_json_object

_THINKING_FIELDS = ("reasoning_content", "reasoning", "reasoning_details")
_TEXT_FIELDS_BY_DETAIL_TYPE = {"reasoning.text": "text", "reasoning.summary": "summary"}
_CONTEXT_SIZE_FIELDS = ("max_model_len", "context_length", "context_window")


async def build_request(
    deployment: Deployment, request: Request, omitted_parameters: Container[str]
) -> ProtocolRequest:
    profile = deployment.profile
    enable_thinking = bool(deployment.thinks) and request.opens_turn
    max_tokens_field = "max_completion_tokens" if "max_tokens" in omitted_parameters else "max_tokens"
    body = drop_empty_fields(
        {
            "model": deployment.model_id,
            "stream": True,
            "stream_options": {"include_usage": True},
            max_tokens_field: request.max_tokens,
            "stop": list(request.stop),
            "temperature": request.temperature,
            "seed": request.seed,
            "reasoning_effort": deployment.effort if enable_thinking else None,
            "tools": [{"type": "function", "function": vars(function)} for function in request.functions],
        }
    )
    if request.grammar and profile.grammar_field:
        outer_field, _, inner_field = profile.grammar_field.partition(".")
        body[outer_field] = {inner_field: request.grammar} if inner_field else request.grammar
    if isinstance(request.prompt, str):
        body.pop("max_completion_tokens", None)
        return ProtocolRequest("/completions", body | {"prompt": escape_control_tokens(request.prompt)}, _Decoder())
    body["messages"] = [serialize_message(message) for message in request.prompt]
    if profile.has_thinking_switch and (deployment.thinks is not None or request.grammar or not request.opens_turn):
        body["chat_template_kwargs"] = {"enable_thinking": enable_thinking}
    if not request.opens_turn:
        body |= profile.prefill_fields
    return ProtocolRequest("/chat/completions", body, _Decoder())


def serialize_message(message: Message, escape: Callable[[str], str] = escape_control_tokens) -> dict[str, Any]:
    content = escape(message.text)
    if message.role == "tool":
        return {"role": "tool", "tool_call_id": message.calls[0].id, "content": content}
    fields: dict[str, Any] = {"role": message.role, "content": content}
    if message.calls:
        fields["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": escape(call.arguments)}}
            | dict(call.opaque)
            for call in message.calls
        ]
    if message.opaque:
        fields |= drop_empty_fields({name: message.opaque.get(name) for name in _THINKING_FIELDS})
    return fields


async def fetch_context_size(deployment: Deployment) -> int | None:
    entries = (await deployment.endpoint.get_json("/models"))["data"]
    matches = [entry for entry in entries if entry["id"] == deployment.model_id]
    return next((int(entry[name]) for entry in matches for name in _CONTEXT_SIZE_FIELDS if entry.get(name)), None)


class _Function(ResponseSchema):
    name: str | None = None
    arguments: str | dict[str, Any] | None = None


class _ToolCallDelta(ResponseSchema):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: dict[str, Any] | None = None


class _ContentPart(ResponseSchema):
    """Mistral's models, and gateways to them, send `content` as a list of parts."""

    type: str = "text"
    text: str = ""
    thinking: str | list[_ContentPart] = ""


class _Delta(ResponseSchema):
    content: str | list[_ContentPart] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[dict[str, Any]] | None = None
    tool_calls: list[_ToolCallDelta] | None = None


class _Choice(ResponseSchema):
    text: str | None = None
    delta: _Delta | None = None
    message: _Delta | None = None
    finish_reason: str | None = None


class _PromptTokensDetails(ResponseSchema):
    cached_tokens: int | None = None


class _Usage(ResponseSchema):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _PromptTokensDetails | None = None


class _Event(ResponseSchema):
    choices: list[_Choice] | None = None
    usage: _Usage | None = None


@dataclass
class _Decoder:
    finish_reason: str | None = None
    refusal: str = ""
    previous_text: str = ""
    usage: Usage | None = None
    calls: list[FunctionCall] = field(default_factory=list)
    call_indexes: dict[int | str | None, int] = field(default_factory=dict)
    """Maps the `index` or `id` of a tool call delta to an index in `calls`."""
    opaque: dict[str, Any] = field(default_factory=dict)

    def decode_event(self, event: Any) -> Iterator[StreamChunk]:
        parsed_event = _Event.model_validate(event)
        for choice in parsed_event.choices or ():
            if delta := choice.delta or choice.message:
                yield from self._decode_delta(delta)
            elif choice.text:
                yield self._unescape_text(choice.text)
            self.finish_reason = choice.finish_reason or self.finish_reason
        if usage := parsed_event.usage:
            cached_tokens = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
            self.usage = Usage(usage.prompt_tokens or 0, usage.completion_tokens or 0, cached_tokens or 0, requests=1)

    def build_finish(self) -> Finish:
        reason = parse_finish_reason("refusal" if self.refusal else self.finish_reason, self.refusal)
        return Finish(reason, self.usage, tuple(self.calls), self.opaque)

    def _decode_delta(self, delta: _Delta) -> Iterator[StreamChunk]:
        if thinking := delta.reasoning_content or delta.reasoning:
            field_name = "reasoning_content" if delta.reasoning_content else "reasoning"
            self.opaque[field_name] = self.opaque.get(field_name, "") + thinking
            yield Thinking(thinking)
        for detail in delta.reasoning_details or ():
            self._merge_reasoning_detail(detail)
        if isinstance(delta.content, list):
            yield from self._decode_content_parts(delta.content)
        elif delta.content:
            yield self._unescape_text(delta.content)
        self.refusal += delta.refusal or ""
        for call_delta in delta.tool_calls or ():
            self._merge_call_delta(call_delta)

    def _decode_content_parts(self, parts: list[_ContentPart]) -> Iterator[StreamChunk]:
        for part in parts:
            if part.type in ("text", "output_text"):
                yield self._unescape_text(part.text)
            elif part.type in ("thinking", "reasoning"):
                thinking = part.thinking
                if not isinstance(thinking, str):
                    thinking = "".join(nested_part.text for nested_part in thinking)
                yield Thinking(thinking + part.text)

    def _unescape_text(self, text: str) -> str:
        unescaped_text = unescape_control_tokens(text, self.previous_text)
        self.previous_text = text
        return unescaped_text

    def _merge_reasoning_detail(self, fragment: dict[str, Any]) -> None:
        """Concatenate the fragments of a thinking block, since its signature is valid only for the whole block."""
        details = self.opaque.setdefault("reasoning_details", [])
        text_field = _TEXT_FIELDS_BY_DETAIL_TYPE.get(str(fragment.get("type")))
        previous = details[-1] if details else {}
        is_same_block = all(previous.get(key) == fragment.get(key) for key in ("type", "index"))
        if text_field and is_same_block and not previous.get("signature"):
            text = f"{previous.get(text_field) or ''}{fragment.get(text_field) or ''}"
            details[-1] = previous | drop_empty_fields(fragment) | {text_field: text}
        else:
            details.append(fragment)

    def _merge_call_delta(self, delta: _ToolCallDelta) -> None:
        function = delta.function or _Function()
        index = self._find_call_index(delta, function)
        if index == len(self.calls):
            call_id = delta.id if delta.id and delta.id not in self.call_indexes else generate_call_id()
            self.calls.append(FunctionCall(call_id, name="", arguments=""))
        call = self.calls[index]
        self.call_indexes |= {delta.index: index, call.id: index}
        if isinstance(function.arguments, dict):
            new_arguments = json.dumps(function.arguments)
        else:
            new_arguments = unescape_control_tokens(function.arguments or "", call.arguments)
        self.calls[index] = FunctionCall(
            id=call.id,
            name=call.name or function.name or "",
            arguments=call.arguments + new_arguments,
            opaque=drop_empty_fields({"extra_content": delta.extra_content}) or call.opaque,
        )

    def _find_call_index(self, delta: _ToolCallDelta, function: _Function) -> int:
        """Return the index in `calls` for `delta`. Servers omit, repeat or change a call's `id` and `index`."""
        new_index = len(self.calls)
        index = self.call_indexes.get(delta.id or delta.index, self.call_indexes.get(delta.index, new_index))
        if index == new_index:
            continues_last_call = self.calls and not function.name and not delta.id
            return new_index - 1 if continues_last_call else new_index
        call = self.calls[index]
        if not (function.name and call.name):
            return index
        # A repeated name starts a new call, unless the arguments of `call` are incomplete.
        is_different_call = function.name != call.name or delta.id not in (None, "", call.id)
        has_complete_arguments = parse_json_object(call.arguments) is not None
        only_repeats_header = not function.arguments and delta.id and delta.index in self.call_indexes
        return new_index if is_different_call or (has_complete_arguments and not only_repeats_header) else index
