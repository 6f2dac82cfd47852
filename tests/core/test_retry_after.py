import pytest

from art.core.retry_after import parse_retry_after


@pytest.mark.parametrize(
    ("header", "expected_delay"), [("3", 3), ("1.5", 1.5), ("", None), ("soon", None), ("nan", None), ("inf", None)]
)
def test_delay_must_be_finite_number(header, expected_delay):
    assert parse_retry_after(header) == expected_delay
