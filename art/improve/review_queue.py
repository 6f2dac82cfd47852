"""The queue of runs to correct, and the export of marked runs as labelled rows."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from art.batch.record import format_pending_call
from art.core.model import Embedder
from art.evaluation.few_shot import normalize_question
from art.evaluation.scoring.approval import PAUSE_PREFIX
from art.project import run_log
from art.project.run_log import RunRecord
from art.solver import Solver
from art.tools.executor import NOT_APPROVED

MAX_GROUPED = 500

_MIN_GROUP_SIMILARITY = 0.4
"""The minimum weighted mean of embedding and TF-IDF similarity for two questions in one group."""
_TFIDF_WEIGHT = 0.4
_MARKED_WRONG = "marked wrong"


def iter_project_runs(solver: Solver) -> Iterator[RunRecord]:
    return (run for run in run_log.list_runs() if run_log.is_from_project(run, solver.project))


def describe_status(run: RunRecord) -> str:
    """Return the status for display. A call that the user rejected is not reported as a tool failure."""
    was_rejected = run["status"] == "tool_failed" and NOT_APPROVED in run["reason"]
    return "call refused" if was_rejected else str(run["status"]).replace("_", " ")


def get_review_reason(run: RunRecord) -> str | None:
    """Return why `run` needs review, or None if it does not."""
    feedback = run.get("feedback", {})
    if feedback.get("correct") or feedback.get("settled"):
        return None
    if feedback:
        return _MARKED_WRONG
    if run["status"] not in ("answered", "needs_approval", "cancelled"):
        return describe_status(run)
    return "assumed values" if run.get("assumed") else None


def list_runs_to_review(solver: Solver) -> list[RunRecord]:
    """Runs marked wrong come first. Reviewing a run also removes the earlier runs of the same question."""
    runs = list(iter_project_runs(solver))
    review_times: dict[tuple[str, ...], datetime] = {}
    for run in runs:
        if timestamp := run.get("feedback", {}).get("settled"):
            review_time = datetime.fromisoformat(timestamp)
            review_times[_get_conversation_key(run)] = max(
                review_time, review_times.get(_get_conversation_key(run), review_time)
            )

    def is_unreviewed(run: RunRecord) -> bool:
        update_time = datetime.fromisoformat(run.get("feedback", run)["time"])
        return update_time >= review_times.get(_get_conversation_key(run), update_time)

    return sorted(
        (run for run in runs if get_review_reason(run) and is_unreviewed(run)),
        key=lambda run: get_review_reason(run) != _MARKED_WRONG,
    )


def group_similar_runs(runs: Sequence[RunRecord], embedder: Embedder) -> list[list[RunRecord]]:
    """Assign each of the first MAX_GROUPED `runs` to the first similar group. The largest group comes first."""
    from art.retrieval.embedding_cache import embed_with_cache
    from art.retrieval.tfidf import TfidfIndex

    if not (questions := ["\n".join(list_questions(run)) for run in runs[:MAX_GROUPED]]):
        return []
    vectors = embed_with_cache(embedder, questions)
    tfidf_index = TfidfIndex(questions)
    groups: dict[int, list[RunRecord]] = {}
    for index, question in enumerate(questions):
        scores = (1 - _TFIDF_WEIGHT) * vectors @ vectors[index]
        scores = scores + _TFIDF_WEIGHT * tfidf_index.compute_similarities(question)
        first_index = next((first for first in groups if scores[first] >= _MIN_GROUP_SIMILARITY), index)
        groups.setdefault(first_index, []).append(runs[index])
    return sorted(groups.values(), key=len, reverse=True)


def list_labelled_runs(solver: Solver) -> list[tuple[RunRecord, dict[str, Any]]]:
    """Return each question's latest marked run with a known answer, together with its row for `art eval`."""
    labelled_runs: dict[tuple[str, ...], tuple[RunRecord, dict[str, Any]]] = {}
    marked_runs = (run for run in run_log.load_marked_runs() if run_log.is_from_project(run, solver.project))
    for run in sorted(marked_runs, key=lambda run: run["feedback"]["time"], reverse=True):
        if answer := get_expected_answer(run):
            row = {"id": run["id"], "question": run["question"], "answer": answer}
            options = run_log.get_request_options(run)
            optional_fields = {
                "choices": options.get("choices"),
                "history": options.get("history"),
                "note": run["feedback"]["note"],
            }
            labelled_runs.setdefault(
                _get_conversation_key(run),
                (run, row | {name: value for name, value in optional_fields.items() if value}),
            )
    return list(labelled_runs.values())


def get_expected_answer(run: RunRecord) -> str | None:
    feedback = run.get("feedback", {})
    if feedback.get("answer") or not feedback.get("correct"):
        return feedback.get("answer") or None
    if run["pending"]:
        return PAUSE_PREFIX + format_pending_call(run["pending"])
    return "declined" if run["status"] == "declined" else run["answer"] or None


def list_questions(run: RunRecord) -> list[str]:
    """Return the questions of the earlier turns, followed by the run's question."""
    return [*(turn.input for turn in run_log.get_earlier_turns(run)), run["question"]]


def _get_conversation_key(run: RunRecord) -> tuple[str, ...]:
    return tuple(map(normalize_question, list_questions(run)))
