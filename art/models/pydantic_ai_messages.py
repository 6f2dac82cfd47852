"""Conversion between ART's messages and Pydantic AI's."""

from collections.abc import Sequence
from typing import Literal

from pydantic_ai import (
    CachePoint,
    ModelMessage,
    ModelMessagesTypeAdapter,
    ModelRequest,
    ModelRequestPart,
    ModelResponse,
    ModelResponsePart,
    RequestUsage,
    TextPart,
    ToolCallPart,
    ToolDefinition,
    ToolReturnPart,
    UserPromptPart,
)
from pydantic_ai.models import ModelRequestParameters

from art.core.errors import DeclinedError, ModelError
from art.core.model import Finish, Function, FunctionCall, Message, Usage
from art.models.errors import parse_finish_reason


def convert_messages(messages: Sequence[Message], add_cache_points: bool = False) -> list[ModelMessage]:
    """With `add_cache_points`, mark the end of the demonstrations for the provider's prompt cache."""
    instructions = "\n\n".join(message.text for message in messages if message.role == "system") or None
    history: list[ModelMessage] = []
    needs_cache_point = False
    for message in messages:
        part: ModelRequestPart
        if message.role == "assistant":
            history.append(_convert_assistant_message(message))
        elif message.role != "system":
            if message.role == "tool":
                part = ToolReturnPart(message.calls[0].name, message.text, message.calls[0].id)
            else:
                part = UserPromptPart([CachePoint(), message.text] if needs_cache_point else message.text)
            previous_parts = history.pop().parts if history and isinstance(history[-1], ModelRequest) else []
            history.append(ModelRequest([*previous_parts, part], instructions=instructions))
        needs_cache_point = add_cache_points and message.ends_prefix and message.role != "system"
    return history


def _convert_assistant_message(message: Message) -> ModelMessage:
    if "response" in message.opaque:  # A thinking signature is valid only if the parts and their order are unchanged.
        return ModelMessagesTypeAdapter.validate_python([message.opaque["response"]])[0]
    parts: list[ModelResponsePart] = [TextPart(message.text)] if message.text.strip() else []
    parts += [ToolCallPart(call.name, call.arguments, call.id) for call in message.calls]
    return ModelResponse(parts)


def convert_functions(functions: Sequence[Function]) -> ModelRequestParameters:
    """Strict mode is off: ART validates the arguments, and providers reject many tool schemas in strict mode."""
    tools = [
        ToolDefinition(
            name=function.name,
            description=function.description,
            parameters_json_schema={**function.parameters},
            strict=False,
        )
        for function in functions
    ]
    return ModelRequestParameters(function_tools=tools)


def convert_usage(usage: RequestUsage) -> Usage | None:
    """Return None if the provider has not reported token counts."""
    if not usage.input_tokens:
        return None
    return Usage(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens, requests=1)


def build_finish(response: ModelResponse) -> Finish:
    """Raises ModelError unless the provider reported a successful finish reason."""
    reason = _convert_finish_reason(response)
    calls = tuple(
        FunctionCall(call.tool_call_id, call.tool_name, _get_raw_arguments(call)) for call in response.tool_calls
    )
    opaque = {"response": ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]} if calls else {}
    return Finish(reason, convert_usage(response.usage), calls, opaque)


def _convert_finish_reason(response: ModelResponse) -> Literal["stop", "length"]:
    details = response.provider_details or {}
    provider_reason = details.get("block_reason") or details.get("finish_reason")
    match response.finish_reason:
        case "content_filter":
            explanation = details.get("refusal") or details.get("block_reason_message") or ""
            reason = f"content_filter: {provider_reason}" if provider_reason else "content_filter"
            return parse_finish_reason(reason, explanation)
        case "length":
            return "length"
        case "stop" | "tool_call" if response.state == "complete":
            return "stop"
    # These two finish reasons of Gemini depend only on the request, so a retry cannot succeed.
    if provider_reason == "LANGUAGE":
        raise DeclinedError("The provider does not support the language of the question (LANGUAGE).")
    if provider_reason == "MISSING_THOUGHT_SIGNATURE":
        raise ModelError(f"The provider rejected a function call without its signature ({provider_reason}).")
    return parse_finish_reason(provider_reason and f"failed: {provider_reason}")


def _get_raw_arguments(call: ToolCallPart) -> str:
    """Pydantic AI's parsing would round long numbers and wrap invalid JSON in an object."""
    return call.args if isinstance(call.args, str) else call.args_as_json_str()
