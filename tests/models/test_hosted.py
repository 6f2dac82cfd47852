"""Hosted models, through Pydantic AI, on loopback servers."""

import json
from dataclasses import replace
from importlib.util import find_spec

import pytest
from providers import EXPLANATION, SERVERS, SIGNATURE, Provider, ScriptedReply
from providers.native_protocols import ENCODED_SIGNATURE

from art import ModelError, SetupError, Solver, tool
from art.core.errors import AccessError

HOSTED = ("openai", "anthropic", "gemini", "openrouter")
CALC_REPLY = ScriptedReply(calls=[("calc", '{"expression": "6*7"}')])
every_hosted = pytest.mark.parametrize("name", HOSTED)


@pytest.fixture
def pay():
    return tool(lambda amount: amount, name="pay", approval=True)


@every_hosted
def test_defaults_to_function_calling(start_provider, name):
    server, solver = start_provider(name, [CALC_REPLY, "42"], notation=None)
    result = solver.solve("What is 6 times 7?")
    assert (result.answer, result.answer_source, server.rejections) == ("42", "tool", [])


@pytest.mark.parametrize(
    ("name", "protocol", "path"),
    [("azure", "openai", "/openai/v1"), ("vertex", "gemini", ""), ("openai-responses", "openai", "/v1")],
)
def test_other_provider_receives_only_named_key(monkeypatch, name, protocol, path):
    for variable in ("AZURE_OPENAI_API_KEY", "GOOGLE_API_KEY", "OPENAI_API_KEY", "KEY"):
        monkeypatch.setenv(variable, "secret-key")
    with Provider(protocol, [CALC_REPLY, "42"]) as server:
        settings = {"base_url": server.url.removesuffix("/v1") + path, "shipped_tasks": False}
        model = f"{name}:{server.protocol.model}"
        assert Solver(model, api_key_env="KEY", **settings).solve("q").answer == "42"
        with pytest.raises(AccessError, match="api_key_env"):
            Solver(model, **settings).solve("q")


def test_reports_unknown_or_uninstalled_provider():
    with pytest.raises(SetupError, match=r"Unknown model 'qwen3:4b'.*ollama"):
        Solver("qwen3:4b").model  # noqa: B018
    if not find_spec("groq"):
        with pytest.raises(SetupError, match=r"\[groq\]"):
            Solver("groq:x").model  # noqa: B018


@pytest.mark.parametrize("name", SERVERS)
def test_sends_headers_and_redacts_their_values(start_provider, monkeypatch, name):
    monkeypatch.setenv("WORKSPACE", "wrkspc_0123456789")
    headers = {"anthropic-workspace-id": "${WORKSPACE}", "X-Team": "sales"}
    server, solver = start_provider(
        name, [ScriptedReply(status=400, error={"message": "no wrkspc_0123456789"})], headers=headers
    )
    with pytest.raises(ModelError, match=r"no \[key\]"):
        solver.solve("q")
    assert (server.headers[0]["anthropic-workspace-id"], server.headers[0]["x-team"]) == ("wrkspc_0123456789", "sales")


@pytest.mark.parametrize("headers", [{"X-Key": "hunter\n2"}, {"X-Key: hunter2": ""}, {"X-Key": "${NOT_SET}"}])
def test_invalid_header_error_omits_value(start_provider, headers):
    with pytest.raises(SetupError) as raised:
        start_provider("compatible", [], headers=headers)[1].solve("q")
    assert "hunter" not in str(raised.value)


