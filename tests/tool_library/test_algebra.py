from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from shipped_tools import DEFINITIONS, get_error, get_result, run_tool

SOLUTIONS = {
    "5x - 4 = 31": "7",
    "Solve 3(x + 1) = 2x + 10 for x": "7",
    "solve for n: 0.1n + 0.2 = 0.5": "3",
    "5x = 1,200": "240",
    "x+y=5, 200x+y=403": "x = 2, y = 3",
    "y = 2x + 1; x = 3": "x = 3, y = 7",
    "solve x + y = 3, x = 2y for x and y": "x = 2, y = 1",
    "15% of price = 12": "80",
    "x² = 4": "x = -2 or x = 2",
    "x^2 = -4": "no real solution",
    "x^3 - 3x + 1 = 0": "x = -1.87938524157 or x = 0.347296355334 or x = 1.53208888624",
    "2^x = 32": "5",
    "e^x = 2": "0.69314718056",
    "sqrt(x + 2) = x": "2",
    "abs(x - 1) = 2": "x = -1 or x = 3",
    "x^2/x = 0": "no real solution",
    "x + 1 = x": "no real solution",
    "2(x + 1) = 2x + 2": "always true",
    "x^2 = 9, x > 0": "3",
    "x + y = 10, x - y = 2": "x = 6, y = 4",
    "x + y = 10 and x - y = 2 for y": "4",
    "d + e = 10; d - e = 2 for d, e": "d = 6, e = 4",
    "x + y = 1, x + y = 2": "no real solution",
    "xy = 6\nx + y = 5": "x = 2, y = 3 or x = 3, y = 2",
    "solve v = u + at for t": "(-u + v)/a",
    "3 - 2x < 7": "x > -2",
    "1 < 2x + 1 <= 7": "0 < x <= 3",
    "x^2 >= 4": "x <= -2 or x >= 2",
}
TRANSFORMATIONS = {
    "simplify (x^2 - 1)/(x - 1)": "x + 1",
    "simplify ((x + 1)^2) - (x^2 + 2x + 1)": "0",
    "simplify 2x + 3x": "5*x",
    "simplify sqrt(8)": "2*sqrt(2)",
    "expand (x + 1)(x - 2)": "x^2 - x - 2",
    "factor x^2 - 5x + 6": "(x - 3)*(x - 2)",
    "differentiate x^3 + sin(x)": "3*x^2 + cos(x)",
    "differentiate x^2 at x = 3": "6",
    "differentiate e^(2x)": "2*exp(2*x)",
    "differentiate x^2 sin(x)": "x^2*cos(x) + 2*x*sin(x)",
    "simplify 10 sin(30 deg)": "5",
    "differentiate 2xy^2 with respect to y": "4*x*y",
    "differentiate x ln(x)": "ln(x) + 1",
    "integrate 1/t dt": "ln(t)",
    "integrate x^2 from 0 to 3": "9",
    "integrate e^(-x) dx from 0 to infinity": "1",
    "simplify a^2 + b at a = 3, b = 1": "10",
}


@pytest.mark.parametrize(("problem", "expected"), (SOLUTIONS | TRANSFORMATIONS).items())
def test_problem_solutions(problem, expected):
    assert get_result("algebra", problem) == expected


def test_solutions_can_be_referenced():
    assert run_tool("algebra", "3x = 1").value == Fraction(1, 3)
    assert get_result("calc", "#1.x * #1.y", run_tool("algebra", "x + y = 10, x - y = 2")) == "24"


def test_literal_is_not_computed():
    assert not run_tool("algebra", "x = 5").computed
    assert run_tool("algebra", "2x = 5").computed


def test_references_are_atomic_operands():
    assert get_result("algebra", "2x = #1^2", -4) == "8"
    assert get_result("algebra", "2 * #1 = 12", run_tool("algebra", "differentiate x^2 + 2x")) == "2"
    assert get_result("algebra", "solve #input", question="2y = 9") == "4.5"


