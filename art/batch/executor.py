"""Runs the rows that have no record in the journal."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import takewhile

from art.batch.journal import Journal, JournalEntry
from art.batch.record import INTERRUPTED, MODEL_ERROR, Record, Strategy, run_row
from art.batch.rows import Row
from art.core.errors import ModelError
from art.runtime.concurrent_map import map_concurrently

MAX_CONSECUTIVE_FAILURES = 20


@dataclass
class BatchSummary:
    """A job's progress, including its earlier runs."""

    row_count: int = 0
    statuses: Counter[str] = field(default_factory=Counter)
    token_count: int = 0
    resumed_count: int = 0
    """The number of rows that were finished before this run."""

    @property
    def finished_count(self) -> int:
        return self.statuses.total()

    @property
    def failed_count(self) -> int:
        return self.finished_count - self.statuses["answered"]

    def add_record(self, record: Record) -> None:
        self.statuses[record.status] += 1
        self.token_count += record.tokens


ProgressCallback = Callable[[BatchSummary], None]


def run_rows(
    journal: Journal,
    strategy: Strategy,
    concurrency: int,
    *,
    limit: int | None = None,
    token_budget: int | None = None,
    progress: ProgressCallback = lambda summary: None,
    on_record: Callable[[Row, Record], None] = lambda row, record: None,
) -> BatchSummary:
    """Run pending rows, saving each record immediately. No row starts after the job reaches `token_budget`."""
    summary = BatchSummary()
    for entry in journal.iter_entries(limit):
        summary.row_count += 1
        if entry.record:
            summary.add_record(entry.record)
    summary.resumed_count = summary.finished_count
    progress(summary)

    pending_entries = (entry for entry in journal.iter_entries(limit) if entry.record is None)
    entries_within_budget = takewhile(
        lambda _: token_budget is None or summary.token_count < token_budget, pending_entries
    )
    consecutive_failures = 0
    for row, record in run_entries(journal, strategy, entries_within_budget, concurrency):
        summary.add_record(record)
        on_record(row, record)
        progress(summary)
        consecutive_failures = consecutive_failures + 1 if record.status == MODEL_ERROR else 0
        if consecutive_failures >= MAX_CONSECUTIVE_FAILURES and summary.finished_count < summary.row_count:
            raise ModelError(
                f"Stopped, because the model failed on {consecutive_failures} consecutive rows. {record.reason}"
            )
    return summary


def run_entries(
    journal: Journal, strategy: Strategy, entries: Iterable[JournalEntry], concurrency: int
) -> Iterable[tuple[Row, Record]]:
    """Run rows and save their records, in order of completion."""

    async def run_entry(entry: JournalEntry) -> tuple[JournalEntry, Record]:
        previous_effects = entry.record.effects if entry.record else []
        effects = dict.fromkeys(previous_effects)

        def record_effect(tool: str) -> None:
            """Save an `interrupted` record, which remains if the process dies before the row finishes."""
            effects[tool] = None
            journal.save_record(entry.key, create_interrupted_record(effects))

        record = await run_row(strategy, entry.row, record_effect)
        return entry, replace(record, effects=list(dict.fromkeys([*previous_effects, *record.effects])))

    with closing(map_concurrently(run_entry, entries, concurrency, ordered=False)) as completed:
        for entry, record in completed:
            journal.save_record(entry.key, record)
            yield entry.row, record


def create_interrupted_record(effects: Iterable[str]) -> Record:
    reason = f"The run was interrupted, and may have run: {', '.join(effects)}. Check the effects before repeating it."
    return Record(INTERRUPTED, reason=reason, effects=list(effects))
