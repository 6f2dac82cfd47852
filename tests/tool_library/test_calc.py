import math
import re
from datetime import date
from decimal import ROUND_HALF_UP, Decimal
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shipped_tools import get_error, get_result, run_tool

NOTATION = {
    "(17 - 4) * (3 + -8) - 6 * 2": "-77", "2^10": "1024", "2*3^2": "18", "2^3^2": "512", "-2^2": "-4", "2^-1": "0.5",
    "2^-1*4": "2", "1,000+250": "1250", "(1,000+250)*2": "2500", "max(1, 250)": "250", "sum(10,20,30)": "60",
    "$12.50*4": "50", "0.1+0.2": "0.3", "12×3": "36", "007+1": "8", "12 ÷ 4 − 1": "2", "3 x 4": "12", "3x4": "12",
    "3(4+1)": "15", "(1+1)(2+2)": "8", "187 * 1.2 / 4": "56.1", "1_000 + 5.": "1005", "2 1/2 * 2": "5",
    "5² + 2⁻¹": "25.5", "7 // 2": "3", "6 / 2 million": "0.000003", "(3/4) ÷ (1/2)": "1.5", "100/5/2": "10",
    ".5 * 4": "2", "5!": "120", "2**10/4": "256", "1/3": "0.333333333333333", "1/3*3": "1",
    "fraction(1/3 + 1/6)": "1/2",
}  # fmt: skip
PERCENTAGES = {
    "200*15%": "30", "15% of 80": "12", "15% - 3": "-2.85", "17 % 5": "2", "17%5": "2", "17 % -5": "-3",
    "17 mod 5": "2", "1 + 17 % -5": "-2", "15% off 80": "68", "80 * (1 - 15%)": "68", "6 / 15% of 80": "0.5",
    "50 / 20%": "250", "100% - 15% - 5%": "0.8", "15 % of 80": "12", "15% x 80": "12", "80 + 10% of 80": "88",
}  # fmt: skip
MAGNITUDES = {
    "6.022e23*2": "1.2044e24", "int(6.022e23)": "6.022e23", "3e8 * 3": "900000000", "2**200": str(2**200),
    "6.022 x 10^23 * 2": "1.2044e24", "1.6e-19 * 2": "3.2e-19", "10**5000": "1e5000", "2^1000000 mod 7": "2",
    "(1+0.05/12)**360": "4.46774431400613", "(1+0.05/365)^(365*30)": "4.48122868852",
    "123456789012345.67 + 0.01": "123456789012345.68", "1^(10^100)": "1", "int(exp(50))": "5.18470552859e21",
}  # fmt: skip
FUNCTIONS = {
    "sqrt(144)": "12", "√16 + 1": "5", "sqrt(2)": "1.41421356237", "sqrt(2)^2 - 2": "0", "(-8)^(1/3)": "-2",
    "27^(2/3)": "9", "root(32, 5)": "2", "math.sqrt(9)": "3", "ln(e)": "1", "log10(1000)": "3", "log(8, 2)": "3",
    "floor(log10(1000))": "3", "log(8)/log(2)": "3", "math.log(e)": "1", "sin(30°)": "0.5", "cos(90 degrees)": "0",
    "sin(pi)": "0", "degrees(atan(1))": "45", "2pi": "6.28318530718", "round(2.5)": "3", "round(-2.5)": "-3",
    "round(2.675, 2)": "2.68", "round(1234, -2)": "1200", "ceil(7/2)": "4", "mean(1, 2, 6)": "3",
    "median([4, 1, 3, 2])": "2.5", "mode(1, 2, 2)": "2", "mode(1, 1, 2, 2)": "[1, 2]",
    "pstdev(2, 4, 4, 4, 5, 5, 7, 9)": "2", "stdev(1, 3, 5)": "2", "count(5, 6, 7)": "3", "len([5])": "1",
    "gcd(12, 18)": "6", "lcm(4, 6)": "12", "is_prime(97)": "True", "is_prime(3215031751)": "False",
    "prime_factors(600851475143)": "[71, 839, 1471, 6857]", "factors(12)": "[1, 2, 3, 4, 6, 12]",
    "comb(52, 5)": "2598960", "perm(5, 2)": "20", "pow(2, 10, 1000)": "24", "digit_sum(2^15)": "26",
    "bin(10)": "0b1010", "0xff + 0b1": "256", "255 in hex": "FF", "1,000 to base 7": "2626", "int(1010, 2)": "10",
    "sin(30 rad)": "-0.988031624093", "sin(30 deg)": "0.5",
    "int('ff', 16)": "255", "variance(1, 2, 3, 4)": "1.66666666666667", "next_prime(13)": "17",
}  # fmt: skip
LOGIC = {
    "not True or ( False )": "False", "not not ( True and not False )": "True", "True or False and False": "True",
    "True xor True": "False", "5 xor 3": "6", "9.11 > 9.9": "False", "1 < 2 < 2": "False",
    "3 > 2 > 1": "True", "0.1 + 0.2 == 0.3": "True", "sqrt(2)^2 == 2": "True", "3 ≠ 4 and 2 ≤ 2": "True",
    "(1 < 2) == True": "True",
}  # fmt: skip


