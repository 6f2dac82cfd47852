"""ARTIST's rewards, each from 0 to 1, as TRL reward functions. They score the `rollouts` of `rollout_function`."""

from collections.abc import Callable, Sequence
from typing import Any

from art.batch.rows import Row
from art.core.serialization import text_of
from art.evaluation.scoring.scorers import create_scorer
from art.training.rollouts import Rollout


def answer_reward(scorer: str = "auto", percent_as_fraction: bool = False) -> Callable[..., list[float]]:
    """Create a reward that scores answers as `art eval` does. The `answer` column has a target or a list of targets."""
    score_answer = create_scorer(scorer, percent_as_fraction)

    @_set_metric_name("answer_reward")
    def score_answers(prompts: list[str], answer: list[Any], rollouts: list[Rollout], **_: Any) -> list[float]:
        rewards = []
        for prompt, targets, rollout in zip(prompts, answer, rollouts, strict=True):
            row = Row(prompt, tuple(map(text_of, targets if isinstance(targets, list) else [targets])))
            prediction = rollout.record.answer
            rewards.append(0.0 if prediction is None else score_answer(prediction, row) or 0.0)
        return rewards

    return score_answers


def format_reward(rollouts: Sequence[Rollout], **_: Any) -> list[float]:
    """The sum of 0.25 for a tool call, 0.25 for an answer, and 0.5 for a well-formed program."""
    rewards = []
    for rollout in rollouts:
        call_reward = 0.25 if rollout.record.tool_calls else 0.0
        completion_reward = 0.25 if rollout.has_answer else 0.0
        well_formed_reward = 0.5 if rollout.is_well_formed else 0.0
        rewards.append(call_reward + completion_reward + well_formed_reward)
    return rewards


def tool_reward(rollouts: Sequence[Rollout], **_: Any) -> list[float]:
    """The fraction of tool calls that succeeded, or 0 if there was no call."""
    records = [rollout.record for rollout in rollouts]
    return [1 - record.tool_failures / record.tool_calls if record.tool_calls else 0.0 for record in records]


def _set_metric_name[F: Callable[..., Any]](name: str) -> Callable[[F], F]:
    """TRL logs a reward function under its `__name__`, and checkpoints store that log."""

    def rename_function(function: F) -> F:
        function.__name__ = name
        return function

    return rename_function


@_set_metric_name("well_formed")
def score_well_formedness(rollouts: Sequence[Rollout], **_: Any) -> list[float]:
    """A metric, which the trainer logs as a reward with weight 0."""
    return [float(rollout.is_well_formed) for rollout in rollouts]


@_set_metric_name("tool_calls")
def count_tool_calls(rollouts: Sequence[Rollout], **_: Any) -> list[float]:
    """A metric, which the trainer logs as a reward with weight 0."""
    return [float(rollout.record.tool_calls) for rollout in rollouts]
