import asyncio
import json
import sys
import threading
import time

import pytest

from art import SetupError, ToolContext, ToolError, tool


@pytest.fixture
def paid():
    return []


@pytest.fixture
def pay(paid):
    @tool(approval=True)
    def pay(amount: int, context: ToolContext) -> str:
        paid.append((context.context, amount))
        return "paid"

    return pay


def test_approver_receives_resolved_arguments(script_solver, pay, paid):
    approval_requests = []
    solver = script_solver(
        "Q1: [calc] 2*3", "Q2: [pay] #1", "Ans: #2", tools=[pay], approve=lambda c: not approval_requests.append(c)
    )
    assert solver.solve("q", context="c-7").answer == "paid"
    assert (approval_requests[0].arguments, paid) == ({"amount": 6}, [("c-7", 6)])
    assert "c-7" not in solver.model.requests[-1].text


@pytest.mark.parametrize("decision", [False, None, "no"])
def test_only_true_approves(script_solver, pay, paid, decision):
    result = script_solver("Q1: [pay] 5", "Ans: paid", tools=[pay], approve=lambda call: decision).solve("q")
    assert (result.status, paid) == ("tool_failed", [])


def test_approval_wait_suspends_timeout(script_solver, pay):
    async def approve_slowly(call):
        await asyncio.sleep(0.8)
        return True

    assert (
        script_solver("Q1: [pay] 5", "Ans: #1", tools=[pay], approve=approve_slowly, max_seconds=0.6).solve("q").answer
        == "paid"
    )


def test_paused_run_resumes_exactly_once(script_solver, pay, paid):
    first = script_solver("Q1: [calc] 10/3", "Q2: [pay] 5", tools=[pay]).solve("q", context="c-7")
    assert (first.status, first.pending.arguments, paid) == ("needs_approval", {"amount": 5}, [])
    saved = json.loads(json.dumps(first.to_dict()))
    later = script_solver("Q3: [calc] #1 * 3", "Ans: #3", tools=[pay])
    with pytest.raises(SetupError, match="pass it again"):
        later.resume(saved, approved=True)
    assert later.resume(saved, approved=True, context="c-7").answer == "10"
    with pytest.raises(SetupError, match="resumed already"):
        later.resume(saved, approved=True, context="c-7")
    assert paid == [("c-7", 5)]


def test_nested_calls_pause_individually(script_solver, pay, paid):
    loop = "for _ in range(2):\n      try:\n          pay(n)\n      except Exception:\n          pass"
    code = f"Q2: [python]\n  {loop}\n  n + 1"
    solver = script_solver("Q1: [python] n = 2 + 3", code, "Ans: #2", tools=[pay])
    result = solver.solve("q")
    for call_count in (0, 1):
        assert (result.status, len(paid)) == ("needs_approval", call_count)
        result = solver.resume(json.loads(json.dumps(result.paused)), approved=True)
    assert (result.answer, paid) == ("6", [(None, 5)] * 2)


def test_side_effect_is_not_repeated(script_solver):
    calls = []

    def send(to: str, urgent: bool = False):
        calls.append(to)
        raise ConnectionError("reset")

    result = script_solver(
        "Q1: [send] a", 'Q2: [send] to="a", urgent=false', "Ans: sent", "Ans: sent", tools=[send]
    ).solve("q")
    assert (result.status, calls) == ("tool_failed", ["a"])
    assert "may have taken effect" in result.steps[1].error


def test_call_can_be_retried_after_tool_error(script_solver):
    answers = iter([ToolError("Not yet."), "sent"])

    def send():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    assert script_solver("Q1: [send]", "Q2: [send]", "Ans: #2", tools=[send]).solve("q").answer == "sent"


def test_timed_out_tool_cannot_call_tools(script_solver, paid):
    release = threading.Event()
    refused = threading.Event()

    @tool(timeout=0.05)
    def hang(context: ToolContext):
        release.wait()
        with pytest.raises(ToolError, match="has ended"):
            context.call("calc", "1+1")
        refused.set()

    result = script_solver("Q1: [hang]", "Ans: done", tools=[hang]).solve("q")
    release.set()
    assert "did not finish within 0.05 s" in result.steps[0].error
    assert refused.wait(10)


