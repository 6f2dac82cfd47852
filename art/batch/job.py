"""A batch job: one input file, one output file, and the rules for resuming an earlier run."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from art.batch.change_detection import guard_against_data_changes
from art.batch.executor import BatchSummary, ProgressCallback, run_entries, run_rows
from art.batch.fingerprint import compute_fingerprint, find_changed_keys
from art.batch.journal import Journal
from art.batch.output import OutputFile, create_overwrite_error
from art.batch.readers import JSON_LINES_SUFFIXES
from art.batch.record import BAD_ROW, NEEDS_APPROVAL, Record, Strategy, create_resume_strategy, create_solve_strategy
from art.batch.rows import Columns, Row, read_rows
from art.batch.writers import get_writer
from art.core.errors import SetupError
from art.core.filesystem import JOURNAL_SUFFIX
from art.export.spreadsheets import MAX_SHEET_ROWS
from art.runtime.answer_schema import get_field_names
from art.runtime.request import Options
from art.solver import Solver

_logger = logging.getLogger("art")


@dataclass(frozen=True)
class Batch:
    """Answers every row of `source` and writes the results to `output`.

    summary = Batch(solver, Path("questions.csv"), Path("answers.csv")).run()
    """

    solver: Solver
    source: Path
    output: Path
    options: Options = field(default_factory=Options)
    columns: Columns = field(default_factory=Columns)
    limit: int | None = None
    concurrency: int | None = None
    token_budget: int | None = None
    redo: Literal["failed", "flagged"] | None = None
    accept_changes: bool = False
    restart: bool = False
    decisions: Mapping[str, bool] = field(default_factory=dict)
    """Maps a row id to whether its pending tool call is approved."""

    def run(self, progress: ProgressCallback = lambda summary: None, strategy: Strategy | None = None) -> BatchSummary:
        """Run the unfinished rows. Even after an error, the output contains every finished row.

        `strategy` replaces the in-process solver, for example with a Ray cluster.
        """
        get_writer(self.output)
        self.solver.libraries.watch = False
        strategy = strategy or create_solve_strategy(self.solver, self.options)
        if not self.accept_changes:
            strategy = guard_against_data_changes(strategy, self.solver.settings)
        fingerprint = compute_fingerprint(self.solver, self.options)
        with self._open_journal() as journal:
            output = OutputFile(self.output, journal, get_field_names(self.options.get("answer_type")))
            output.require_unmodified()
            if (
                journal.load_rows(read_rows(self.source, self.columns)) > MAX_SHEET_ROWS
                and self.output.suffix == ".xlsx"
            ):
                raise SetupError(f"A worksheet is limited to {MAX_SHEET_ROWS:,} rows. Write .csv or .jsonl.")
            self._handle_changes(journal, fingerprint)
            self._require_same_row_order(journal)
            self._delete_failed_records(journal)
            if self.output.suffix.lower() in JSON_LINES_SUFFIXES or not self.output.exists():
                output.write_rows()

            def handle_record(row: Row, record: Record) -> None:
                output.append_row(row, record)
                if record.status == BAD_ROW:
                    _logger.warning("%s:%d: %s", self.source, row.line, row.problem)

            try:
                self._apply_decisions(journal)
                summary = run_rows(
                    journal,
                    strategy,
                    self.concurrency or self.solver.concurrency,
                    limit=self.limit,
                    token_budget=self.token_budget,
                    progress=progress,
                    on_record=handle_record,
                )
            except BaseException:
                with suppress(SetupError):  # Report the original error.
                    output.write_rows()
                raise
            output.write_rows()
            return summary

    def _open_journal(self) -> Journal:
        path = self.output.with_name(self.output.name + JOURNAL_SUFFIX)
        if not self.source.exists():
            raise SetupError(f"{self.source} does not exist.")
        if self.output.exists() and not path.exists() and (self.output.stat().st_size or not self.output.is_file()):
            raise create_overwrite_error(self.output)
        path.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # The journal must not have wider permissions than the output.
            path.chmod(path.stat().st_mode & (self.output.stat().st_mode | 0o700))
        return Journal(path)

    def _handle_changes(self, journal: Journal, fingerprint: Mapping[str, str]) -> None:
        """Raise SetupError if the input or `fingerprint` changed, unless `restart` or `accept_changes` is set."""
        changed = (
            find_changed_keys(journal.get_metadata("fingerprint") or fingerprint, fingerprint)
            if journal.count_records()
            else []
        )
        if removed_count := journal.count_records(removed_only=True):
            changed.append(f"the input (finished rows edited or removed: {removed_count:,})")
        if not self.restart and journal.has_effects() and removed_count == journal.count_records():
            raise SetupError(
                f"Rows of {self.output} have run tools with effects, and this has changed since: {', '.join(changed)}. "
                "Undo the change, or pass --restart to run every row, and its effects, again."
            )
        if self.restart:
            journal.delete_records()
        elif changed and not self.accept_changes:
            raise SetupError(
                f"Changed since {self.output} was started: {', '.join(changed)}. "
                "Pass --restart to run every row again, or --accept-changes to keep the finished rows, "
                "or choose another -o."
            )
        elif changed:
            _logger.warning("Keeping the finished rows, although this has changed: %s.", ", ".join(changed))
            journal.delete_removed_records()
        journal.set_metadata("fingerprint", fingerprint)

    def _require_same_row_order(self, journal: Journal) -> None:
        """Reject `decisions` after the input is reordered, because a row's default id is its position."""
        order = journal.hash_row_order()
        if self.decisions and journal.get_metadata("order") not in (None, order):
            raise SetupError(
                "The rows have changed since their ids were written. Run without --approve and --refuse first."
            )
        journal.set_metadata("order", order)

    def _delete_failed_records(self, journal: Journal) -> None:
        skipped_count = 0
        for key, _, record in journal.iter_entries(self.limit) if self.redo else ():
            if record and record.status not in ("answered", NEEDS_APPROVAL):
                if bool(record.effects) == (self.redo == "flagged"):
                    journal.delete_records(key)
                elif self.redo == "failed":
                    skipped_count += 1
        if skipped_count:
            _logger.warning(
                "Failed rows that may have had effects are not repeated: %d. --redo flagged does that.", skipped_count
            )

    def _apply_decisions(self, journal: Journal) -> None:
        entries = journal.iter_entries() if self.decisions else ()
        pending_entries = [
            entry for entry in entries if entry.record and entry.record.paused and entry.row.id in self.decisions
        ]
        decisions_by_id = {
            row.id: (record.paused or {}, self.decisions[row.id]) for _, row, record in pending_entries if record
        }
        if len(decisions_by_id) < len(pending_entries):
            raise SetupError("Several pending rows share an id, so a decision could apply to the wrong row.")
        for name in self.decisions.keys() - decisions_by_id.keys():
            _logger.warning("No row with the id '%s' waits for approval.", name)
        for _ in run_entries(
            journal, create_resume_strategy(self.solver, self.options, decisions_by_id), pending_entries, 1
        ):
            pass
