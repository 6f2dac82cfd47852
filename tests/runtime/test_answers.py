from datetime import date
from enum import Enum
from pathlib import Path
from typing import Literal

import pytest
from pydantic import BaseModel

from art import Draft, Output, tool
from art.library.parser import parse_task


class Point(BaseModel):
    x: int
    y: int


class Size(Enum):
    SMALL = "small"
    LARGE = "large"


@pytest.mark.parametrize(
    ("answer_type", "answer_text", "value"),
    [
        (int, "1200", 1200),
        (float, "2.50", 2.5),
        (bool, "no", False),
        (date, "2020-01-05", date(2020, 1, 5)),
        (Literal["red", "green"], "Green.", "green"),
        (Size, "large", Size.LARGE),
        (list[int], "[1, 2]", [1, 2]),
        (Point, '{"x": 1, "y": "2"}', Point(x=1, y=2)),
    ],
)
def test_answer_is_parsed_as_answer_type(script_solver, answer_type, answer_text, value):
    assert script_solver(f"Ans: {answer_text}").solve("q", answer_type=answer_type).value == value


def test_invalid_answer_retries_are_bounded(script_solver):
    solver = script_solver('Ans: {"x": 1}', 'Ans: {"x": 1, "y": 2}')
    assert solver.solve("q", answer_type=Point).answer == '{"x": 1, "y": 2}'
    assert "y: Field required" in solver.model.requests[1].text
    assert script_solver(lambda _: "Ans: 3.7").solve("q", answer_type=int).status == "invalid_answer"


def test_equal_result_selects_choice(script_solver):
    result = script_solver("Q1: [calc] 600*2", "Ans: #1").solve("Two at $600?", choices=["$900", "$1,200.00"])
    assert (result.answer, result.answer_source) == ("$1,200.00", "tool")


@pytest.mark.parametrize("answer_text", ["1,250", "$1.25", "1,25", "about 1.25"])
def test_ambiguous_number_is_retried(script_solver, answer_text):
    assert (
        script_solver(f"Ans: {answer_text}", "Ans: 1.25").solve("Wie viel kostet ein Liter?", answer_type=float).value
        == 1.25
    )


def test_options_in_question_are_not_choices(script_solver):
    question = "Explain the trade-offs.\nOptions:\n(A) Renting\n(B) Buying"
    assert script_solver("Ans: Renting is cheaper at first.").solve(question).answer == "Renting is cheaper at first."
    assert script_solver("Ans: Buying").solve(question).answer == "Buying"


def test_choices_are_listed_verbatim(script_solver):
    solver = script_solver("Ans: (A)", "Ans: travel")
    assert solver.solve("A taxi to the airport", choices=["travel", "meals"]).answer == "travel"
    assert "Options:\n- travel\n- meals" in solver.model.requests[0].text


def test_boolean_result_is_unchanged(script_solver):
    assert script_solver("Q1: [calc] 3 > 2", "Ans: #1").solve("Is 3 over 2?").answer == "True"


@pytest.mark.parametrize("direct", [False, True])
@pytest.mark.parametrize(
    "answer",
    [
        "Yes, up to 400 mg.\nNote: not if you take warfarin.",
        "apple\nbanana\ncherry",
        "第一行\n第二行\n\n第三行",
        "Revenue:\nQ1: 100\nQ2: 120\n\n---\nInput: none\nAnswer: twice",
        "def f():\n    return 1",
        "Run this:\n```sh\nls\n```\nHope that helps.",
        "Use `order` here.",
    ],
)
def test_answer_text_is_preserved(script_solver, answer, direct):
    result = script_solver(f"Ans: {answer}", direct=direct).solve("What of the order?")
    assert result.answer == answer
    assert parse_task(result.program, Path("t.art")).demonstrations[0].answer == answer


@pytest.mark.parametrize(
    ("question", "answer_text", "answer"),
    [
        ("Who is best?", "Sinner is ranked #1", "Sinner is ranked #1"),
        ("谁最强？", "他排名#1", "他排名#1"),
        ("What does order #1 cost?", "Order #1 costs $#1", "Order #1 costs $#1"),
        ("The colour?", "#1a2b3c", "#1a2b3c"),
        ("他排第几？", "排名#1的客户", "排名#1的客户"),
        ("How heavy?", "#1kg", "42kg"),
        ("How does Ann rank?", "#1 customer", "#1 customer"),
        ("How many?", "#1.", "42."),
        ("How much?", "It is €#1 in all", "It is €42 in all"),
    ],
)
def test_reference_in_prose_needs_attached_unit(script_solver, question, answer_text, answer):
    solver = script_solver(lambda request: f"Ans: {answer_text}" if "#1: 42" in request.text else "Q1: [calc] 6*7")
    result = solver.solve(question)
    assert (result.answer, Draft.of(solver, result).answer()) == (answer, answer)


@pytest.mark.parametrize("first_answer", ["The total is #1", "The total is 43"])
def test_doubtful_answer_is_retried(script_solver, first_answer):
    result = script_solver("Q1: [calc] 6*7", f"Ans: {first_answer}", "Ans: The total is 42").solve("6 times 7?")
    assert (result.answer, result.answer_source) == ("The total is 42", "model")


def test_backticks_in_argument_are_preserved(script_solver):
    result = script_solver("Q1: [repeat] FROM `order`", "Ans: #1", tools=[repeat]).solve("Show the order table.")
    assert result.answer == "FROM `order`"
    assert parse_task(result.program, Path("t.art")).demonstrations[0].steps[0].argument == "FROM `order`"


def repeat(text: str) -> str:
    return text


def test_references_resolve_values_and_fields(script_solver):
    order = tool(lambda: {"total": 12.5, "items": ["a", "b"], "note": "x" * 5000}, name="order", read_only=True)

    def solve_with(*answers):
        return script_solver("Q1: [order]", *(f"Ans: {answer}" for answer in answers), tools=[order]).solve("q").answer

    assert solve_with("#1.total for #1.items[1]") == "12.5 for b"
    assert solve_with("#1.items") == "a, b"
    assert solve_with("#1.note") == "x" * 5000
    assert solve_with('write "#1"') == 'write "#1"'
    assert solve_with("#1.totl", "corrected") == "corrected"


@pytest.mark.parametrize(
    ("answer_text", "source", "sources"), [("Within 30 days", "passage", ("b.md",)), ("Within 90 days", "model", ())]
)
def test_passage_answer_lists_sources(script_solver, answer_text, source, sources):
    @tool(read_only=True)
    def find(query: str):
        return Output(["Shipping is free.", "Return goods within 30 days."], sources=("a.md", "b.md"))

    answers = [f"Ans: {answer_text}"] * (1 if source == "passage" else 2)
    result = script_solver("Q1: [find] returns", *answers, tools=[find]).solve("When can I return it?")
    assert (result.answer_source, result.sources) == (source, sources)
