"""Streams one reply from the model, up to the first segment that the runtime must act on."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from art.core.errors import ContextError, TransientError
from art.core.events import Retrying, ignore_event
from art.core.model import Finish, Model, Request, Usage
from art.core.transcript import DECLINE, Answer, Call, Segment
from art.models.retry import call_with_retries
from art.models.tracing import trace_request
from art.notations.response_parser import ResponseParser
from art.notations.stream_events import StreamEventEmitter
from art.runtime.request_builder import RequestBuilder, shrink_prompt
from art.runtime.run_state import RunState
from art.runtime.termination import Termination

TOKEN_LIMIT = Termination("token_limit", "The model reached the token limit before it finished (max_tokens).")
_CONTEXT_LIMIT = Termination("context_limit", "The model filled its context before it finished (context).")
_FULL_CONTEXT_FRACTION = 0.98


@dataclass(frozen=True)
class Reply:
    """The end of a reply. The segments that precede it are already in the transcript."""

    stop_segment: Segment | None = None
    """The call or answer at which generation stopped. It is not yet in the transcript."""
    stepless_segment: Segment | None = None
    """The text of a reply without any step. It is not yet in the transcript."""
    is_blank: bool = False
    has_grammar: bool = False
    termination: Termination | None = None
    """Set if a token limit truncated the reply."""


async def generate_reply(model: Model, request_builder: RequestBuilder, state: RunState) -> Reply:
    """Request one reply. Transient errors are retried, and a prompt that the server rejects as too long is shrunk."""
    while True:
        try:
            return await call_with_retries(partial(_attempt_reply, model, request_builder, state))
        except ContextError:
            if not shrink_prompt(state):
                raise


async def _attempt_reply(model: Model, request_builder: RequestBuilder, state: RunState) -> Reply:
    try:
        return await _stream_reply(model, await request_builder.build_request(state), state)
    except TransientError as error:
        state.request.listener(Retrying(str(error)))
        raise


async def _stream_reply(model: Model, request: Request, state: RunState) -> Reply:
    notation = state.plan.notation
    listener = state.request.listener
    initial_segment_count = len(state.transcript.segments)
    stream_parser = notation.create_parser(state.transcript)
    response = ResponseParser(request, stream_parser, model.thinks, notation.catalog)
    emitter = StreamEventEmitter(stream_parser)
    stop_segment = None
    async with trace_request(model, request) as stream:
        async for chunk in stream:
            if listener is not ignore_event:
                for event in emitter.emit_events(chunk):
                    listener(event)
            stop_segment = _record_until_stop(response.feed(chunk), state)
            if (stop_segment or response.is_done) and not isinstance(chunk, Finish):
                break
    _record_usage(request, response.usage, state)

    if stop_segment:
        return Reply(stop_segment=stop_segment)
    if response.is_truncated:
        state.record_segment(response.build_stepless_segment())
        return Reply(termination=_classify_truncation(request, response.usage, model.context))
    if len(state.transcript.segments) > initial_segment_count:
        return Reply()
    return Reply(
        stepless_segment=response.build_stepless_segment(),
        is_blank=response.is_blank,
        has_grammar=bool(request.grammar),
    )


def _record_until_stop(segments: Iterable[Segment], state: RunState) -> Segment | None:
    """Record `segments` up to the first one after which the model must not continue, and return that one."""
    for segment in segments:
        if isinstance(segment.meaning, Answer) or (
            isinstance(segment.meaning, Call) and _ends_reply(segment.meaning, state)
        ):
            return segment
        state.record_segment(segment)
    return None


def _ends_reply(call: Call, state: RunState) -> bool:
    if call.tool == DECLINE:
        return True
    is_tool_call = call.tool not in state.plan.notation.catalog.model_steps
    exceeds_step_limit = len(state.transcript.steps) >= state.request.settings.max_steps
    return (is_tool_call or exceeds_step_limit) and not call.followed


def _record_usage(request: Request, usage: Usage, state: RunState) -> None:
    state.usage += usage
    counted_tokens = usage.prompt_tokens + usage.cached_tokens
    if not state.warnings and 0 < counted_tokens < len(request.text.split()) // 2:
        state.warnings.append(
            f"The server counted only {usage.prompt_tokens} prompt tokens, so it may have cut the prompt. "
            "Set 'context' to the server's real context size."
        )


def _classify_truncation(request: Request, usage: Usage, context_size: int | None) -> Termination:
    total_tokens = usage.prompt_tokens + usage.completion_tokens
    is_context_full = context_size and total_tokens > _FULL_CONTEXT_FRACTION * context_size
    return _CONTEXT_LIMIT if is_context_full and usage.completion_tokens < request.max_tokens else TOKEN_LIMIT
