"""Per-field scoring of an answer that is a JSON object."""

from typing import Any

from art.batch.rows import Row, extract_json_object, format_cell
from art.evaluation.scoring.labels import has_same_padding, matches_label
from art.evaluation.scoring.numeric import extract_number


def score_fields(answer: str | None, row: Row) -> dict[str, bool]:
    """Return whether each of `row.answer_fields` is correct in `answer`, for the best-matching target."""
    if not row.answer_fields:
        return {}
    actual = extract_json_object(answer or "")
    scores_by_target = [
        {
            name: actual is not None and _matches_field(actual.get(name), expected.get(name))
            for name in row.answer_fields
        }
        for expected in map(extract_json_object, row.targets)
        if expected is not None
    ]
    return max(scores_by_target, key=lambda field_scores: sum(field_scores.values()), default={})


def _matches_field(actual: Any, expected: Any) -> bool:
    """Compare whole values. If `actual` is a number, `expected` may be a formatted amount such as 1.200,50 €."""
    actual_text = format_cell(actual)
    expected_text = format_cell(expected)
    if matches_label(actual_text, expected_text):
        return True
    if type(actual) not in (int, float) or not has_same_padding(actual_text, expected_text):
        return False
    actual_number = extract_number(actual_text)
    return actual_number is not None and actual_number == extract_number(expected_text)
