"""Selects and orders demonstrations by their scores. These functions use no embedder, index or file."""

from collections.abc import Collection, Hashable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate
from typing import Any, NamedTuple, Protocol

from art.library.task import Demonstration, Task
from art.retrieval.config import RetrievalConfig


class SelectionReason(StrEnum):
    """The values are displayed, and stored in run logs."""

    NAMED_TASK = "its task was named"
    NEAREST_TASK = "the nearest task"
    RELATED_TASK = "a related task"
    USES_USER_TOOLS = "it shows how to use your tools"
    SIMILAR_DESCRIPTION = "its description is like the instruction"
    DEFAULT = "it shows how to use your data and tools"
    CUSTOM_RETRIEVER = "your retriever chose it"
    REUSED = "its program was reused"


@dataclass(frozen=True)
class RetrievalQuery:
    question: str
    description: str = ""
    """The instruction that came with the question."""
    has_cluster_filter: bool = False
    """Whether the caller restricted the tasks to one cluster. Its best task is then selected at any score."""
    previous_question: str = ""
    user_tools: Collection[str] = ()
    """The names of the user's tools, and of the tools that read the user's data."""
    allows_fictional_tools: bool = False
    """Whether the notation can show calls to tools that do not exist."""
    has_hint: bool = False
    """Whether a data source has a hint for the question."""


@dataclass(frozen=True)
class SelectionLimits:
    demonstrations: int
    """The maximum number from the nearest or named task."""
    related_tasks: int
    related_demonstrations: int
    """The maximum number from each related task."""
    limit_by_length: bool = True
    """Whether `RetrievalConfig.max_characters` and `max_query_count` apply."""


@dataclass(frozen=True)
class SelectedDemonstration:
    task: Task
    demonstration: Demonstration
    score: float | None
    """The similarity of its input to the question, or None if it was selected without scoring."""
    reason: SelectionReason
    is_stable: bool = False
    """Whether every question of this task gets it, so that it is part of a cacheable prefix."""
    is_near: bool = False
    """Whether it is the user's and reaches `RetrievalConfig.near_score`."""

    def to_dict(self) -> dict[str, Any]:
        return {
            "task": self.task.name,
            "line": self.demonstration.line,
            "input": self.demonstration.input,
            "score": None if self.score is None else round(self.score, 3),
            "reason": self.reason.value,
        }


class ScoredDemonstration(NamedTuple):
    demonstration: Demonstration
    score: float


@dataclass(frozen=True)
class ScoredTask:
    task: Task
    score: float
    demonstrations: Sequence[ScoredDemonstration]
    """The eligible demonstrations, best first. In a very large library, only those that the vector search found."""


class Scores(Protocol):
    """The scores for one question. They are methods so that an implementation can compute them on demand."""

    def list_eligible(self, task: Task, max_count: int) -> Sequence[Demonstration]:
        """Return up to `max_count` demonstrations of `task` that may be shown, in file order."""

    def rank_tasks(self, excluded_task: Task | None = None) -> Sequence[ScoredTask]:
        """Return the tasks that have an eligible demonstration, best first."""

    def score_task(self, task: Task, tfidf_weight: float) -> ScoredTask: ...

    def get_best_tool_score(self) -> float:
        """Return the best score among the user's tools that read no data source, or 0."""

    def match_description(self, tasks: Collection[Task]) -> tuple[Task, float] | None:
        """Return the task whose description is most similar to the instruction, and its score."""

    def is_table_query(self, demonstration: Demonstration) -> bool: ...

    def get_duplicate_key(self, task: Task, demonstration: Demonstration) -> Hashable:
        """Return a key that is equal for demonstrations that differ only in their values."""


def select_by_score(
    query: RetrievalQuery, scores: Scores, limits: SelectionLimits, config: RetrievalConfig, named_task: Task | None
) -> list[SelectedDemonstration]:
    """Return demonstrations in prompt order: those of related tasks, then those of the nearest or named task."""
    named_demonstrations = scores.list_eligible(named_task, limits.demonstrations + 1) if named_task else ()
    if named_task and 2 <= len(named_demonstrations) <= limits.demonstrations:
        return [
            SelectedDemonstration(named_task, demonstration, None, SelectionReason.NAMED_TASK, is_stable=True)
            for demonstration in named_demonstrations
        ]
    if not limits.demonstrations:
        return []
    if named_task and named_demonstrations:
        primary = scores.score_task(named_task, config.tfidf_weight)
        reason = SelectionReason.NAMED_TASK
        ranked_tasks = scores.rank_tasks(excluded_task=named_task) if len(named_demonstrations) == 1 else ()
    else:
        ranked_tasks = scores.rank_tasks()
        if not (primary_with_reason := _select_primary_task(query, ranked_tasks, scores, config)):
            return []
        primary, reason = primary_with_reason
    related_tasks = [
        scored
        for scored in ranked_tasks
        if scored is not primary and not scored.task.shipped and _reaches_min_score(scored, config)
        if named_task or scored.score >= config.min_related_score_ratio * primary.score
    ]
    selected = [
        _build_selection(scored.task, demonstration, score, SelectionReason.RELATED_TASK, config)
        for scored in reversed(related_tasks[: limits.related_tasks])
        for demonstration, score in reversed(scored.demonstrations[: limits.related_demonstrations])
    ]
    return selected + _select_from_primary_task(primary, reason, scores, limits, config)


