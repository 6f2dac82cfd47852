"""What version 0.1 stored still opens whole."""

import json
from pathlib import Path

from art import tool
from art.improve.checker import check_tasks

TASK = """Description: Parts.

Input: How many M8 bolts are in 3 + 4 boxes? There are 10 in each.
Q1: [think] Boxes first.
Q2: [calc] `3 + 4`
#2: 7
Q3: [python]
  # `There are 10 in each.`
  #2 * 10
#3: 70
Q4: [EOQ]
Ans: #3 `M8 bolts`, in `boxes` of `ten`
"""
SETTINGS = """version = 1
exclude_tasks = ["word_order", "logic"]
exclude_tools = ["arrange"]
related_tasks = 1

[tasks.percentages]
cluster = "money"
"""


def test_task_file_keeps_quotations_and_references(script_solver, write_file):
    solver = script_solver(library=write_file("library/parts.art", TASK).parent)
    assert check_tasks(solver).problems == []
    prompt = solver.prompt("q", task="parts")[0].text
    assert "Q2: [calc] 3 + 4\n" in prompt and "Ans: 70 M8 bolts, in boxes of `ten`\n" in prompt


def test_settings_may_name_retired_tasks_and_tools(script_solver, write_file):
    solver = script_solver(lambda _: "Ans: 1", project=write_file("art.toml", SETTINGS).parent, shipped_tasks=True)
    assert [solver.solve("q", task=task).answer for task in (None, "percentages")] == ["1"] * 2


def test_paused_call_with_quotation_runs_as_approved(script_solver):
    sent = []

    @tool(approval=True)
    def send(to: str) -> str:
        sent.append(to)
        return "sent"

    paused = json.loads(Path(__file__).with_name("paused_with_a_quotation.json").read_text())
    assert (script_solver("Ans: #1", tools=[send]).resume(paused, approved=True).answer, sent) == ("sent", ["Ada"])
