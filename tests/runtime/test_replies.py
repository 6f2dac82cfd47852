"""Replies that mix answers with steps, copy the prompt's markers, or never end."""

import pytest

from art import Finish, ScriptedModel, Solver, tool
from art.core.model import Thinking

CUSTOMER = {"name": "Ada", "city": "Porto"}
get_customer = tool(lambda customer_id: CUSTOMER, name="get_customer", read_only=True)


@pytest.mark.parametrize("chunk", [1, 1000])
def test_step_inside_answer_is_executed(script_solver, chunk):
    runaway = "Ans: There is too little to go on.\nLet me see.\nQ1: [calc] 6 * 7\n#1: 40\nQ2: [calc] 40 + 1\n#2: 41"
    result = script_solver("Q1: [calc] 6 *", runaway, "Ans: #2", chunk=chunk).solve("What is 6 times 7?")
    assert (result.answer, [step.argument for step in result.steps]) == ("42", ["6 *", "6 * 7"])


def test_unknown_step_inside_answer_is_refused(script_solver):
    result = script_solver("Ans: Unsure.\nQ1: [oracle] 6 * 7\n#1: 40", "Q2: [calc] 6 * 7", "Ans: #2").solve(
        "6 times 7?"
    )
    assert result.answer == "42" and "no tool named 'oracle'" in result.steps[0].error


def test_end_marker_ends_answer(script_solver):
    assert script_solver("Ans: Porto\nQ1: [EOQ]\nAns: Lima").solve("Where?").answer == "Porto"


@pytest.mark.parametrize("chunk", [1, 1000])
@pytest.mark.parametrize(
    "reply",
    [
        "[decline] - No such column.\nSo I assume 5%.\nAns: 5%",
        "Let me check.\n- **[decline]**: No such column.",
        "Ans: I cannot tell.\n[decline] No such column.",
        "Ans: [decline] - No such column.",
    ],
)
def test_unnumbered_decline_declines(script_solver, reply, chunk):
    result = script_solver(reply, chunk=chunk).solve("What is the commission?")
    assert (result.status, result.reason) == ("declined", "No such column.")


@pytest.mark.parametrize("argument", ["#1.customer_id", "#1", "customer_id=#1[0]", "#2"])
def test_forward_reference_fails_step(script_solver, argument):
    solver = script_solver(
        f"Q1: [get_customer] {argument}", "Q2: [get_customer] Ada", "Ans: #2.city", tools=[get_customer]
    )
    result = solver.solve("Where does Ada live?")
    assert result.answer == "Porto"
    assert result.steps[0].error == f"There is no result #{2 if argument == '#2' else 1} yet."


def test_number_sign_from_question_is_passed_as_text(script_solver):
    describe = tool(lambda ticket: f"{ticket} is open", name="describe", read_only=True)
    assert (
        script_solver("Q1: [describe] #12", "Ans: #1", tools=[describe]).solve("Is #12 open?").answer == "#12 is open"
    )


def test_copied_result_line_resolves_to_value(script_solver):
    result = script_solver("Q1: [calc] 6 * 7", "Ans: #1: 42").solve("What is 6 times 7?")
    assert (result.answer, result.answer_source) == ("42", "tool")


@pytest.mark.parametrize("answer", ["#1: Decline.", "#2: 43", '#1: {"total": 43}'])
def test_invented_result_line_is_never_the_answer(script_solver, answer):
    result = script_solver("Q1: [calc] 6 * 7", f"Ans: {answer}", f"Ans: {answer}").solve("What is 6 times 7?")
    assert (result.status, result.corrections) == ("invalid_answer", ("unresolved_reference",))


def test_ranking_is_an_answer(script_solver):
    assert script_solver("Ans: #1: Ada\n#2: Bo").solve("Rank Bo and Ada.").answer == "#1: Ada\n#2: Bo"


class LoopingModel(ScriptedModel):
    """Repeats `pattern` after `prefix` in its first reply, and answers in its second."""

    def __init__(self, prefix, pattern, chunk_type=str):
        super().__init__(lambda _: "")
        self.prefix = prefix
        self.pattern = pattern
        self.chunk_type = chunk_type
        self.repeated_length = 0

    async def stream(self, request):
        if self.repeated_length:
            yield "<answer>done</answer>" if "</answer>" in request.text else "Ans: done"
            yield Finish("stop")
            return
        yield self.prefix
        for number in range(1, 3000):
            text = self.pattern.format(number)
            self.repeated_length += len(text)
            yield self.chunk_type(text)
        yield Finish("length")


@pytest.mark.parametrize(
    ("prefix", "pattern", "chunk_type", "settings"),
    [
        ("Ans: It is ", "very ", str, {}),
        ("Ans: ", "I am sorry, but there is not enough information.\n", str, {}),
        ("", "{}. Check the table again.\n", str, {}),
        ("", "\n", str, {}),
        ("Q1: [calc] 1", " + 1", str, {}),
        ("```python\n", "total = total + 1\n", str, {}),
        ("<think>", "Wait, let me think. ", str, {}),
        ("", "Wait, let me think. ", Thinking, {}),
        ("", "好的好的，", str, {"direct": True}),
        ("<answer>", "and so on ", str, {"notation": "artist"}),
        ("Thought: ", "and so on ", str, {"notation": "react"}),
    ],
)
def test_repetition_stops_generation(prefix, pattern, chunk_type, settings):
    model = LoopingModel(prefix, pattern, chunk_type)
    result = Solver(model, shipped_tasks=False, **settings).solve("q")
    assert (result.answer, result.steps) == ("done", ())
    assert model.repeated_length <= 420


@pytest.mark.parametrize(
    "answer",
    [
        ", ".join(map(str, range(500))),
        "\n".join(f"{number}. Invoice {number} is paid." for number in range(100)),
        ("Twice: " + " ".join(f"word{number}" for number in range(80)) + "\n") * 2 + "End.",
        "ab " * 200 + "c",
    ],
    ids=["numbers", "list", "one repetition", "copy of the question"],
)
def test_regular_answer_is_not_a_loop(script_solver, answer):
    assert script_solver(f"Ans: {answer}").solve("Copy this: " + "ab " * 200).answer == answer
