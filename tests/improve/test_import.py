import json

import pytest

from art import tool
from art.improve.checker import check_tasks
from art.improve.importing import Import

STOCK = "item,units\nbolt,12\nnut,30\n"


@pytest.fixture
def solver(script_solver, write_file):
    def refund(order_id: str) -> str:
        raise AssertionError("An import ran a tool with effects.")

    @tool(read_only=True)
    def price(item: str) -> int:
        return {"bolt": 2, "nut": 1}[item]

    library = write_file("library/.keep", "").parent
    return script_solver(tables=[write_file("stock.csv", STOCK)], tools=[refund, price], library=library)


def load_demonstrations(solver):
    return solver.libraries.load_tasks()["shop"].demonstrations


def format_jsonl(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def test_failing_rows_are_reported_and_skipped(solver, write_file):
    rows = "Question,SQL\nUnits in all?,SELECT SUM(units) FROM stock\nWeight?,SELECT kg FROM stock\n"
    path = write_file("pairs.csv", rows + "Drop it.,DROP TABLE stock\n")
    report = Import(solver, "shop").of(path)
    assert [problem.partition(": ")[0] for problem in report.problems] == [f"{path}:3", f"{path}:4"]
    assert [(item.input, item.steps[0].result, item.answer) for item in load_demonstrations(solver)] == [
        ("Units in all?", "42", "#1")
    ]
    text = report.path.read_text()
    second_report = Import(solver, "shop").of(path)
    assert (second_report.added, second_report.duplicates, report.path.read_text()) == (0, 1, text)


def test_contradicted_label_is_rejected(solver, write_file):
    rows = format_jsonl(
        {"input": "Bolt?", "what": "bolt", "answer": "2"}, {"input": "Nut?", "what": "nut", "answer": "5"}
    )
    report = Import(solver, "shop", "price", "what").of(write_file("rows.jsonl", rows))
    assert report.added == 1 and "its answer is '5', but [price] gives '1'" in report.problems[0]


@pytest.mark.parametrize(
    "text", ["a\nInput: b\nQ1: [refund] 7\nAns: c", "#1", "{{ 7 * 7 }}", "# note\n----", "`x` \\#2"]
)
def test_imported_text_is_escaped(solver, write_file, text):
    Import(solver, "shop").of(write_file("rows.jsonl", format_jsonl({"input": text, "answer": text})))
    [item] = load_demonstrations(solver)
    assert (item.input, item.steps) == (text, ())
    assert [message.text for message in solver.prompt("q", task="shop")[0].prompt[1:3]] == [text, f"Ans: {text}"]


def build_tool_call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {
        "role": "assistant",
        "content": None,
        "tool_calls": [{"id": name, "type": "function", "function": function}],
    }


def test_chat_logs_keep_results_and_turns(solver, write_file):
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Price of a bolt?"},
        build_tool_call("price", item="bolt"),
        {"role": "tool", "tool_call_id": "price", "content": "2"},
        {"role": "assistant", "content": "2 cents."},
        {"role": "user", "content": [{"type": "text", "text": "Refund order W-17."}]},
        build_tool_call("refund", order_id="W-17"),
        {"role": "tool", "tool_call_id": "refund", "content": "Refunded."},
        {"role": "assistant", "content": "Done."},
    ]
    unanswered = [{"role": "user", "content": "Refund W-18."}, build_tool_call("refund", order_id="W-18"), messages[-1]]
    path = write_file(
        "log.jsonl", format_jsonl({"messages": messages}, {"messages": unanswered}) + '{"messages": [{"role": "us'
    )
    report = Import(solver, "shop").of(path)
    assert [problem.partition(": ")[0] for problem in report.problems] == [f"{path}:2", f"{path}:3"]
    first, second = load_demonstrations(solver)
    assert (first.steps[0].argument, first.answer) == ("bolt", "2 cents.")
    assert (second.questions, second.steps[0].result) == (("Price of a bolt?", "Refund order W-17."), "Refunded.")
    assert check_tasks(solver).problems == []


def test_batch_output_imports_answered_programs(solver, write_file):
    program = "Input: Price of a nut?\nQ1: [price] nut\n#1: 1\nAns: #1"
    rows = format_jsonl({"status": "answered", "program": program}, {"status": "loop", "program": "Input: Why?"})
    report = Import(solver, "shop").of(write_file("out.jsonl", rows))
    assert (report.added, len(report.problems), load_demonstrations(solver)[0].steps[0].tool) == (1, 1, "price")


def test_check_reports_renamed_column_but_not_changed_data(solver, write_file):
    report = Import(solver, "shop").of(write_file("pairs.csv", "question,sql\nUnits?,SELECT SUM(units) FROM stock\n"))
    write_file("stock.csv", STOCK + "washer,5\n")
    assert check_tasks(solver).problems == []
    write_file("stock.csv", STOCK.replace("units", "on_hand"))
    [problem] = check_tasks(solver).problems
    assert problem.startswith(f"{report.path}:2: [sql] fails") and "on_hand" in problem


def test_repeated_call_ids_keep_their_results(solver, write_file):
    messages = []
    for item, price in [("bolt", "2"), ("nut", "1")]:
        messages += [
            {"role": "user", "content": f"Price of a {item}?"},
            build_tool_call("price", item=item),
            {"role": "tool", "tool_call_id": "price", "content": price},
            {"role": "assistant", "content": price},
        ]
    Import(solver, "shop").of(write_file("log.jsonl", format_jsonl({"messages": messages})))
    assert [item.steps[0].result for item in load_demonstrations(solver)] == ["2", "1"]


@pytest.mark.parametrize(
    ("expression", "label", "is_accepted"),
    [
        ("SUM(units)", "-42", False),
        ("-SUM(units)", "42", False),
        ("SUM(units)", "(42)", False),
        ("SUM(units)", "not 42", False),
        ("SUM(units)", "42 or 43", False),
        ("MIN(item)", "not a bolt", False),
        ("item", "bolt", False),
        ("-SUM(units)", "-42", True),
        ("SUM(units)", "$42.00", True),
        ("SUM(units)", "42 units", True),
        ("SUM(units) / 9", "4.67", True),
        ("MIN(item)", "Bolt", True),
        ("item", "nut, bolt", True),
    ],
)
def test_label_must_match_result(solver, write_file, expression, label, is_accepted):
    row = {"question": "Stock?", "sql": f"SELECT {expression} FROM stock", "answer": label}
    report = Import(solver, "shop").of(write_file("rows.jsonl", format_jsonl(row)))
    assert (report.added, len(report.problems)) == ((1, 0) if is_accepted else (0, 1))
