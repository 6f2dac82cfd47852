"""Selection from fixed scores, without an embedder."""

from dataclasses import dataclass

from art.library.task import Demonstration, Task
from art.retrieval.config import RetrievalConfig
from art.retrieval.selection import (
    RetrievalQuery,
    ScoredDemonstration,
    ScoredTask,
    SelectionLimits,
    SelectionReason,
    select_by_score,
)


@dataclass
class FixedScores:
    ranked_tasks: list[ScoredTask]

    def list_eligible(self, task, max_count):
        return task.demonstrations[:max_count]

    def rank_tasks(self, excluded_task=None):
        return self.ranked_tasks

    def match_description(self, tasks):
        return None


def select_tasks(score_by_name, **thresholds):
    demonstration = Demonstration("question", (), "answer")
    scored_tasks = [
        ScoredTask(Task(name, "", (demonstration,)), score, [ScoredDemonstration(demonstration, score)])
        for name, score in score_by_name.items()
    ]
    limits = SelectionLimits(demonstrations=4, related_tasks=2, related_demonstrations=1)
    config = RetrievalConfig(**thresholds)
    selected = select_by_score(RetrievalQuery("question"), FixedScores(scored_tasks), limits, config, None)
    return [(item.task.name, item.reason, item.is_near) for item in selected]


def test_related_tasks_precede_nearest_task():
    assert select_tasks({"best": 0.85, "close": 0.75, "distant": 0.4}) == [
        ("close", SelectionReason.RELATED_TASK, False),
        ("best", SelectionReason.NEAREST_TASK, True),
    ]


def test_thresholds_come_from_config():
    assert select_tasks({"best": 0.2}) == []
    assert select_tasks({"best": 0.2}, min_user_task_score=0.1, near_score=0.2) == [
        ("best", SelectionReason.NEAREST_TASK, True)
    ]
