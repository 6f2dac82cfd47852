"""Function calling, on every provider."""

import asyncio
import json
from itertools import product

import pytest
from providers import SERVERS, ScriptedReply

from art import Solver, tool
from art.core.events import StepFinished

TASK = "Input: 2 and 2?\nQ1: [calc] 2+2\n#1: 4\nQ2: [EOQ]\nAns: #1\n----\nInput: My age?\nQ1: [decline] Unknown.\n"
CALC_CALL = ("calc", '{"expression": "6*7"}')


@pytest.mark.parametrize("name", SERVERS)
def test_parallel_calls_preserve_ids_and_signatures(start_provider, write_file, name):
    barrier = asyncio.Barrier(2)

    @tool(read_only=True, timeout=5)
    async def price(item: str, count: int) -> int:
        await barrier.wait()
        return len(item) * count

    calls = [("price", '{"item": "tea", "count": 2}'), ("price", '{"item": "café", "count": 10}')]
    replies = [
        ScriptedReply("Let me look.", "hm", calls),
        ScriptedReply(calls=[("calc", '{"expression": "6+40"}')]),
        "46",
    ]
    library = write_file("library/t.art", TASK).parent
    events = []
    server, solver = start_provider(name, replies, notation="native", tools=[price], library=library)
    result = solver.solve("q", task="t", on_event=events.append)
    assert (result.answer, result.answer_source, server.rejections) == ("46", "tool", [])
    assert [(event.number, event.step.result) for event in events if isinstance(event, StepFinished)] == [
        (1, "6"),
        (2, "40"),
        (3, "46"),
    ]
    assert "2 and 2?" in server.prompts[0]
    assert server.prompts[1].endswith("6\n40")


@pytest.mark.parametrize("name", ["openai", "anthropic", "gemini", "openrouter"])
def test_resumes_between_parallel_calls(start_provider, name):
    paid = []

    @tool(approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return "paid"

    calls = [CALC_CALL, ("pay", '{"amount": 5}'), ("pay", '{"amount": 6}')]
    server, solver = start_provider(name, [ScriptedReply("", "hm", calls), "done"], notation="native", tools=[pay])
    result = solver.solve("q")
    for expected_payments in ([], [5]):
        assert (result.status, paid) == ("needs_approval", expected_payments)
        new_solver = Solver(solver.settings.model, shipped_tasks=False, notation="native", tools=[pay])
        result = new_solver.resume(json.loads(json.dumps(result.to_dict())), approved=True)
    assert (result.answer, paid, server.rejections) == ("done", [5, 6], [])
    assert [step.result for step in result.steps] == ["42", "paid", "paid"]


@pytest.mark.parametrize(
    ("name", "number"), [*product(["compatible", "anthropic"], ["0.5", "1234567890123456.5"]), ("compatible", "1e999")]
)
def test_numeric_argument_keeps_its_digits(start_provider, name, number):
    _, solver = start_provider(
        name, [ScriptedReply(calls=[("calc", f'{{"expression": {number}}}')]), "done"], notation="native"
    )
    assert [step.argument for step in solver.solve("q").steps] == [number]


def test_side_effects_run_in_order(start_provider):
    durations = []

    @tool
    async def act(seconds: float) -> None:
        await asyncio.sleep(seconds)
        durations.append(seconds)

    calls = [("act", '{"seconds": 0.05}'), ("act", '{"seconds": 0}')]
    start_provider("compatible", [ScriptedReply(calls=calls), "done"], notation="native", tools=[act])[1].solve("q")
    assert durations == [0.05, 0]


@pytest.mark.parametrize(
    "scripted_reply",
    [
        ScriptedReply(calls=[CALC_CALL, ("calc", '{"expression": "1200*3')]),
        ScriptedReply(calls=[("calc", '{"expression": "1", "base": 2}')]),
        ScriptedReply(calls=[CALC_CALL], finish="length"),
    ],
)
def test_does_not_run_truncated_or_invalid_calls(start_provider, scripted_reply):
    result = start_provider("compatible", lambda text: scripted_reply, notation="native")[1].solve("q")
    assert (result.answer, result.steps) == (None, ())


def test_sanitizes_function_names(start_provider):
    def generate_reply(text):
        [function_name] = [entry["name"] for entry in server.requests[0]["tools"] if entry["name"] != "decline"]
        return ScriptedReply(calls=[("think", "{}"), (function_name, "")]) if len(server.requests) == 1 else "3"

    three = tool(lambda: 3, name="math.three", read_only=True)
    server, solver = start_provider("openai", generate_reply, notation="native", tools=[three], shipped_tools=False)
    result = solver.solve("q")
    assert (result.answer, result.steps[1].tool) == ("3", "math.three")
    assert "no tool named 'think'" in result.steps[0].error