def _select_primary_task(
    query: RetrievalQuery, ranked_tasks: Sequence[ScoredTask], scores: Scores, config: RetrievalConfig
) -> tuple[ScoredTask, SelectionReason] | None:
    if not ranked_tasks:
        return None
    min_shipped_score = 0.0
    if query.user_tools:
        min_shipped_score = max(config.min_shipped_task_score_with_user_tools, scores.get_best_tool_score())
    for scored in ranked_tasks:
        is_outranked_by_tools = scored.task.shipped and scored.score < min_shipped_score
        if query.has_cluster_filter or (_reaches_min_score(scored, config) and not is_outranked_by_tools):
            return scored, SelectionReason.NEAREST_TASK
    for scored in ranked_tasks:
        tool_sets = (demonstration.tool_names for demonstration, _ in scored.demonstrations)
        if not scored.task.shipped and any(not names.isdisjoint(query.user_tools) for names in tool_sets):
            return scored, SelectionReason.USES_USER_TOOLS
    scored_by_task = {scored.task: scored for scored in ranked_tasks}
    if description_match := scores.match_description(scored_by_task):
        task, score = description_match
        if score >= config.min_description_score:
            return scored_by_task[task], SelectionReason.SIMILAR_DESCRIPTION
    return None


def _reaches_min_score(scored: ScoredTask, config: RetrievalConfig) -> bool:
    return scored.score >= (config.min_shipped_task_score if scored.task.shipped else config.min_user_task_score)


def _select_from_primary_task(
    primary: ScoredTask, reason: SelectionReason, scores: Scores, limits: SelectionLimits, config: RetrievalConfig
) -> list[SelectedDemonstration]:
    eligible = scores.list_eligible(primary.task, limits.demonstrations + 1)
    if len(eligible) > limits.demonstrations:
        return [
            _build_selection(primary.task, demonstration, score, reason, config)
            for demonstration, score in reversed(_pick_from_large_task(primary, scores, limits, config))
        ]
    # A whole task is shown in file order, so that its questions share a prompt prefix.
    score_by_demonstration = dict(primary.demonstrations)
    return [
        _build_selection(
            primary.task, demonstration, score_by_demonstration.get(demonstration), reason, config, is_stable=True
        )
        for demonstration in eligible
    ]


def _pick_from_large_task(
    scored: ScoredTask, scores: Scores, limits: SelectionLimits, config: RetrievalConfig
) -> Sequence[ScoredDemonstration]:
    """Return the best demonstrations, best first, without those that differ from a better one only in their values."""
    max_count = limits.demonstrations
    is_table_task = scores.is_table_query(scored.demonstrations[0].demonstration)
    if is_table_task:
        scored = scores.score_task(scored.task, config.query_tfidf_weight)
    if not limits.limit_by_length:
        return scored.demonstrations[:max_count]
    best_by_key: dict[Hashable, ScoredDemonstration] = {}
    for candidate in scored.demonstrations:
        best_by_key.setdefault(scores.get_duplicate_key(scored.task, candidate.demonstration), candidate)
    candidates = list(best_by_key.values())[: config.max_query_count if is_table_task else max_count]
    is_near = candidates[0].score >= config.near_score
    max_characters = config.max_characters_if_near if is_near else config.max_characters
    total_lengths = accumulate(len(candidate.demonstration.text) for candidate in candidates)
    count_within_limit = sum(length <= max_characters for length in total_lengths)
    return candidates[: min(max_count, max(config.min_demonstration_count, count_within_limit))]


def _build_selection(
    task: Task,
    demonstration: Demonstration,
    score: float | None,
    reason: SelectionReason,
    config: RetrievalConfig,
    is_stable: bool = False,
) -> SelectedDemonstration:
    is_near = not task.shipped and score is not None and score >= config.near_score
    return SelectedDemonstration(task, demonstration, score, reason, is_stable=is_stable, is_near=is_near)
