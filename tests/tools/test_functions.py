"""The kinds of callable that can be tools, and the values that they can return."""

import itertools
import sqlite3
from collections import deque
from dataclasses import dataclass
from datetime import datetime
from functools import partial, update_wrapper
from typing import Annotated

import numpy as np
import pandas as pd
import pytest
from pydantic import Field

from art import Output, SetupError, ToolContext, schema_tool, tool
from art.core.concurrency import run_sync
from art.core.serialization import decode_value, encode_value
from art.notations.signature import format_signature
from art.tools.executor import run_single_tool


def call_as_tool(function, argument=""):
    created_tool = tool(function, name="f")
    return run_sync(run_single_tool({"f": created_tool}, "f", argument))


def price(prices: "NotImported", sku: str, currency: str = "EUR", key: str = "") -> str:  # noqa: F821, UP037
    """Price of a product code."""
    return f"{prices[sku]} {currency} {key}"


@pytest.mark.parametrize(
    "bound",
    [
        partial(price, {"A": 7}, key="secret"),
        partial(price, prices={"A": 7}, key="secret"),
        partial(update_wrapper(partial(price, {"A": 7}), price), key="secret"),
    ],
)
def test_partial_arguments_are_hidden(bound):
    created_tool = tool(bound)
    assert (format_signature(created_tool), created_tool.description) == (
        '[price] sku: str, currency: str = "EUR"',
        price.__doc__,
    )
    assert call_as_tool(bound, "A").text == "7 EUR secret"
    assert "no parameter 'key'" in call_as_tool(bound, "A, key=mine").text


def test_partial_keeps_declarations():
    @tool(approval=True, name="pay")
    async def transfer(account: str, amount: int): ...

    created_tool = tool(partial(transfer, account="mine"))
    assert (format_signature(created_tool), created_tool.approval) == ("[pay] amount: int", True)


class Shop:
    opened = 1999

    def __init__(self, count):
        self.count = count

    @tool(read_only=True)
    async def sold(self, sku: str) -> Shop:
        """Units sold."""
        return self.count

    @tool
    @classmethod
    def since(cls) -> int:
        return cls.opened

    def stocked(self, sku: str) -> int:
        return 2 * self.count


def test_method_binds_to_instance():
    small = Shop(4)
    large = Shop(40)
    assert (format_signature(small.sold), small.sold.read_only) == ("[sold] <sku>", True)
    assert [call_as_tool(method, "A").value for method in (small.sold, large.sold, large.stocked)] == [4, 40, 80]
    assert call_as_tool(Shop.since).value == 1999


@pytest.mark.parametrize("method", [Shop.sold, Shop.stocked])
def test_unbound_method_is_rejected(script_solver, method):
    with pytest.raises(SetupError, match="is a method"):
        script_solver(tools=[method]).solve("q")


@pytest.mark.filterwarnings("error")
def test_field_defaults_and_constraints_apply():
    def forecast(
        city: Annotated[str, Field(default="Oslo")],
        seen: Annotated[list[str], Field(default_factory=list)],
        hour: int = Field(description="It has no default."),
        days: int = Field(3, le=7),
    ):
        seen.append(city)
        return [seen, hour, days]

    assert format_signature(tool(forecast)).startswith('[forecast] city: str = "Oslo"')
    assert call_as_tool(forecast, "hour=9").value == call_as_tool(forecast, "hour=9").value == [["Oslo"], 9, 3]
    assert "'hour' is missing" in call_as_tool(forecast).text
    assert "less than or equal to 7" in call_as_tool(forecast, "hour=9, days=8").text


def run_query(text):
    connection = sqlite3.connect(":memory:")
    connection.row_factory = sqlite3.Row
    return connection.execute(text)


SALES = pd.DataFrame({"shop": ["a", "a", "b"], "units": [1, 2, 4]})


