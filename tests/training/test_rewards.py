"""Rewards on worked cases."""

import pytest

from art.core.concurrency import run_sync
from art.core.transcript import Transcript
from art.training import answer_reward, format_reward, tool_reward
from art.training.rollouts import Rollout

CALL = "<tool>calc(12 * 4)</tool>"
BAD = "<tool>calc(12 / 0)</tool>"
RIGHT = "<answer>48</answer>"


@pytest.fixture
def generate_rollout(script_solver):
    def generate_rollout(*replies, question="What is 12 * 4?"):
        return run_sync(Rollout.generate(script_solver(*replies, notation="artist"), Transcript(question), {}))

    return generate_rollout


@pytest.mark.parametrize(
    ("replies", "expected"),
    [
        pytest.param([CALL, RIGHT], (1, 1, 1), id="right"),
        pytest.param([CALL.replace("4", "5"), "<answer>60</answer>"], (0, 1, 1), id="tidy but wrong"),
        pytest.param([RIGHT], (1, 0.75, 0), id="right without a tool"),
        pytest.param([BAD, CALL, RIGHT], (1, 1, 0.5), id="one call of two fails"),
        pytest.param([BAD, RIGHT, RIGHT], (0, 0.5, 0), id="a guess after a failure"),
        pytest.param(["Hmm.", CALL, RIGHT], (1, 0.5, 1), id="right after a reminder"),
        pytest.param([CALL, "48", "48", "48"], (0, 0.25, 1), id="no answer"),
        pytest.param(["48", "48", "48"], (0, 0, 0), id="no program"),
    ],
)
def test_computes_rewards(generate_rollout, replies, expected):
    columns = {
        "prompts": ["What is 12 * 4?"],
        "answer": [48],
        "rollouts": [generate_rollout(*replies)],
        "completions": [""],
    }
    assert tuple(reward(**columns)[0] for reward in (answer_reward(), format_reward, tool_reward)) == expected


def test_answer_reward_uses_scorer_and_all_targets(generate_rollout):
    columns = {
        "prompts": ["Roughly?"] * 2,
        "answer": [["7", "48.5"], ["50"]],
        "rollouts": [generate_rollout(RIGHT)] * 2,
    }
    assert (answer_reward("number:2%")(**columns), answer_reward()(**columns)) == ([1, 0], [0, 0])


def test_answer_reward_accepts_option_letter_or_text(generate_rollout):
    question = "Which is larger?\nOptions:\n(A) one\n(B) two"
    rollouts = [generate_rollout("<answer>two</answer>", question=question)] * 3
    assert answer_reward()(prompts=[question] * 3, answer=["B", "two", "one"], rollouts=rollouts) == [1, 1, 0]
