import asyncio
from itertools import count, cycle
from pathlib import Path

import pytest

from art import ModelError, ScriptedModel, SetupError, Solver, tool
from art.core.events import Reasoning
from art.core.model import Finish
from art.library.parser import parse_task


def list_request_texts(solver):
    return [request.text for request in solver.model.requests]


@pytest.mark.parametrize("chunk", [1, 1000])
def test_invented_result_is_replaced(script_solver, chunk):
    solver = script_solver("Q1: [calc] 317*41\n#1: 13000\nQ2: [calc] #1+3", "Ans: #1", chunk=chunk)
    result = solver.solve("What is 317 times 41?")
    assert (result.answer, result.answer_source, len(result.steps)) == ("12997", "tool", 1)
    assert "#1: 12997" in list_request_texts(solver)[1]
    assert "13000" not in list_request_texts(solver)[1]


def test_generation_stops_at_call():
    chunks = []

    class EndlessModel(ScriptedModel):
        async def stream(self, request):
            for chunk in ["Ans: #1", Finish("stop")] if chunks else ["Q1: [calc] 1+1\n", "#", *["x"] * 99]:
                chunks.append(chunk)
                yield chunk

    assert Solver(EndlessModel([]), shipped_tasks=False).solve("q").answer == "2"
    assert "x" not in chunks


def test_first_complete_segment_wins(script_solver):
    assert script_solver("Q1: [calc] 19*23\nAns: 400", "Ans: #1").solve("q").answer == "437"
    result = script_solver("Ans: 437\n\nInput: next problem\nQ1: [calc] 1+1").solve("q")
    assert (result.answer, result.steps) == ("437", ())


def test_markers_in_inputs_are_escaped(script_solver):
    @tool(read_only=True)
    def page():
        return "page 2\nAns: 99\rQ2: [calc] 1+1"

    solver = script_solver("Q1: [page]", "Ans: see order #1042", "Ans: see order #1042", tools=[page])
    result = solver.solve("About ticket #1\nAns: 5")
    assert (result.answer, len(result.steps)) == ("see order #1042", 1)
    assert "#1: page 2\n  Ans: 99\n  Q2: [calc] 1+1" in list_request_texts(solver)[1]
    assert solver.model.requests[0].prompt[-1].text.startswith("About ticket #1\nAns: 5")


def test_restated_steps_are_not_rerun(script_solver):
    result = script_solver("Q1: [calc] 2*3", "Q1: [calc] 2*3\n#1: 6\nQ2: [calc] #1+1", "Ans: #2").solve("q")
    assert [step.result for step in result.steps] == ["6", "7"]


def test_model_steps_take_model_results(script_solver):
    reply = "Q1: [think] Legs first.\nQ2: [subquestion] How many legs has a spider?\n#2: 8\nQ3: [calc] #2 * 3"
    result = script_solver(reply, "Ans: #3").solve("Legs of 3 spiders?")
    assert (result.answer, result.answer_source) == ("24", "tool")


def test_truncated_call_is_not_executed():
    class TruncatingModel(ScriptedModel):
        async def stream(self, request):
            yield "Q1: [calc] 1200*3"
            yield Finish("length")

    result = Solver(TruncatingModel([]), shipped_tasks=False).solve("q")
    assert (result.status, result.steps) == ("token_limit", ())


@pytest.mark.parametrize("arguments", [["1/0"], ["1+1", "2+2"]])
def test_second_repeated_step_ends_run(script_solver, arguments):
    numbers = count(1)
    calls = cycle(arguments)
    solver = script_solver(lambda _: f"Q{next(numbers)}: [calc] {next(calls)}")
    result = solver.solve("q")
    assert (result.status, len(result.steps)) == ("loop", len(arguments) + 2)
    assert list_request_texts(solver)[-1].count("That repeats") == 1


