"""Capability detection and streaming variants of self-hosted servers."""

import time

import pytest
from providers import Provider, ScriptedReply

from art import Solver
from art.core.concurrency import run_sync

CALC_CALL = ("calc", '{"expression": "6*7"}')


@pytest.mark.parametrize(
    ("capabilities", "settings", "expected"),
    [
        (["tools"], {}, ("assistant", None)),
        (["tools"], {"thinking": True}, ("tool", None)),
        (["tools", "thinking"], {}, ("tool", True)),
        (["tools", "thinking"], {"effort": "max"}, ("tool", "max")),
        (["tools", "thinking"], {"thinking": False}, ("assistant", False)),
        (["thinking"], {}, ("user", True)),
        (["completion"], {"notation": "native"}, ("assistant", None)),
    ],
)
def test_ollama_capabilities_select_defaults(start_provider, capabilities, settings, expected):
    server, solver = start_provider(
        "ollama", [ScriptedReply(calls=[CALC_CALL]), "Ans: 42"], **{"notation": None} | settings
    )
    server.protocol.capabilities = capabilities
    assert solver.solve("q").steps[0].result == "42"
    first, second = server.requests
    assert (second["messages"][-1]["role"], first.get("think")) == expected
    assert first["options"].get("temperature") == (0 if expected[0] == "assistant" else None)


@pytest.mark.parametrize(
    ("default", "configured", "expected_context"), [(4096, None, 8192), (32768, None, 32768), (32768, 2048, 2048)]
)
def test_ollama_context_size_has_a_minimum(start_provider, default, configured, expected_context):
    server, solver = start_provider("ollama", ["Ans: 1"], context=configured)
    server.protocol.default_context = default
    solver.solve("q")
    assert server.requests[0]["options"]["num_ctx"] == solver.model.context == expected_context


def test_full_context_reports_context_limit(start_provider):
    final_event = {"done": True, "done_reason": "length", "prompt_eval_count": 700, "eval_count": 7492}
    result = start_provider("ollama", [ScriptedReply(events=[final_event])])[1].solve("q")
    assert result.status == "context_limit" and "(context)" in result.reason


