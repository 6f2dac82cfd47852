"""Finds literals that were copied from a result, and that are stale because the result has changed."""

import re
from collections.abc import Sequence
from decimal import Decimal

from art.core.normalization import is_same_answer
from art.core.tokenization import ENGLISH_NUMBER
from art.core.transcript import Step

_NUMBER = re.compile(rf"(?<![A-Za-z\d_.#^]){ENGLISH_NUMBER}")


def find_stale_result(text: str, question: str, old_steps: Sequence[Step], new_steps: Sequence[Step]) -> int:
    """Return the number of an old step whose result is in `text` but in none of `new_steps`, or 0."""
    new_results = [step.result for step in new_steps if step.result]
    unexplained_numbers = find_unexplained_numbers(text, question, new_steps)
    current_text = "\n".join([question, *new_results]).casefold()
    for step_number, step in reversed(list(enumerate(old_steps, 1))):
        if not step.result or any(is_same_answer(step.result, result) for result in new_results):
            continue
        old_result = step.result.casefold()
        quotation_pattern = rf"(?<![a-z\d_.#]){re.escape(old_result)}(?![a-z\d]|\.\d)"
        is_quoted = old_result not in current_text and re.search(quotation_pattern, text.casefold())
        has_old_number = any(is_rounding_of(number, _extract_numbers(step.result)) for number in unexplained_numbers)
        if is_quoted or has_old_number or is_same_answer(text, step.result):
            return step_number
    return 0


def find_unexplained_numbers(text: str, question: str, steps: Sequence[Step]) -> list[Decimal]:
    """Return the numbers in `text` that are not roundings of a number in `question` or in a result."""
    known_numbers = _extract_numbers("\n".join([question, *(step.result or "" for step in steps)]))
    return [number for number in _extract_numbers(text) if not is_rounding_of(number, known_numbers)]


def is_rounding_of(number: Decimal, candidates: Sequence[Decimal]) -> bool:
    """Whether one of `candidates` rounds to `number` at the precision of `number`."""
    tolerance = Decimal(5).scaleb(int(number.as_tuple().exponent) - 1)
    return any(abs(candidate - number) <= tolerance for candidate in candidates)


def _extract_numbers(text: str) -> list[Decimal]:
    return [Decimal(digits.replace(",", "")) for digits in dict.fromkeys(_NUMBER.findall(text))]