@pytest.mark.parametrize(
    ("problem", "expected_message"),
    [
        ("solve 2x + 1", "equals sign"),
        ("2 + 2 = 4", "use calc"),
        ("x = 12 dollars", "too few equations"),
        ("twice x = 12", "'twice' is out of place"),
        ("2x = 4 for y", "no y"),
        ("sin(x) = 0", "endlessly many"),
        ("log(x) = 2", "Which logarithm"),
        ("f(2) = 3x", "no function 'f'"),
        ("P(2) = 6", "no function 'P'"),
        ("differentiate e^2x", "e^(2*x)"),
        ("2^xy = 8, y = 1", "e^(2*x)"),
        ("x+y=5,200x+y=404", "Write 5200 for one number, or 5, 200"),
        ("1/2x = 4", "1/(2*x)"),
        ("differentiate log(x)", "Which logarithm"),
        ("differentiate x*y", "with respect to"),
        ("differentiate 3xyz", "with respect to"),
        ("differentiate abx with respect to x", "a factor of 'abx'"),
        ("differentiate x^2 at y = 2", "own letters"),
        ("differentiate x^2 dx", "'dx' is out of place"),
        ("derivative of x^2", "differentiate sin(x)"),
        ("simplify x is y", "'is' is out of place"),
        ("differentiate abs(x) at x = 0", "undefined"),
        ("lnx = 2", "'lnx' is out of place"),
        ("x = 10 sin(30)", "sin(30 deg)"),
        ("d + e = 10, d - e = 2", "another letter"),
        ("x + y = 3, x = 2y for x, z", "no z"),
        ("simplify sqrt(-4)", "not a real number"),
        ("", "no unknown"),
        ("x + y < 3", "one unknown"),
        ("x = 1/0", "undefined"),
        ("integrate 1/x from -1 to 1", "undefined"),
        ("differentiate a*t", "with respect to"),
        ("x = 9**9**9", "10,000 digits"),
    ],
)
def test_unsupported_problems_are_rejected(problem, expected_message):
    assert expected_message in get_error("algebra", problem)


@pytest.mark.parametrize("code", ["open('marker.txt','w')", "simplify sin(\"open('marker.txt','w')\")", "x.__class__"])
def test_code_is_not_executed(code):
    assert run_tool("algebra", code).failed
    assert not Path("marker.txt").exists()


@settings(max_examples=30)
@given(st.lists(st.integers(-999, 999), min_size=6, max_size=6))
def test_linear_systems_match_cramers_rule(numbers):
    a, b, c, d, p, q = numbers
    assume(determinant := a * d - b * c)
    solution = {"x": Fraction(p * d - b * q, determinant), "y": Fraction(a * q - p * c, determinant)}
    assert run_tool("algebra", f"{a}x + {b}y = {p}, {c}*x + {d}*y = {q}").value == solution


@settings(max_examples=30)
@given(st.lists(st.integers(-9, 9), min_size=1, max_size=4), st.integers(-5, 5))
def test_polynomial_calculus_matches_power_rule(coefficients, x):
    terms = list(enumerate(coefficients, 1))
    formula = " + ".join(f"{coefficient}x^{power}" for power, coefficient in terms)
    slope = sum(coefficient * power * x ** (power - 1) for power, coefficient in terms)
    area = sum(Fraction(coefficient * x ** (power + 1), power + 1) for power, coefficient in terms)
    assert run_tool("algebra", f"differentiate {formula} at x = {x}").value == slope
    assert run_tool("algebra", f"integrate {formula} from 0 to {x}").value == area


def test_worker_recovers_after_timeout(monkeypatch):
    get_result("algebra", "x = 1")
    with monkeypatch.context() as patch:
        patch.setitem(DEFINITIONS["algebra"].function.__globals__, "TIMEOUT_SECONDS", 0.3)
        assert "was stopped" in get_error("algebra", "expand (a + b + c + d)^5000")
    assert get_result("algebra", "2x = 1") == "0.5"
