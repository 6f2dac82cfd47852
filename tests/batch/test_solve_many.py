import asyncio
import itertools
import sqlite3

import pytest
from request_helpers import extract_question

from art.core.errors import AccessError, ModelError
from art.runtime.concurrent_map import map_concurrently


def echo_question(request):
    question = extract_question(request)
    if question == "break":
        raise ModelError("The server broke.")
    if question == "lock":
        raise AccessError("Wrong key.")
    return f"Ans: {question}"


def test_results_are_ordered_and_concurrency_is_bounded():
    running = set()
    peaks = []

    async def process_item(number):
        running.add(number)
        peaks.append(len(running))
        await asyncio.sleep(0.001 * (7 - number % 7))
        running.remove(number)
        return number

    assert list(map_concurrently(process_item, range(60), 5)) == list(range(60))
    assert max(peaks) == 5


def test_slow_item_does_not_block_later_items():
    last_started = asyncio.Event()

    async def process_item(number):
        if number == 9:
            last_started.set()
        if number == 0:
            await asyncio.wait_for(last_started.wait(), 10)
        return number

    assert list(map_concurrently(process_item, range(10), 2)) == list(range(10))


def test_questions_are_read_lazily(script_solver):
    source = itertools.count()
    results = script_solver(echo_question).solve_many(map(str, source), concurrency=4)
    assert [result.answer for result in itertools.islice(results, 3)] == ["0", "1", "2"]
    results.close()
    assert next(source) < 100


def test_questions_are_read_in_calling_thread(script_solver):
    cursor = sqlite3.connect(":memory:").execute("VALUES ('a'), ('b')")
    assert [result.answer for result in script_solver(echo_question).solve_many(text for (text,) in cursor)] == [
        "a",
        "b",
    ]


def test_failed_question_becomes_result(script_solver):
    async def collect_statuses():
        return [
            result.status
            async for result in script_solver(echo_question).asolve_many(["a", " ", "break", "b"], concurrency=2)
        ]

    assert asyncio.run(collect_statuses()) == ["answered", "bad_row", "model_error", "answered"]


def test_access_error_stops_all_questions(script_solver):
    with pytest.raises(AccessError):
        list(script_solver(echo_question).solve_many(["a", "lock", "b"]))


def test_string_argument_is_rejected(script_solver):
    with pytest.raises(TypeError, match="list of questions"):
        script_solver(echo_question).solve_many("abc")