@pytest.mark.parametrize("host_format", ["127.0.0.1:{}", " http://127.0.0.1:{}/"])
def test_reads_ollama_host_variable(start_provider, monkeypatch, host_format):
    start_provider("ollama", [])  # This server is at the default URL.
    with Provider("ollama", ["Ans: 1"]) as server:
        monkeypatch.setenv("OLLAMA_HOST", host_format.format(server.server_port))
        assert Solver("ollama:test", shipped_tasks=False).solve("q").answer == "1"


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("box", "http://box:11434"),
        (":9", "http://localhost:9"),
        ("[::1]", "http://[::1]:11434"),
        ("https://a", "https://a"),
    ],
)
def test_parses_partial_ollama_host(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert Solver("ollama:test").model.deployment.endpoint.base_url == url


def test_ollama_has_no_first_byte_timeout(start_provider):
    server, solver = start_provider("ollama", lambda text: time.sleep(1) or "Ans: 1", stall_seconds=0.5)
    assert (solver.solve("q").answer, len(server.requests)) == ("1", 1)


def test_falls_back_if_template_omits_calls(start_provider, caplog):
    server, solver = start_provider("llamacpp", ["Q1: [calc] 6*7", "\nAns: #1"], notation="native")
    server.protocol.renders_calls = False
    assert solver.solve("q").answer == "42"
    assert "does not support the native notation" in caplog.text


def test_llamacpp_moves_leading_newline_into_prompt(start_provider):
    server, solver = start_provider("llamacpp", ["Q1: [calc] 6 * 7", "Ans: #1"])
    assert solver.solve("q").answer == "42"
    assert server.prompts[1].endswith("#1: 42\n")
    assert not server.requests[1]["grammar"].startswith(r'root ::= "\n"')


def test_llamacpp_prefills_think_tag(start_provider):
    server, solver = start_provider("llamacpp", ["Easy.</think>Ans: yes"], thinking=True)
    server.protocol.special_tokens = ("<think>",)
    result = solver.solve("q")
    assert (result.answer, result.thinking) == ("yes", ("Easy.",))
    assert server.prompts[0].endswith("<think>\n") and "temperature" not in server.requests[0]


@pytest.mark.parametrize(
    ("notation", "answer"), [("art", "Ans: 42"), ("artist", "<answer>42</answer>"), ("react", "Answer: 42")]
)
def test_accepts_function_call_in_text_notation(start_provider, notation, answer):
    server, solver = start_provider("compatible", [ScriptedReply("", "hm", [CALC_CALL]), answer], notation=notation)
    result = solver.solve("What is 6 times 7?")
    assert (result.answer, result.answer_source) == ("42", "tool")
    assert "6*7" in server.prompts[1]


def test_invalid_function_call_is_malformed(start_provider):
    assert (
        start_provider("compatible", lambda text: ScriptedReply(calls=[("calc", "{")]))[1].solve("q").status
        == "malformed"
    )


def build_streamed_reply(deltas):
    return ScriptedReply(
        events=[
            {"choices": [choice]} for choice in (*({"delta": delta} for delta in deltas), {"finish_reason": "stop"})
        ]
    )


@pytest.mark.parametrize("thinking", ["A product.", [{"type": "text", "text": "A product."}]])
def test_decodes_content_parts(start_provider, thinking):
    parts = [{"type": "thinking", "thinking": thinking}, {"type": "reference"}, {"type": "text", "text": "Ans: 4"}]
    result = start_provider("compatible", [build_streamed_reply([{"content": parts}, {"content": "2"}])])[1].solve("q")
    assert (result.answer, result.thinking) == ("42", ("A product.",))


START = '{"expression": '
SIX = '"6*7"}'
EIGHT = '"8*9"}'


@pytest.mark.parametrize(
    "fragments",
    [
        [(0, None, "calc", START + SIX), (0, None, "calc", START + EIGHT)],
        [(None, None, "calc", START), (None, None, None, SIX), (None, None, "calc", START), (None, None, None, EIGHT)],
        [(0, "a", "calc", ""), (1, None, None, START + SIX), (2, "b", "calc", START), (3, "", "", EIGHT)],
        [(0, "a", "calc", START), (1, "b", "calc", START), (0, None, None, SIX), (1, None, None, EIGHT)],
        [(0, "a", "calc", START), (0, "b", "calc", START), (0, "a", None, SIX), (5, "b", "calc", EIGHT)],
        [(0, "a", "calc", START), (0, "a", "calc", SIX), (0, "a", "calc", ""), (0, "a", "calc", START + EIGHT)],
        [(0, "a", "calc", ""), (0, None, None, START + SIX), (1, "a", "calc", ""), (1, None, None, START + EIGHT)],
        [(0, "a", "calc", START), (0, "x", None, SIX), (1, None, "calc", START), (1, None, "calc", EIGHT)],
    ],
)
def test_merges_call_fragments(start_provider, fragments):
    parts = [
        {"index": index, "id": call_id, "function": {"name": name, "arguments": text}}
        for index, call_id, name, text in fragments
    ]
    server, solver = start_provider(
        "compatible", [build_streamed_reply({"tool_calls": [part]} for part in parts), "done"], notation="native"
    )
    assert ([step.result for step in solver.solve("q").steps], server.rejections) == (["42", "72"], [])


def test_llamacpp_default_url():
    assert Solver("llamacpp:test").model.server_url == "http://localhost:9931"


def test_llamacpp_router_reports_context_size(start_provider):
    _, solver = start_provider("llamacpp", [])
    assert run_sync(solver.model.fetch_context_size()) == 4096


@pytest.mark.parametrize(
    ("levels", "effort", "expected"),
    [
        (["low", "high", "max"], "max", "max"),
        (["low", "medium", "xhigh"], "xhigh", "xhigh"),
        (["low", "medium", "high"], "max", "high"),
        (["low", "medium", "high"], "minimal", "low"),
        ([False, True], "high", True),
    ],
)
def test_ollama_receives_nearest_supported_effort(start_provider, caplog, levels, effort, expected):
    server, solver = start_provider("ollama", ["Ans: 1"], effort=effort)
    server.protocol.capabilities = ["thinking"]
    server.protocol.thinking_controls = {"values": levels, "default": levels[1]}
    solver.solve("q")
    assert server.requests[0]["think"] == expected
    assert ("does not support effort" in caplog.text) == (expected != effort)
