"""Results that depend on the caller's context stay out of task files and of other callers' prompts."""

import json

import pytest

from art import Draft, Lesson, Row, SetupError, ToolContext, tool
from art.improve.checker import check_tasks
from art.improve.importing import Import
from art.tools.context_access import find_context_tools

ACCOUNTS = {
    "ines": {"street": "Larch Lane", "plan_id": "P-771", "credit": 86},
    "omar": {"street": "Quay Road", "plan_id": "P-305", "credit": 12},
}
PRIVATE_TEXTS = ("Larch", "P-771", "86", "Platinum", "172")


@tool(read_only=True)
def account(context: ToolContext) -> dict:
    return ACCOUNTS[context.context["user"]]


@tool(read_only=True)
def plan_name(plan_id: str) -> str:
    return {"P-771": "Platinum", "P-305": "Basic"}[plan_id]


@pytest.fixture
def create_solver(script_solver, tmp_path):
    return lambda *replies, **settings: script_solver(
        *replies, tools=[account, plan_name], library=tmp_path, **settings
    )


def find_leaks(text):
    return [private_text for private_text in PRIVATE_TEXTS if private_text in text]


def render_prompt(solver):
    return solver.prompt("What is on my account?", task="accounts", context={"user": "omar"})[0].text


@pytest.mark.parametrize(
    ("replies", "saved_line"),
    [
        (["Q1: [account]", "Ans: #1.street"], '#1: {"street": "(private)"}'),
        (["Q1: [account]", "It says Larch Lane.\nAns: Larch Lane"], "Ans: #1.street"),
        (["Q1: [account]", "Q2: [plan_name] P-771", "Ans: Platinum"], "Q2: [plan_name] #1.plan_id"),
        (["Q1: [account]", "Q2: [calc] #1.credit * 2", "Ans: #2"], "#2: (private)"),
        (['Q1: [python] account()["credit"]', "Ans: #1"], "#1: (private)"),
    ],
)
def test_saving_redacts_private_results(create_solver, replies, saved_line):
    solver = create_solver(*replies)
    result = solver.solve("What is on my account?", context={"user": "ines"})
    text = Draft.of(solver, result).save("accounts").read_text()
    assert find_leaks(text) == []
    assert saved_line in text.split("\n")
    assert saved_line in render_prompt(solver)
    assert check_tasks(solver).problems == []


@pytest.mark.parametrize("ending", ["Ans: You live in Larch Lane.", "Q2: [calc] 86 * 2\n#2: 172\nAns: #2"])
def test_embedded_private_value_is_rejected(create_solver, tmp_path, ending):
    text = f"Input: What is on my account?\nQ1: [account]\n#1: {json.dumps(ACCOUNTS['ines'])}\n{ending}\n"
    with pytest.raises(SetupError, match="context"):
        Draft(create_solver(), text).save("accounts")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("notation", ["art", "react", "native"])
def test_existing_task_file_is_redacted_in_prompt(create_solver, write_file, notation):
    call = f"Q1: [account]\n#1: {json.dumps(ACCOUNTS['ines'])}"
    write_file(
        "accounts.art",
        f"Earlier: Hello?\n{call}\nAns: #1.credit\nInput: My street?\n{call}\nAns: #1.street\n"
        f"Input: My home?\n{call}\nAns: It is in Larch Lane.\n",
    )
    solver = create_solver(notation=notation)
    prompt = render_prompt(solver)
    assert (find_leaks(prompt), "My street?" in prompt, "My home?" in prompt) == ([], True, False)
    assert "accounts.art:9: the model is not shown" in check_tasks(solver).warnings[-1]


def test_import_redacts_private_results(create_solver, write_file):
    program = f"Input: My street?\nQ1: [account]\n#1: {json.dumps(ACCOUNTS['ines'])}\nAns: #1.street"
    report = Import(create_solver(), "accounts").of(write_file("rows.jsonl", json.dumps({"program": program})))
    assert (report.added, find_leaks(report.path.read_text())) == (1, [])


def test_learning_redacts_private_results(create_solver):
    solver = create_solver("Q1: [account]", "Ans: #1.street")
    rows = [Row("My street?", ("Larch Lane",))]
    report = Lesson(solver, "accounts", rows, options={"context": {"user": "ines"}}, held_out=0, force=True).learn()
    assert (report.demonstrations, find_leaks(report.path.read_text())) == (1, [])


def test_context_tools_are_detected_from_source():
    @tool
    def question_length(context: ToolContext) -> int:
        return len(context.input)

    @tool
    def delegate(context: ToolContext) -> str:
        return context.call("plan_name", "P-305")

    @tool
    def forward(context: ToolContext) -> dict:
        return account(context)

    assert find_context_tools([question_length, delegate, plan_name]) == set()
    assert find_context_tools([question_length, delegate, forward]) == {"delegate", "forward"}


def test_row_filtered_table_is_redacted(create_solver, write_file):
    definitions = write_file("rules/definitions.toml", 'version = 1\n[tables.wallets]\nrow_filter = "owner = :user"\n')
    tables = [
        write_file("rules/wallets.csv", "owner,credit\nines,86\nomar,12\n"),
        write_file("rules/fees.csv", "fee\n7\n"),
    ]
    replies = ["Q1: [sql] SELECT fee FROM fees", 'Q2: [sql] SELECT credit - #1 FROM "Wallets"', "Ans: #2"]
    solver = create_solver(*replies, tables=tables, definitions=definitions)
    result = solver.solve("What is left of my credit?", context={"user": "ines"})
    lines = Draft.of(solver, result).save("accounts").read_text().split("\n")
    assert (result.answer, lines[2], lines[4]) == ("79", "#1: 7", "#2: (private)")
    assert solver.solve("What is left of my credit?", context={"user": "omar"}).answer == "5"


def test_saving_redacts_earlier_answer_without_steps(create_solver):
    solver = create_solver("Q1: [calc] 2 * 3", "Ans: #1")
    history = [("Where do I live?", "At Larch Lane.")]
    result = solver.solve("What is 2 times 3?", history=history, context={"user": "ines"})
    assert find_leaks(Draft.of(solver, result).save("accounts").read_text()) == []
    assert check_tasks(solver).problems == []


def test_saving_redacts_tool_that_queries_filtered_table(script_solver, write_file, tmp_path):
    @tool(read_only=True)
    def street(context: ToolContext) -> str:
        return context.call("sql", "SELECT street FROM homes")

    solver = script_solver(
        "Q1: [street]",
        "Ans: #1",
        tools=[street],
        tables=write_file("data/homes.csv", "owner,street\nines,Larch Lane\nomar,Quay Road\n"),
        definitions=write_file("data/definitions.toml", '[tables.homes]\nrow_filter = "owner = :user"'),
        library=tmp_path,
    )
    result = solver.solve("Where do I live?", context={"user": "ines"})
    assert result.answer == "Larch Lane"
    assert find_leaks(Draft.of(solver, result).save("accounts").read_text()) == []