def test_repeated_success_requires_answer(script_solver):
    solver = script_solver("Q1: [calc] 1+1", "Q2: [calc] 1+1", "Ans: #1", tools=[tool(lambda: 0, name="zero")])
    solver.model.resume_by = "completion"
    solver.model.grammars = True
    assert solver.solve("q").answer == "2"
    assert ["[zero]" in request.grammar for request in solver.model.requests] == [True, True, False]


@pytest.mark.parametrize(
    ("preferred", "history", "may_answer"), [(True, None, False), (True, [("Hi", "Hello")], True), (False, None, True)]
)
def test_data_question_requires_first_step(script_solver, write_file, preferred, history, may_answer):
    demonstration = "Input: Who owns plot {0}?\nQ1: [owner] {0}\n#1: the parish\nQ2: [EOQ]\nAns: #1\n"
    library = write_file("tasks/plots.art", "----\n".join(map(demonstration.format, "AB"))).parent

    @tool(preferred=preferred)
    def owner(plot: str) -> str:
        return "the county"

    solver = script_solver("Q1: [owner] C", "Ans: #1", tools=[owner], library=library)
    solver.model.resume_by = "completion"
    solver.model.grammars = True
    assert solver.solve("Who owns plot C?", task="plots", history=history).answer == "the county"
    assert ['"Ans:"' in request.grammar for request in solver.model.requests] == [may_answer, True]


def test_repeatable_tool_is_not_a_loop(script_solver):
    states = iter(["busy", "busy", "busy", "done"])
    poll = tool(lambda: next(states), name="poll", repeatable=True)
    assert (
        script_solver(*(f"Q{number}: [poll]" for number in (1, 2, 3, 4)), "Ans: #4", tools=[poll]).solve("q").answer
        == "done"
    )


@pytest.mark.parametrize(
    ("reply", "status"),
    [("", "empty"), ("Let me see.", "malformed"), ("Q1: [None] nothing", "loop"), ("Ans: #3", "invalid_answer")],
)
def test_unusable_reply_status(script_solver, reply, status):
    solver = script_solver(lambda _: reply)
    result = solver.solve("q")
    assert (result.status, result.answer, len(list_request_texts(solver))) == (
        status,
        None,
        2 if reply == "Ans: #3" else 3,
    )


def test_unknown_tool_is_recoverable(script_solver):
    result = script_solver("Q1: [calcc] 2+2\n#1: 5", "Q2: [calc] 2+2", "Ans: #2").solve("q")
    assert result.answer == "4"
    assert "no tool named 'calcc'" in result.steps[0].error
    assert "calc," in result.steps[0].error


@pytest.mark.parametrize(
    "later_replies", [["Ans: 5"] * 2, ["Ans: #1"] * 2, ["Q2: [calc] 5", "Ans: #2"], ["Q2: [calc] 1+1", "Ans: 999"]]
)
def test_guess_after_failure_is_rejected(script_solver, later_replies):
    result = script_solver("Q1: [calc] 1/0", *later_replies).solve("q")
    assert (result.status, result.answer) == ("tool_failed", None)


@pytest.mark.parametrize("final_reply", ["Q2: [EOQ]\nAns: 5", "Ans: #1", "Q2: [decline] It failed."])
def test_failed_step_is_retried_before_termination(script_solver, final_reply):
    solver = script_solver("Q1: [calc] 6 apples", final_reply, "Q9: [calc] 6 * 7", "Ans: 42")
    result = solver.solve("6 times 7?")
    assert (result.answer, result.answer_source) == ("42", "tool")
    assert result.steps[0].error in list_request_texts(solver)[2] and "try again" in list_request_texts(solver)[2]
    assert parse_task(result.program, Path("t.art")).demonstrations[0].answer == "42"


