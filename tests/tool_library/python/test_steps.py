"""The result of a `python` step, and the state that persists between steps."""

import asyncio
import json
import random
import time
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from sandboxes import StepRunner, build_python_tool
from shipped_tools import get_error, run_tool

from art import tool
from art.tools.executor import ApprovalNeeded, Ledger, ToolExecutor


@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("2 ** 100", 2**100),
        ("print('working')\n6 * 7", 42),
        ("print([1 + 1, 'a'])", [2, "a"]),
        ("print('0' + '07')", "007"),
        ("print(1 + 1)\nprint(3)", "2\n3"),
        ("print('total:', 1 + 1)", "total: 2"),
        ("x = [1]\nprint(x)\nx.append(2)", "[1]"),
        ("def f():\n    print(4)\nx = f()", 4),
        ("total = 0\nfor n in range(5):\n    total += n", 10),
        ("found = []\nfor n in range(3):\n    m = n * n\n    found.append(m)", [0, 1, 4]),
        ("if 1 > 2:\n    size = 'big'\nelse:\n    size = 'small'", "small"),
        ("low, high = 5, 5\nfor n in [1, 9]:\n    low = min(low, n)\n    high = n", {"low": 1, "high": 9}),
        ("best = 0\nfor n in [3, 1]:\n    score = 2 * n\n    if score > best:\n        best = score", 6),
        ("sieve = [True] * 10**6", None),
        ("import operator\noperator.add(1, 2)", 3),
        ("print(2 + 2)\nraise SystemExit\nprint(5)", 4),
        ("if __name__ == '__main__':\n    print(1 + 1)", 2),
        ("x = [2, 1]\nx.sort()", [1, 2]),
        ("q, r = divmod(7, 2)", (3, 1)),
        ("n = 17\nif n % 2 == 0:\n    print('even')", None),
        ("d = {'a': 1}\nd.get('b')", None),
        ("{'a': 1}.keys()", ["a"]),
        ("map(abs, range(-2, 0))", [2, 1]),
        ("set('cab')", ["a", "b", "c"]),
        ("str, len, dict = 'a', 2, {}\n[str, len, dict]", ["a", 2, {}]),
        ("#input.split()", ["the", "question"]),
        ("math.sqrt(16)", 4.0),
        ("return 3 * 4", 12),
        ("```python\nprint(1 + 2)\n```", 3),
        ("```python\n  x = 1\n  x + 2\n```\nThis adds them.", 3),
        ("```py 1 + 2```", 3),
        ("'```' + 'a'", "```a"),
        ("for n in range(3):\nif n:\n    print(n)", "1\n2"),
    ],
)
def test_step_result_selection(code, value):
    outcome = StepRunner(build_python_tool())(code)
    assert not outcome.failed, outcome.text
    assert (outcome.value, type(outcome.value)) == (value, type(value))


SIEVE = """\
s = [False, False] + [True] * 28
for i, p in {}:
    if p:
        s[i * i :: i] = [False] * len(s[i * i :: i])
        primes.append(i)
"""


@pytest.mark.parametrize(
    ("code", "value"),
    [
        (f"primes = []\n{SIEVE.format('enumerate(s)')}len(primes)", 10),
        (f"primes = []\n{SIEVE.format('zip(range(30), s)')}len(primes)", 10),
        ("s, seen = [1, 2, 3], []\nfor n in reversed(s):\n    s[0] = 9\n    seen.append(n)\nseen", [3, 2, 9]),
        (r'import re; re.sub(r"([a-z])([A-Z])", r"\1_\2", "camelCaseName")', "camel_Case_Name"),
        ("from fractions import Fraction\nany([Fraction(0)])", False),
        ("def count():\n    yield from range(3)\nlist(count())", [0, 1, 2]),
        ('d = {"a": 1}\nf"{d["a"]}!"', "1!"),
        ("import sys\nmin(sys.maxsize, 10**12)", 10**12),
        ("len(str(7**9000))", 7606),
        ("@functools.cache\ndef depth(n):\n    return n and 1 + depth(n - 1)\ndepth(900)", 900),
        (
            "import unicodedata\nunicodedata.name('é'), 'é'.encode('cp1252')",
            ("LATIN SMALL LETTER E WITH ACUTE", b"\xe9"),
        ),
        (
            "from zoneinfo import ZoneInfo\nf'{datetime.datetime(2024, 7, 1, tzinfo=ZoneInfo('Europe/Oslo')):%z}'",
            "+0200",
        ),
    ],
)
def test_cpython_semantics(code, value):
    outcome = StepRunner(build_python_tool())(code)
    assert outcome.value == value, outcome.text


