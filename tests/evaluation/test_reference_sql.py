"""Evaluation of rows whose target is the result set of a reference query."""

import json
from contextlib import nullcontext
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import ChatServer

from art import SetupError
from art.batch.job import Batch
from art.core.table import ResultTable
from art.evaluation.configurations import Configuration
from art.evaluation.experiment import Experiment
from art.evaluation.labelled import read_labelled
from art.evaluation.scoring.result_sets import matches_result_set
from art.evaluation.strategies import resolve_variant

TOTALS = "SELECT region, sum(units) FROM sales GROUP BY region"


def build_table(rows):
    columns = [f"c{index}" for index in range(len(rows[0]) if rows else 1)]
    return ResultTable(**ResultTable(columns, rows).to_dict())


@pytest.mark.parametrize(
    ("actual", "expected", "is_match"),
    [
        ([(2, "b", "x"), (1, "a", "x")], [("a", 1), ("b", 2)], True),
        ([("a", 2), ("b", 1)], [("a", 1), ("b", 2)], False),
        ([("a",), ("b",)], [("a", 1), ("b", 2)], False),
        ([("a",), ("a",), ("b",)], [("a",), ("b",), ("b",)], False),
        ([("a",)], [("a",), ("a",)], False),
        ([(3,)], [(3, 3)], False),
        ([(0.1 + 0.2, 2.0, True)], [(Decimal("0.30"), 2, 1)], True),
        ([(0.33,)], [(1 / 3,)], False),
        ([(10**12 + 1,)], [(10**12,)], False),
        ([("2024",)], [(2024,)], True),
        ([(123,)], [("00123",)], False),
        ([("oslo",)], [("Oslo",)], False),
        ([(0,)], [(None,)], False),
        ([(float("nan"), [1, 2])], [(float("nan"), [1, 2])], True),
        ([(datetime(2024, 3, 1),)], [(date(2024, 3, 1),)], True),
        ([(datetime(2024, 3, 1, 9),)], [(date(2024, 3, 1),)], False),
        (
            [(datetime(2024, 3, 1, 9, tzinfo=timezone(timedelta(hours=2))),)],
            [(datetime(2024, 3, 1, 7, tzinfo=UTC),)],
            True,
        ),
        ([], [], True),
        ([(1,) * 40 + (2,)], [(1,) * 30 + (3,)], False),
    ],
)
def test_result_set_comparison(actual, expected, is_match):
    assert matches_result_set(build_table(actual), build_table(expected)) is is_match


CELLS = st.none() | st.integers(0, 2) | st.floats(0, 1) | st.sampled_from("ab")


@given(st.lists(st.tuples(CELLS, CELLS, CELLS, CELLS), min_size=1, max_size=6), st.data())
def test_comparison_ignores_order_and_extra_columns(rows, data):
    column_order = data.draw(st.permutations(range(4)))
    actual = [[row[index] for index in column_order] for row in data.draw(st.permutations(rows))]
    expected = [row[:3] for row in rows]
    assert matches_result_set(build_table(actual), build_table(expected))
    assert not matches_result_set(build_table(actual), build_table([("other", *rows[0][1:3]), *expected[1:]]))


@pytest.fixture
def sales(write_file):
    lines = [f"r{index},{units}" for index in range(30) for units in (index, 100)]
    return write_file("sales.csv", "\n".join(["region,units", *lines]))


def run_experiment(rows_path, sales, solver=None, **options):
    """Return the results of the only dataset."""
    configurations = [Configuration("art", resolve_variant("art", {}), solver)] if solver else []
    experiment = Experiment([rows_path], configurations, solver_keywords={"tables": [sales]}, **options)
    return experiment.run(Path("out"), lambda label: nullcontext(lambda counts: None))["files"][0]


def list_kinds(dataset):
    return [run["kind"] for row in dataset["rows"] for runs in row["runs"].values() for run in runs]


@pytest.mark.parametrize(
    ("reference", "query", "answer", "kind"),
    [
        (TOTALS, "SELECT sum(units) AS n, count(*), region FROM sales GROUP BY 3 ORDER BY 1 DESC", "#1", "right"),
        (
            TOTALS,
            "SELECT region, sum(units) - 1 FROM sales GROUP BY 1 ORDER BY 1",
            "#1",
            "wrong_with_tool",
        ),
        (["SELECT max(units) FROM sales", TOTALS], TOTALS, "#1", "right"),
        ("SELECT max(units) FROM sales", "SELECT min(units) AS a, max(units) AS b FROM sales", "#1.b", "right"),
        (
            "SELECT max(units) FROM sales",
            "SELECT min(units) AS a, max(units) AS b FROM sales",
            "#1.a",
            "wrong_with_tool",
        ),
        ([], TOTALS, "#1", "wrong_with_tool"),
    ],
)
def test_answer_table_is_compared_with_reference(script_solver, write_file, sales, reference, query, answer, kind):
    rows_path = write_file("rows.jsonl", json.dumps({"input": "Units by region?", "sql": reference}))
    solver = script_solver(
        lambda request: f"Ans: {answer}" if query in request.text else f"Q1: [sql] {query}", tables=[sales]
    )
    assert list_kinds(run_experiment(rows_path, sales, solver)) == [kind]


