"""Equality with a label. A zero-padded label such as 00123 is an identifier, so its zeros are significant."""

import re

from art.core.normalization import normalize_answer
from art.evaluation.scoring.answer_extraction import strip_markup

_ZERO_PADDED_DIGITS = re.compile(r"(?<!\d)(?<!\d[.,'’ ])0\d+")


def matches_label(value: str, label: str) -> bool:
    """Whether `value` equals `label` apart from case, spacing and number format."""
    value_key = normalize_answer(value)
    label_key = normalize_answer(label)
    return type(value_key) is type(label_key) and value_key == label_key and has_same_padding(value, label)


def has_same_padding(value: str, label: str) -> bool:
    """Whether `value` contains the zero-padded digits that `label` starts with. True if `label` has none."""
    padded_digits = _ZERO_PADDED_DIGITS.match(strip_markup(label).lstrip("\"'*+-"))
    return not padded_digits or padded_digits[0] in _ZERO_PADDED_DIGITS.findall(value)