def test_standard_library_is_available():
    modules = """
        array base64 bisect calendar cmath collections.abc colorsys contextlib copy csv dataclasses datetime decimal
        difflib enum fractions functools graphlib hashlib heapq html.parser io ipaddress itertools json math numbers
        operator pathlib pprint queue random re secrets sqlite3 statistics string struct textwrap tomllib typing
        unicodedata urllib.parse uuid xml.etree.ElementTree zlib zoneinfo
    """
    assert StepRunner(build_python_tool())(f"import {', '.join(modules.split())}\n'all'").text == "all"


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [
        ("def f(n):\n    return 1 / n\nf(0)", "ZeroDivisionError: division by zero (line 2: return 1 / n)"),
        ("x = 1\ndel x\nx", "NameError: name 'x' is not defined (line 3: x)"),
        ("datetime.datetime.strptime('01/02/24', '%m/%d/%Y')", "does not match format"),
        ("```python\nx = 1\nprint(x\n```", "SyntaxError: '(' was never closed (line 2: print(x)"),
        ("total = 1\ntotl", "Did you mean: 'total'?"),
        ("import numpy", "Use the standard library"),
        ("input()", "#input"),
        ("print(f'{#1}')", "x = #1"),
        ("open('a.txt')", "no files"),
        ("```python\n1\n```\n```python\n2\n```", "one block"),
    ],
)
def test_error_includes_message_and_line(code, expected_message):
    assert expected_message in get_error("python", code)


def test_local_time_uses_host_offset(run_art):
    code = """from datetime import *; import time
noon = datetime.fromtimestamp(0)
print(noon, noon.timestamp(), noon.astimezone(timezone.utc).hour, date.fromtimestamp(12 * 3600), time.localtime(0)[3],
      round((datetime.now() - datetime.now(timezone.utc).replace(tzinfo=None)) / timedelta(hours=1)))"""
    assert (
        run_art("tools", "run", "python", code, env={"TZ": "ANY-12"}).stdout
        == "1970-01-01 12:00:00 0.0 0 1970-01-02 12 12\n"
    )


LOCAL_TIME_PROGRAM = """
import time
from datetime import datetime, date, timezone
results = [time.timezone, time.altzone, time.daylight, *time.tzname]
for start in (1704128400, 1710050400, 1711843200, 1712412000, 1719849600, 1729987200, 1730610000, 315532800):
    for timestamp in range(start, start + 3 * 3600, 1799):
        local, fields = datetime.fromtimestamp(timestamp), time.localtime(timestamp)
        wall = datetime.fromtimestamp(timestamp, timezone.utc).replace(tzinfo=None, hour=2)
        results += [
            f"{local} {local.fold} {local.timestamp()} {local.astimezone():%c %z %Z} {date.fromtimestamp(timestamp)}",
            f"{tuple(fields)} {time.mktime(fields)} {time.strftime('%H %z %Z %%Z', fields)} {time.ctime(timestamp)}",
            f"{wall.timestamp()} {wall.replace(fold=1).timestamp()}",
        ]
results
"""


