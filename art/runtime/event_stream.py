"""A run as a stream of events."""

import asyncio
import queue
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from dataclasses import dataclass
from typing import Any

from art.core.concurrency import submit_coroutine
from art.core.events import Event, Listener


@dataclass(frozen=True)
class EventStream:
    """Iterate with `for` or `async for`. Iteration starts the run, and leaving the loop early cancels it."""

    _start_run: Callable[[Listener], Coroutine[Any, Any, Any]]

    def __iter__(self) -> Iterator[Event]:
        events: queue.SimpleQueue[Event | None] = queue.SimpleQueue()
        future = submit_coroutine(self._start_run(events.put))
        future.add_done_callback(lambda _: events.put(None))
        try:
            while (event := events.get()) is not None:
                yield event
            future.result()
        finally:
            future.cancel()

    async def __aiter__(self) -> AsyncIterator[Event]:
        events: asyncio.Queue[Event | None] = asyncio.Queue()
        task = asyncio.create_task(self._start_run(events.put_nowait))
        task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            while (event := await events.get()) is not None:
                yield event
            task.result()
        finally:
            task.cancel()
