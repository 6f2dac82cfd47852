"""The examples, on the real default model."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from art import Draft, ScriptedModel, Solver

pytestmark = pytest.mark.default_model

EXAMPLES = Path(__file__).parent.parent / "examples"


@pytest.fixture
def shop(tmp_path):
    return shutil.copytree(EXAMPLES / "support_desk", tmp_path / "shop", ignore=shutil.ignore_patterns("refund-*"))


def ask_support_desk(shop, customer, question, decisions=""):
    command = [sys.executable, shop / "desk.py", customer, question]
    return subprocess.run(command, input=decisions, capture_output=True, text=True, check=True).stdout


def test_support_desk_refunds_after_approval(shop):
    assert "Refunded $48.00." in ask_support_desk(shop, "c-17", "Please refund order 1041.", "y\n")
    assert [path.read_text() for path in shop.glob("refund-*")] == ["48.00\n"]


@pytest.mark.partial_script
def test_support_desk_enforces_order_ownership(shop):
    def run_step(customer, step, is_approved=True):
        model = ScriptedModel([f"Q1: {step}", *["Ans: #1"] * 4])
        return (
            Solver(model, project=shop)
            .solve(step, context={"customer": customer}, approve=lambda call: is_approved)
            .answer
        )

    assert "shipped" in run_step("c-17", "[order] 1042")
    assert run_step("c-52", "[order] 1042") is run_step("c-52", "[refund] 1041") is None
    assert run_step("c-17", "[refund] 1041", is_approved=False) is None
    assert not list(shop.glob("refund-*"))
    assert (run_step("c-17", "[refund] 1041"), run_step("c-17", "[refund] 1041")) == ("Refunded $48.00.", None)


def test_herd_chains_searches_and_sum(run_art):
    question = "How old were the last three giraffes to lead the herd, in total?"
    result = json.loads(run_art("solve", "--project", EXAMPLES / "herd", question, "--json").stdout)
    assert [step["tool"] for step in result["steps"]] == ["search", "search", "calc"]
    assert (result["answer"], result["answer_source"]) == ("70", "tool")


def test_analyst_applies_correction(tmp_path):
    project = shutil.copytree(EXAMPLES / "analyst", tmp_path / "analyst")
    with Solver(project=project, max_seconds=900) as solver:  # One thread processes a long prompt slowly.
        assert "45" in solver.solve("How many days do customers have to return unopened goods?").answer
        march = solver.solve("What was our revenue in March 2026?")
        assert march.answer == "38152.75"
        draft = Draft.of(solver, march)
        draft = draft.edit(draft.text.replace("WHERE", "WHERE Status <> 'Cancelled' AND"))
        [proposal] = draft.propose_terms()
        draft.save("revenue")
        draft.save_term(proposal)
        west = solver.solve("How much revenue came from customers in the West?")
        assert (west.answer, west.definitions, west.assumed) == ("60082.75", ("revenue",), []), west.program


@pytest.mark.parametrize("name", ["support_desk", "herd"])
def test_example_tasks_pass_check(run_art, name):
    assert run_art("check", "--project", EXAMPLES / name, EXAMPLES / name / "task_library").returncode == 0
