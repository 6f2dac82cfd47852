"""OpenTelemetry spans for model requests."""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import ExitStack, aclosing, asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit

from art.core.model import Finish, Message, Model, Request, StreamChunk, Usage, estimate_tokens
from art.core.tracing import Span, start_span

_PROVIDER_NAMES = {
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "azure": "azure.ai.openai",
    "bedrock": "aws.bedrock",
    "xai": "x_ai",
}
"""The values of `gen_ai.provider.name` that differ from ART's provider names."""


class _SharedSpan:
    """A span that starts with the first request, and ends when `exit_stack` is closed."""

    def __init__(self, exit_stack: ExitStack) -> None:
        self._exit_stack = exit_stack
        self._is_started = False
        self._span: Span | None = None

    def get_or_start(self, model: Model, request: Request) -> Span | None:
        if not self._is_started:
            self._is_started = True
            operation = "text_completion" if isinstance(request.prompt, str) else "chat"
            attributes = build_model_attributes(model) | _build_server_attributes(getattr(model, "server_url", ""))
            attributes["gen_ai.request.stream"] = True
            span_context = start_span(operation, attributes["gen_ai.request.model"], attributes, client=True)
            self._span = self._exit_stack.enter_context(span_context)
        return self._span


_shared_span: ContextVar[_SharedSpan] = ContextVar("shared_span")


@contextmanager
def share_request_span() -> Iterator[None]:
    """Record all requests in this context in one span, as the conventions require for a request and its retries."""
    with ExitStack() as exit_stack, _shared_span.set(_SharedSpan(exit_stack)):
        yield


@asynccontextmanager
async def trace_request(model: Model, request: Request) -> AsyncIterator[AsyncGenerator[StreamChunk]]:
    """Stream the response to `request`, in the shared span or else a new one. Leaving stops the generation."""
    with ExitStack() as exit_stack:
        span = (_shared_span.get(None) or _SharedSpan(exit_stack)).get_or_start(model, request)
        async with aclosing(_record_stream(span, model, request) if span else model.stream(request)) as chunks:
            yield chunks


def _build_server_attributes(server_url: str) -> dict[str, Any]:
    if not server_url:
        return {}
    url = urlsplit(server_url)
    return {"server.address": url.hostname, "server.port": url.port or (443 if url.scheme == "https" else 80)}


def build_model_attributes(model: Model) -> dict[str, Any]:
    provider = model.name.partition(":")[0]
    return {
        "gen_ai.provider.name": _PROVIDER_NAMES.get(provider, provider),
        "gen_ai.request.model": model.name.split(":", 1)[-1],
    }


def build_usage_attributes(usage: Usage) -> dict[str, Any]:
    return {
        "gen_ai.usage.input_tokens": usage.prompt_tokens,
        "gen_ai.usage.output_tokens": usage.completion_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens,
        "art.usage.estimated": usage.estimated,
    }


def format_message_content(message: Message) -> dict[str, Any]:
    if message.role == "tool":
        result = {"type": "tool_call_response", "id": message.calls[0].id, "response": message.text}
        return {"role": "tool", "parts": [result]}
    parts = [{"type": "text", "content": message.text}] if message.text else []
    for call in message.calls:
        parts.append({"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.arguments})
    return {"role": message.role, "parts": parts}


async def _record_stream(span: Span, model: Model, request: Request) -> AsyncGenerator[StreamChunk]:
    messages = (Message("user", request.prompt),) if isinstance(request.prompt, str) else request.prompt
    span.set_attributes(
        {f"gen_ai.request.{name}": getattr(request, name) for name in ("max_tokens", "temperature", "seed")}
    )
    span.set_content("gen_ai.input.messages", [format_message_content(message) for message in messages])
    text = ""
    finish = None
    try:
        async with aclosing(model.stream(request)) as chunks:
            async for chunk in chunks:
                if isinstance(chunk, str):
                    text += chunk
                elif isinstance(chunk, Finish):
                    finish = chunk
                yield chunk
    except GeneratorExit:  # The caller closed the stream at a tool call.
        finish = finish or Finish("stop")
        raise
    finally:
        if finish:
            _record_response(span, request, text, finish)


def _record_response(span: Span, request: Request, text: str, finish: Finish) -> None:
    usage = finish.usage or Usage(estimate_tokens(request.text), estimate_tokens(text), estimated=True)
    reason = "tool_call" if finish.calls else finish.reason
    span.set_attributes(build_usage_attributes(usage) | {"gen_ai.response.finish_reasons": [reason]})
    span.set_content("gen_ai.output.messages", [format_message_content(Message("assistant", text, finish.calls))])
