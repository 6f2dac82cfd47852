"""A test double that returns predefined replies."""

from collections.abc import AsyncGenerator, Callable, Iterable

from art.core.errors import ModelError
from art.core.model import Finish, Model, Request, StreamChunk, Usage, estimate_tokens


class ScriptedModel(Model):
    """Returns `replies` in order, or calls `replies(request)` if that is a function. `requests` records each request.

    It ignores stop strings, as some servers do, and streams `chunk` characters at a time.

        Solver(ScriptedModel(["Q1: [calc] 6 * 7", "Ans: #1"])).solve("What is 6 times 7?")
    """

    name = "scripted"

    def __init__(
        self, replies: Iterable[str] | Callable[[Request], str], *, chunk: int = 8, context: int | None = None
    ) -> None:
        self.context = context
        self.requests: list[Request] = []
        self._replies = replies if callable(replies) else iter(replies)
        self._chunk_size = chunk

    async def stream(self, request: Request) -> AsyncGenerator[StreamChunk]:
        self.requests.append(request)
        reply = self._replies(request) if callable(self._replies) else next(self._replies, None)
        if reply is None:
            raise ModelError(f"The scripted model has no reply for request {len(self.requests)}.")
        for start in range(0, len(reply), self._chunk_size):
            yield reply[start : start + self._chunk_size]
        yield Finish("stop", Usage(estimate_tokens(request.text), estimate_tokens(reply), requests=1, estimated=True))
