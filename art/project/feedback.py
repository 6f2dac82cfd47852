"""Feedback on runs: whether the answer is correct, and whether the run has been reviewed."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from art.core.errors import SetupError
from art.core.normalization import is_same_answer
from art.project import run_log
from art.project.run_log import RunRecord


def mark_run(
    run: RunRecord, correct: bool, answer: str | None = None, note: str | None = None, user: str | None = None
) -> dict[str, Any]:
    """Store feedback on `run`, replacing any earlier feedback. `answer` is the correct answer."""
    answer = (answer or "").strip() or None
    if correct and answer and not is_same_answer(answer, run["answer"] or ""):
        raise SetupError("The run gave another answer than this one, so mark it as wrong.")
    feedback: dict[str, Any] = {
        "correct": correct,
        "answer": answer,
        "note": (note or "").strip() or None,
        "time": _format_current_time(),
        **({"user": user} if user else {}),
    }
    if correction := run.get("feedback", {}).get("correction"):
        feedback["correction"] = correction
    run_log.save_marked_run(run | {"feedback": feedback})
    return feedback


def mark_reviewed(
    run: RunRecord, answer: str | None = None, correction: Mapping[str, str | None] | None = None
) -> None:
    """Remove `run` from the review queue.

    `correction` has the `task` that its correction was saved in, and the `user` who saved it. Its `answer`
    is stored unless the feedback has one already.
    """
    feedback = run.get("feedback") or {"correct": None, "answer": None, "note": None, "time": _format_current_time()}
    if answer and not feedback["answer"]:
        feedback = feedback | {"correct": is_same_answer(answer, run["answer"] or ""), "answer": answer}
    if correction:
        feedback = feedback | {"correction": correction}
    run_log.save_marked_run(run | {"feedback": feedback | {"settled": _format_current_time()}})


def _format_current_time() -> str:
    return datetime.now(UTC).isoformat(timespec="microseconds")