@pytest.mark.parametrize(("expression", "expected"), (NOTATION | PERCENTAGES | MAGNITUDES | FUNCTIONS | LOGIC).items())
def test_expression_values(expression, expected):
    assert get_result("calc", expression) == expected


@pytest.mark.parametrize(
    ("expression", "expected_message"),
    [
        ("80 - 15%", "80 * (1 - 15%)"),
        ("15% 80", "15% of 80"),
        ("mean(1,200, 1,400)", "Write 1200 for one number"),
        ("round(12,500*1.2)", "Write 12500 for one number, or 12, 500"),
        ("sum(1,200+1,300)", "Write 1200"),
        ("max((1,250))", "Write 1250"),
        ("3/4 ÷ 1/2", "brackets"),
        ("3 / 4 ÷ 1 / 2", "brackets"),
        ("3/4 / 1/2", "brackets"),
        ("10 divided by 1/2", "not a number"),
        ("1/2% of 200", "brackets"),
        ("8^1/3", "brackets"),
        ("2/3 ^ 2", "brackets"),
        ("6/2(1+2)", "Where does the divisor end"),
        ("1/2pi", "Where does the divisor end"),
        ("√2pi", "root end"),
        ("1.2 x 10^6 / 3 x 10^2", "3e8"),
        ("10 + 7 mod 5", "(a + b) mod m"),
        ("17%-5", "remainder"),
        ("15% sqrt(4)", "remainder"),
        ("3 of 12", "'of' is out of place"),
        ("$5 + €3", "currencies"),
        ("5 $ + 1", "'$' is out of place"),
        ("2x - 1", "'x' is not a number"),
        ("12 * 4 = 50", "without '='"),
        ("2x + 1 = 5", "use algebra"),
        ("180° - 45°", "angle's unit"),
        ("sin(90 - 30 deg)", "angle's unit"),
        ("cos(74 / 2)", "cos(37 deg)"),
        ("[0] * 3", "not a number"),
        ("(1,5) + 2", "not a number"),
        ("count([1, 2, 2], 2)", "one list"),
        ("fraction(sqrt(2))", "not exact"),
        ("True ^ False", "not a number"),
        ("5\n-3", "one line"),
        ("1,5 + 2", "thousands"),
        ("50% (80)", "15% of 80"),
        ("sin(30)", "sin(30 deg)"),
        ("log(100)", "log10"),
        ("12 * 4 = 6 * 8", "without '='"),
        ("1/2 million", "brackets"),
        ("2020-01-15 - 2020-01-01", "date tool"),
        ("3 apples + 2", "'apples' is not a number"),
        ("3 4", "operator is missing"),
        ("(1 + 2", "closing bracket"),
        ("", "Write an expression"),
        ("#3 + 1", "no finished step"),
        ("1/0", "divides by zero"),
        ("tan(90°)", "undefined"),
        ("sqrt(-4)", "not a real number"),
        ("ln(0)", "not defined"),
        ("2.5!", "whole number"),
        ("sqrt(1, 2)", "does not take 2"),
        ("3 and 4", "neither True nor False"),
    ],
)
def test_ambiguous_or_undefined_input_is_rejected(expression, expected_message):
    assert expected_message in get_error("calc", expression)


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("9**9**9", "10,000 digits"),
        ("(((7**60)**60)**60)**60", "10,000 digits"),
        ("factorial(10**8)", "10,000 digits"),
        ("comb(10^9, 10^8)", "10,000 digits"),
        ("10^9000 * 10^9000", "10,000 digits"),
        ("1.5^(10^9)", "too large"),
        ("1e999999999", "exponent"),
        ("round(1, 10^9)", "places"),
        ("is_prime(2^4423 - 1)", "up to 1e24"),
        ("factors(1000003 * 1000033)", "too slow"),
        ("+".join(["7^9000/3^9000"] * 100), "too much work"),
        ("(" * 1500 + "1" + ")" * 1500, "nested"),
        ("1+" * 5000 + "1", "longer than"),
    ],
    ids=lambda text: text[:30],
)
def test_expensive_input_is_rejected(expression, cause):
    assert cause in get_error("calc", expression)


