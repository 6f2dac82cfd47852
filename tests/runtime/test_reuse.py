"""Answering with a stored program. The scripted model's answer shows when it was asked instead."""

from typing import Literal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from art import tool
from art.core.transcript import Transcript
from art.improve.checker import check_tasks
from art.reuse.call_steps import CallStep
from art.reuse.sql_steps import SqlStep
from art.tools.arguments import parse_arguments

MODEL_ANSWER = "from the model"
STAFF = """\
id,name,team,city,salary,hired
1,Ana,Design,Porto,50,2023-02-12
2,Ben,Sales,Porto,40,2023-02-20
3,Cem,Sales,Izmir,45,2023-03-05
4,Dov,Legal,Haifa,70,2024-02-25
5,Eli,Legal,Izmir,0,2024-02-26
6,Munoz,Legal,Leon,31,2024-02-27
7,Muñoz,Legal,Leon,32,2024-02-28
8,O'Neil,Legal,Leon,33,2024-02-29
"""
TASK = """\
Input: Who works in Porto?
Q1: [sql] SELECT name FROM staff WHERE city = 'Porto'
#1: Ana, Ben
Ans: #1
Input: How many earn more than 42?
Q1: [sql] SELECT COUNT(*) FROM staff WHERE salary > 42
#1: 3
Ans: #1
Input: What does Ana earn?
Q1: [sql] SELECT salary FROM staff WHERE name = 'Ana'
#1: 50
Ans: #1
Input: Who works with Ben?
Q1: [sql] SELECT name FROM staff WHERE team = 'Sales' AND name <> 'Ben'
#1: Cem
Ans: #1
Input: Is anyone in Haifa?
Q1: [sql] SELECT COUNT(*) FROM staff WHERE city = 'Haifa'
#1: 1
Ans: Yes
Input: What does a parcel of 30 kg cost?
Reasoning: It is over the limit, so the heavy rate applies.
Q1: [calc] 30 * 4
#1: 120
Ans: #1
Input: What is the bonus on sales of 900?
Q1: [calc] 900 * 0.1
#1: 90
Ans: #1
Input: Where is order W-1001?
Q1: [status] W-1001
#1: shipped
Ans: #1
Input: Cancel order W-1001.
Q1: [cancel] W-1001
#1: done
Ans: #1
Input: How many tickets are open?
Q1: [tickets] open
#1: 4
Ans: #1
Input: How much has Ida Berg spent?
Q1: [find_member] first="Ida", last="Berg"
#1: m_1
Q2: [receipts] #1
#2: [{"total": 5}]
Q3: [python] round(sum(receipt["total"] for receipt in #2), 2)
#3: 5
Ans: #3
Input: Which member is ida@example.org?
Q1: [find_by_email] ida@example.org
#1: m_1
Ans: #1
Input: What is the total of basket #7001?
Q1: [basket] #7001
#1: {"total": 9}
Ans: #1.total
"""


@tool(read_only=True)
def status(order: str) -> str:
    return {"W-1001": "shipped", "W-1002": "packed"}[order]


@tool(read_only=True)
def tickets(state: Literal["open", "closed"]) -> int:
    return {"open": 4, "closed": 9}[state]


@tool(read_only=True)
def find_member(first: str, last: str) -> str:
    return {("Ida", "Berg"): "m_1", ("Tom", "Falk"): "m_2"}[first, last]


@tool(read_only=True)
def find_by_email(address: str) -> str:
    return {"ida@example.org": "m_1", "tom.falk@example.net": "m_2"}[address]


@tool(read_only=True)
def receipts(member: str) -> list[dict]:
    return {"m_1": [{"total": 5}], "m_2": [{"total": 7}, {"total": 4.5}]}[member]


@tool(read_only=True)
def basket(number: str) -> dict:
    lines = [{"item": "mug", "price": 2}, {"item": "jug", "price": 7}]
    return {"#7001": {"total": 9, "lines": lines}, "#7002": {"total": 15, "lines": lines[::-1]}}[number]


