import pytest

from art import tool

FAILING_REPLIES = ["Q1: [calc] 1/0", "Ans: 7", "Ans: 7"]


def test_direct_mode_sends_one_request(script_solver):
    solver = script_solver("Paris", direct=True, instructions="Be brief.")
    result = solver.solve("And France?", history=[("Peru's capital?", "Lima")])
    assert (result.status, result.answer, result.answer_source, result.steps) == ("answered", "Paris", "model", ())
    [request] = solver.model.requests
    assert [message.role for message in request.prompt] == ["system", "user", "assistant", "user"]
    assert "Be brief." in request.text and "calc" not in request.text and "python" not in request.text
    assert request.max_tokens == solver.settings.max_tokens
    assert solver.prompt("And France?", history=[("Peru's capital?", "Lima")]) == (request, [])


@pytest.mark.parametrize(
    ("reply", "options", "status", "value"),
    [
        ("1200", {"answer_type": int}, "answered", 1200),
        ("Ans: blue", {"choices": ["red", "blue"]}, "answered", "blue"),
        ("roses\nviolets\n\nWould you like more?", {}, "answered", "roses\nviolets\n\nWould you like more?"),
        ("<think>the answer is 1</think>2", {}, "answered", "2"),
        ("<think>the answer is 1", {}, "empty", None),
        ("green", {"choices": ["red", "blue"]}, "invalid_answer", None),
    ],
)
def test_direct_answer_is_validated(script_solver, reply, options, status, value):
    result = script_solver(lambda _: reply, direct=True).solve("q", **options)
    assert (result.status, result.value) == (status, value)


def test_fallback_request_omits_failed_program(script_solver):
    solver = script_solver(*FAILING_REPLIES, "3")
    result = solver.solve("q", fallback=True, answer_type=int)
    assert (result.status, result.value, result.answer_source, result.usage.requests) == ("guessed", 3, "model", 4)
    assert result.steps[0].error in result.reason
    assert result.steps[0].error not in solver.model.requests[-1].text


@pytest.mark.parametrize("fallback_replies", [[], [""]])
@pytest.mark.partial_script
def test_failed_fallback_keeps_status(script_solver, fallback_replies):
    result = script_solver(*FAILING_REPLIES, *fallback_replies, fallback=True).solve("q")
    assert (result.status, result.answer, result.warnings[0][:8]) == ("tool_failed", None, "No guess")


@pytest.mark.parametrize(
    ("replies", "approve", "status"),
    [
        (["Q1: [decline] Unknown."], None, "declined"),
        (["Q1: [pay]"], None, "needs_approval"),
        (["Q1: [pay]", "Ans: Paid."], lambda call: False, "tool_failed"),
    ],
)
def test_refusal_skips_fallback(script_solver, replies, approve, status):
    pay = tool(lambda: "paid", name="pay", approval=True)
    result = script_solver(*replies, tools=[pay], fallback=True, approve=approve).solve("q")
    assert (result.status, result.answer) == (status, None)
