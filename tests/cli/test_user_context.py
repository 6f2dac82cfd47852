"""`--user-context` and the `context` column, against a table with a row filter."""

import json
from pathlib import Path

import pytest
from servers import ChatServer

from art.batch.rows import Columns, read_rows

QUERY = "SELECT sum(amount) FROM sales"
AS_ANN = ["--user-context", '{"user": "ann", "token": "t0ps3cret"}']


@pytest.fixture(autouse=True)
def project(monkeypatch):
    Path("art.toml").write_text('shipped_tasks = false\ntables = ["sales.csv"]\n')
    Path("sales.csv").write_text("rep,amount\nann,100\nbob,70\nann,20\n")
    Path("definitions.toml").write_text('[tables.sales]\nrow_filter = "rep = :user"\n')
    monkeypatch.setenv("ART_PROJECT", str(Path.cwd()))


@pytest.fixture
def model_flags():
    def create_reply(body):
        return "Ans: #1" if body["messages"][-1]["content"].startswith("#1:") else f"Q1: [sql] {QUERY}\n"

    with ChatServer(create_reply) as server:
        yield ["--model", "openai:x", "--base-url", server.url]
    assert "t0ps3cret" not in str(server.requests)


def write_rows(*rows):
    Path("rows.jsonl").write_text("".join(json.dumps({"question": "What did I sell?"} | row) + "\n" for row in rows))


def test_tools_run_uses_context(run_art):
    assert run_art("tools", "run", "sql", QUERY, *AS_ANN).stdout == "120\n"
    assert run_art("tools", "run", "sql", QUERY).returncode == 1
    assert "expected JSON" in run_art("tools", "run", "sql", QUERY, "--user-context", "ann").stderr


def test_solve_and_fix_use_context(run_art, model_flags):
    assert run_art("solve", "What did I sell?", *model_flags, *AS_ANN).stdout == "120\n"
    Path("edit.art").write_text(
        "Input: What did I sell?\nQ1: [sql] SELECT max(amount) FROM sales\nQ2: [EOQ]\nAns: #1\n"
    )
    assert run_art("fix", "--task", "sales", "--from", "edit.art", "--no-edit", *AS_ANN).stdout == "100\n"


def test_batch_row_context_replaces_flag_and_identifies_row(run_art, model_flags):
    def run_batch(*extra_flags):
        run_art("batch", "rows.jsonl", "-o", "out.jsonl", *model_flags, *AS_ANN, *extra_flags)
        return [json.loads(line)["answer"] for line in Path("out.jsonl").read_text().splitlines()]

    write_rows({"context": {"user": "bob"}}, {})
    assert run_batch() == ["70", "120"]
    write_rows({}, {"context": {"user": "bob"}})
    assert run_batch() == ["120", "70"]


def test_eval_uses_context_without_reporting_it(run_art, model_flags):
    write_rows({"answer": 120}, {"answer": 70, "context": {"user": "bob"}}, {"sql": QUERY, "context": {"user": "bob"}})
    process = run_art(
        "eval", "rows.jsonl", "-o", "out", "--strategy", "art", "--fail-under", "1", *model_flags, *AS_ANN
    )
    assert process.returncode == 0, process.stderr
    assert not any(b"t0ps3cret" in path.read_bytes() for path in Path("out").iterdir())


def test_import_and_check_run_filtered_queries_without_storing_results(run_art):
    write_rows({"sql": QUERY})
    assert run_art("import", "rows.jsonl", "--task", "sales", *AS_ANN).returncode == 0
    task_path = Path("task_library/sales.art")
    assert "steps run: 1," in run_art("check", "--fix", *AS_ANN).stdout
    assert "120" not in task_path.read_text()
    task_path.write_text(task_path.read_text().replace("amount", "price"))
    assert run_art("check", *AS_ANN).returncode == 1


@pytest.mark.parametrize(
    ("cell", "input_template", "expected_context", "is_valid"),
    [
        ('"{""user"": ""bob""}"', None, {"user": "bob"}, True),
        ("A passage of text.", None, None, True),
        ("{user: bob}", None, None, False),
        ("{user: bob}", "{question} {context}", None, True),
    ],
)
def test_context_column_must_be_json_object(write_file, cell, input_template, expected_context, is_valid):
    row, _ = read_rows(write_file("rows.csv", f"question,Context\nWhy?,{cell}\nHow?,\n"), Columns(input=input_template))
    assert (row.context, row.problem is None) == (expected_context, is_valid)


def test_follow_up_continues_only_same_context(run_art, model_flags):
    as_bob = ["--user-context", '{"user": "bob"}']
    ann_run = json.loads(run_art("solve", "What did I sell?", "--json", *model_flags, *AS_ANN).stdout)
    assert "no earlier run" in run_art("solve", "--continue", "And again?", *model_flags, *as_bob).stderr
    assert "another context" in run_art("solve", "--after", ann_run["id"], "And again?", *model_flags).stderr
    follow_up = json.loads(run_art("solve", "--continue", "And again?", "--json", *model_flags, *AS_ANN).stdout)
    assert "What did I sell?" in follow_up["program"]
