import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import pytest

from art import text_of
from art.core.normalization import is_same_answer
from art.core.serialization import decode_value, encode_value


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (0.1 + 0.2, "0.3"),
        (Fraction(1, 3), "0.333333333333333"),
        (Fraction(5, 2), "2.5"),
        (Decimal("12.50"), "12.50"),
        (0, "0"),
        ({"a": [True, None, "é"], 2: date(2020, 1, 5)}, '{"a": [true, null, "é"], "2": "2020-01-05"}'),
    ],
)
def test_text_of_formats_values(value, text):
    assert text_of(value) == text


def test_text_of_formats_huge_integer():
    assert text_of(10**5000) == "1" + "0" * 5000


def test_json_round_trip_preserves_types():
    value = {
        "$int": [10**5000, Fraction(1, 3), Decimal("1.10")],
        (1, 2): (datetime(2020, 1, 5, 6), timedelta(1), b"\0"),
    }
    assert decode_value(json.loads(json.dumps(encode_value(value)))) == value


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [("1,200.0", "$1200", True), ("Yes.", "true", True), ("1", "True", False), ("7", "-7", False), (".5", "5", False)],
)
def test_is_same_answer_compares_normalized_values(first, second, expected):
    assert is_same_answer(first, second) is expected
