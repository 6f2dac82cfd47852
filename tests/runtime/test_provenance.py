"""The origin of a program's values and of its answer."""

import pytest
from documents import INVOICES
from pydantic import BaseModel

from art import Output, ToolError, tool


@pytest.mark.parametrize(
    ("question", "step", "assumed", "source"),
    [
        ("How much does this customer still owe?", "[calc] 1000 - 500", ["1000", "500"], "model"),
        ("convert 100 dollars to euros", "[calc] 100 * 0.9", ["0.9"], "tool"),
        ("$1,200 less 15%?", "[calc] round(1200 * 0.85, 2)", [], "tool"),
        ("1.234,50 € plus 19 %?", "[calc] 1234.5 * 1.19", [], "tool"),
        ("苹果每个3元，买12个多少钱？", "[calc] 3 * 12", [], "tool"),
        ("The area of a circle of radius 4?", "[python] import math\n  round(math.pi * 4 ** 2, 1)", [], "tool"),
        ("The last of 7, 8 and 9?", "[python] x1 = [7, 8, 9]  # 3 items\n  x1[2]", [], "tool"),
        ("Who are our customers?", "[sql] SELECT SUM(total) FROM invoices WHERE month = '2026-07'", None, "model"),
        ("Billed in March 2026?", "[sql] SELECT SUM(total) FROM invoices WHERE month = '2026-03'", [], "tool"),
        ("Up to April 2026?", "[sql] SELECT SUM(total) FROM invoices WHERE month <= '2026-04-30'", [], "tool"),
        ("The largest three?", "[sql] SELECT total FROM invoices ORDER BY 1 DESC LIMIT 3", [], "tool"),
    ],
)
def test_assumed_values_are_listed(script_solver, write_file, question, step, assumed, source):
    tables = [write_file("invoices.csv", INVOICES)]
    result = script_solver(f"Q1: {step}", "Ans: #1", tables=tables, disabled_validators=["invented_constant"]).solve(
        question
    )
    assert (result.assumed, result.answer_source) == (["2026-07"] if assumed is None else assumed, source)
    assert result.to_dict()["assumed"] == result.assumed


def test_values_from_prompt_are_known(script_solver):
    @tool(read_only=True)
    def rate() -> float:
        """The price of a crate, which holds 24 bottles."""
        return 7.5

    replies = "Q1: [rate]", "Q2: [calc] 48 / 24 * 7.5 + 12 - 9", "Ans: #2"
    solver = script_solver(*replies, tools=[rate], instructions="Delivery is 12.")
    assert solver.solve("And with delivery?", history=[("I need 48 bottles.", "Noted.")]).assumed == ["9"]


@pytest.mark.parametrize(("second", "assumed"), [("SKU-77", []), ("X-12", ["X-12"])])
def test_error_echo_is_not_a_known_value(script_solver, second, assumed):
    @tool(read_only=True)
    def stock(code: str, shelf: int = 0) -> int:
        if not shelf:
            raise ToolError(f"There is no {code}. Try SKU-77.")
        return 412

    replies = "Q1: [stock] X-12", f'Q2: [stock] code="{second}", shelf=1', "Ans: #2"
    assert script_solver(*replies, tools=[stock]).solve("How many are left?").assumed == assumed


class Licence(BaseModel):
    seats: int


def test_unsupported_number_in_json_is_retried(script_solver):
    seats = tool(lambda: 75, name="seats", read_only=True)
    solver = script_solver("Q1: [seats]", 'Ans: {"seats": 7}', 'Ans: {"seats": 75}', tools=[seats])
    result = solver.solve("Describe the licence.", answer_type=Licence)
    assert (result.value.seats, result.corrections) == (75, ("unsupported_value",))


@pytest.mark.parametrize(
    ("passage", "question", "answer", "source"),
    [
        ("The deposit is not refundable.", "What about the deposit?", "The deposit is refundable.", "model"),
        ("The deposit is not refundable.", "What about the deposit?", "It is not refundable", "model"),
        ("The deposit is not refundable.", "What about the deposit?", "The deposit is not refundable.", "passage"),
        ("押金在退房后七天内退还。", "押金什么时候退还？", "退房后七天内", "passage"),
    ],
)
def test_passage_source_requires_quotation(script_solver, write_file, passage, question, answer, source):
    solver = script_solver(
        f"Q1: [search] {question}", f"Ans: {answer}", docs=[write_file("terms.md", f"{passage} Ask us.")]
    )
    assert solver.solve(question).answer_source == source


def create_replier(*replies):
    """Return a script that repeats its last reply."""
    remaining = list(replies)
    return lambda _: remaining.pop(0) if len(remaining) > 1 else remaining[0]


@pytest.mark.parametrize(
    ("value", "answer", "source"),
    [
        (-55, "-55", "tool"),
        (-55, "55", "model"),
        (55, "−55", "model"),
        (3, "3 million", "model"),
        ("00123", "123", "model"),
        ("00123", "00123.", "tool"),
        ("$5", "€5", "model"),
        ("cancelled", "Cancelled.", "tool"),
        ("cancelled", "It is not cancelled", "model"),
        (["Ann", "Bob"], "Ann, Bob", "tool"),
        (["Ann", "Bob"], "Ann, Bob and Cy", "model"),
        ({"city": "Porto", "active": True}, "Porto", "tool"),
        ({"refundable": False, "active": True}, "Yes", "model"),
    ],
)
def test_tool_source_requires_equal_value(script_solver, value, answer, source):
    lookup = tool(lambda: value, name="lookup", read_only=True)
    result = script_solver(create_replier("Q1: [lookup]", f"Ans: {answer}"), tools=[lookup]).solve("What is it?")
    assert (result.answer, result.answer_source) == (answer, source)