@tool(read_only=True)
def letter_rate(grams: int) -> int:
    return 2 * grams


def cancel(order: str) -> str:
    raise AssertionError("A tool with effects must not run without the model.")


@pytest.fixture
def create_solver(script_solver, write_file):
    def create_solver(task=TASK, **settings):
        return script_solver(
            lambda _: f"Ans: {MODEL_ANSWER}",
            tools=[status, tickets, cancel, find_member, find_by_email, receipts, basket, letter_rate],
            tables=[write_file("staff.csv", STAFF)],
            library=write_file("library/office.art", task).parent,
            **settings,
        )

    return create_solver


def build_task(question, call, answer="#1"):
    return f"Input: {question}\nQ1: {call}\n#1: recorded\nAns: {answer}\n"


@pytest.mark.parametrize(
    ("question", "answer", "line"),
    [
        ("Who works in Porto?", "Ana, Ben", 1),
        ("who works in  izmir", "Cem, Eli", 1),
        ("How many earn more than 47.5?", "2", 5),
        ("What does Dov earn?", "70", 9),
        ("What does Munoz earn?", "31", 9),
        ("What does Muñoz earn?", "32", 9),
        ("What does O'Neil earn?", "33", 9),
        ("Who works with Ben?", "Cem", 13),
        ("Where is order W-1002?", "packed", 30),
        ("How many tickets are closed?", "9", 38),
        ("How much has Tom Falk spent?", "11.5", 42),
        ("Which member is tom.falk@example.net?", "m_2", 50),
        ("What is the total of basket #7002?", "15", 54),
    ],
)
def test_reuse_binds_new_values(create_solver, question, answer, line):
    solver = create_solver()
    result = solver.solve(question)
    assert (result.answer, result.reused, result.answer_source) == (answer, f"office:{line}", "tool")
    assert solver.model.requests == []
    assert result.program.startswith(f"Input: {question}\n")


@pytest.mark.parametrize(
    "question",
    [
        "Who doesn't work in Izmir?",
        "Who works not in Izmir?",
        "Who works in Izmir or Haifa?",
        "Who works in the largest city?",
        "Who works in Sales?",  # A value of another column.
        "Who works in Lima?",  # Not stored.
        "Who works in León?",  # Only "Leon" is stored.
        "Who works with Dov?",  # The query has Ben's team as a constant.
        "Is anyone in Porto?",  # The answer is not a reference.
        "What does a parcel of 3 kg cost?",
        "What is the bonus on sales of 20?",
        "How many earn more than -5?",
        "How many earn more than 1,000?",
        "How many earn more than 99?",  # The result is 0.
        "Where is order W-1003?",  # The tool fails.
        "Cancel order W-1002.",
        "How much has everyone else spent?",
        "How much has Tom Falk not spent?",
    ],
)
def test_near_miss_asks_model(create_solver, question):
    result = create_solver().solve(question)
    assert (result.answer, result.reused) == (MODEL_ANSWER, None)


def test_options_and_setting_disable_reuse(create_solver):
    question = "Who works in Izmir?"
    assert create_solver(reuse=False).solve(question).answer == MODEL_ANSWER
    for options in (
        {"history": [("Only lawyers, please.", "Yes.")]},
        {"exclude_tasks": "office"},
        {"allow_tools": []},
        {"describe": "Name nobody outside Portugal."},
    ):
        assert create_solver().solve(question, **options).answer == MODEL_ANSWER


@pytest.mark.parametrize(
    ("instructions", "question", "is_reused"),
    [
        ("Be brief.", "What does Dov earn?", True),
        ("You speak with Eli, and about nobody else.", "What does Dov earn?", False),
        ("Salaries over 60 are confidential.", "How many earn more than 65?", False),
    ],
)
def test_instructions_about_values_prevent_binding(create_solver, instructions, question, is_reused):
    assert bool(create_solver(instructions=instructions).solve(question).reused) == is_reused


