import doctest
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from art import read_amount, read_number
from art.core import number_parsing

UNAMBIGUOUS_NUMBERS = {
    "42": "42", " +7 ": "7", "−3.5": "-3.5", "007": "7", ".5": "0.5", "0.125": "0.125", "0,125": "0.125", "1,5": "1.5",
    "1,200.50": "1200.5", "1.200,50": "1200.5", "1,200,300": "1200300", "2 401": "2401", "1\u202f200,5": "1200.5",
    "1’200.5": "1200.5", "12,34,567": "1234567", "1234.567": "1234.567", "6.02e23": "6.02e23", "1E-3": "0.001",
    "-$5": "-5", "$-5": "-5", "11,00 €": "11", "R$ 9,90": "9.9", "₹1,20,000": "120000", "15%": "0.15",
    "12,5 %": "0.125", "3/4": "3/4", "-2 1/2": "-2.5", "１２．５％": "0.125", "١٬٢٣٤٫٥": "1234.5", "१२३": "123",
}  # fmt: skip


@pytest.mark.parametrize(("text", "value"), UNAMBIGUOUS_NUMBERS.items())
def test_unambiguous_number_needs_no_decimal_mark(text, value):
    assert read_number(text) == Fraction(value)


@pytest.mark.parametrize(("text", "with_point", "with_comma"), [("1,200", "1200", "1.2"), ("€3.500", "3.5", "3500")])
def test_ambiguous_number_needs_decimal_mark(text, with_point, with_comma):
    assert read_number(text) is None
    assert (read_number(text, "."), read_number(text, ",")) == (Fraction(with_point), Fraction(with_comma))


def test_explicit_decimal_mark_excludes_other_mark():
    assert read_number("1,5", ".") is None
    assert read_number("1.5", ",") is None


@pytest.mark.parametrize(
    "text",
    [
        "", "-", "$", "%", "1.2.3", "1,20,0", "1,200 300", "1 2", "3-4", "--5", "-$-5", "$5%", "5²", "2½", "1/0",
        "01/02", "1/2/2020", "9:30", "(5)", "5 million", "3万", "5k", "INV-9", "1e9999", "nan", "0x10", "9" * 5000,
    ],
    ids=lambda text: text[:20],
)  # fmt: skip
def test_partial_match_is_rejected(text):
    assert read_number(text) is None


@pytest.mark.parametrize(
    ("text", "amount"),
    [("1,200 km", (1200, "km")), ("200元", (200, "元")), ("15%", (15, "%")), ("EUR -3", (-3, "EUR")), ("8", (8, ""))],
)
def test_amount_keeps_unit(text, amount):
    assert read_amount(text, ".") == amount


@given(st.decimals(-(10**12), 10**12, places=3), st.sampled_from([",.", ".,", " ,", "'."]), st.sampled_from("0٠०０"))
def test_formatted_number_round_trips(number, marks, zero):
    digits = "".join(chr(ord(zero) + digit) for digit in range(10))
    text = f"{number:,f}".translate(str.maketrans(",.0123456789", marks + digits))
    assert read_number(text, marks[1]) == Fraction(number)
    assert read_number(text) in (Fraction(number), None)


def test_doctests_pass():
    failed, attempted = doctest.testmod(number_parsing)
    assert attempted and not failed
