"""Corrections in whole runs. `test_validators.py` tests each validator alone."""

import re

import pytest
from documents import INVOICES

from art import tool


def test_follow_up_number_requires_lookup(script_solver, write_file):
    replies = "Ans: 25", "Q1: [sql] SELECT COUNT(*)\nFROM invoices\nWHERE month = '2026-02'", "Ans: #1"
    solver = script_solver(*replies, tables=[write_file("invoices.csv", INVOICES)])
    assert solver.solve("And in 2026-02?", history=[("How many invoices in 2026-01?", "4")]).answer == "4"


def test_decline_word_is_accepted_when_repeated(script_solver):
    assert script_solver("Ans: Decline", "Q1: [decline] Nothing says.").solve("Who won?").status == "declined"
    assert script_solver("Ans: Decline", "Ans: Decline").solve("Accept the offer, or not?").answer == "Decline"


def test_invented_id_blocks_side_effect(script_solver):
    cancelled = []

    def cancel(order_id: str) -> str:
        cancelled.append(order_id)
        return "Cancelled."

    find = tool(lambda name: "W-881", name="find", read_only=True)
    replies = "Q1: [cancel] 12345", "Q2: [find] Ada", "Q3: [cancel] W-881", "Ans: #3"
    result = script_solver(*replies, tools=[cancel, find]).solve("Cancel Ada's order.")
    assert (result.answer, cancelled, result.assumed) == ("Cancelled.", ["W-881"], [])
    assert "12345 is in neither the question nor a result" in result.steps[0].error


@pytest.mark.parametrize(
    "step",
    [
        "[sql] SELECT SUM(total) FROM invoices WHERE total > 900",
        "[sql] SELECT customer FROM invoices WHERE total > 900",
        "[search] zxqv",
        "[search] deposit",
    ],
)
def test_unusable_result_is_rejected(script_solver, write_file, step):
    files = {"tables": [write_file("invoices.csv", INVOICES)], "docs": [write_file("terms.md", "The deposit is kept.")]}
    result = script_solver(f"Q1: {step}", "Ans: #1", "Ans: #1", **files).solve("Anything above 900?")
    assert result.answer is None and result.usage.requests == 3
    assert script_solver(f"Q1: {step}", "Ans: #1", "Ans: Nothing.", **files).solve("Above 900?").answer == "Nothing."


def test_whole_record_is_retried_without_user_demonstration(script_solver, write_file):
    tables = [write_file("invoices.csv", INVOICES)]
    question = "Who has the largest invoice?"
    step = "Q1: [sql] SELECT customer, total FROM invoices ORDER BY total DESC LIMIT 1"
    record = '{"customer": "Firm 29", "total": 129}'
    assert script_solver(step, "Ans: #1", "Ans: #1.customer", tables=tables).solve(question).answer == "Firm 29"
    assert script_solver(step, "Ans: #1", "Ans: #1", tables=tables).solve(question).answer == record
    task = write_file("own/largest.art", f"Input: Who has the biggest invoice?\n{step}\n#1: {record}\nAns: #1")
    result = script_solver(step, "Ans: #1", tables=tables, library=task.parent).solve(question)
    assert (result.answer, result.usage.requests, result.warnings) == (record, 2, ())


def test_decline_requires_search(script_solver, write_file):
    docs = [write_file("terms.md", "A lost key costs 40.")]
    decline_step = "[decline] Unknown."
    search = "Q1: [search] lost key"
    solver = script_solver(f"Q1: {decline_step}", search, "Ans: 40", docs=docs)
    solver.model.grammars = True
    result = solver.solve("What if I lose my key?")
    assert (result.answer, [step.tool for step in result.steps]) == ("40", ["search"])
    assert re.findall(r'"\[(\w+)\]"', solver.model.requests[1].grammar) == ["search"]
    for replies in ([f"Q1: {decline_step}"] * 2, [search, f"Q2: {decline_step}"]):
        result = script_solver(*replies, docs=docs).solve("Who made the key?")
        assert (result.status, result.usage.requests, result.warnings) == ("declined", 2, ())