@pytest.mark.parametrize("call", ["[sql] SELECT salary FROM staff WHERE id = 1", "[status] W-1001", "[calc] 25 * 2"])
def test_context_rejects_unexplained_constants(create_solver, call):
    solver = create_solver(build_task("What about mine?", call))
    assert solver.solve("What about mine?").reused == "office:1"
    assert solver.solve("What about mine?", context={"id": 2}).reused is None


def test_reused_result_has_table(create_solver):
    assert create_solver().solve("Who works in Izmir?").table.rows == [["Cem"], ["Eli"]]


def test_context_allows_explained_program(create_solver):
    assert create_solver().solve("What does Dov earn?", context={"id": 2}).reused == "office:9"


def test_conflicting_demonstrations_are_not_reused(create_solver, write_file):
    write_file("library/other.art", TASK.partition("Input: How many earn")[0].replace("SELECT name", "SELECT team"))
    assert create_solver().solve("Who works in Izmir?").answer == MODEL_ANSWER


@pytest.mark.parametrize(
    ("wording", "clause", "old_value", "new_value", "answer"),
    [
        ("Hired up to February {}?", "WHERE hired <= '2023-02-28'", "2023", "2024", MODEL_ANSWER),
        (
            "Hired in {} of 2023?",
            "WHERE hired BETWEEN '2023-02-01' AND '2023-02-28'",
            "2023-02",
            "2023-03",
            MODEL_ANSWER,
        ),
        ("Hired up to {} March 2023?", "WHERE CAST(hired AS TEXT) <= '2023-03-15'", "15", "4", MODEL_ANSWER),
        ("Ranked {} to 5?", "ORDER BY 1 LIMIT 3 OFFSET 2", "3", "4", MODEL_ANSWER),
        ("The third page of {}?", "ORDER BY 1 LIMIT 3 OFFSET 6", "3", "4", MODEL_ANSWER),
        ("The lowest {}?", "ORDER BY 1 LIMIT 3", "3", "4", MODEL_ANSWER),
        ("Within ten of {}?", "WHERE salary > 45 - 10", "45", "70", MODEL_ANSWER),
        ("Outside {}?", "WHERE id NOT BETWEEN 3 AND 6", "3 to 6", "7 to 2", MODEL_ANSWER),
        ("Like {}?", "WHERE name = 'Ana' OR name LIKE 'Ana%'", "Ana", "Dov", MODEL_ANSWER),
        ("Colleagues of {}?", "WHERE id = 1 AND name <> 'Ben'", "Ben", "Dov", MODEL_ANSWER),
        ("Outside {}?", "WHERE id NOT BETWEEN 3 AND 6", "3 to 6", "2 to 7", "1, 8"),
        ("Hired in {}?", "WHERE year(hired) = 2023 AND round(salary, 2) > 0", "2023", "2024", "4, 6, 7, 8"),
        ("Hired on {}?", "WHERE hired = DATE '2023-02-12'", "2023-02-12", "2023-03-05", "3"),
        ("Either of {}?", "WHERE name IN ('Ana', 'Ben')", "Ana and Ben", "Ben and Dov", "2, 4"),
    ],
)
def test_only_independent_sql_literals_are_parameters(create_solver, wording, clause, old_value, new_value, answer):
    solver = create_solver(build_task(wording.format(old_value), f"[sql] SELECT id FROM staff {clause}"))
    assert solver.solve(wording.format(old_value)).reused == "office:1"
    assert solver.solve(wording.format(new_value)).answer == answer


