"""Progress reporting while documents are indexed."""

import logging
import sys
import time
from collections.abc import Sequence
from typing import Any

from art.core.model import Embedder

_INITIAL_DELAY_SECONDS = 1.0
_REDRAW_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 10
_MIN_LOGGED_COUNT = 200
_EMBEDDING_BATCH_SIZE = 128
_CLEAR_LINE = "\r\x1b[K"


class IndexingProgress:
    """A status line in a terminal, or else periodic records on the `art` logger. Fast indexing shows nothing."""

    def __init__(self) -> None:
        self._next_update_time = time.monotonic() + _INITIAL_DELAY_SECONDS
        self._is_line_drawn = False

    def report_count(self, count: int, description: str) -> None:
        now = time.monotonic()
        if now < self._next_update_time:
            return
        message = f"Indexing documents: {count:,} {description}"
        if sys.stderr.isatty():
            print(f"{_CLEAR_LINE}{message}", end="", file=sys.stderr, flush=True)
            self._is_line_drawn = True
            self._next_update_time = now + _REDRAW_INTERVAL_SECONDS
        elif count >= _MIN_LOGGED_COUNT:
            logging.getLogger("art").info("%s", message)
            self._next_update_time = now + _LOG_INTERVAL_SECONDS

    def clear_line(self) -> None:
        if self._is_line_drawn:
            print(_CLEAR_LINE, end="", file=sys.stderr, flush=True)


class ProgressEmbedder:
    """Wraps `embedder` and reports how many passages it has embedded. It receives only those that are not cached."""

    def __init__(self, embedder: Embedder, progress: IndexingProgress, passage_count: int) -> None:
        self.identity = embedder.identity
        self._embedder = embedder
        self._progress = progress
        self._description = f"of at most {passage_count:,} new passages embedded"
        self._embedded_count = 0

    def embed(self, texts: Sequence[str]) -> Any:
        import numpy as np

        if len(texts) == 1:  # A query.
            return self._embedder.embed(texts)
        batches = []
        for start in range(0, len(texts), _EMBEDDING_BATCH_SIZE):
            batches.append(self._embedder.embed(texts[start : start + _EMBEDDING_BATCH_SIZE]))
            self._embedded_count += len(batches[-1])
            self._progress.report_count(self._embedded_count, self._description)
        return np.concatenate(batches)
