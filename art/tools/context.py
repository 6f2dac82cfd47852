"""The run state and services that a tool can access in addition to its arguments."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from art.core.errors import ToolError
from art.core.terms import TermUsage
from art.core.tool import Tool
from art.core.transcript import Step, Transcript
from art.notations import references


@dataclass(frozen=True)
class ToolContext:
    """Annotate a tool's parameter with this class to receive one. The model never sees that parameter."""

    context: Any
    """What the caller passed to `solve` as `context=`."""
    state: dict[str, Any]
    """Shared by the steps of one run. Replace an entry rather than changing it; plain values survive a pause."""
    tools: Mapping[str, Tool]
    """The tools that this run may call."""
    call_id: str
    """An idempotency key for other systems: it is stable across retries and pauses of this call."""
    _transcript: Transcript
    _call: Callable[[str, Sequence[Any], Mapping[str, Any]], Awaitable[Any]]
    _loop: asyncio.AbstractEventLoop
    untimed: Callable[[], AbstractContextManager[None]]
    """In an async tool, `with context.untimed():` suspends the tool's and the run's timeouts."""
    replay: Callable[[int], Awaitable[bool]]
    """Run an earlier step again to rebuild `state`, without repeating side effects. Returns whether it succeeded."""
    term_usage: TermUsage | None = None
    """The terms that the question uses, or None if it has not been analyzed."""

    @property
    def input(self) -> str:
        """The question."""
        return self._transcript.question

    @property
    def steps(self) -> Sequence[Step]:
        """The run's steps, the current one last."""
        return tuple(self._transcript.steps)

    def bind(self, code: str, prefix: str = "") -> tuple[str, dict[str, Any]]:
        """Replace each reference outside quotes with `prefix` and a variable name; return the code and the values."""
        return references.bind_references(code, self._transcript, prefix)

    async def acall(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """Call another tool, under the same approval and limits. Returns its value, or raises ToolError."""
        return await self._call(name, args, kwargs)

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        """`acall` for tools that are not async."""
        try:
            is_on_event_loop = asyncio.get_running_loop() is self._loop
        except RuntimeError:
            is_on_event_loop = False
        if is_on_event_loop:
            raise ToolError("An async tool must use `await context.acall(...)`.")
        return asyncio.run_coroutine_threadsafe(self.acall(name, *args, **kwargs), self._loop).result()