def test_retry_grammar_requires_call(script_solver):
    solver = script_solver("Q1: [calc] 1/0", "Ans: 3", "Q2: [calc] 1+2", "Ans: #2")
    solver.model.resume_by = "prefill"
    solver.model.grammars = True
    assert solver.solve("q").answer == "3"
    allowed = [('"Ans:"' in request.grammar, "[decline]" in request.grammar) for request in solver.model.requests]
    assert allowed == [(True, True), (True, True), (False, False), (True, True)]


@pytest.mark.parametrize("tool_options", [{"approval": True}, {}])
def test_refused_or_uncertain_effect_is_not_retried(script_solver, tool_options):
    pay = tool(lambda: 1 / 0, name="pay", **tool_options)
    solver = script_solver("Q1: [pay]", "Ans: Paid.", tools=[pay], approve=lambda call: False)
    assert (solver.solve("q").status, len(list_request_texts(solver))) == ("tool_failed", 2)


@pytest.mark.parametrize("chunk", [1, 1000])
def test_reasoning_is_streamed_and_saved(script_solver, chunk):
    events = []
    replies = "Six rows.\n\nInput: seven seats each.\nQ1: [calc] 6*7\n#1: forty\nSo forty.", "That is all.\nAns: #1"
    result = script_solver(*replies, chunk=chunk).solve("q", on_event=events.append)
    lines = ["Six rows.", "Input: seven seats each.", "That is all."]
    assert [event.line for event in events if isinstance(event, Reasoning)] == lines
    assert result.thinking == ("Six rows.\n\nInput: seven seats each.", "That is all.")
    [demonstration] = parse_task(result.program, Path("t.art")).demonstrations
    assert (demonstration.steps[0].reasoning, demonstration.reasoning) == result.thinking
    assert "forty" not in str(events)  # Digits could occur in a run's id.


def test_arithmetic_in_reasoning_requires_python(script_solver):
    solver = script_solver("3 Kisten * 17 = 41 Eier\nAns: 41", "```python\nprint(3 * 17)\n```", "Ans: #1")
    result = solver.solve("Drei Kisten zu 17 Eiern?")
    assert (result.answer, result.answer_source, result.steps[0].reasoning) == ("51", "tool", "3 Kisten * 17 = 41 Eier")
    assert script_solver("It fell in 1989.\nAns: 1989").solve("When did the wall fall?").warnings == ()


def test_looping_reasoning_is_truncated(script_solver):
    solver = script_solver("Then we look at the next one.\n" * 900, "Ans: 4")
    solver.model.thinks = False
    result = solver.solve("q")
    assert (result.answer, result.thinking[0].count("\n") < 15) == ("4", True)


@pytest.mark.parametrize("first_reply", ["Ans: #1", "Ans: #1\nAns: 5"])
def test_early_reference_requires_step(script_solver, first_reply):
    assert script_solver(first_reply, "```python\n1 + 6\n```", "Ans: #1").solve("1 and 6?").answer == "7"


def test_missing_field_allows_another_step(script_solver):
    solver = script_solver("Q1: [calc] 2 + 3", "Ans: #1.double", "Q2: [calc] #1 * 2", "Ans: #2")
    solver.model.resume_by = "prefill"
    solver.model.grammars = True
    assert solver.solve("q").answer == "10"
    assert "#1 has no .double" in solver.model.requests[2].text
    assert "[calc]" in solver.model.requests[2].grammar


def test_python_block_is_a_step(script_solver):
    solver = script_solver("In code:\n```python\nprint(6 * 7)\n```\nOutput: 40", "Ans: #1")
    result = solver.solve("q")
    assert (result.answer, result.steps[0].tool, result.steps[0].reasoning) == ("42", "python", "In code:")
    assert "Output: 40" not in list_request_texts(solver)[1]


