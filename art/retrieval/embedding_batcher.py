"""Embeds the queries of concurrent runs in one batch, which takes a third of the CPU time of separate calls."""

import threading
from collections import deque
from concurrent.futures import Future
from typing import TYPE_CHECKING

from art.core.model import Embedder

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class EmbeddingBatcher:
    """The thread that acquires the lock embeds all queued queries in one batch."""

    def __init__(self, embedder: Embedder) -> None:
        self._embedder = embedder
        self._lock = threading.Lock()
        self._queue: deque[tuple[str, Future[NDArray[np.float32]]]] = deque()

    def __call__(self, text: str) -> NDArray[np.float32]:
        result_future: Future[NDArray[np.float32]] = Future()
        self._queue.append((text, result_future))
        with self._lock:
            if not result_future.done():
                texts, futures = zip(*(self._queue.popleft() for _ in range(len(self._queue))), strict=True)
                try:
                    for future, vector in zip(futures, self._embedder.embed(texts), strict=True):
                        future.set_result(vector[None])
                except Exception as error:
                    for future in futures:
                        if not future.done():
                            future.set_exception(error)
        return result_future.result()