@pytest.mark.parametrize("body", [lambda: sys.exit(3), lambda: next(iter([])), lambda: 1 / 0])
def test_tool_cannot_exit_process(script_solver, body):
    result = script_solver("Q1: [bad]", "Ans: 1", tools=[tool(body, name="bad")]).solve("q")
    assert result.status == "tool_failed"


def test_large_result_is_truncated_only_in_prompt(script_solver):
    flood = tool(lambda: "x" * 10_000_000, name="flood", read_only=True)

    def size(text: str) -> int:
        return len(text)

    solver = script_solver("Q1: [flood]", "Q2: [size] #1", "Ans: #2", tools=[flood, size])
    result = solver.solve("q")
    assert result.answer == "10000000"
    assert "(9,999,000 more characters)" in solver.model.requests[1].text
    assert len(json.dumps(result.to_dict())) < 10_000


def test_allow_tools_applies_to_nested_calls(script_solver, pay, paid):
    solver = script_solver(
        "Q1: [python] pay(1)", "Q2: [pay] 1", "Ans: x", "Ans: x", tools=[pay], approve=lambda call: True
    )
    assert solver.solve("q", allow_tools=["python"]).status == "tool_failed"
    assert paid == []
    assert "[pay]" not in solver.model.requests[0].text


def test_isolated_function_is_killed_at_timeout(script_solver, write_file):
    source = """
from art import run_isolated, tool
from ._spin import spin

@tool(timeout=2, read_only=True)
async def busy(path: str):
    return await run_isolated(spin, path)
"""
    write_file("tools/_spin.py", "def spin(path):\n    while True:\n        print(1, file=open(path, 'a'))\n")
    marks = write_file("marks", "")
    result = script_solver(
        f"Q1: [busy] {marks}", "Ans: 1", "Ans: 1", tools=[write_file("tools/busy.py", source).parent]
    ).solve("q")
    size = marks.stat().st_size
    time.sleep(0.1)
    assert "did not finish" in result.steps[0].error
    assert marks.stat().st_size == size > 0


def test_nested_failure_does_not_allow_retry(script_solver, paid):
    def checkout(context: ToolContext):
        paid.append(1)
        context.call("calc", "1/0")

    script_solver("Q1: [checkout]", "Q2: [checkout]", "Ans: x", "Ans: x", tools=[checkout]).solve("q")
    assert paid == [1]


def test_key_order_does_not_affect_call_identity(script_solver, paid):
    def send(fields: dict[str, int]):
        paid.append(fields)

    solver = script_solver('Q1: [send] {"x": 1, "y": 2}', 'Q2: [send] {"y": 2, "x": 1}', "Ans: x", tools=[send])
    solver.solve("q")
    assert len(paid) == 1
    assert "it was not run again" in solver.model.requests[-1].text


def test_duplicate_nested_call_raises_error(script_solver, pay, paid):
    solver = script_solver(
        "Q1: [python] pay(1)", "Q2: [python] x = pay(1)", "Ans: #2", "Ans: #2", tools=[pay], approve=lambda c: True
    )
    assert "was not made again" in solver.solve("q").steps[1].error
    assert len(paid) == 1


@pytest.mark.parametrize("approve", [lambda call: False, lambda call: 1 / 0])
def test_calculation_does_not_recover_denied_call(script_solver, pay, approve):
    solver = script_solver("Q1: [pay] 50", "Q2: [calc] 25*2", "Ans: I paid $50", tools=[pay], approve=approve)
    assert solver.solve("q").status == "tool_failed"


def test_resume_without_tool_keeps_pause(script_solver, pay):
    first = script_solver("Q1: [pay] 5", tools=[pay]).solve("q")
    with pytest.raises(SetupError, match="needs the tool 'pay'"):
        script_solver().resume(first, approved=True)
    assert script_solver("Ans: #1", tools=[pay]).resume(first, approved=True).answer == "paid"


def test_cancellation_inside_tool_is_tool_failure(script_solver):
    async def bad():
        raise asyncio.CancelledError

    assert script_solver("Q1: [bad]", "Ans: 1", tools=[bad]).solve("q").status == "tool_failed"
