"""Stops a job when its documents or tables change, so that its answers never mix two versions of the data."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from art.batch.fingerprint import find_changed_keys, hash_file
from art.batch.record import BeforeEffect, Record, Strategy
from art.batch.rows import Row
from art.core.concurrency import run_in_thread
from art.core.errors import SetupError
from art.core.filesystem import data_files, file_stamp
from art.project.settings import Settings

# No tool reads these files, and they change while a job runs: logs, and SQLite's auxiliary files.
_IGNORED_SUFFIXES = (".log", ".out", ".err", ".tmp", "-shm", "-journal")


def guard_against_data_changes(strategy: Strategy, settings: Settings) -> Strategy:
    """Wrap `strategy` so that it raises SetupError instead of returning an answer that may use modified files."""
    roots = (*settings.docs, *settings.tables)
    if not roots:
        return strategy
    detector = _ChangeDetector(roots)

    async def run_guarded_row(row: Row, before_effect: BeforeEffect) -> Record:
        detector.require_unchanged()
        record = await strategy(row, before_effect)
        await run_in_thread(detector.detect_changes)
        if not record.effects:  # A row with side effects must be saved, so the next row stops the job.
            detector.require_unchanged()
        return record

    return run_guarded_row


class _ChangeDetector:
    def __init__(self, roots: Sequence[Path]) -> None:
        self._roots = roots
        self._lock = threading.Lock()
        self._cache: dict[str, tuple[object, str]] = {}
        """The stamp and the digest of each path."""
        self._initial_digests = self._compute_digests()
        self._changed_paths: list[str] = []

    def detect_changes(self) -> None:
        with self._lock:
            if not self._changed_paths:
                self._changed_paths = find_changed_keys(self._initial_digests, self._compute_digests())

    def require_unchanged(self) -> None:
        if self._changed_paths:
            raise SetupError(
                f"Stopped, because {self._changed_paths[0]} changed while the job ran. Finished rows are saved. "
                "Undo the change, or run the same command again to see the options for resuming."
            )

    def _compute_digests(self) -> dict[str, str]:
        """Hash the files whose stamps have changed. SQLite stores recent changes in a -wal file."""
        paths = [path for root in self._roots for path, _ in data_files(root) if not path.endswith(_IGNORED_SUFFIXES)]
        cache = {}
        for path in (*paths, *(f"{root}-wal" for root in self._roots)):
            stamp = file_stamp(path)
            cached = self._cache.get(path)
            with suppress(OSError):
                if cached and stamp and cached[0] == stamp:
                    cache[path] = cached
                elif Path(path).is_file() and Path(path).stat().st_size:
                    cache[path] = (stamp, hash_file(Path(path)))
        self._cache = cache
        return {path: digest for path, (_, digest) in cache.items()}
