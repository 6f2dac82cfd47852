"""The table, the warnings and the full value of a result."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import date
from decimal import Decimal

import pytest

from art import Output, ToolContext, tool
from art.batch.record import Record
from art.core.data_source import DataSource, SourceKind
from art.core.table import ResultTable
from art.project import run_log

TABLE = ResultTable(["day", "total"], [[date(2026, 1, day), Decimal(f"{day}.50")] for day in range(1, 31)])
TOTALS = [row[1] for row in TABLE.rows]
PREVIEW = "1.50, 2.50 and 28 more rows"


@tool(read_only=True)
def sales() -> Output:
    return Output(TOTALS, PREVIEW, shortened=True, table=TABLE, warnings=("Line 32 was skipped.",))


@pytest.mark.parametrize("answer", ["#1", PREVIEW, f"#1: {PREVIEW}"])
def test_answer_is_full_result_instead_of_preview(script_solver, answer):
    result = script_solver("Q1: [sales]", f"Ans: {answer}", tools=[sales]).solve("List the sales.")
    assert (result.answer, result.answer_source) == (TABLE.format_text(), "tool")
    assert result.table == TABLE and result.program.endswith("Ans: #1")


def test_table_is_serialized_in_json_log_and_batch_record(script_solver):
    result = script_solver("Q1: [sales]", "Ans: #1", tools=[sales], log=True).solve("List the sales.")
    table = json.loads(json.dumps(result.to_dict()))["table"]
    assert (table["columns"], table["rows"][0], len(table["rows"])) == (["day", "total"], ["2026-01-01", 1.5], 30)
    assert run_log.find_run(result.id)["table"] == Record.from_result(result, ()).table == table


def test_json_table_keeps_exact_numbers():
    table = ResultTable(["value"], [[Decimal("12345678901234567890.01")], [Decimal(7)], [float("nan")], [None]])
    assert table.to_dict()["rows"] == [["12345678901234567890.01"], [7], ["nan"], [None]]


def test_table_and_warnings_survive_pause(script_solver):
    send = tool(lambda: "sent", name="send", approval=True)
    solver = script_solver("Q1: [sales]", "Q2: [send]", "Ans: #1", tools=[sales, send])
    paused = json.loads(json.dumps(solver.solve("Send the sales.").to_dict()))
    result = solver.resume(paused, approved=True)
    assert (paused["table"], result.table, result.warnings) == (None, TABLE, ("Line 32 was skipped.",))


@pytest.mark.parametrize(
    ("replies", "expected_table"),
    [
        (["Ans: The sales are listed."], TABLE),
        (["Q2: [calc] 6 * 7", "Ans: #2"], None),
        (["Ans: 999", "Ans: 999"], None),
        (["Q2: [decline] Unknown."], None),
    ],
)
def test_table_belongs_to_answer(script_solver, replies, expected_table):
    assert script_solver("Q1: [sales]", *replies, tools=[sales]).solve("List the sales.").table == expected_table


class Archive(DataSource):
    name = "archive"
    kind = SourceKind.WEB

    def get_tools(self):
        return [replace(sales, source=self)]

    def get_warnings(self):
        return ["old.pdf is unreadable."]


def test_source_warnings_are_reported_without_a_call(script_solver):
    result = script_solver("Q1: [decline] Unknown.", tools=Archive().get_tools()).solve("What did old.pdf say?")
    assert result.warnings == ("old.pdf is unreadable.",)


def test_warnings_are_deduplicated_and_hidden_from_model(script_solver):
    solver = script_solver("Q1: [sales]", "Q2: [sales]", "Ans: #2", tools=Archive().get_tools())
    assert solver.solve("List the sales.").warnings == ("Line 32 was skipped.", "old.pdf is unreadable.")
    assert "skipped" not in solver.model.requests[-1].text


def test_results_are_isolated_between_contexts(script_solver):
    @tool(read_only=True)
    def address(context: ToolContext) -> str:
        return f"{context.context}-street"

    solver = script_solver(lambda request: "Ans: #1" if "-street" in request.text else "Q1: [address]", tools=[address])
    users = [f"user{letter}" for letter in "abcdefgh"]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda user: solver.solve("What is my address?", context=user).answer, users))
    assert answers == [f"{user}-street" for user in users]
    assert max(request.text.count("-street") for request in solver.model.requests) == 1
