import random

import pytest

from art.evaluation.statistics import accuracy, difference


def test_accuracy_uses_wilson_interval():
    estimate = accuracy([1] * 8 + [0] * 2 + [None])
    assert (estimate.value, estimate.low, estimate.high, estimate.rows) == pytest.approx(
        (0.8, 0.4902, 0.9433, 10), 1e-3
    )
    assert accuracy([None]) is None


def test_difference_uses_exact_paired_test():
    estimate = difference(([1] * 9 + [0] + [1] * 10 + [1], [0] * 9 + [1] + [1] * 10 + [None]))
    assert (estimate.value, estimate.fixed, estimate.broken, estimate.rows) == (0.4, 9, 1, 20)
    assert estimate.p == pytest.approx(2 * 11 / 1024)
    margin = 1.96 * (11 - 64 / 22) ** 0.5 / 22
    assert (estimate.low, estimate.high) == pytest.approx((8 / 22 - margin, 8 / 22 + margin), abs=1e-4)


def test_identical_scores_have_nonzero_interval():
    estimate = difference(([1, 1, 1], [1, 1, 1]))
    assert (estimate.p, estimate.low < -0.2, estimate.high > 0.2) == (1, True, True)


def test_groups_have_equal_weight():
    assert accuracy([1] * 90, [0] * 10).value == 0.5
    estimate = difference(([1] * 4, [0] * 4), ([1] * 2, [0] * 2))
    assert (estimate.value, estimate.p) == (1, pytest.approx(2 / 64))


def test_interval_coverage_is_95_percent():
    generator = random.Random(0)
    rates = (0.1, 0.5, 0.75)
    estimates = [accuracy(*([generator.random() < rate for _ in range(20)] for rate in rates)) for _ in range(1000)]
    assert 930 <= sum(estimate.low <= 0.45 <= estimate.high for estimate in estimates) <= 985
