import asyncio
import json
import os
import socket

import pytest
from providers import SERVERS, Provider, ScriptedReply
from request_helpers import SMALL_MODEL
from servers import ChatServer, Reply

from art.models.capability_probes import run_probes
from art.models.settings import ModelSettings

COUNTING = "1, 2, 3, 4, 5, 6, 7, 8, 9"


def collect_findings(**settings):
    async def collect_by_check():
        return {finding.check: finding async for finding in run_probes(ModelSettings(**settings))}

    return asyncio.run(collect_by_check())


def get_problems(findings):
    return {check: finding.detail for check, finding in findings.items() if finding.state == "problem"}


def create_capable_responder(server, thinking=""):
    def create_reply(text):
        if "root ::=" in str(server.requests[-1]):
            return "xyzzy"
        if "Oslo" in text:
            return ScriptedReply(calls=[("weather", '{"city": "Oslo"}')])
        return " 5, 6" if text.endswith("4,") else ScriptedReply(COUNTING, thinking)

    return create_reply


@pytest.mark.parametrize("name", SERVERS)
def test_conforming_server_has_no_problems(monkeypatch, name):
    with Provider(name, []) as server:
        server.reply = create_capable_responder(server)
        findings = collect_findings(**server.get_solver_settings(monkeypatch), context=4096)
    assert get_problems(findings) == {}
    assert (findings["tool calls"].state, "4,096" in findings["context"].detail) == ("ok", True)
    assert findings["stop"].state == ("note" if name == "openai" else "ok")
    assert findings["grammar"].state == ("ok" if name in ("vllm", "sglang", "llamacpp") else "note")


def test_ignored_parameters_name_their_settings(monkeypatch):
    with Provider("vllm", lambda text: COUNTING, obeys_stop=False) as server:
        findings = collect_findings(**server.get_solver_settings(monkeypatch), resume_by="prefill", context=9000)
        native_findings = collect_findings(**server.get_solver_settings(monkeypatch), notation="native")
    assert "ignored" in findings["stop"].detail
    advice = {check: detail.rpartition(" Set ")[2] for check, detail in get_problems(findings).items()}
    assert advice == {"prefill": 'resume_by = "turns".', "grammar": "grammar = false.", "context": "context = 4096."}
    assert list(get_problems(native_findings)) == ["tool calls"]


@pytest.mark.parametrize(("resume_by", "expected_count"), [("turns", 0), ("prefill", 1)])
def test_advice_appears_only_if_not_followed(monkeypatch, resume_by, expected_count):
    with Provider("anthropic", lambda text: COUNTING) as server:
        findings = collect_findings(**server.get_solver_settings(monkeypatch), resume_by=resume_by)
    assert findings["prefill"].detail.count("Set resume_by") == expected_count


def test_detects_thinking_without_opening_tag(monkeypatch):
    with Provider("nim", []) as server:
        server.reply = create_capable_responder(server, thinking="hm")
        assert (
            "thinking = true" in get_problems(collect_findings(**server.get_solver_settings(monkeypatch)))["thinking"]
        )
        assert get_problems(collect_findings(**server.get_solver_settings(monkeypatch), thinking=True)) == {}


def test_detects_silent_prompt_truncation():
    with ChatServer(lambda body: Reply(COUNTING, prompt_tokens=2048)) as server:
        assert get_problems(collect_findings(model="openai:x", base_url=server.url))["context"].endswith(
            "Set context = 2048."
        )


def test_zero_token_counts_are_not_truncation():
    usage = {"prompt_tokens": 0, "completion_tokens": 0}
    response = ScriptedReply(
        events=[{"choices": [{"delta": {"content": COUNTING}, "finish_reason": "stop"}], "usage": usage}]
    )
    with Provider("compatible", lambda text: response) as server:
        assert collect_findings(model="openai:unlisted", base_url=server.url)["context"].state == "note"


def test_program_check_overrides_direct_setting(run_art):
    with Provider("compatible", []) as server:
        probe_responder = create_capable_responder(server)
        steps = iter(["Q1: [calc] 317 * 41", "Ans: #1"])
        server.reply = lambda text: next(steps) if "317" in text else probe_responder(text)
        process = run_art("doctor", "--model", "openai:test", "--base-url", server.url, env={"ART_DIRECT": "true"})
    assert (process.returncode, process.stdout.splitlines()[-1].split()[:2]) == (0, ["ok", "program"]), process.stdout


def test_other_checks_run_if_model_is_unreachable(run_art):
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        process = run_art(
            "doctor",
            "--json",
            "--model",
            "ollama:x",
            "--base-url",
            f"http://127.0.0.1:{reserved_socket.getsockname()[1]}",
        )
    states = {finding["check"]: finding["state"] for finding in json.loads(process.stdout)}
    assert (process.returncode, states) == (1, {"embedder": "ok", "sandbox": "ok", "model": "problem"})
    assert "Cannot reach" in process.stdout


def test_embedded_engine_passes_and_reports_unused_gpu(run_art, write_file):
    (program := write_file("bin/nvidia-smi", "")).chmod(0o755)
    path = {"PATH": f"{program.parent}:{os.environ['PATH']}"}
    findings = json.loads(run_art("doctor", "--model", f"local:{SMALL_MODEL}", "--json", env=path).stdout)
    assert any("has a GPU" in finding["detail"] for finding in findings)
    states = {finding["check"]: finding["state"] for finding in findings}
    assert [states[check] for check in ("embedder", "sandbox", "model", "stop", "grammar")] == ["ok"] * 5
