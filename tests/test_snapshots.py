"""The exact requests and results of a few scripted runs. Set UPDATE_SNAPSHOTS=1 to accept an intended change."""

import json
import os
from pathlib import Path

import pytest

from art import tool

SNAPSHOT_DIRECTORY = Path(__file__).with_name("snapshots")
TASK = """Description: Prices.

Input: What do 3 pens cost at 2 each?
Q1: [calc] 3 * 2
#1: 6
Ans: #1
"""
QUESTION = "What do 7 pads cost at 12 each?"
CALC_REPLIES = ["Q1: [calc] 7 * 12\n", "\nAns: #1"]


@tool(approval=True)
def pay(amount: int) -> str:
    """Pay an amount."""
    return "Paid."


CASES = {
    "art_completion": ("completion", CALC_REPLIES, {}),
    "art_prefill": ("prefill", CALC_REPLIES, {}),
    "art_turns": ("turns", CALC_REPLIES, {}),
    "react": ("turns", ["Action: calc\nAction Input: 7 * 12\n", "Final Answer: 84"], {"notation": "react"}),
    "retry": ("prefill", ["Q1: [calc] 7 *", "Ans: 80", "Q2: [calc] 7 * 12", "Ans: #2"], {}),
    "pause": ("prefill", ["Q1: [calc] 7 * 12", "Q2: [pay] #1", "Ans: #2"], {"tools": [pay]}),
    "sql": (
        "prefill",
        ["Q1: [sql] SELECT 7 * price FROM items WHERE name = 'pad'", "Ans: #1"],
        {"tables": "items.csv"},
    ),
    "search": ("prefill", ["Q1: [decline] Unknown.", "Q1: [search] pads", "Ans: 84"], {"docs": "prices.md"}),
}


def format_request(request):
    if isinstance(request.prompt, str):
        prompt = request.prompt
    else:
        prompt = "\n".join(f"<{message.role}>\n{message.text}" for message in request.prompt)
    return f"{prompt}\n<stop> {json.dumps(request.stop)}\n<grammar>\n{request.grammar}"


@pytest.mark.parametrize("name", CASES)
def test_requests_and_result_match_snapshot(script_solver, write_file, name):
    resume_by, replies, settings = CASES[name]
    Path("items.csv").write_text("name,price\npen,2\npad,12\n")
    Path("prices.md").write_text("Seven pads cost 84.\n")
    solver = script_solver(*replies, library=write_file("library/prices.art", TASK).parent, **settings)
    solver.model.resume_by = resume_by
    solver.model.grammars = True
    result = solver.solve(QUESTION, task="prices")
    if result.pending:
        result = solver.resume(json.loads(json.dumps(result.to_dict())), approved=True)

    requests = enumerate(solver.model.requests, 1)
    sections = [f"===== Request {number}\n{format_request(request)}" for number, request in requests]
    sections.append(f"===== {result.status}, from {result.answer_source}: {result.answer}\n{result.program}")
    actual = "\n".join(sections) + "\n"
    path = SNAPSHOT_DIRECTORY / f"{name}.txt"
    if os.environ.get("UPDATE_SNAPSHOTS"):
        path.write_text(actual, encoding="utf-8")
    assert actual == path.read_text(encoding="utf-8")