@pytest.mark.parametrize("code", ["open('marker.txt','w')", "(1).__class__", "__import__('os')", "lambda: 1"])
def test_code_is_not_executed(code):
    assert run_tool("calc", code).failed
    assert not Path("marker.txt").exists()


@pytest.mark.parametrize(
    ("expression", "previous_results", "expected"),
    [
        ("#1 * 3", [Fraction(1, 3)], "1"),
        ("#1^2", [-3], "9"),
        ("#1 x #2", ["$1,200.50", Decimal("2")], "2401"),
        ("#1 + 0.2", [0.1], "0.3"),
        ("#1% of #2", [15, 80], "12"),
        ("#1 % #2", [17, 5], "2"),
        ("#1.total / 2", [{"total": 9, "tax": 1}], "4.5"),
        ("mean(#1)", [["1", 2, 6.0]], "3"),
        ("sum(#1)", [[{"n": 1}, {"n": 2}]], "3"),
        ("#1 == #2", ["level", "level"], "True"),
        ('#1 != "Paris"', ["Lyon"], "True"),
        ("#1 < #2", [date(2020, 1, 2), date(2021, 1, 1)], "True"),
        ("not #1", ["False"], "True"),
    ],
)
def test_references_are_operands(expression, previous_results, expected):
    assert get_result("calc", expression, *previous_results) == expected


def test_referenced_text_is_not_parsed():
    assert "'1 + 1' is not a number" in get_error("calc", "#1 * 2", "1 + 1")


@pytest.mark.parametrize(
    ("expression", "expected_message"), [("#1 * 2", "not a number"), ("#2 #2", "operator is missing")]
)
def test_ambiguous_references_are_rejected(expression, expected_message):
    assert expected_message in get_error("calc", expression, "€1.200", 3)


def test_literal_is_not_computed():
    assert not any(run_tool("calc", literal, 5).computed for literal in ("42", "-42", "(42)", "$1,200", "True", "#1"))
    assert all(run_tool("calc", expression, 5).computed for expression in ("6*7", "-#1", "pi"))


def generate_python_expressions(symbols):
    """Return a Hypothesis strategy for Python expressions that rely on operator precedence."""
    return st.recursive(
        st.integers(0, 999).map(str) | st.decimals(0, 99, places=2).map(str),
        lambda operands: st.one_of(
            st.tuples(operands, st.sampled_from(symbols), operands).map("".join),
            st.builds(str.format, st.sampled_from(["({})", "-{}", "abs({})", "({})**2", "math.floor({})"]), operands),
            st.builds(str.format, st.sampled_from(["max({}, {})", "sum([{}, {}])"]), operands, operands),
        ),
        max_leaves=8,
    )


def evaluate_with_cpython(expression):
    try:
        exact = re.sub(r"[\d.]*\d", r"Fraction('\g<0>')", expression)
        floor = {"floor": lambda x: Fraction(math.floor(x))}
        return eval(exact.replace("math.", ""), {"Fraction": Fraction} | floor)
    except ZeroDivisionError:
        return None


@settings(max_examples=500)
@given(generate_python_expressions([" + ", " - ", " * ", " / ", " % "]))
def test_expressions_match_cpython(expression):
    assert run_tool("calc", expression).value == evaluate_with_cpython(expression)


@settings(max_examples=500)
@given(generate_python_expressions([f"{gap}{symbol}{gap}" for symbol in "+-*/%" for gap in ("", " ")]))
def test_spacing_never_changes_value(expression):
    outcome = run_tool("calc", expression)
    assert outcome.failed or outcome.value == evaluate_with_cpython(expression)


@given(st.integers(-999, 999), st.integers(1, 99), st.integers(0, 4))
def test_rounding_matches_decimal_and_int(numerator, denominator, digit_count):
    rounded = (Decimal(numerator) / denominator).quantize(Decimal(10) ** -digit_count, ROUND_HALF_UP)
    assert run_tool("calc", f"round({numerator} / {denominator}, {digit_count})").value == Fraction(rounded)
    assert run_tool("calc", f"{numerator} // {denominator}").value == numerator // denominator


@given(
    st.lists(st.sampled_from([*"0129.,+-*/^%!()[]=<x°'", " ", "e", "mod ", "max", "sqrt", "not ", "#1"]), max_size=9)
)
def test_arbitrary_input_never_crashes(tokens):
    assert not run_tool("calc", "".join(tokens), [1, "a"]).text.startswith("calc failed")
