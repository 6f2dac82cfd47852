"""Evaluation of answers with a schema or choices, and of rows that expect an approval request."""

import csv
import json
from contextlib import nullcontext
from pathlib import Path

import pytest
from request_helpers import extract_question
from servers import ChatServer

from art import Row, SetupError, tool
from art.batch.job import Batch
from art.batch.rows import Columns
from art.evaluation import summary_table
from art.evaluation.configurations import Configuration
from art.evaluation.experiment import Experiment
from art.evaluation.labelled import read_labelled
from art.evaluation.scoring.fields import score_fields
from art.evaluation.statistics import difference
from art.evaluation.strategies import resolve_variant

INVOICE = {
    "type": "object",
    "required": ["vendor", "total"],
    "properties": {
        "vendor": {"type": "string"},
        "total": {"$ref": "#/$defs/amount"},
        "due": {"type": ["string", "null"], "format": "date"},
    },
    "$defs": {"amount": {"type": "number", "minimum": 0, "description": "With tax"}},
}
FIELDS = tuple(INVOICE["properties"])


def run_experiment(solver, rows, **options):
    configurations = [Configuration("art", resolve_variant("art", {}), solver)]
    results = Experiment([rows], configurations, **options).run(
        Path("out"), lambda label: nullcontext(lambda counts: None)
    )
    return results["strategies"][0], [row["runs"]["art"][0]["kind"] for row in results["files"][0]["rows"]]


@pytest.mark.parametrize(
    ("answer", "expected_message"),
    [
        ('{"vendor": "Acme"}', "'total' is a required property"),
        ('{"vendor": "Acme", "total": -1}', "$.total: -1 is less than the minimum"),
        ('{"vendor": "Acme", "total": 1, "due": "May"}', "$.due"),
        ("Acme, 5", "is not of type 'object'"),
    ],
)
def test_schema_violation_is_retried(script_solver, answer, expected_message):
    solver = script_solver(f"Ans: {answer}", 'Ans: {"vendor": "Acme", "total": 5}')
    assert solver.solve("Acme: 5", answer_type=INVOICE).value == {"vendor": "Acme", "total": 5}
    assert "total: With tax" in solver.model.requests[0].text
    assert expected_message in solver.model.requests[1].text


def test_tool_result_satisfies_schema(script_solver):
    solver = script_solver("Q1: [python] {'vendor': 'Acme', 'total': 1 / 4}", "Ans: #1")
    assert json.loads(solver.solve("q", answer_type=INVOICE).answer) == {"vendor": "Acme", "total": 0.25}


@pytest.mark.parametrize("schema", [{"vendor": "string"}, {"type": "text"}, {"properties": []}, {"$ref": "other.json"}])
def test_invalid_schema_is_rejected(script_solver, schema):
    with pytest.raises(SetupError, match="answer schema"):
        script_solver(lambda request: "Ans: 1").solve("q", answer_type=schema)


def test_batch_writes_field_columns(script_solver, write_file):
    solver = script_solver(lambda request: 'Ans: {"vendor": "=A", "total": 5}' if "five" in request.text else "Ans: ?")
    rows = write_file("rows.csv", "question,total\nnothing,1\nfive,2\n")
    Batch(solver, rows, Path("out.csv"), {"answer_type": INVOICE}).run()
    with Path("out.csv").open() as file:
        cells = [[row["total"], *(row[f"answer.{name}"] for name in FIELDS)] for row in csv.DictReader(file)]
    assert cells == [["1", "", "", ""], ["2", "'=A", "5", ""]]


@pytest.mark.parametrize(
    ("actual", "label", "is_correct"),
    [
        (1200.5, "1.200,50 €", True),
        (1200.5, "1,200", False),
        ("ACME ltd", "Acme Ltd", True),
        ("12 High Street", "12", False),
        (None, "", True),
        ("", "Acme", False),
        (0, "", False),
        ("00123", "00123", True),
        ("123", "00123", False),
        (123, "00123", False),
        (True, "yes", True),
        (["a", "b"], '["a","b"]', True),
    ],
)
def test_field_comparison_uses_whole_value(actual, label, is_correct):
    row = Row("q", (json.dumps({"x": label}),), answer_fields=("x",))
    assert score_fields(f"```json\n{json.dumps({'x': actual})}\n```", row) == {"x": is_correct}


