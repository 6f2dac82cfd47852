import asyncio
from itertools import count

import pytest
from providers import ScriptedReply

from art import Solver
from art.core.model import Message, Request
from art.models.retry import generate_completion


@pytest.fixture(autouse=True)
def list_cache_files(tmp_path, monkeypatch):
    monkeypatch.setattr("art.models.cache.cache_folder", lambda: tmp_path)
    return lambda: list(tmp_path.glob("responses/*/*"))


def create_counting_replies():
    numbers = count(1)
    return lambda text: f"Ans: {next(numbers)}"


def test_cache_is_disabled_by_default(start_provider, list_cache_files):
    _, solver = start_provider("compatible", create_counting_replies())
    assert ([solver.solve("q").answer for _ in range(2)], list_cache_files()) == (["1", "2"], [])


def test_replays_run_without_storing_secrets(start_provider, list_cache_files):
    replies = [ScriptedReply("Q1: [calc] 6*7\n#1: 40 and so on", "hm"), "Ans: #1"]
    server, solver = start_provider("anthropic", replies, cache_responses=True)
    new_solver = Solver(solver.settings.model, shipped_tasks=False, notation="art", cache_responses=True)
    first = solver.solve("q")
    replayed = new_solver.solve("q")
    assert (replayed.answer, replayed.thinking, len(server.requests)) == ("42", ("hm",), 2)
    assert (first.usage.replayed, replayed.usage.replayed, replayed.usage.requests) == (0, 2, 2)
    assert not [path for path in list_cache_files() if "secret-key" in path.read_text() or path.stat().st_mode & 0o077]


def test_key_includes_server_settings_and_seed(start_provider):
    answers = create_counting_replies()
    first_server, solver = start_provider("compatible", answers, cache_responses=True)
    other_server_solver = start_provider("compatible", answers, cache_responses=True)[1]
    other_settings_solver = start_provider(
        "compatible", [], cache_responses=True, base_url=first_server.url, extra_body={"reasoning_effort": "low"}
    )[1]
    for _ in range(2):
        assert [
            current_solver.solve("q").answer for current_solver in (solver, other_server_solver, other_settings_solver)
        ] == ["1", "2", "3"]
        assert solver.solve("q", temperature=0.8, samples=5).votes == ("4", "5", "6", "7", "8")


def test_does_not_store_truncated_responses(start_provider):
    replies = [ScriptedReply("Ans: 12", finish="length"), ScriptedReply("Ans: 123", finish=None), "Ans: 1234"]
    _, solver = start_provider("compatible", replies, cache_responses=True)
    assert [solver.solve("q").answer for _ in range(3)] == [None, "1234", "1234"]


def test_refetches_incomplete_entry(start_provider):
    model = start_provider("compatible", lambda text: "a long reply", cache_responses=True)[1].model
    request = Request((Message("user", "q"),))

    async def interrupt_and_repeat():
        stream = model.stream(request)
        await anext(stream)
        await stream.aclose()
        return (await generate_completion(model, request))[0]

    assert asyncio.run(interrupt_and_repeat()) == "a long reply"


def test_corrupt_entry_is_a_miss(start_provider, list_cache_files):
    _, solver = start_provider("compatible", create_counting_replies(), cache_responses=True)
    solver.solve("q")
    list_cache_files()[0].write_text('{"text": [')
    assert solver.solve("q").answer == "2"
