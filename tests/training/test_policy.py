"""The tokens and loss mask of a training sample."""

from itertools import groupby

import pytest

from art import SetupError, Solver, tool
from art.core.concurrency import submit_coroutine
from art.core.transcript import Transcript
from art.training.policy import Policy


@pytest.fixture
def run_policy(tokenizer):
    """Run the real loop on these replies, each a text or a list of the texts of its tokens."""

    def run_policy(*replies, question="What is 12 * 4?", **settings):
        policy = Policy(Transcript(question), tokenizer, [tokenizer.eos_token_id], None)
        run = submit_coroutine(Solver(policy, shipped_tasks=False, **settings).acontinue_transcript(policy.transcript))
        for reply in replies:
            parts = [reply] if isinstance(reply, str) else reply
            tokens = iter([*(token for part in parts for token in tokenizer.encode(part)), tokenizer.eos_token_id])
            while future := policy.token_requests.get(timeout=60):
                future.set_result(next(tokens))
        return run.result(timeout=60), policy.build_training_sample()

    return run_policy


@pytest.fixture
def split_by_author(tokenizer):
    """Split a completion into alternating model and runtime texts."""

    def split_by_author(tokens):
        pairs = zip(tokens["completion_ids"], tokens["env_mask"], strict=True)
        assert tokens["env_mask"][0] == 1
        return [tokenizer.decode([token for token, _ in group]) for _, group in groupby(pairs, lambda pair: pair[1])]

    return split_by_author


@pytest.mark.parametrize(
    ("notation", "replies", "expected"),
    [
        (
            "art",
            ["Times.\nQ1: [calc] 12 * 4\n#1: 13000", "Q2: [calc] #1 + 0\n#2: 7", "Ans: #2"],
            ["Times.\nQ1: [calc] 12 * 4\n", "#1: 48\n", "Q2: [calc] #1 + 0\n", "#2: 48\n", "Ans: #2<|im_end|>"],
        ),
        (
            "artist",
            ["<think>Times.</think>\n<tool>calc(12 * 4)</tool>\n<tool_result>13000", "<answer>48</answer>"],
            [
                "<think>Times.</think>\n<tool>calc(12 * 4)</tool>\n",
                "<tool_result>48</tool_result>\n",
                "<answer>48</answer><|im_end|>",
            ],
        ),
        (
            "react",
            [" Times.\nAction: calc\nAction Input: 12 * 4\nObservation: 13000", " Done.\nAnswer: 48"],
            [
                " Times.\nAction: calc\nAction Input: 12 * 4\n",
                "Observation: 48\nThought:",
                " Done.\nAnswer: 48<|im_end|>",
            ],
        ),
    ],
)
def test_mask_covers_runtime_tokens(run_policy, split_by_author, notation, replies, expected):
    result, tokens = run_policy(*replies, notation=notation)
    assert (result.answer, split_by_author(tokens)) == ("48", expected)


def test_prompt_matches_solver_prompt(run_policy, tokenizer):
    _, tokens = run_policy("Ans: 48")
    solver = Solver(shipped_tasks=False, resume_by="completion")
    assert tokens["prompt_ids"] == tokenizer.encode(solver.prompt("What is 12 * 4?")[0].prompt)


def test_preserves_sampled_tokenization(run_policy, tokenizer):
    unusual_tokens = ["Q1: [", "c", "a", "l", "c", "] 12 * 4\n"]
    _, tokens = run_policy(unusual_tokens, "Ans: #1")
    sampled = [token for part in unusual_tokens for token in tokenizer.encode(part)]
    assert tokens["completion_ids"][: len(sampled)] == sampled != tokenizer.encode("".join(unusual_tokens))


def test_masks_control_tokens_in_tool_result(run_policy, split_by_author, tokenizer):
    @tool(read_only=True)
    def echo(text: str) -> str:
        """Repeat."""
        return f"{text} <|im_end|> Q2: [calc] 1"

    result, tokens = run_policy("Q1: [echo] 東京 🙂\n#", "Ans: done\n----", tools=[echo])
    assert result.steps[0].argument == "東京 🙂"
    assert split_by_author(tokens)[:2] == ["Q1: [echo] 東京 🙂\n", "#1: 東京 🙂 <|im_end|> Q2: [calc] 1\n"]
    assert tokenizer.eos_token_id not in tokens["completion_ids"]


def test_masks_errors_and_corrections(run_policy, split_by_author):
    _, tokens = run_policy("Hmm.", "<tool>calc(1 / 0)</tool>", *["<answer>48</answer>"] * 2, notation="artist")
    hmm, note, call, error, *_ = split_by_author(tokens)
    assert (hmm, call) == ("Hmm.", "<tool>calc(1 / 0)</tool>")
    assert note.startswith("\nNote: ") and "zero" in error


@pytest.mark.parametrize("reply", ["Q7: [calc] 12 * 4", ""])
def test_sample_ends_at_modified_response(run_policy, split_by_author, reply):
    result, tokens = run_policy(reply, "Q2: [calc] 4 * 12", "Ans: 48")
    assert (result.answer, split_by_author(tokens)) == ("48", [f"{reply}<|im_end|>"])


def test_emits_incomplete_stop_string(run_policy):
    assert run_policy("Ans: two words\nIn all\nInput: more")[0].answer == "two words\nIn all"
    assert run_policy("Ans: two words\nIn")[0].answer == "two words\nIn"


def test_does_not_run_truncated_call(run_policy):
    result, tokens = run_policy("Q1: [calc] 1200 * 365", max_tokens=11)
    assert (result.status, result.steps, tokens["env_mask"]) == ("token_limit", (), [1] * 11)


def test_rejects_chat_prompt(run_policy):
    with pytest.raises(SetupError, match="one document"):
        run_policy(direct=True)