def test_flipped_sign_is_retried(script_solver):
    result = script_solver("Q1: [calc] 30 - 72", "Ans: 42", "Ans: -42").solve("What is 30 minus 72?")
    assert (result.answer, result.answer_source, result.corrections) == ("-42", "tool", ("unsupported_value",))


@pytest.mark.parametrize(
    ("answer", "source"),
    [
        ("Tickets may be exchanged within 14 days.", "passage"),
        ("within 14 days", "passage"),
        ("Vouchers may be exchanged within 14 days", "model"),
        ("exchanged Tickets", "model"),
        ("refundable", "model"),
        ("5 degrees", "model"),
        ("250", "model"),
        ("No", "model"),
        ("12 euros", "model"),
    ],
)
def test_passage_source_requires_contiguous_text(script_solver, answer, source):
    passage = (
        "Vouchers are non-refundable and cannot be exchanged. Tickets may be **exchanged** within 14 days. "
        "No boat sails at -5 degrees. A cabin costs 1,250. A locker costs ~~12 euros~~ 15 euros."
    )
    find = tool(lambda: Output([passage], sources=("terms.md",)), name="find", read_only=True)
    solver = script_solver(create_replier("Q1: [find]", f"Ans: {answer}"), tools=[find])
    assert solver.solve("Can vouchers be exchanged?").answer_source == source


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("error_type", [ToolError, ConnectionError])
@pytest.mark.parametrize(
    ("question", "calls", "status"),
    [
        ("Close B17 and B18.", ["[close] B17", "[close] B18"], "tool_failed"),
        ("Close B18 and B17.", ["[close] B18", "[close] B17"], "tool_failed"),
        ("Close B17 and B18.", ["[close] B17", "[close] B18", "[calc] 1 + 1"], "tool_failed"),
        ("Close Ada and Bo.", ["[close] Ada", "[close] Bo"], "tool_failed"),
        ("Close all.", ["[list_accounts]", "[close] #1[0]", "[close] #1[1]"], "tool_failed"),
        ("Close account B18.", ["[close] account B18", "[close] B18"], "answered"),
        ("Close Ada.", ["[close] Ada", "[list_accounts]", "[close] B18"], "answered"),
        ("Close 18 and B18.", ["[close] 18", "[close] B18"], "tool_failed"),
    ],
)
def test_failure_is_recovered_only_by_same_operation(script_solver, read_only, error_type, question, calls, status):
    @tool(read_only=read_only)
    def close(account: str) -> str:
        if account not in ("B18", "Bo"):
            raise error_type("Unavailable.")
        return "closed"

    list_accounts = tool(lambda: ["B17", "B18"], name="list_accounts", read_only=True)
    steps = [f"Q{number}: {call}" for number, call in enumerate(calls, 1)]
    solver = script_solver(create_replier(*steps, "Ans: All closed"), tools=[close, list_accounts])
    assert solver.solve(question).status == status


def test_retry_may_reformat_id(script_solver):
    stock = tool(lambda code: {"SKU-7731": 412}[code], name="stock", read_only=True)
    solver = script_solver('Q1: [stock] "7731"', 'Q2: [stock] "SKU-7731"', "Ans: #2", tools=[stock])
    assert solver.solve("How many units of 7731?").answer == "412"


def test_failed_call_inside_code_needs_retry(script_solver):
    def close(account: str) -> str:
        return {"B18": "closed"}[account]

    blocks = [f"```python\nclose('{account}')\n```" for account in ("B17", "B18")]
    assert script_solver(*blocks, "Ans: #2", tools=[close]).solve("Close B17 and B18.").status == "tool_failed"


@pytest.mark.parametrize(
    ("retry", "status"),
    [('"savings", "checking", 40', "tool_failed"), ('amount=40, target="savings", source="checking"', "answered")],
)
def test_swapped_arguments_are_another_operation(script_solver, retry, status):
    calls = []

    def transfer(source: str, target: str, amount: int) -> str:
        calls.append(source)
        if len(calls) == 1:
            raise ToolError("Try again.")
        return "done"

    replies = 'Q1: [transfer] "checking", "savings", 40', f"Q2: [transfer] {retry}", "Ans: #2"
    solver = script_solver(create_replier(*replies), tools=[transfer])
    assert solver.solve("Move 40 from checking to savings.").status == status


@pytest.mark.parametrize(("first", "second"), [("417", "418"), ("'417'", "'418'"), ("'#W417'", "'#W418'")])
def test_failed_call_inside_code_keeps_numeric_id(script_solver, first, second):
    def close(account: int | str) -> str:
        if "417" in str(account):
            raise ToolError("Unavailable.")
        return "closed"

    blocks = [f"```python\nclose({account})\n```" for account in (first, second)]
    solver = script_solver(create_replier(*blocks, "Ans: #2"), tools=[close])
    assert solver.solve(f"Close {first} and {second}.").status == "tool_failed"
