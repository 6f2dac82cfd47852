"""Error responses, retries, concurrency limits and malformed streams."""

import asyncio
import threading
import time

import pytest
from providers import ScriptedReply
from sdk_types import matches_type

from art import ModelError, SetupError, Solver
from art.core.errors import AccessError
from art.models import retry


@pytest.mark.parametrize(
    ("headers", "error", "seconds"),
    [
        ({"Retry-After": "2"}, None, 2),
        ({"Retry-After": "2", "retry-after-ms": "1500"}, None, 1.5),
        ({"Retry-After": "Wed, 21 Oct 2015 07:28:00 GMT"}, None, 0),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "1m6s"}, None, 66),
        ({}, {"message": "You exceeded your current quota", "details": [{"retryDelay": "17s"}]}, 17),
    ],
)
def test_uses_server_retry_delay(start_provider, delays, headers, error, seconds):
    _, solver = start_provider("gemini", [ScriptedReply(status=429, headers=headers, error=error), "Ans: 1"])
    assert (solver.solve("q").answer, delays) == ("1", [seconds])


@pytest.mark.parametrize(
    "scripted_reply",
    [
        ScriptedReply(status=429, headers={"Retry-After": "3600"}),
        ScriptedReply(status=500, headers={"x-should-retry": "false"}),
        ScriptedReply(status=429, error={"details": [{"quotaId": "RequestsPerDayPerProject"}, {"retryDelay": "17s"}]}),
        ScriptedReply(status=429, error={"details": {"error_code": "enforced_spend_limit_reached"}}),
    ],
)
def test_does_not_retry_if_delay_is_futile(start_provider, delays, scripted_reply):
    with pytest.raises(ModelError):
        start_provider("gemini", [scripted_reply])[1].solve("q")
    assert delays == []


def test_retry_delays_are_bounded(start_provider, delays):
    server, solver = start_provider(
        "compatible", lambda text: ScriptedReply(status=502, headers={"Retry-After": "nan"})
    )
    with pytest.raises(ModelError, match="502"):
        solver.solve("q")
    assert len(server.requests) == retry.MAX_ATTEMPTS
    assert sum(delays) < retry.MAX_WAIT_SECONDS


def test_rate_limit_backoff_exceeds_one_minute(start_provider, delays):
    with pytest.raises(ModelError, match="attempt 10"):
        start_provider("nim", lambda text: ScriptedReply(status=429))[1].solve("q")
    assert 60 < sum(delays) < retry.MAX_WAIT_SECONDS


def test_stream_rate_limit_reduces_concurrency(start_provider, delays):
    rate_limit_reply = ScriptedReply(
        events=[{"type": "error", "error": {"type": "rate_limit_error", "message": "slow down"}}]
    )
    _, solver = start_provider("anthropic", [rate_limit_reply, "Ans: 1"])
    assert (solver.solve("q").answer, solver.model._limiter.limit) == ("1", 2)


@pytest.mark.parametrize(
    ("scripted_reply", "status"),
    [
        (ScriptedReply(status=400, error={"message": "Invalid input: 3 miles per day"}), "model_error"),
        (ScriptedReply(status=400, error={"message": "It was filtered", "code": "content_filter"}), "declined"),
        (
            ScriptedReply(status=403, error={"message": "It was flagged", "metadata": {"flagged_input": "q"}}),
            "declined",
        ),
    ],
)
def test_request_error_does_not_stop_batch(start_provider, scripted_reply, status):
    _, solver = start_provider("openrouter", [scripted_reply, "Ans: 1"])
    assert [result.status for result in solver.solve_many(["a", "b"], concurrency=1)] == [status, "answered"]


@pytest.mark.parametrize(
    ("name", "scripted_reply", "expected_message"),
    [
        ("compatible", ScriptedReply(status=401), "requires an API key: set 'api_key_env'"),
        (
            "openai",
            ScriptedReply(status=401, error={"message": "Wrong key: secr***-key"}),
            "rejected the API key .401.: check it",
        ),
        ("openai", ScriptedReply(status=403, error={"message": "Region not supported"}), "Region not supported"),
        ("compatible", ScriptedReply(status=404), "ends in /v1"),
        ("compatible", ScriptedReply(status=429, headers={"Retry-After": "3600"}), "a delay of 3,600 s"),
    ],
)
def test_access_error_names_its_cause(start_provider, name, scripted_reply, expected_message):
    with pytest.raises(AccessError, match=expected_message):
        start_provider(name, [scripted_reply])[1].solve("q")


def test_redaction_does_not_affect_classification(start_provider, monkeypatch):
    monkeypatch.setenv("KEY", "token")
    refusal = ScriptedReply(status=400, error={"message": "Unsupported parameter: 'max_tokens'"})
    assert start_provider("compatible", [refusal, "Ans: 1"], api_key_env="KEY")[1].solve("q").answer == "1"


@pytest.mark.parametrize("name", ["openai", "anthropic"])
def test_rejects_sdk_base_url_variable(start_provider, monkeypatch, name):
    gateway, _ = start_provider("compatible", [])
    monkeypatch.setenv(variable := f"{name.upper()}_BASE_URL", gateway.url)
    default_server, solver = start_provider(name, ["Ans: 1"])
    with pytest.raises(SetupError, match=variable):
        solver.solve("q")
    assert default_server.requests == gateway.requests == []
    assert Solver(f"{name}:test", base_url=default_server.url, shipped_tasks=False).solve("q").answer == "Ans: 1"


def test_concurrency_adapts_to_server_capacity(start_provider):
    semaphore = threading.Semaphore(4)

    def generate_reply(text):
        if not semaphore.acquire(blocking=False):
            return ScriptedReply(status=429, headers={"retry-after-ms": "1"})
        time.sleep(0.03)
        semaphore.release()
        return "Ans: 1"

    server, solver = start_provider("compatible", generate_reply, strict=False)
    assert [result.answer for result in solver.solve_many(["q"] * 120, concurrency=32)] == ["1"] * 120
    assert len(server.requests) < 240