def test_decline_step_as_answer_declines(script_solver):
    result = script_solver("Ans: [decline] Nobody knows.").solve("Who wins next year?")
    assert (result.status, result.answer, result.reason) == ("declined", None, "Nobody knows.")


@pytest.mark.parametrize("step", ["Q2: [calc] #1 / 4", "```python\nprint(#1 / 4)\n```"])
def test_step_after_reference_answer_is_executed(script_solver, step):
    solver = script_solver("Q1: [calc] 180 + 20", f"Ans: #1\n\nNow each share.\n{step}\n#2: 7\nAns: #2", "Ans: #2")
    result = solver.solve("Split 180 and 20 between 4.")
    assert (result.answer, result.answer_source, result.steps[1].reasoning) == ("50", "tool", "Now each share.")


def test_reference_resolves_to_all_rows(script_solver, write_file):
    solver = script_solver(
        "Q1: [sql] SELECT customer FROM invoices", "Ans: #1", tables=[write_file("invoices.csv", INVOICES)]
    )
    assert solver.solve("Who are our customers?").answer.split(", ") == [f"Firm {number}" for number in range(30)]


def test_failed_call_suggests_matching_tool(script_solver):
    @tool(read_only=True)
    def member_id_by_name(name: str) -> str:
        return {"Ada": "m-one"}[name]

    @tool(read_only=True)
    def member(member_id: str) -> dict:
        return {"m-one": {"coach_id": "c-two"}}[member_id]

    coach = tool(lambda coach_id: "Bo", name="coach", read_only=True)
    steps = ["[member] Ada", "[member_id_by_name] Ada", "[member_id_by_name] m-one", "[member] m-one", "[member] c-two"]
    solver = script_solver(
        *(f"Q{number}: {step}" for number, step in enumerate(steps, 1)),
        "Q6: [coach] c-two",
        "Ans: #6",
        tools=[member_id_by_name, member, coach],
    )
    solver.model.grammars = True
    assert solver.solve("Who coaches Ada?").answer == "Bo"
    constrained = [re.findall(r'"\[(\w+)\]"', request.grammar) for request in solver.model.requests]
    assert constrained[3] == ["member"] and len(constrained[1]) > 1
    notes = [request.prompt[-1].text.rpartition("Note: ")[2] for request in solver.model.requests]
    assert notes[1:6:2] == [
        "To find a member_id, use [member_id_by_name].",
        "m-one is a member_id, which is for [member].",
        "c-two is a coach_id, which is for [coach].",
    ]


@pytest.mark.parametrize(
    ("reply", "is_recorded"),
    [("", False), ("\n```", False), ("\nThat is all.", True), ("\n```python\n# As above.\n```", True)],
)
def test_stop_after_computation_requires_answer(script_solver, reply, is_recorded):
    solver = script_solver('```python\nprint("Ans:", 80 + 150)\n```', reply, "\nAns: 230")
    solver.model.grammars = True
    solver.model.resume_by = "prefill"
    assert solver.solve("How far is 80 miles and 150 more?").answer == "230"
    unconstrained, constrained = solver.model.requests[1:]
    assert constrained.text == unconstrained.text + reply * is_recorded
    assert (
        "```python" in unconstrained.grammar
        and "```python" not in constrained.grammar
        and "[calc]" not in constrained.grammar
    )


def test_stop_after_lookup_allows_calls(script_solver):
    member_id = tool(lambda name: "m-one", name="member_id", read_only=True)
    solver = script_solver("Q1: [member_id] Ada", "", "\nAns: #1", tools=[member_id])
    solver.model.grammars = True
    solver.model.resume_by = "prefill"
    solver.solve("Who coaches Ada?")
    assert "[member_id]" in solver.model.requests[2].grammar


def test_stop_after_query_allows_decline(script_solver, write_file):
    replies = "Q1: [sql] SELECT name FROM staff WHERE age > 99", "\nNobody is listed.", "\nQ2: [decline] Unknown."
    solver = script_solver(*replies, tables=[write_file("staff.csv", "name,age\nAna,30\n")])
    solver.model.grammars = True
    solver.model.resume_by = "prefill"
    assert solver.solve("Who has retired?").status == "declined"
    assert "[decline]" in solver.model.requests[2].grammar