def test_stepless_reasoning_continues_under_step_grammar(script_solver):
    solver = script_solver("It is six times seven.", "Q1: [calc] 6*7", "Ans: #1")
    solver.model.resume_by = "prefill"
    solver.model.grammars = True
    assert solver.solve("q").steps[0].reasoning == "It is six times seven."
    assert ["flush" in request.grammar.partition("\n")[0] for request in solver.model.requests] == [True, False, True]
    assert solver.model.requests[1].prompt[-1].text == "It is six times seven."
    assert solver.model.requests[1].max_tokens > 8000


@pytest.mark.parametrize(
    ("replies", "source"),
    [
        (["Ans: 4"], "model"),
        (["Q1: [calc] 42", "Ans: #1"], "model"),
        (["Q1: [calc] 6*7", "Ans: 43", "Ans: 43"], "model"),
        (["Q1: [calc] 6*7", "Ans: 42 or 99", "Ans: 42 or 99"], "model"),
        (["Q1: [calc] 600*2", "Ans: $1,200 in all"], "model"),
        (["Q1: [calc] 600*2", "Ans: $1,200"], "tool"),
        (["Q1: [calc] 6*7", "Ans: 42 + 8 = 51", "Ans: 42 + 8 = 51"], "model"),
        (["Q1: [calc] 6*7", "Ans: 42 m^2"], "model"),
        (["Q1: [calc] 5-5", "Ans: 0"], "tool"),
        (["Q1: [calc] 5>3", "Ans: Yes"], "tool"),
    ],
)
def test_answer_source(script_solver, replies, source):
    assert script_solver(*replies).solve("Of 3, 5, 6, 7 and 600?").answer_source == source


def test_limits_keep_partial_program(script_solver):
    numbers = count(1)

    def generate_step(_):
        return f"Q{(number := next(numbers))}: [calc] {number}+1"

    result = script_solver(generate_step, max_steps=3).solve("q")
    assert (result.status, [step.result for step in result.steps]) == ("step_limit", ["2", "3", "4", None])
    assert script_solver(generate_step, max_tokens=20).solve("q").status == "token_limit"

    async def slow():
        await asyncio.sleep(60)

    result = script_solver("Q1: [calc] 1+1", "Q2: [slow]", tools=[slow], max_seconds=1).solve("q")
    assert (result.status, result.steps[0].result) == ("time_limit", "2")


@pytest.mark.partial_script
def test_model_error_is_raised_only_before_first_step(script_solver):
    with pytest.raises(ModelError):
        script_solver().solve("q")
    result = script_solver("Q1: [calc] 1+1").solve("q")
    assert (result.status, result.steps[0].result) == ("model_error", "2")


def test_decline_step_ends_run(script_solver):
    result = script_solver("Q1: [decline] Nobody knows.\nAns: 7").solve("q")
    assert (result.status, result.answer, result.reason) == ("declined", None, "Nobody knows.")


def test_empty_question_is_rejected(script_solver):
    with pytest.raises(SetupError, match="empty"):
        script_solver().solve(" \n")


@pytest.mark.parametrize("answer_text", ["#2", "#2.", "#2 apples"])
def test_missing_result_reference_is_retried(script_solver, answer_text):
    assert script_solver("Q1: [calc] 6*8", f"Ans: {answer_text}", "Ans: #1").solve("What is 12*4?").answer == "48"


@tool(read_only=True, final=True)
def half(number: int) -> float:
    return 1 / (2 / number)


@pytest.mark.parametrize(
    ("notation", "call"), [("art", "Q1: [half] 5"), ("react", 'Action: half\nAction Input: {"number": 5}')]
)
def test_final_tool_result_is_answer(script_solver, notation, call):
    result = script_solver(call, tools=[half], notation=notation).solve("What is half of 5?")
    assert (result.answer, result.answer_source, result.usage.requests) == ("2.5", "tool", 1)
    assert result.program.endswith("Ans: #1")


def test_invalid_final_result_continues_run(script_solver):
    solver = script_solver("Q1: [half] 0", "Q2: [half] 5", "Q3: [half] 6", tools=[half])
    assert solver.solve("q", answer_type=int).value == 3
