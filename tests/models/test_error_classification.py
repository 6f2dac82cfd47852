"""Errors whose status code alone would suggest the wrong recovery."""

import pytest
from providers import ScriptedReply

from art import ModelError
from art.models import retry


def build_gemini_reply(finish_reason):
    candidate = {"content": {"role": "model", "parts": [{"text": "Ans"}]}, "finishReason": finish_reason}
    return ScriptedReply(events=[{"candidates": [candidate]}])


@pytest.mark.parametrize("name", ["openrouter", "compatible"])
@pytest.mark.parametrize("message", ["Request blocked: prompt injection patterns detected", "Stopped by a guardrail"])
def test_guardrail_declines_only_one_question(start_provider, name, message):
    _, solver = start_provider(name, [ScriptedReply(status=403, error={"code": 403, "message": message}), "Ans: 1"])
    assert [result.status for result in solver.solve_many(["a", "b"], concurrency=1)] == ["declined", "answered"]


@pytest.mark.parametrize(("name", "status"), [("llamacpp", 503), ("anthropic", 529)])
def test_waits_for_unavailable_server(start_provider, delays, name, status):
    unavailable = ScriptedReply(status=status, error={"message": "Loading model"})
    _, solver = start_provider(name, lambda text: unavailable if sum(delays) < 110 else "\nAns: 1")
    assert solver.solve("q").answer == "1"
    assert max(delays) <= 10


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "0"}])
def test_wait_for_unavailable_server_is_bounded(start_provider, delays, headers):
    _, solver = start_provider("compatible", lambda text: ScriptedReply(status=503, headers=headers))
    with pytest.raises(ModelError, match="503"):
        solver.solve("q")
    assert sum(delays) == pytest.approx(retry.MAX_WAIT_SECONDS)


@pytest.mark.parametrize("is_in_stream", [False, True])
def test_full_shared_cache_is_retried_with_same_prompt(start_provider, delays, is_in_stream):
    error = {"code": 500, "message": "Context size has been exceeded.", "type": "server_error"}
    failure = ScriptedReply(events=[{"error": error}]) if is_in_stream else ScriptedReply(status=500, error=error)
    server, solver = start_provider("llamacpp", [failure] * 4 + ["\nAns: 1"])
    assert solver.solve("q").answer == "1"
    assert len(set(server.prompts)) == 1


def test_sglang_input_length_error_drops_demonstrations(start_provider, write_file):
    message = "Input length (5000 tokens) exceeds the maximum allowed length (4090 tokens). Use a shorter input."
    overflow = ScriptedReply(status=400, error={"message": message})
    library = write_file("library/t.art", "Input: lorem\nAns: 1\n" * 2).parent
    _, solver = start_provider("sglang", lambda text: overflow if "lorem" in text else "\nAns: 1", library=library)
    result = solver.solve("q", task="t")
    assert (result.answer, result.demonstrations) == ("1", ())


@pytest.mark.parametrize(
    ("name", "reply", "expected_request_count"),
    [
        ("ollama", ScriptedReply(events=[{"error": "prediction aborted, token repeat limit reached"}]), 1),
        ("gemini", build_gemini_reply("MISSING_THOUGHT_SIGNATURE"), 1),
        ("gemini", build_gemini_reply("MALFORMED_FUNCTION_CALL"), 3),
        ("ollama", ScriptedReply(events=[{"error": "error parsing tool call"}]), 3),
        ("vllm", ScriptedReply("Ans", finish="abort"), 3),
    ],
)
def test_aborted_generation_has_few_attempts(start_provider, delays, name, reply, expected_request_count):
    server, solver = start_provider(name, lambda text: reply)
    with pytest.raises(ModelError):
        solver.solve("q")
    assert len(server.requests) == expected_request_count


def test_unsupported_language_declines_without_retry(start_provider):
    result = start_provider("gemini", [build_gemini_reply("LANGUAGE")])[1].solve("q")
    assert result.status == "declined"
    assert "language" in result.reason
