"""Formats the metrics in results.json for the terminal and the report."""

from collections.abc import Mapping, Sequence
from typing import Any

from art.evaluation.verdicts import VERDICT_LABELS

Summary = Mapping[str, Any]

_HEADINGS = (
    "Strategy",
    "Accuracy (95%)",
    "Difference (95%)",
    "p",
    "Tool use",
    "Right with tool",
    "Tool success",
    "Steps",
    "Tokens in + out",
    "Seconds",
)
_EMPTY_CELL = "-"
_EQUIVALENCE_MARGIN = 0.05
"""Two strategies are about the same if the interval of their difference lies within this margin of 0."""
_SIGNIFICANCE_LEVEL = 0.05


def build_metric_rows(summaries: Sequence[Summary]) -> list[tuple[str, ...]]:
    """Return a header and a row for each strategy. Steps, tokens and seconds are means over rows."""
    return [_HEADINGS, *map(_build_metric_cells, summaries)]


def _build_metric_cells(summary: Summary) -> tuple[str, ...]:
    difference = summary["difference"]
    if summary["accuracy"] is None:
        return (summary["name"], *[_EMPTY_CELL] * (len(_HEADINGS) - 1))
    missing_difference = _EMPTY_CELL if summary["baseline"] else "baseline"
    return (
        summary["name"],
        format_accuracy(summary["accuracy"]),
        format_difference(difference) if difference else missing_difference,
        _format_p_value(difference["p"]) if difference else _EMPTY_CELL,
        *(format_percent(summary[name]) for name in ("tool_use", "accuracy_with_tool", "tool_success")),
        f"{summary['steps']:.1f}",
        f"{summary['prompt_tokens']:,.0f} + {summary['completion_tokens']:,.0f}",
        f"{summary['seconds']:.2f}",
    )


def _format_p_value(p_value: float) -> str:
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def format_accuracy(estimate: Summary) -> str:
    return f"{estimate['value']:.1%} ({estimate['low'] * 100:.1f} to {estimate['high'] * 100:.1f})"


def format_difference(estimate: Summary) -> str:
    return f"{estimate['value'] * 100:+.1f} ({estimate['low'] * 100:+.1f} to {estimate['high'] * 100:+.1f})"


def format_percent(proportion: float | None) -> str:
    return _EMPTY_CELL if proportion is None else f"{proportion:.0%}"


def format_outcomes(summary: Summary) -> str:
    text = ", ".join(f"{count:,} {VERDICT_LABELS[kind]}" for kind, count in summary["kinds"].items() if count)
    accuracy_with_guesses = summary["accuracy_with_guesses"]
    return f"{text}; {accuracy_with_guesses['value']:.1%} counting right guesses" if accuracy_with_guesses else text


def classify_difference(difference: Summary) -> str:
    """Return "better" or "worse" if the p-value is significant and the interval excludes 0, else "unclear"."""
    if difference["p"] >= _SIGNIFICANCE_LEVEL or difference["low"] <= 0 <= difference["high"]:
        return "unclear"
    return "better" if difference["value"] > 0 else "worse"


def format_conclusion(difference: Summary) -> str:
    if (direction := classify_difference(difference)) != "unclear":
        conclusion = f"clearly {direction}"
    else:
        is_equivalent = max(-difference["low"], difference["high"]) < _EQUIVALENCE_MARGIN
        conclusion = "about the same" if is_equivalent else "too few rows to be sure"
    return f"{difference['fixed']:,} fixed and {difference['broken']:,} broken: {conclusion}."


def format_comparison(summary: Summary) -> str | None:
    difference = summary["difference"]
    return f"{summary['name']} against {summary['baseline']}, {format_conclusion(difference)}" if difference else None


def build_field_rows(summaries: Sequence[Summary]) -> list[tuple[str, ...]]:
    """Return a header and a row for each answer field, or an empty list if there are no fields."""
    field_accuracies = [summary.get("fields", {}) for summary in summaries]  # Absent in version 0.1.
    rows = [
        (
            name,
            *(
                format_accuracy(accuracies[name]) if name in accuracies else _EMPTY_CELL
                for accuracies in field_accuracies
            ),
        )
        for name in dict.fromkeys(name for accuracies in field_accuracies for name in accuracies)
    ]
    return [("Field", *(summary["name"] for summary in summaries)), *rows] if rows else []


def list_warnings(results: Summary) -> list[str]:
    """Return a warning for each kind of row that was excluded or also appears in the task library."""
    warnings = []
    for summary in results["strategies"]:
        if failure_count := summary["kinds"]["server_failure"]:
            warnings.append(
                f"{summary['name']}: server failures, left out of the accuracy: {failure_count:,}. Run again to retry."
            )
        if demonstration_count := summary["rows_in_library"]:
            warnings.append(
                f"{summary['name']}: rows that are also demonstrations, "
                f"and were not shown their own: {demonstration_count:,}."
            )
    return warnings + [
        f"{dataset['name']}: bad rows, left out: {len(dataset['bad_rows']):,}."
        for dataset in results["files"]
        if dataset["bad_rows"]
    ]
