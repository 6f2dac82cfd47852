"""A concurrent map with bounded memory: items are consumed only when a concurrency slot is free."""

import asyncio
import concurrent.futures
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterable
from contextlib import closing
from itertools import islice, takewhile
from typing import Any

from art.core.concurrency import submit_coroutine
from art.core.errors import SetupError

_BUFFERED_RESULTS_PER_SLOT = 16
"""Limits the results that are buffered behind a slow item to preserve the order."""


def map_concurrently[T, R](
    function: Callable[[T], Coroutine[Any, Any, R]], items: Iterable[T], concurrency: int, *, ordered: bool = True
) -> Generator[R]:
    """Yield `function(item)` for each item. `items` is iterated in the caller's thread.

    An exception, or closing the generator, cancels the running calls.
    """
    schedule = _schedule_items(lambda item: submit_coroutine(function(item)), items, concurrency, ordered)
    with closing(schedule):
        for entry in schedule:
            if isinstance(entry, list):
                concurrent.futures.wait(entry, return_when=concurrent.futures.FIRST_COMPLETED)
            else:
                yield entry.result()


async def amap_concurrently[T, R](
    function: Callable[[T], Coroutine[Any, Any, R]], items: Iterable[T], concurrency: int
) -> AsyncGenerator[R]:
    """`map_concurrently` on the caller's event loop."""

    def start_item(item: T) -> asyncio.Future[R]:
        return asyncio.ensure_future(function(item))

    with closing(_schedule_items(start_item, items, concurrency, ordered=True)) as schedule:
        for entry in schedule:
            if isinstance(entry, list):
                await asyncio.wait(entry, return_when=asyncio.FIRST_COMPLETED)
            else:
                yield entry.result()


def _schedule_items[T, F: (asyncio.Future[Any], concurrent.futures.Future[Any])](
    start_item: Callable[[T], F], items: Iterable[T], concurrency: int, ordered: bool
) -> Generator[F | list[F]]:
    """Yield either a finished future, or a list of running futures of which the caller must await one."""
    if concurrency < 1:
        raise SetupError(f"concurrency must be 1 or more, not {concurrency}.")
    iterator = iter(items)
    undelivered: dict[F, None] = {}
    running: list[F] = []
    try:
        while True:
            running = [future for future in running if not future.done()]
            is_finished = (undelivered.keys() - running).__contains__
            if ordered:
                deliverable = list(takewhile(is_finished, undelivered))
            else:  # Failures go last, because raising one discards the undelivered results.
                deliverable = sorted(filter(is_finished, undelivered), key=_has_failed)
            for future in deliverable:
                del undelivered[future]
                yield future
            free_slot_count = concurrency - len(running)
            free_buffer_size = concurrency * _BUFFERED_RESULTS_PER_SLOT - len(undelivered)
            for item in islice(iterator, min(free_slot_count, free_buffer_size)):
                running.append(start_item(item))
                undelivered[running[-1]] = None
            if not undelivered:
                return
            yield running
    finally:
        for future in undelivered:
            if not future.cancel():
                _has_failed(future)  # asyncio logs any exception that was never retrieved.


def _has_failed[F: (asyncio.Future[Any], concurrent.futures.Future[Any])](future: F) -> bool:
    return future.cancelled() or future.exception() is not None
