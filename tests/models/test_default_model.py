"""A few cases on the real default model, with the shipped library."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

from art import Solver, ToolError, tool
from art.core.events import Reasoning

pytestmark = pytest.mark.default_model


@pytest.fixture(scope="module")
def solver():
    with Solver(threads=1) as solver:
        yield solver


def test_second_question_restores_saved_prompt_offline(run_art):
    result = json.loads(run_art("solve", "What is 35% of 240?", "--json").stdout)
    offline_result = json.loads(run_art("solve", "What is 15% of 80?", "--json", env={"HF_HUB_OFFLINE": "1"}).stdout)
    assert [(output["answer"], output["answer_source"]) for output in (result, offline_result)] == [
        ("84", "tool"),
        ("12", "tool"),
    ]
    assert offline_result["usage"]["prompt_tokens"] - offline_result["usage"]["cached_tokens"] < 60
    assert offline_result["thinking"] == []


def test_reasons_before_computing(solver):
    events = []
    question = "A quarry ships 4,817 tonnes a day on 6 days a week. How many tonnes does it ship in 37 weeks in total?"
    result = solver.solve(question, on_event=events.append, answer_type=int)
    assert (result.value, result.answer_source) == (4817 * 6 * 37, "tool")
    assert next(event.line for event in events if isinstance(event, Reasoning)) in result.steps[0].reasoning


def test_declines_question_about_live_facts(solver):
    assert solver.solve("is it raining in Oslo right now").status == "declined"


def test_recovers_from_tool_error(solver):
    @tool(read_only=True)
    def stock(warehouse: Literal["north", "south"], code: str) -> int:
        """Units in stock of a product code."""
        if not code.startswith("SKU-"):
            raise ToolError(f'Codes start with SKU-. Write code="SKU-{code}".')
        return 412

    custom_solver = Solver(solver.model, tools=[stock], shipped_tools=False, shipped_tasks=False)
    result = custom_solver.solve("How many units of 7731 are in the north warehouse?", answer_type=int)
    assert (result.value, result.answer_source) == (412, "tool")
    assert result.steps[0].error


def test_grammar_enforces_answer_type(solver):
    class Verdict(BaseModel):
        ok: bool
        count: int

    result = Solver(solver.model, direct=True).solve("A story has 3 bears. Are there bears?", answer_type=Verdict)
    assert result.value == Verdict(ok=True, count=3)


@pytest.mark.parametrize("settings", [{"resume_by": "turns"}, {"resume_by": "turns", "grammar": False}])
def test_resumes_by_turns(settings):
    with Solver(**settings) as solver:
        result = solver.solve("What is 31% of 417?")
    assert (result.answer, result.answer_source) == ("129.27", "tool")


def test_thinks_before_answering():
    with Solver(thinking=True, shipped_tasks=False, shipped_tools=False) as solver:
        result = solver.solve("what is the capital of Peru")
    assert "Lima" in result.answer
    assert len(result.thinking[0].split()) > 10 and "think>" not in result.program
