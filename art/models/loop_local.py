"""One resource for each event loop. A connection is bound to the loop that opened it, and a model serves many loops."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress


class LoopLocal[T]:
    """Calls `create_resource` on first use in each event loop, and `close_resource` when that loop shuts down."""

    def __init__(self, create_resource: Callable[[], T], close_resource: Callable[[T], Awaitable[None]]) -> None:
        self._create_resource = create_resource
        self._close_resource = close_resource
        self._entries: dict[asyncio.AbstractEventLoop, tuple[T, AsyncGenerator[None]]] = {}

    async def get_resource(self) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._entries:
            resource = self._create_resource()
            shutdown_hook = self._close_on_shutdown(loop)
            self._entries[loop] = (resource, shutdown_hook)
            await _start_generator(shutdown_hook, loop)
        resource, _ = self._entries[loop]
        return resource

    def close(self) -> None:
        for loop, (_, shutdown_hook) in list(self._entries.items()):
            with suppress(RuntimeError):  # `loop` is already closed.
                loop.call_soon_threadsafe(_schedule_close, shutdown_hook)

    async def _close_on_shutdown(self, loop: asyncio.AbstractEventLoop) -> AsyncGenerator[None]:
        """asyncio has no shutdown callback, but a loop closes its suspended async generators when it shuts down."""
        try:
            yield
        finally:
            resource, _ = self._entries.pop(loop)
            await self._close_resource(resource)


def _schedule_close(generator: AsyncGenerator[None]) -> None:
    asyncio.ensure_future(generator.aclose())  # noqa: RUF006


def _start_generator(generator: AsyncGenerator[None], loop: asyncio.AbstractEventLoop) -> Awaitable[None]:
    """Start `generator` with a finalizer that skips a stopped `loop`, where the cleanup task would cause a warning."""
    hooks = sys.get_asyncgen_hooks()

    def finalize_if_running(collected_generator: AsyncGenerator[None]) -> None:
        if hooks.finalizer and loop.is_running():
            hooks.finalizer(collected_generator)

    sys.set_asyncgen_hooks(finalizer=finalize_if_running)
    try:
        return anext(generator)
    finally:
        sys.set_asyncgen_hooks(*hooks)