@pytest.mark.parametrize("filename", ["answers.jsonl", "answers.csv"])
def test_batch_output_is_scored_by_its_table(script_solver, write_file, sales, filename):
    rows_path = write_file("rows.jsonl", json.dumps({"input": "Units by region?", "sql": f"{TOTALS} ORDER BY 2"}))
    Batch(script_solver(f"Q1: [sql] {TOTALS}", "Ans: #1", tables=[sales]), rows_path, Path(filename), {}).run()
    assert list_kinds(run_experiment(rows_path, sales, predictions=[Path(filename)])) == ["right"]


def test_answers_without_tables_are_scored(write_file, sales):
    top_two = f"{TOTALS} ORDER BY 2 DESC LIMIT 2"
    cases = [
        ({"sql": "SELECT count(*) FROM sales"}, {"prediction": "There are 60 rows."}, "right"),
        ({"sql": "SELECT count(*) FROM sales"}, {"prediction": "61"}, "wrong_without_tool"),
        ({"sql": top_two}, {"prediction": '[{"n": 128, "r": "r28"}, {"n": 129, "r": "r29"}]'}, "right"),
        ({"sql": top_two}, {"prediction": '[["r29", 129]]'}, "wrong_without_tool"),
        ({"sql": "[]"}, {"prediction": "", "status": "declined"}, "right"),
        ({"sql": "SELECT 'declined'"}, {"prediction": "", "status": "declined"}, "declined"),
        ({"sql": "SELECT 1", "answer": "2"}, {"prediction": "2"}, "right"),
    ]
    rows_path = write_file("rows.jsonl", "\n".join(json.dumps({"input": "q"} | row) for row, _, _ in cases))
    predictions = write_file("other.jsonl", "\n".join(json.dumps(prediction) for _, prediction, _ in cases))
    assert list_kinds(run_experiment(rows_path, sales, predictions=[predictions])) == [kind for _, _, kind in cases]


def test_failed_reference_makes_row_invalid(write_file, sales, caplog):
    queries = ["SELECT price FROM sales", "DELETE FROM sales", "", '["SELECT', ["SELECT cost FROM sales", "SELECT 1"]]
    rows_path = write_file("rows.jsonl", "\n".join(json.dumps({"input": "q", "sql": query}) for query in queries))
    dataset = run_experiment(rows_path, sales, predictions=[write_file("other.csv", "id,prediction\n5,1\n")])
    assert [row["line"] for row in dataset["bad_rows"]] == [1, 2, 3, 4]
    assert "price" in dataset["bad_rows"][0]["problem"] and "cost" in caplog.text
    assert list_kinds(dataset) == ["right"]


def test_reference_sql_requires_data(write_file):
    rows_path = write_file("rows.csv", "input,sql\nq,SELECT 1\n")
    with pytest.raises(SetupError, match="--table or --database"):
        Experiment([rows_path], []).run(Path("out"), nullcontext)
    with pytest.raises(SetupError, match="no column 'answer'"):
        read_labelled(rows_path)


def test_eval_command_reruns_only_if_reference_result_changes(run_art, write_file, sales):
    def generate_reply(body):
        return (
            "Ans: #1"
            if "AS amount" in str(body)
            else "Q1: [sql] SELECT region, sum(units) AS amount FROM sales GROUP BY 1"
        )

    def evaluate_reference(query):
        rows_path = write_file("rows.csv", f'input,sql\nUnits by region?,"{query}"\n')
        process = run_art(
            "eval", rows_path, "-o", "out", "--strategy", "art", *flags, env={"ART_SHIPPED_TASKS": "false"}
        )
        assert process.returncode == 0, process.stderr
        return list_kinds(json.loads(Path("out/results.json").read_text())["files"][0]), len(server.requests)

    with ChatServer(generate_reply) as server:
        flags = ["--table", sales, "--model", "openai:x", "--base-url", server.url]
        kinds, request_count = evaluate_reference(TOTALS)
        assert kinds == ["right"]
        assert evaluate_reference(f"{TOTALS} ORDER BY 2 DESC") == (["right"], request_count)
        assert evaluate_reference(f"{TOTALS} LIMIT 3") == (["wrong_with_tool"], 2 * request_count)