def test_custom_headers_variable_is_not_sent_to_other_provider(start_provider, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: hunter2")
    assert start_provider("openai", ["Ans: 1"])[1].solve("q").answer == "1"
    with pytest.raises(SetupError, match="OPENAI_CUSTOM_HEADERS"):
        start_provider("openrouter", [])[1].solve("q")


@every_hosted
def test_does_not_follow_redirect(start_provider, name):
    other_server, _ = start_provider("compatible", [], strict=False)
    with pytest.raises(AccessError, match="307"):
        start_provider(name, [ScriptedReply(status=307, headers={"Location": other_server.url})])[1].solve("q")
    assert not other_server.requests


@pytest.mark.parametrize(
    ("name", "expected_json"),
    [
        ("openai", '"effort": "low"'),
        ("anthropic", '"effort": "low"'),
        ("gemini", '"LOW"'),
        ("openrouter", '"effort": "low"'),
        ("vllm", '"reasoning_effort": "low"'),
    ],
)
def test_translates_effort_for_each_provider(start_provider, name, expected_json):
    server, solver = start_provider(name, ["Ans: 1"], effort="low")
    assert solver.solve("q").answer == "1"
    assert expected_json in json.dumps(server.requests[0])


def test_gemini_extra_body_takes_settings(start_provider):
    server, solver = start_provider(
        "gemini", ["Ans: 1"], extra_body={"google_thinking_config": {"thinking_budget": 99}}
    )
    solver.solve("q")
    assert list(server.requests[0]["generationConfig"]["thinkingConfig"].values()) == [99]
    with pytest.raises(SetupError, match="no setting named 'extra_body_x'"):
        start_provider("gemini", [], extra_body={"extra_body_x": 1})[1].solve("q")


@pytest.mark.parametrize(
    ("name", "scripted_reply", "reason"),
    [
        ("anthropic", ScriptedReply(finish="refusal"), EXPLANATION),
        ("gemini", ScriptedReply(finish="refusal"), "PROHIBITED_CONTENT"),
        ("gemini", ScriptedReply(events=[{"promptFeedback": {"blockReason": "SAFETY"}}]), "SAFETY"),
        ("compatible", ScriptedReply(finish="content_filter: PROHIBITED_CONTENT"), "PROHIBITED_CONTENT"),
    ],
)
def test_refusal_keeps_reason_without_retry(start_provider, name, scripted_reply, reason):
    result = start_provider(name, [scripted_reply])[1].solve("q")
    assert result.status == "declined" and reason in result.reason


@pytest.mark.parametrize("name", ["gemini", "compatible"])
@pytest.mark.parametrize("message", ["API key not valid. Please pass a valid API key.", "Please pass a valid API key"])
def test_invalid_key_with_status_400_stops_batch(start_provider, name, message):
    server, solver = start_provider(name, lambda text: ScriptedReply(status=400, error={"message": message}))
    with pytest.raises(AccessError):
        list(solver.solve_many(["a", "b", "c"], concurrency=1))
    assert len(server.requests) == 1


@pytest.mark.parametrize(("name", "status"), [("compatible", 413), ("openai", 429)])
def test_omits_max_tokens_above_rate_limit(start_provider, name, status):
    message = "Request too large for m on tokens per minute (TPM): Limit 6000, Requested 8500"
    rate_limit_reply = ScriptedReply(status=status, error={"message": message, "code": "rate_limit_exceeded"})
    server, solver = start_provider(name, [rate_limit_reply, "Ans: 1", rate_limit_reply])
    assert solver.solve("q").answer == "1"
    assert ["8192" in str(body) for body in server.requests] == [True, False]
    with pytest.raises(ModelError, match="rate limit"):
        solver.solve("q")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_drops_stale_thinking_signature(start_provider, write_file):
    def generate_reply(text):
        if "6*7" not in str(body := server.requests[-1]):
            return CALC_REPLY
        if "lorem" in text:
            return ScriptedReply(status=400, error={"message": "prompt is too long"})
        stale = {"type": "invalid_request_error", "message": "The block is bound to a different conversation."}
        return "42" if "drop_block" in str(body) else ScriptedReply(status=400, error=stale)

    library = write_file("library/t.art", "Input: lorem\nAns: 1\n" * 2).parent
    server, solver = start_provider("anthropic", generate_reply, notation=None, library=library)
    assert solver.solve("q", task="t").answer == "42"


def test_artist_prompt_omits_think_tags_for_hosted_model(start_provider):
    prompt_texts = [
        start_provider(name, [], notation="artist")[1].prompt("q")[0].text for name in ("anthropic", "vllm")
    ]
    assert ["<think>" in text for text in prompt_texts] == [False, True]


@pytest.mark.parametrize(
    ("name", "reply_data", "call_data"),
    [
        ("anthropic", {"blocks": [{"type": "thinking", "thinking": "hm", "signature": SIGNATURE}]}, {}),
        ("openrouter", {"reasoning_details": [{"type": "reasoning.text", "text": "hm", "signature": SIGNATURE}]}, {}),
        ("gemini", {}, {"extra_content": {"google": {"thought_signature": ENCODED_SIGNATURE}}}),
    ],
)
def test_resumes_version_1_signed_thinking(start_provider, pay, name, reply_data, call_data):
    server, solver = start_provider(
        name, [ScriptedReply(calls=[("pay", '{"amount": 5}')]), "paid"], notation="native", tools=[pay]
    )
    paused = solver.solve("q").paused
    opaque = paused["transcript"]["segments"][0]["opaque"]
    paused["version"] = 1
    opaque["reply"] = reply_data
    opaque["call"]["opaque"] = call_data
    assert (solver.resume(paused, approved=True).answer, server.rejections) == ("paid", [])


def test_resumes_in_original_notation(start_provider, pay):
    server, solver = start_provider("openai", ["Q1: [calc] 6*7", "Q2: [pay] #1", "Ans: #2"], tools=[pay])
    paused = solver.solve("q")
    default_solver = Solver(solver.settings.model, shipped_tasks=False, tools=[pay])
    assert (default_solver.resume(paused, approved=True).answer, server.rejections) == ("42", [])


@pytest.mark.parametrize("name", ["openai", "anthropic", "openrouter"])
def test_does_not_run_invalid_json_arguments(start_provider, name):
    invalid_reply = replace(CALC_REPLY, calls=[("calc", '{"expression": "1200*3')])
    assert start_provider(name, lambda text: invalid_reply, notation=None)[1].solve("q").steps == ()
