"""The bridge between synchronous code and the event loop."""

import asyncio
import contextvars
import inspect
import os
import threading
import time
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from functools import cache, partial
from queue import SimpleQueue
from typing import Any

from art.core.errors import SetupError

_CANCELLATION_TIMEOUT_SECONDS = 1
_LOOP_THREAD_NAME = "art-loop"

_loop_lock = threading.Lock()
_idle_queues: list[SimpleQueue[Callable[[], None]]] = []
"""The job queues of idle worker threads. Threads are reused, because starting one costs more than most calls."""
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle_queues.clear)


async def run_in_thread[T](function: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, but a call that never returns blocks neither other calls nor interpreter exit."""
    loop = asyncio.get_running_loop()
    context = contextvars.copy_context()
    future: asyncio.Future[T] = loop.create_future()

    def run_job() -> None:
        try:
            resolve_future = future.cancel if future.cancelled() else partial(future.set_result, context.run(function))
        except BaseException as error:
            # SystemExit would stop the caller's loop, and a future cannot hold StopIteration.
            can_propagate = isinstance(error, Exception) and not isinstance(error, StopIteration)
            resolve_future = partial(future.set_exception, error if can_propagate else RuntimeError(repr(error)))
        _idle_queues.append(job_queue)
        with suppress(RuntimeError):  # The loop is closed.
            loop.call_soon_threadsafe(lambda: future.done() or resolve_future())

    try:
        job_queue = _idle_queues.pop()
    except IndexError:
        job_queue = SimpleQueue()
        threading.Thread(target=_run_worker, args=(job_queue,), name="art-worker", daemon=True).start()
    job_queue.put(run_job)
    return await future


def _run_worker(job_queue: SimpleQueue[Callable[[], None]]) -> None:
    while True:
        job_queue.get()()


@cache
def _get_background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """`pid` is the cache key, because a forked child inherits the loop but not its thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_LOOP_THREAD_NAME, daemon=True).start()
    return loop


def submit_coroutine[T](coroutine: Coroutine[Any, Any, T]) -> Future[T]:
    """Schedule `coroutine` on ART's background loop. The calling thread may or may not run its own loop."""
    if threading.current_thread().name == _LOOP_THREAD_NAME:
        coroutine.close()
        raise SetupError("Inside an async tool, await the async method (such as asolve) instead.")
    with _loop_lock:
        loop = _get_background_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(coroutine, loop)


def run_sync[T](coroutine: Coroutine[Any, Any, T]) -> T:
    """Run `coroutine` and return its result. On Ctrl-C, cancel it and wait up to one second for its cleanup."""
    future = submit_coroutine(coroutine)
    try:
        return future.result()
    finally:
        if future.cancel():  # The future is done immediately, but the coroutine is still running its cleanup.
            deadline = time.monotonic() + _CANCELLATION_TIMEOUT_SECONDS
            while inspect.getcoroutinestate(coroutine) != inspect.CORO_CLOSED and time.monotonic() < deadline:
                time.sleep(0.005)