@pytest.fixture(params=["America/New_York", "Australia/Lord_Howe", "CET-1CEST,M3.5.0,M10.5.0/3"])
def host_time_zone(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", request.param)
        time.tzset()
        yield
    time.tzset()


def test_local_time_matches_host_across_transitions(build_tool, host_time_zone):
    namespace = {}
    exec(LOCAL_TIME_PROGRAM, namespace)
    outcome = StepRunner(build_tool())(LOCAL_TIME_PROGRAM)
    assert outcome.value == namespace["results"], outcome.text


def test_values_round_trip(build_tool):
    values = {"day": date(2024, 2, 29), "price": Decimal("1.10"), "big": 10**5000, (1, 2): [None, True, b"\0", 1.5]}
    source = tool(lambda: values, name="source", read_only=True)
    step = StepRunner(build_tool(), source)
    assert step("source()").value == step("#1").value == values
    third = step("from fractions import Fraction\nprint(1 - Fraction(2, 3))")
    assert (third.value, third.text) == (Fraction(1, 3), "1/3")


def test_references_are_passed_as_data():
    @dataclass
    class Order:
        total: Fraction
        directory: Path

    previous_results = Fraction(6), Order(Fraction(7, 2), Path("a")), "'); print(1) #"
    code = "[list(range(#1))[-1], f'{ref_2[\"total\"]:.2f}', #2['directory'], #3, '#1']"
    assert run_tool("python", code, *previous_results).value == [5, "3.50", "a", previous_results[2], "#1"]
    assert "no result #4" in get_error("python", "#4 * 2", *previous_results)


@pytest.mark.parametrize(
    ("steps", "computed"),
    [
        (["print(42)"], False),
        (["ans = -42"], False),
        (["x = 6 * 7\nprint(41)"], False),
        (["x = 42\nprint(f'It is {x}')"], False),
        (["x = 42", "x"], False),
        (["42", "print(#1)"], False),
        (["6 * 7", "print(#1)"], True),
        (["x = 6", "x *= 7", "x"], True),
        (["x = []", "x.append(6 * 7)", "x"], True),
        (["if 2 > 1:\n    print('yes')"], True),
    ],
)
def test_literal_is_not_computed(steps, computed):
    assert list(map(StepRunner(build_python_tool()), steps))[-1].computed is computed


def test_failed_step_keeps_variables(build_tool):
    python = build_tool()
    step = StepRunner(python)
    step("import math as m\nfrom decimal import Decimal\nx = 16\ndef root():\n    return m.sqrt(x)")
    assert step("x = 0\n1 / x").text.startswith("ZeroDivisionError")
    assert step("Decimal(root())").value == 4
    assert StepRunner(python)("x").text.startswith("NameError")


def test_definitions_and_settings_persist(build_tool):
    step = StepRunner(build_tool())
    step(
        "import dataclasses, decimal, random\ndecimal.getcontext().prec = 3\nrandom.seed(1)\nscale = 1\n"
        "@dataclasses.dataclass\nclass Box:\n    items: list\n"
        "@functools.cache\ndef total(n):\n    return n and scale + total(n - 1)\n"
        "box = Box([])\nsame = box.items"
    )
    assert step("scale = 2\nsame.append(total(3))\nbox == Box([6])").value is True
    assert step("decimal.Decimal(2) / 3, random.random()").value == (Decimal("0.667"), random.Random(1).random())


@pytest.mark.parametrize("value", ["'a' * 20_000_000", "(n for n in range(3))"])
def test_unpicklable_variable_is_dropped(build_tool, value):
    step = StepRunner(build_tool())
    step("x = y = 1")
    assert not step(f"x = {value}\n0").failed
    assert "not kept between steps" in step("x").text
    assert step("y").value == 1


@pytest.mark.parametrize(
    "steps",
    [
        ["import math\nmath.pi = 3"],
        ["for math.pi in [3]:\n    pass"],
        ["setattr(math, 'pi', 3)"],
        ["vars(math).update(pi=3)"],
        ["math.__dict__['pi'] = 3"],
        ["if 0:\n    exec = 0\nexec('math.pi = 3')"],
        ["def round_off():\n    math.pi = 3", "round_off()"],
    ],
)
def test_interpreter_changes_do_not_leak(steps):
    python = build_python_tool()
    assert not any(outcome.failed for outcome in map(StepRunner(python), steps))
    for _ in range(40):  # More iterations than there are pooled workers.
        assert StepRunner(python)("math.pi").value > 3


def test_random_state_differs_between_runs():
    assert len({StepRunner(build_python_tool())("import random\nrandom.random()").value for _ in range(3)}) == 3


def test_tools_are_callable(build_tool):
    @tool(name="unit-price", read_only=True)
    def price(sku: str, units: int = 1) -> Fraction:
        return Fraction(3, 2) * units

    step = StepRunner(build_tool(), price, tool(lambda: 0, name="len"))
    assert step("sum(unit_price('a', units=n) for n in range(len('abc')))").value == 4.5
    assert "'units'" in step("unit_price('a', 'many')").text
    assert step("try:\n    unit_price()\nexcept Exception:\n    print('caught')").value == "caught"
    assert "unit-price(...) gave 1.5" in step("unit_price('a')['net']").text
    step("unit_price = 5")
    assert step("unit_price").value == 5


def test_nested_call_runs_once_after_approval(build_tool):
    paid = []
    refund = tool(lambda amount: paid.append(amount) or len(paid), name="refund", approval=True)
    step = StepRunner(build_tool(), refund)
    step("amount = 20")
    with pytest.raises(ApprovalNeeded):
        step("amount += 1\ntry:\n    done = refund(amount)\nexcept Exception:\n    done = 0")
    assert paid == []
    ledger = Ledger.from_dict(json.loads(json.dumps(step.executor.ledger.to_dict())))
    resumed = ToolExecutor(step.executor.tools, step.transcript, approve=lambda call: True, ledger=ledger)
    assert (asyncio.run(resumed.run_open_step()).value, paid) == (1, [21])


def test_resume_replays_steps_without_side_effects(script_solver):
    side_effects = []

    @tool
    def reserve(units: int) -> int:
        side_effects.append("reserve")

    @tool(approval=True)
    def pay(amount: int) -> str:
        side_effects.append(amount)
        return f"paid {amount}"

    paused = json.loads(Path(__file__).with_name("paused_by_0.1.json").read_text())
    assert script_solver("Ans: #4", tools=[reserve, pay]).resume(paused, approved=True).answer == "paid 52"
    assert side_effects == [52]


def test_resume_loads_pickle_with_renamed_globals(script_solver):
    """The stored variables are a cached function, an alias of `print` and an alias of the tool `one`."""
    tools = [
        tool(lambda amount: f"paid {amount}", name="pay", approval=True),
        tool(lambda: 1, name="one", read_only=True),
    ]
    paused = json.loads(Path(__file__).with_name("paused_with_renamed_globals.json").read_text())
    assert script_solver("Ans: #2", tools=tools).resume(paused, approved=True).answer == "paid 22"
