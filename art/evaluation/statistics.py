"""Means with 95% confidence intervals, and paired differences. Each group of rows has equal weight."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import sqrt

Scores = Sequence[float | None]
"""One score for each row, or None for a row that could not be scored."""

_Z_95 = 1.959964
_RESAMPLE_COUNT = 9999


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float
    rows: int


@dataclass(frozen=True)
class Difference(Estimate):
    p: float
    """The two-sided p-value for the null hypothesis of no difference."""
    fixed: int
    """The number of rows that scored above the baseline."""
    broken: int
    """The number of rows that scored below the baseline."""


def accuracy(*groups: Scores) -> Estimate | None:
    """Return the mean score, with the Wilson interval for one binary group and otherwise the Agresti-Coull one."""
    from scipy.stats import binomtest

    scored_groups = [scores for group in groups if (scores := [score for score in group if score is not None])]
    if not scored_groups:
        return None
    if len(scored_groups) == 1 and set(scored_groups[0]) <= {0, 1}:
        [scores] = scored_groups
        test = binomtest(int(sum(scores)), len(scores))
        low, high = test.proportion_ci(method="wilson")
        return Estimate(float(test.statistic), float(low), float(high), rows=len(scores))
    return _estimate_mean(scored_groups, pseudo_observations=(0, 0, 1, 1), pseudo_weight=1)


def difference(*groups: tuple[Scores, Scores]) -> Difference | None:
    """Return the mean paired difference with the Agresti-Min interval. Each group is (scores, baseline scores)."""
    delta_groups = [deltas for group in groups if (deltas := _subtract_scores(*group))]
    if not delta_groups:
        return None
    weighted_deltas = [delta / len(deltas) for deltas in delta_groups for delta in deltas if delta]
    positive_count = sum(delta > 0 for delta in weighted_deltas)
    estimate = _estimate_mean(delta_groups, pseudo_observations=(-1, 0, 0, 1), pseudo_weight=0.5)
    return Difference(
        **vars(estimate),
        p=_compute_p_value(weighted_deltas, positive_count),
        fixed=positive_count,
        broken=len(weighted_deltas) - positive_count,
    )


def _subtract_scores(scores: Scores, baseline_scores: Scores) -> list[float]:
    """Return the difference for each row that has both scores."""
    return [
        score - baseline_score
        for score, baseline_score in zip(scores, baseline_scores, strict=True)
        if score is not None and baseline_score is not None
    ]


def _estimate_mean(
    groups: Sequence[Sequence[float]], pseudo_observations: Sequence[float], pseudo_weight: float
) -> Estimate:
    """Compute a normal interval with `pseudo_observations` added, so that identical scores give a nonzero width."""
    group_count = len(groups)
    weight = pseudo_weight / group_count
    centre = 0.0
    variance = 0.0
    for group in groups:
        size = len(group) + weight * len(pseudo_observations)
        mean = (sum(group) + weight * sum(pseudo_observations)) / size
        sum_of_squares = sum((score - mean) ** 2 for score in group)
        sum_of_squares += weight * sum((score - mean) ** 2 for score in pseudo_observations)
        centre += mean / group_count
        variance += sum_of_squares / (size * group_count) ** 2
    value = sum(sum(group) / len(group) for group in groups) / group_count
    margin = _Z_95 * sqrt(variance)
    low = max(min(pseudo_observations), centre - margin)
    high = min(max(pseudo_observations), centre + margin)
    return Estimate(value, low=min(low, value), high=max(high, value), rows=sum(map(len, groups)))


def _compute_p_value(deltas: Sequence[float], positive_count: int) -> float:
    """Run a sign-flip permutation test. For `deltas` of equal magnitude, that is McNemar's exact test."""
    import numpy as np
    from scipy.stats import binomtest, permutation_test

    if not deltas:
        return 1
    if len(set(map(abs, deltas))) == 1:
        return float(binomtest(positive_count, len(deltas)).pvalue)
    test = permutation_test(
        (deltas,), np.sum, permutation_type="samples", n_resamples=_RESAMPLE_COUNT, batch=200, rng=0
    )
    return float(test.pvalue)
