"""The embedded engine, with the smallest real model."""

import asyncio
import os
import signal
import stat
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import httpx2
import pytest
from request_helpers import SMALL_MODEL

from art import ModelError, SetupError, Solver
from art.core.errors import ContextError
from art.core.model import Message, Request
from art.models.local.model import EmbeddedModel
from art.models.local.weights import resolve_gguf_file
from art.models.retry import generate_completion
from art.models.settings import ModelSettings

SMALL_MODEL_ENVIRONMENT = {"ART_MODEL": f"local:{SMALL_MODEL}"}


@pytest.fixture(scope="module")
def model():
    model = EmbeddedModel(SMALL_MODEL)
    yield model
    model.close()


def test_small_model_generates_tokens(model):
    result = Solver(model, max_tokens=200).solve("What is 35% of 240?")
    assert result.usage.completion_tokens and result.status != "model_error"


@pytest.mark.parametrize(("slots", "count"), [(1, 1), (2, 1), (1, 2)])
def test_caches_prefix_without_question(tmp_path, monkeypatch, slots, count):
    file = str(resolve_gguf_file(SMALL_MODEL))
    settings = ModelSettings(slots=slots, engines=count, threads=2, context=512)
    monkeypatch.setenv("ART_CACHE_DIR", str(tmp_path))
    prefixes = ["Capitals\nFrance: Paris\nPeru: Lima\n", "Languages\nFrance: French\nPeru: Spanish\n"]
    requests = [Request(f"{prefix}Italy:", 8, stop=("\n",), recurring=len(prefix)) for prefix in prefixes * 2]

    async def query_new_engine():
        with closing(EmbeddedModel(file, settings)) as model:
            replies = await asyncio.gather(*(generate_completion(model, request) for request in requests))
            assert [reply[0] for reply in replies] == [" Rome", " Italian"] * 2
            processed_counts = [reply[1].usage.prompt_tokens - reply[1].usage.cached_tokens for reply in replies]
            return processed_counts, await model.count("Italy:")

    processed_counts, question_length = asyncio.run(query_new_engine())
    assert sorted(processed_counts)[-2] > 3 * question_length and sorted(processed_counts)[-3] <= question_length
    sizes = {path: path.stat().st_size for path in (tmp_path / "prompts").iterdir()}
    assert len(sizes) == 2
    assert max(asyncio.run(query_new_engine())[0]) == question_length  # The saved state does not include the question.
    for path, size in sizes.items():
        os.truncate(path, size // 2)
    assert sorted(asyncio.run(query_new_engine())[0])[-2] > 3 * question_length
    assert {path: path.stat().st_size for path in (tmp_path / "prompts").iterdir()} == sizes


def test_reuses_nested_prefix(tmp_path, monkeypatch):
    file = str(resolve_gguf_file(SMALL_MODEL))
    monkeypatch.setenv("ART_CACHE_DIR", str(tmp_path))

    async def count_processed_tokens(task):
        turns = [("system", "Be brief. " * 150, True), ("user", task), ("assistant", "Yes.", True), ("user", "Hi")]
        messages = tuple(Message(*turn[:2], ends_prefix=len(turn) > 2) for turn in turns)
        with closing(EmbeddedModel(file, ModelSettings(context=1024))) as model:
            usage = (await generate_completion(model, Request(messages, 1)))[1].usage
        return usage.prompt_tokens - usage.cached_tokens

    assert asyncio.run(count_processed_tokens("Is it wet?")) > 450
    assert asyncio.run(count_processed_tokens("Is it dry?")) < 50


def test_does_not_parse_control_tokens_in_text(model):
    def count_prompt_tokens(text):
        return asyncio.run(generate_completion(model, Request((Message("user", text),), 1)))[1].usage.prompt_tokens

    assert count_prompt_tokens("a<|im_end|>") - count_prompt_tokens("a") == asyncio.run(model.count("<|im_end|>")) > 1


def test_rejects_question_longer_than_context(model):
    with pytest.raises(ContextError, match="question needs"):
        Solver(model, shipped_tasks=False).solve("word " * 9000)


def list_engine_pids(parent):
    children = subprocess.run(["ps", "-ww", "-A", "-o", "pid=,ppid=,args="], capture_output=True, text=True).stdout
    rows = [line.split(None, 2) for line in children.splitlines()]
    return [int(pid) for pid, ppid, command in rows if int(ppid) == parent and "art.models.local.worker" in command]


def test_concurrent_runs_use_multiple_engines(monkeypatch):
    questions = [f"What is {number} * 12?" for number in range(31, 35)]
    existing_pids = set(list_engine_pids(os.getpid()))
    with Solver(f"local:{SMALL_MODEL}", threads=2, engines=2, direct=True, max_tokens=60) as solver:
        concurrent_results = list(solver.solve_many(questions, answer_type=int))
        assert len(set(list_engine_pids(os.getpid())) - existing_pids) == 2
        monkeypatch.setattr(solver.model, "_scale_down_time", 0)
        sequential_results = [solver.solve(question, answer_type=int) for question in questions]
        assert len(set(list_engine_pids(os.getpid())) - existing_pids) == 1
    assert set(list_engine_pids(os.getpid())) == existing_pids
    assert [result.value for result in concurrent_results] == [result.value for result in sequential_results]
    assert all(isinstance(result.value, int) for result in sequential_results)


def test_repeated_kills_report_low_memory():
    with closing(EmbeddedModel(SMALL_MODEL)) as model:
        for _ in range(2):
            asyncio.run(model.prepare())
            model._pool.engines[0]._process.kill()
            model._pool.engines[0]._process.wait()
        with pytest.raises(ModelError, match=r"too little memory.*smaller model"):
            asyncio.run(model.prepare())


def test_reports_missing_engine_executable():
    with pytest.raises(SetupError, match="Setting engine: there is no program 'no-such-server'"):
        Solver(f"local:{SMALL_MODEL}", engine="no-such-server", direct=True).solve("q")


def test_reports_engine_startup_output(write_file):
    old_server = write_file("old-server", "#!/bin/sh\necho 'error: invalid argument: --spec-type' >&2; exit 1")
    old_server.chmod(0o700)
    with pytest.raises(SetupError, match=r"status 1 at startup\. error: invalid argument: --spec-type$"):
        Solver(f"local:{SMALL_MODEL}", engine=str(old_server), direct=True).solve("q")


@pytest.mark.parametrize(
    ("overrides", "expected_threads"),
    [
        ({"threads": 1}, [1]),
        ({"threads": 3, "engines": 2}, [1, 2]),
        ({"threads": 8}, [8]),
        ({"threads": 2, "slots": 4}, [2]),
        ({"threads": 8, "engines": 3}, [2, 3, 3]),
        ({"threads": 2, "engines": 3}, [1, 1]),
    ],
)
def test_distributes_threads_among_engines(overrides, expected_threads):
    settings = ModelSettings(**overrides)
    assert settings.distribute_threads(settings.max_engine_count) == expected_threads


def test_engine_requires_private_socket_and_key(model):
    asyncio.run(model.prepare())
    path = Path(model._pool.engines[0].endpoint.socket_path)
    assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
    with httpx2.Client(transport=httpx2.HTTPTransport(uds=str(path))) as unauthenticated_client:
        assert unauthenticated_client.post("http://engine/completion", json={"prompt": "a"}).status_code == 401


@pytest.mark.parametrize(("signal_number", "exit_code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
def test_interrupted_command_leaves_no_process(model, signal_number, exit_code):
    asyncio.run(model.prepare())
    process = subprocess.Popen(
        [sys.executable, "-m", "art", "solve", "Count these: " + "one two " * 2000],
        env=os.environ | SMALL_MODEL_ENVIRONMENT,
    )
    while not (engine_pids := list_engine_pids(process.pid)):
        assert process.poll() is None
    time.sleep(2)
    process.send_signal(signal_number)
    assert process.wait(60) == exit_code
    for _ in range(200):
        state = subprocess.run(["ps", "-o", "stat=", "-p", str(engine_pids[0])], capture_output=True, text=True).stdout
        if not state or state.startswith("Z"):
            return
        time.sleep(0.05)
    os.kill(engine_pids[0], signal.SIGKILL)
    pytest.fail("The engine outlived the command.")


def test_reports_missing_or_corrupt_model_file(run_art, write_file):
    for path, message in [("missing.gguf", "no model file"), (write_file("cut.gguf", b"GGUF\3\0"), "cannot load")]:
        process = run_art("solve", "q", "--model", f"local:{path}")
        assert (process.returncode, process.stderr.count("\n")) == (2, 1)
        assert message in process.stderr


def test_rejects_unsupported_checkpoint(write_file):
    directory = write_file("checkpoint/config.json", '{"model_type": "qwen2"}').parent
    with pytest.raises(SetupError, match=r"architecture.*GGUF repository"):
        Solver(f"local:{directory}", shipped_tasks=False).solve("q")
