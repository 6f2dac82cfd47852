"""Recovery when a server rejects the value of `max_tokens`, and the thinking budget that depends on it."""

import pytest
from providers import ScriptedReply

from art import Solver

SGLANG_MESSAGE = "max_completion_tokens is too large: 8192.This model supports at most 4096 completion tokens."
VLLM_MESSAGE = "max_tokens=8192 cannot be greater than max_model_len=4096. Please request fewer output tokens."


def get_max_tokens(body):
    return body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens")


def reject_max_tokens(server, is_valid, message):
    def generate_reply(text):
        max_tokens = get_max_tokens(server.requests[-1])
        if max_tokens and not is_valid(max_tokens):
            return ScriptedReply(status=400, error={"message": message})
        return "Ans: 1234"

    server.reply = generate_reply


@pytest.mark.parametrize(("name", "message"), [("sglang", SGLANG_MESSAGE), ("vllm", VLLM_MESSAGE)])
@pytest.mark.parametrize("resume_by", ["prefill", "turns", "completion"])
@pytest.mark.parametrize("context", [None, 4096])
def test_recovers_from_max_tokens_above_context(start_provider, name, message, resume_by, context):
    server, solver = start_provider(name, [], resume_by=resume_by, context=context)
    reject_max_tokens(server, lambda max_tokens: max_tokens <= 4096, message)
    assert [solver.solve("q").answer for _ in range(2)] == ["1234"] * 2
    _, second, third = map(get_max_tokens, server.requests)
    assert second == third
    assert 3000 < second < 4096 if resume_by == "completion" else second is None


def test_sends_smaller_max_tokens_after_rejection(start_provider):
    server, solver = start_provider("vllm", [])
    reject_max_tokens(server, lambda max_tokens: max_tokens <= 4096, VLLM_MESSAGE)
    solver.solve("q")
    Solver(solver.model, shipped_tasks=False, max_tokens=100).solve("q")
    assert list(map(get_max_tokens, server.requests)) == [8192, None, 100]


@pytest.mark.parametrize(
    ("name", "minimum", "message"),
    [
        ("openai", 16, "Invalid 'max_output_tokens': integer below minimum value. Expected a value >= 16."),
        ("compatible", 16, "max_tokens must be at least 16"),
        ("anthropic", 1025, "`max_tokens` must be greater than `thinking.budget_tokens`."),
    ],
)
def test_raises_small_max_tokens_for_one_request(start_provider, name, minimum, message):
    server, solver = start_provider(name, [])
    reject_max_tokens(server, lambda max_tokens: max_tokens >= minimum, message)
    assert Solver(solver.model, shipped_tasks=False, notation="art", max_tokens=9).solve("q").answer == "1234"
    solver.solve("q")
    assert list(map(get_max_tokens, server.requests)) == [9, 1025, 8192]


def test_replaces_unsupported_max_tokens_parameter(start_provider):
    rejection = ScriptedReply(status=400, error={"message": "Unsupported parameter: 'max_tokens'"})
    server, solver = start_provider("compatible", [rejection, "Ans: 1", "Ans: 2"])
    assert [solver.solve("q").answer for _ in range(2)] == ["1", "2"]
    assert [body.get("max_completion_tokens") for body in server.requests] == [None, 8192, 8192]


@pytest.mark.parametrize(("max_tokens", "expected_budget"), [(8192, 4096), (10_002, 5906), (32_000, 10_000)])
def test_thinking_budget_is_constant_within_run(start_provider, max_tokens, expected_budget):
    replies = [ScriptedReply(calls=[("calc", f'{{"expression": "6*{factor}"}}')]) for factor in (7, 8)]
    server, solver = start_provider(
        "anthropic", [*replies, "48"], model="claude-haiku-4-5", notation="native", thinking=True, max_tokens=max_tokens
    )
    assert solver.solve("q").answer == "48"
    assert len({body["max_tokens"] for body in server.requests}) == 3
    assert [body["thinking"]["budget_tokens"] for body in server.requests] == [expected_budget] * 3
