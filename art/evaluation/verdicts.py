"""Assigns a verdict to each row's record, and runs a strategy on rows in memory."""

from collections.abc import Sequence
from dataclasses import dataclass

from art.batch.executor import ProgressCallback, run_rows
from art.batch.journal import Journal
from art.batch.record import MODEL_ERROR, Record, Strategy
from art.batch.rows import Row
from art.core.table import ResultTable
from art.evaluation.scoring.approval import get_expected_calls, is_expected_call
from art.evaluation.scoring.result_sets import is_correct_table, parse_json_table
from art.evaluation.scoring.scorers import Scorer, create_scorer, should_decline

VERDICT_LABELS = {
    "right": "right",
    "wrong_without_tool": "wrong without a tool",
    "wrong_with_tool": "wrong with a tool",
    "guessed": "guessed",
    "no_answer_in_format": "no answer in the format",
    "empty": "empty",
    "declined": "declined",
    "stuck": "stuck",
    "server_failure": "server failure",
}
_KIND_BY_STATUS = {
    "invalid_answer": "no_answer_in_format",
    "malformed": "no_answer_in_format",
    "empty": "empty",
    "declined": "declined",
}


@dataclass(frozen=True)
class Verdict:
    row: Row
    record: Record
    kind: str
    """A key of `VERDICT_LABELS`."""
    score: float | None
    """From 0 to 1, or None after a server failure, which is excluded from the accuracy."""
    guess_score: float = 0
    """The score of an answer with the status `guessed`, whose `score` is 0."""


def judge_record(row: Row, record: Record, scorer: Scorer) -> Verdict:
    if record.status == MODEL_ERROR:
        return Verdict(row, record, "server_failure", None)
    if record.status == "declined" and should_decline(row):
        return Verdict(row, record, "right", 1)
    if record.pending_call and get_expected_calls(row):
        is_correct = is_expected_call(record.pending_call, row)
        return Verdict(row, record, "right" if is_correct else "wrong_with_tool", float(is_correct))
    if record.answer is None:
        return Verdict(row, record, _KIND_BY_STATUS.get(record.status, "stuck"), 0)
    table = ResultTable(**record.table) if record.table else None
    score = _score_answer(record.answer, table, row, scorer)
    if record.status == "guessed":
        return Verdict(row, record, "guessed", 0, score or 0)
    if score is None:
        return Verdict(row, record, "no_answer_in_format", 0)
    incorrect_kind = "wrong_with_tool" if record.tool_calls else "wrong_without_tool"
    return Verdict(row, record, "right" if score == 1 else incorrect_kind, score)


def _score_answer(answer: str, table: ResultTable | None, row: Row, scorer: Scorer) -> float | None:
    """Compare result sets if both `row` and the answer have one. Otherwise apply `scorer` to the answer's text."""
    if row.expected_tables and (table := table or parse_json_table(answer)):
        return float(any(is_correct_table(table, answer, expected) for expected in row.expected_tables))
    expects_only_calls = len(get_expected_calls(row)) == len(row.targets)
    return 0 if expects_only_calls else scorer(answer, row)


def try_out(
    strategy: Strategy,
    rows: Sequence[Row],
    scorer: Scorer | None = None,
    concurrency: int = 1,
    progress: ProgressCallback = lambda counts: None,
) -> list[Verdict]:
    """Run `strategy` and return a verdict for each of `rows`, in order. Nothing is written to disk."""
    with Journal() as journal:
        journal.load_rows(rows)
        run_rows(journal, strategy, concurrency, progress=progress)
        return judge_journal(journal, scorer or create_scorer())


def judge_journal(journal: Journal, scorer: Scorer) -> list[Verdict]:
    return [judge_record(entry.row, entry.record, scorer) for entry in journal.iter_entries() if entry.record]


def scores(verdicts: Sequence[Verdict]) -> list[float | None]:
    """Return the scores of `verdicts`, for `accuracy` and `difference`."""
    return [verdict.score for verdict in verdicts]