def test_field_labels_from_object_or_columns(write_file):
    lines = [{"answer": {"vendor": "A"}}, {"vendor": "B", "Total": 2}, {"answer": "C"}, {"answer": "declined"}]
    path = write_file("rows.jsonl", "\n".join(json.dumps({"input": "q"} | line) for line in lines))
    valid_rows, invalid_rows = read_labelled(path, Columns(answer_fields=FIELDS))
    assert ([row.answer_fields for row in valid_rows[:2]], [row.line for row in invalid_rows]) == (
        [FIELDS, FIELDS[:2]],
        [3],
    )


def test_eval_command_scores_fields(run_art, write_file):
    rows = write_file("rows.csv", "text,vendor,total\nAcme 5,Acme,5.00\nBo 5,Bo,5\n")
    schema = write_file("invoice.json", json.dumps(INVOICE))
    with ChatServer(lambda body: 'Ans: {"vendor": "Acme", "total": 5}') as server:
        flags = ["--input", "text", "--answer-schema", schema, "--model", "openai:x", "--base-url", server.url]
        process = run_art("eval", rows, "-o", "out", *flags, env={"ART_SHIPPED_TASKS": "false"})
    assert all("With tax" in str(request) for request in server.requests)
    for summary in json.loads(Path("out/results.json").read_text())["strategies"]:
        assert {name: estimate["value"] for name, estimate in summary["fields"].items()} == {"vendor": 0.5, "total": 1}
        assert summary["accuracy"]["value"] == 0.5
    assert "vendor  50.0%" in process.stdout
    assert "<td>vendor</td>" in Path("out/report.html").read_text()


def test_choices_produce_confusion_matrix(script_solver, write_file):
    rows = write_file("rows.csv", "question,answer\ntravel,travel\ntravel,meals\nmeals,meals\nneither,Meals\n")
    solver = script_solver(lambda request: f"Ans: {extract_question(request)}")
    summary, _ = run_experiment(solver, rows, options={"choices": ["travel", "meals"]})
    assert summary["confusion"] == {"choices": ["travel", "meals"], "counts": [[1, 0, 0], [1, 1, 1]]}
    assert "Confusion matrix" in Path("out/report.html").read_text()


@pytest.mark.parametrize("allow_effects", [False, True])
def test_expected_call_is_never_executed(script_solver, write_file, allow_effects):
    refunded_orders = []

    @tool
    def refund(order: str, amount: float) -> str:
        refunded_orders.append(order)
        return "done"

    targets = {
        "A1": 'pauses on refund {"order": "A1", "amount": 20.0}',
        "A2": "Pauses on refund",
        "A3": "pauses on refund {order: A4}",
        "A5": "pauses on cancel",
        "A6": "done",
        "A7": "pauses on refund A7",
    }
    rows = write_file(
        "rows.jsonl",
        "\n".join(json.dumps({"input": f"{order} 20", "answer": target}) for order, target in targets.items()),
    )

    def generate_reply(request):
        return "Ans: #1" if "done" in request.text else f"Q1: [refund] {extract_question(request).replace(' ', ', ')}"

    _, kinds = run_experiment(script_solver(generate_reply, tools=[refund], allow_effects=allow_effects), rows)
    assert kinds == ["right", "right", "wrong_with_tool", "wrong_with_tool", "right" if allow_effects else "stuck"]
    assert refunded_orders == (["A6"] if allow_effects else [])


@pytest.mark.parametrize(
    ("fixed", "broken", "rows", "expected"),
    [
        (4, 0, 20, "4 fixed and 0 broken: too few rows to be sure."),
        (9, 0, 20, "9 fixed and 0 broken: clearly better."),
        (0, 9, 20, "0 fixed and 9 broken: clearly worse."),
        (3, 2, 500, "3 fixed and 2 broken: about the same."),
    ],
)
def test_conclusion_text(fixed, broken, rows, expected):
    unchanged_scores = [1] * (rows - fixed - broken)
    scores = [1] * fixed + [0] * broken + unchanged_scores
    baseline_scores = [0] * fixed + [1] * broken + unchanged_scores
    assert summary_table.format_conclusion(vars(difference((scores, baseline_scores)))) == expected
