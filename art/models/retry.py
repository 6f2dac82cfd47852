"""Retries with exponential backoff, and requests that read a response to its end."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import NamedTuple

from art.core.errors import AccessError, ModelError, RateLimitError, TransientError
from art.core.model import Finish, Model, Request, StreamChunk, Thinking
from art.models.errors import GenerationError, UnavailableError
from art.models.tracing import share_request_span, trace_request
from art.notations.thinking import split_thinking, strip_think_tags

MAX_ATTEMPTS = 10
MAX_ABORTED_GENERATIONS = 3
"""Lower than MAX_ATTEMPTS, since each aborted generation costs tokens and its cause often recurs."""
MAX_WAIT_SECONDS = 120.0
_MAX_POLL_SECONDS = 10.0


class Completion(NamedTuple):
    text: str
    finish: Finish
    thinking: str


async def call_with_retries[T](operation: Callable[[], Awaitable[T]]) -> T:
    """Call `operation` again after each TransientError. The model requests of all attempts share one span."""
    policy = _RetryPolicy()
    with share_request_span():
        while True:
            try:
                return await operation()
            except TransientError as error:
                await asyncio.sleep(policy.get_next_delay(error))


@dataclass
class _RetryPolicy:
    attempt_count: int = 0
    aborted_generation_count: int = 0
    total_delay: float = 0.0

    def get_next_delay(self, error: TransientError) -> float:
        """Record the failed attempt and return the delay before the next. Raises ModelError if a limit is reached."""
        self.attempt_count += 1
        if isinstance(error, GenerationError):
            self.aborted_generation_count += 1
        delay = self._compute_delay(error)
        if delay > MAX_WAIT_SECONDS:  # Every other question would fail in the same way.
            raise AccessError(f"{error} The server requests a delay of {delay:,.0f} s: retry after that.") from error
        if isinstance(error, UnavailableError):  # Only the time limits these attempts.
            can_retry = self.total_delay < MAX_WAIT_SECONDS
            delay = min(delay, MAX_WAIT_SECONDS - self.total_delay)
        else:
            can_retry = (
                self.attempt_count < MAX_ATTEMPTS
                and self.aborted_generation_count < MAX_ABORTED_GENERATIONS
                and self.total_delay + delay <= MAX_WAIT_SECONDS
            )
        if not can_retry:
            raise ModelError(f"{error} That was attempt {self.attempt_count}.") from error
        self.total_delay += delay
        return delay

    def _compute_delay(self, error: TransientError) -> float:
        """Return the server's delay, or else exponential backoff with jitter."""
        # Rate limits are per minute, so the delays after a RateLimitError add up to more than 60 s.
        base_delay = 0.1 if isinstance(error, RateLimitError | UnavailableError) else 0.025
        backoff = base_delay * 2.0**self.attempt_count
        jitter = random.uniform(0.6, 1)
        if isinstance(error, UnavailableError):
            return max(error.retry_after or 0, min(backoff, _MAX_POLL_SECONDS) * jitter)
        return backoff * jitter if error.retry_after is None else error.retry_after


async def collect_chunks(model: Model, request: Request) -> list[StreamChunk]:
    """Return all chunks of the response to `request`. The last is a `Finish`."""

    async def read_response() -> list[StreamChunk]:
        async with trace_request(model, request) as stream:
            return [chunk async for chunk in stream]

    return await call_with_retries(read_response)


async def generate_completion(model: Model, request: Request) -> Completion:
    """Return the whole response to `request`, with its thinking separated from its text. No tool is run."""
    await model.prepare()
    chunks = await collect_chunks(model, request)
    [finish] = [chunk for chunk in chunks if isinstance(chunk, Finish)]
    parts = split_thinking("".join(chunk for chunk in chunks if isinstance(chunk, str)))
    separate_thinking = "".join(chunk.text for chunk in chunks if isinstance(chunk, Thinking))
    inline_thinking = [strip_think_tags(part.text) for part in parts if part.is_thinking]
    return Completion(
        text="".join(part.text for part in parts if not part.is_thinking),
        finish=finish,
        thinking="\n".join([separate_thinking, *inline_thinking]).strip(),
    )