@pytest.mark.parametrize(
    ("create_value", "data"),
    [
        (lambda: np.array([4, 5]).sum(), 9),
        (lambda: {np.int64(1): (np.float32(0.1), np.bool_(True))}, {1: (0.1, True)}),
        (lambda: np.eye(2, dtype=int), [[1, 0], [0, 1]]),
        (lambda: np.array(["2024-01-05T06"], "datetime64[ns]"), [datetime(2024, 1, 5, 6)]),
        (lambda: SALES.head(1), [{"shop": "a", "units": 1}]),
        (lambda: SALES.groupby("shop").sum(), [{"shop": "a", "units": 3}, {"shop": "b", "units": 4}]),
        (lambda: SALES.units, [1, 2, 4]),
        (lambda: SALES.shop.value_counts(), {"a": 2, "b": 1}),
        (lambda: SALES.shop.unique(), ["a", "b"]),
        (lambda: pd.Series([1.5, None]), [1.5, None]),
        (lambda: pd.Series(pd.to_datetime(["2024-01-05", None])), [datetime(2024, 1, 5), None]),
        (lambda: {101: "free"}.keys(), [101]),
        (lambda: {"rooms": map(abs, [-1]), "queue": deque(range(2))}, {"rooms": [1], "queue": [0, 1]}),
        (lambda: Output(iter("ab")), ["a", "b"]),
        (lambda: run_query("select 1 as id"), [{"id": 1}]),
        (lambda: run_query("select 1 as id, 2 as id").fetchone(), [1, 2]),
    ],
)
def test_library_results_convert_to_builtin_types(create_value, data):
    outcome = call_as_tool(create_value)
    assert repr(outcome.value) == repr(data), outcome.text
    assert decode_value(encode_value(outcome.value)) == data


def test_bytes_and_dataclasses_are_serialized():
    @dataclass
    class Reading:
        levels: np.ndarray
        note: bytes

    assert (
        call_as_tool(lambda: Reading(np.arange(2), "é".encode() + b"\xff")).text
        == r'{"levels": [0, 1], "note": "é\\xff"}'
    )


def test_endless_result_is_rejected():
    async def stream():
        for number in itertools.count():
            yield number

    assert "more than 1,000,000 items" in call_as_tool(lambda: itertools.count()).text
    assert "more than 1,000,000 items" in call_as_tool(stream).text


def test_data_frame_passes_by_reference(script_solver):
    def sales():
        return SALES

    def best(table: pd.DataFrame, context: ToolContext):
        return table.units.max() + context.call("sales").units.min()

    steps = ["[sales]", "[calc] #1[2].units * 2", "[python] sum(row['units'] for row in #1)", "[best] #1"]
    replies = [f"Q{number}: {step}\n" for number, step in enumerate(steps, 1)]
    result = script_solver(*replies, "Ans: #4", tools=[tool(sales, read_only=True), best]).solve("q")
    assert [step.result for step in result.steps[1:]] == ["8", "7", "5"]


def test_unresolved_return_annotation_is_allowed():
    def total(ledger: Ledger, year: int) -> Money:  # noqa: F821
        return ledger[year]

    bound = tool(partial(total, {2026: 7}))
    assert [(parameter.name, parameter.schema["type"]) for parameter in bound.parameters] == [("year", "integer")]


def test_schema_tool_receives_context(script_solver):
    def get_balance(context: ToolContext, **arguments):
        return f"{context.context['user']}: {arguments['year']}"

    schema = {"properties": {"year": {"type": "integer"}}}
    balance = schema_tool(get_balance, name="balance", description="", schema=schema, read_only=True)
    solver = script_solver("Q1: [balance] 2026", "Ans: #1", tools=[balance])
    assert solver.solve("q", context={"user": "u-1"}).answer == "u-1: 2026"
    outcome = run_sync(run_single_tool({"balance": balance}, "balance", "2026"))
    assert "it needs the run's context" in outcome.text


@pytest.mark.parametrize("collection", ["[{}]", "({},)", "dict(first={})"])
def test_tools_in_a_collection_are_loaded(script_solver, write_file, collection):
    source = "from art import tool\nTOOLS = " + collection.format("tool(lambda: 7, name='seven', read_only=True)")
    solver = script_solver("Q1: [seven]", "Ans: #1", tools=write_file("tools/generated.py", source).parent)
    assert solver.solve("q").answer == "7"