@pytest.mark.parametrize(
    ("wording", "call", "old_value", "new_value"),
    [
        ("Pay is 12 an hour, and triple after 8 hours. For {} hours?", "[calc] 12 * 6", "6", "11"),
        ("How long is a trip from {}?", "[calc] 15 - 10", "10 to 15", "23 to 4"),
        ("Convert {} to bytes", "[convert] 3 MB to bytes", "3 MB", "3 Mb"),
        ("Convert {} to J", "[convert] 3 MJ to J", "3 MJ", "3 mJ"),
        ("Over 100 g is a parcel. Postage for {} g?", "[letter_rate] 40", "40", "400"),
    ],
)
def test_arithmetic_units_and_thresholds_are_not_parameters(create_solver, wording, call, old_value, new_value):
    solver = create_solver(build_task(wording.format(old_value), call))
    assert solver.solve(wording.format(old_value)).reused == "office:1"
    assert solver.solve(wording.format(new_value)).reused is None


@pytest.mark.parametrize(
    ("rest", "reason"),
    [
        ("Ans: #1.lines[0].price", "list index"),
        ('Q2: [python] #1["lines"][0]["price"]\n#2: 2\nAns: #2', "list index"),
        ("Q2: [calc] #1.total - 7\n#2: 2\nAns: #2", "copied from #1"),
        ("Q2: [letter_rate] 1\n#2: 2\nAns: #2", "nothing refers to #1"),
        ("Q2: [sql] SELECT #1.total FROM staff WHERE hired = '2024-02-25'\n#2: 9\nAns: #2", "current date"),
    ],
)
def test_choices_made_by_reading_are_not_reusable(create_solver, rest, reason):
    question = "Price of the mug in basket #7001?"
    record = '{"total": 9, "lines": [{"item": "mug", "price": 2}, {"item": "jug", "price": 7}]}'
    solver = create_solver(f"Input: {question}\nQ1: [basket] #7001\n#1: {record}\n{rest}\n")
    assert solver.solve(question).reused is None
    [description] = check_tasks(solver).reusability
    assert "not reusable" in description
    assert reason in description


def test_check_reports_reusability(create_solver):
    descriptions = [line.partition(".art:")[2] for line in check_tasks(create_solver()).reusability]
    assert descriptions[0] == "1: reusable, with parameters: city ('Porto')."
    assert descriptions[3].startswith("13: reusable for the same question only, without a context: 'Sales'")
    assert descriptions[4] == "17: not reusable: its answer is not a reference such as #1."
    assert descriptions[8] == "34: not reusable: [cancel] has effects or needs approval."


@given(
    st.lists(st.sampled_from(["'", '"', "\\", "#1", " OR ", "--", ",", "=", "é", "x", "\n"]), min_size=1).map("".join)
)
def test_bound_value_stays_one_literal(value):
    query = SqlStep("SELECT 'é' FROM staff WHERE name = 'Ana' AND id > #1", 1)
    index = [literal.text for literal in query.literals].index("Ana")
    if (rendered := query.render_argument({index: value})) is not None:
        assert rendered == "SELECT 'é' FROM staff WHERE name = '{}' AND id > #1".format(value.replace("'", "''"))
    else:
        assert "\\" in value or "\n" in value
    if (rendered := CallStep(find_member, "Ida, Berg", 0).render_argument({0: value})) is not None:
        assert parse_arguments(find_member, rendered, Transcript("")) == {"first": value, "last": "Berg"}


@pytest.mark.parametrize(
    ("condition", "is_reused"),
    [
        ("month(hired) = 2", False),
        ("EXTRACT(QUARTER FROM hired) = 1", False),
        ("strftime(hired, '%m') = '02'", False),
        ("monthname(hired) = 'February'", False),
        ("id < 202302", False),
        ("hired < current_date - INTERVAL 1 MONTH", True),
    ],
)
def test_constant_date_part_is_not_reusable(create_solver, condition, is_reused):
    question = "Who had joined by last month?"
    solver = create_solver(build_task(question, f"[sql] SELECT name FROM staff WHERE {condition}"))
    assert bool(solver.solve(question).reused) == is_reused