def test_cancelled_runs_release_limiter(start_provider):
    server, solver = start_provider(
        "compatible", [ScriptedReply(status=429), "Ans: 1", ScriptedReply("Ans: 1", fault="stall"), "Ans: 2"]
    )
    solver.solve("q")
    solver.model._limiter.limit = 1

    async def cancel_runs():
        runs = [asyncio.create_task(solver.asolve("q")) for _ in range(3)]
        while len(server.requests) < 3 or len(solver.model._limiter._waiters) < 2:
            await asyncio.sleep(0.01)
        for run in reversed(runs):
            run.cancel()
        await asyncio.wait(runs)

    asyncio.run(cancel_runs())
    assert solver.solve("q").answer == "2"


@pytest.mark.parametrize(
    "event",
    [None, "text", {"choices": "x"}, {"choices": [None]}, {"choices": [{"delta": {"content": [1]}}]}, {"usage": 3}],
)
def test_reports_unexpected_event_schema(start_provider, delays, event):
    _, solver = start_provider("compatible", lambda text: ScriptedReply(events=[event]))
    with pytest.raises(ModelError, match="unexpected schema"):
        solver.solve("q")


def test_joins_surrogate_pair_across_events(start_provider):
    choices = [{"delta": {"content": text}} for text in ("Ans: \ud83d", "\ude42")] + [{"finish_reason": "stop"}]
    assert (
        start_provider("compatible", [ScriptedReply(events=[{"choices": [choice]} for choice in choices])])[1]
        .solve("q")
        .answer
        == "🙂"
    )


def test_closes_endless_stream_at_call(start_provider):
    endless = ScriptedReply("Q1: [calc] 6*7\n#1: 40" + "\nand on" * 20, fault="stall")
    _, solver = start_provider("anthropic", [endless, "Ans: #1"])
    usage = (result := solver.solve("q")).usage
    assert (result.answer, usage.estimated, usage.cached_tokens) == ("42", True, 14)


def test_sends_stop_strings_only_without_thinking(start_provider):
    def sends_stop_strings(**settings):
        server, solver = start_provider("compatible", ["\nAns: 1"], notation="react", **settings)
        solver.solve("q")
        return "stop" in server.requests[0]

    assert [sends_stop_strings(), sends_stop_strings(thinking=True), sends_stop_strings(thinking=False)] == [
        False,
        False,
        True,
    ]
    assert not sends_stop_strings(thinking=False, omit_parameters=["stop"])
    assert [sends_stop_strings(resume_by="prefill"), sends_stop_strings(resume_by="prefill", thinking=True)] == [
        True,
        False,
    ]


def test_keeps_parameter_after_unrelated_rejection(start_provider):
    rejection = ScriptedReply(status=400, error={"message": "Bad request: seed stream_options"})
    server, solver = start_provider("compatible", [rejection, rejection, rejection, "Ans: 1"])
    with pytest.raises(ModelError, match="Bad request"):
        solver.solve("q", seed=1)
    solver.solve("q", seed=1)
    assert server.requests[-1]["seed"] == 1


def test_reduces_max_tokens_on_context_overflow(start_provider):
    message = (
        "This model's maximum context length is 4096 tokens. You requested 300 in the messages, 8192 in the completion"
    )
    server, solver = start_provider(
        "vllm", [ScriptedReply(status=400, error={"message": message}), "Ans: 1234"], resume_by="completion"
    )
    assert solver.solve("q").answer == "1234"
    assert 3000 < server.requests[1]["max_tokens"] < 4096 - len(server.prompts[1].split())
    server, solver = start_provider("vllm", [ScriptedReply(status=400, error={"message": message}), "Ans: 1234"])
    assert solver.solve("q").answer == "1234"
    assert not {"max_tokens", "max_completion_tokens"} & server.requests[1].keys()


@pytest.mark.parametrize(("name", "error_type"), [("anthropic", AccessError), ("openai", SetupError)])
def test_unsupported_resume_mode_names_setting(start_provider, name, error_type):
    with pytest.raises(error_type, match="resume_by"):
        start_provider(name, [], resume_by="prefill", notation="react")[1].solve("q")


def test_thinking_resumes_by_turns_without_grammar(start_provider):
    server, solver = start_provider("vllm", [ScriptedReply("Ans: 1", "hm")], thinking=True)
    assert solver.solve("q").thinking == ("hm",)
    assert server.requests[0].keys() & {"messages", "structured_outputs"} == {"messages"}


def test_merges_extra_body_into_request(start_provider):
    server, solver = start_provider(
        "ollama", ["Ans: 1"], extra_body={"think": False, "options": {"top_k": 5}}, context=2048
    )
    solver.solve("q")
    [body] = server.requests
    assert (body["think"], body["options"]["top_k"], body["options"]["num_ctx"]) == (False, 5, 2048)


def test_api_key_env_error_omits_key():
    with pytest.raises(SetupError, match="not the key") as raised:
        Solver("vllm:x", api_key_env="sk-secret").model  # noqa: B018
    assert "sk-secret" not in str(raised.value)


def test_sdk_type_check_rejects_invalid_requests():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Chat

    body = {"model": "m", "stream": True, "messages": [{"role": "user", "content": "q"}]}
    invalid_bodies = [
        body | {"n_predict": 1},
        body | {"seed": "1"},
        body | {"messages": [{"role": "tool", "content": "q"}]},
    ]
    assert [matches_type(candidate, Chat) for candidate in (body, *invalid_bodies)] == [True, False, False, False]
