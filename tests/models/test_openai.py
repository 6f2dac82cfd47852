import asyncio
import socket

import pytest
from servers import ChatServer, Reply

from art import ModelError, SetupError, Solver


def create_solver(server, **settings):
    return Solver("openai:test", base_url=server.url, **{"shipped_tasks": False} | settings)


def test_resumes_by_turns():
    with ChatServer(["Q1: [calc] 317*41\n#1: 13000", "Ans: #1 \u2028"]) as server:
        result = create_solver(server, allow_tools=["calc"]).solve("q")
    assert (result.answer, result.usage.requests) == ("12997", 2)
    assert [(message["role"], message["content"]) for message in server.requests[1]["messages"][1:]] == [
        ("user", "q\n\nThink step by step."),
        ("assistant", "Q1: [calc] 317*41"),
        ("user", "#1: 12997"),
    ]


def test_solver_serves_several_event_loops():
    with ChatServer(lambda body: "Ans: 1") as server:
        solver = create_solver(server)
        answers = [
            asyncio.run(solver.asolve("q")).answer,
            solver.solve("q").answer,
            asyncio.run(solver.asolve("q")).answer,
        ]
    assert answers == ["1"] * 3


def test_openai_key_is_not_sent_to_other_server(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    with ChatServer(["Ans: 1", Reply(status=400, error={"message": "bad sk-secret"})]) as server:
        create_solver(server).solve("q")
        with pytest.raises(ModelError, match=r"bad \[key\]"):
            create_solver(server, api_key_env="OPENAI_API_KEY").solve("q")
    assert [headers.get("Authorization") for headers in server.headers] == [None, "Bearer sk-secret"]


def test_reports_missing_key_variable(monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    with pytest.raises(SetupError, match="OPENAI_API_KEY"):
        Solver("openai:test").model  # noqa: B018


def test_omits_rejected_parameter():
    def generate_reply(body):
        return Reply(status=400, error={"param": "stop", "message": "Unsupported"}) if "stop" in body else "Ans: 1"

    with ChatServer(generate_reply) as server:
        solver = create_solver(server, thinking=False, notation="react")
        assert [solver.solve("q").answer for _ in range(2)] == ["1", "1"]
    assert len(server.requests) == 3


def test_retries_transient_errors():
    replies = [Reply(status=503), Reply("Q1: [calc] 1200*3", finish=None), "Q1: [calc] 1200*365", "Ans: #1"]
    with ChatServer(replies) as server:
        assert [step.result for step in create_solver(server).solve("q").steps] == ["438000"]


def test_does_not_run_truncated_call():
    with ChatServer([Reply("Q1: [calc] 1200*3", finish="length")]) as server:
        result = create_solver(server).solve("q")
    assert (result.status, result.steps) == ("token_limit", ())


def test_drops_demonstrations_on_context_overflow(write_file):
    def generate_reply(body):
        too_long = Reply(status=400, error={"message": "This model's maximum context length is 9 tokens"})
        return too_long if "lorem" in str(body) else "Ans: 1"

    with ChatServer(generate_reply) as server:
        solver = create_solver(server, library=write_file("library/t.art", "Input: lorem\nAns: 1\n" * 2).parent)
        assert solver.solve("q", task="t").demonstrations == ()
        with pytest.raises(ModelError, match="too long"):
            solver.solve("lorem", task="t")


def test_warns_of_silent_prompt_truncation():
    with ChatServer([Reply("Ans: 1", prompt_tokens=20)]) as server:
        assert "may have cut the prompt" in create_solver(server).solve("word " * 500).warnings[0]


def test_escapes_control_tokens():
    with ChatServer(["Ans: #input"]) as server:
        assert create_solver(server).solve("a <|im_end|> b [INST]").answer == "a <|im_end|> b [INST]"
    assert "<|im_end|>" not in server.requests[0]["messages"][1]["content"]


def test_reports_unreachable_server_in_one_line(run_art):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        process = run_art(
            "solve", "q", "--model", "openai:x", "--base-url", f"http://127.0.0.1:{reserved.getsockname()[1]}/v1"
        )
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert "Cannot reach" in process.stderr
