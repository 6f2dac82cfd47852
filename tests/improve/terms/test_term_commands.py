"""The way from a correction to a term, through the Python API and the real commands."""

import json
import os
import pty
import shlex
import subprocess
import sys

import pytest
from servers import ChatServer

from art import Draft
from art.sources.definitions import load_definitions

TOTAL = "SELECT SUM(amount) FROM invoices"
PAID_TOTAL = f"{TOTAL} WHERE status = 'Paid'"
REVENUE_SUMMARY = "revenue: SUM(amount) on invoices, always status = 'Paid'"


@pytest.fixture
def log_run(script_solver, project):
    def log_run(question, query, expected_answer=None):
        solver = script_solver(f"Q1: [sql] {query}", "Ans: #1", project=project, log=True)
        result = solver.solve(question)
        if expected_answer:
            solver.feedback(result, correct=result.answer == expected_answer, answer=expected_answer)
        return solver, result

    return log_run


@pytest.fixture
def fix_arguments(log_run, write_file, project):
    log_run("What is our revenue?", TOTAL)
    path = write_file("corrected.txt", f"Input: What is our revenue?\nQ1: [sql] {PAID_TOTAL}\nAns: #1\n")
    return ["fix", "--task", "sales", "--from", path, "--no-edit", "--project", project]


def format_task(*pairs):
    return "----\n".join(f"Input: {question}\nQ1: [sql] {query}\n#1: 0\nAns: #1\n" for question, query in pairs)


def test_fix_without_terminal_prints_command_that_saves_term(run_art, fix_arguments, project):
    output = run_art(*fix_arguments).stderr
    assert f"Proposed term: {REVENUE_SUMMARY}?" in output
    assert not (project / "definitions.toml").exists()

    assert run_art(*shlex.split(output.rpartition("once you run: art ")[2])).returncode == 0
    [term] = json.loads(run_art("definitions", "--json", "--project", project).stdout)
    assert (term["name"], term["kind"], term["filter"]) == ("revenue", "metric", "status = 'Paid'")


def test_fix_in_terminal_saves_renamed_term(fix_arguments, project):
    controller, terminal = pty.openpty()
    os.write(controller, b"y\nr\nnet revenue\ny\n")
    command = [sys.executable, "-m", "art", *map(str, fix_arguments)]
    subprocess.run(command, stdin=terminal, stderr=terminal, check=True, timeout=120)
    os.close(terminal)
    os.close(controller)
    assert list(load_definitions(project / "definitions.toml").terms) == ["net revenue"]


def test_preview_replays_marked_runs_without_model(log_run, project):
    log_run("What did we take in February?", f"{TOTAL} WHERE MONTH(issued) = 2", "400")
    log_run("What did we bill altogether?", TOTAL, "1500")
    log_run("How many clients are there?", "SELECT COUNT(*) FROM clients", "3")
    solver, result = log_run("What is our revenue?", TOTAL)
    draft = Draft.of(solver, result)
    draft = draft.edit(draft.text.replace(TOTAL, PAID_TOTAL))

    preview = draft.preview_term(*draft.propose_terms())
    assert preview.summary == "It fixes 1 and breaks 1 of 3 marked runs."
    assert [(item.change, item.before, item.after) for item in preview.changes] == [
        ("broken", "1500", "500"),
        ("fixed", "600", "400"),
    ]
    assert not (project / "definitions.toml").exists()


def test_preview_reports_query_that_ignores_named_filter(log_run):
    solver, result = log_run("How many key accounts are there?", "SELECT COUNT(*) FROM clients", "2")
    draft = Draft.of(solver, result)
    draft = draft.edit(draft.text.replace("FROM clients", "FROM clients WHERE segment = 'Enterprise'"))
    preview = draft.preview_term(*draft.propose_terms())
    assert preview.summary == "It fixes 0 and breaks 0 of 1 marked run. The model would rewrite the query of 1."


def test_correction_can_widen_existing_filter(log_run, write_file):
    write_file(
        "definitions.toml",
        "[terms.revenue]\ntable = 'invoices'\nexpression = 'SUM(amount)'\nfilter = \"status = 'Paid'\"",
    )
    solver, result = log_run("What is our revenue?", TOTAL)
    draft = Draft.of(solver, result)
    draft = draft.edit(draft.text.replace(TOTAL, f"{TOTAL} WHERE status IN ('Paid', 'Open')"))
    assert (result.answer, draft.answer()) == ("500", "700")
    draft.save("sales")
    assert draft.preview_term(*draft.propose_terms()).summary == "It fixes 1 and breaks 0 of 1 marked run."


def test_suggest_saves_consistent_terms_only_with_write(run_art, write_file, project):
    pairs = [
        ("How are takings looking?", PAID_TOTAL),
        ("Takings in February?", f"{PAID_TOTAL} AND issued BETWEEN '2026-02-01' AND '2026-02-28'"),
        ("What is our spend?", "SELECT SUM(cost) FROM invoices WHERE status <> 'Void'"),
        ("What is the sum of all costs?", "SELECT SUM(cost) FROM invoices"),
    ]
    write_file("task_library/sales.art", format_task(*pairs))
    with ChatServer(["Takings.", "A name that no question has."] * 2) as server:
        arguments = ["definitions", "suggest", "--project", project, "--model", "openai:x", "--base-url", server.url]
        output = run_art(*arguments).stdout
        assert "sales.art:1 and 1 more" in output
        assert "spend: SUM(cost)" in output
        assert "sales.art:16 contradicts it" in output
        assert not (project / "definitions.toml").exists()
        run_art(*arguments, "--write")
    assert list(load_definitions(project / "definitions.toml").terms) == ["takings"]


def test_import_writes_and_check_reports_lines(run_art, write_file, project):
    metric = "{name: revenue, agg: sum, expr: amount, filter: \"status = 'Paid'\"}"
    path = write_file("schema.yml", f"models: [{{name: invoices, metrics: [{metric}]}}]")
    write_file("definitions.toml", "[terms.old]\ntable = 'invoices'\nfilter = 'removed = 1'\n")
    assert run_art("definitions", "import", path, "--write", "--project", project).stdout == f"{REVENUE_SUMMARY}\n"

    write_file("task_library/sales.art", format_task(("Our revenue?", f"{TOTAL} WHERE status = 'Open'")))
    process = run_art("check", "--project", project)
    assert process.returncode == 1
    assert "definitions.toml:3: terms.old.filter: There is no column named 'removed'" in process.stdout
    assert "sales.art:1: the question uses 'revenue', but the query lacks its filter" in process.stdout
