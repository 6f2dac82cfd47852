"""An adaptive limit on concurrent requests, which decreases while a server responds with 429."""

import asyncio
import math
import threading
from collections import deque
from collections.abc import AsyncIterator
from concurrent.futures import Future
from contextlib import asynccontextmanager

from art.core.errors import RateLimitError


class ConcurrencyLimiter:
    """A FIFO semaphore that several event loops can share, with additive increase and multiplicative decrease.

    `limit` starts at `max_limit`. A RateLimitError halves it, and `limit` successful requests increase it by one.
    """

    def __init__(self, max_limit: float = math.inf) -> None:
        self.limit = max_limit
        self._max_limit = max_limit
        self._active_count = 0
        self._decrease_count = 0
        self._waiters: deque[Future[None]] = deque()
        self._lock = threading.RLock()

    @asynccontextmanager
    async def acquire(self) -> AsyncIterator[None]:
        waiter: Future[None] = Future()
        with self._lock:
            self._waiters.append(waiter)
            self._wake_waiters()
        try:
            if not waiter.done():
                await asyncio.wrap_future(waiter)
            initial_decrease_count = self._decrease_count
            try:
                yield
            except RateLimitError:
                self._decrease_limit(initial_decrease_count)
                raise
            except GeneratorExit:  # The caller closed the stream early, which counts as a success.
                self._increase_limit()
                raise
            self._increase_limit()
        finally:
            with self._lock:
                was_acquired = not waiter.cancel()
                if was_acquired:
                    self._active_count -= 1
                self._wake_waiters()

    def _decrease_limit(self, initial_decrease_count: int) -> None:
        """Halve `limit` once for each group of requests that were in flight together."""
        with self._lock:
            if initial_decrease_count == self._decrease_count:
                self.limit = max(1, min(self.limit, self._active_count) / 2)
                self._decrease_count += 1

    def _increase_limit(self) -> None:
        with self._lock:
            self.limit = min(self._max_limit, self.limit + 1 / self.limit)

    def _wake_waiters(self) -> None:
        while self._waiters and self._active_count + 1 <= self.limit:
            waiter = self._waiters.popleft()
            if waiter.set_running_or_notify_cancel():
                self._active_count += 1
                waiter.set_result(None)
