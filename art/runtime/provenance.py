"""Determines the origin of an answer.

The source is "tool" only if the answer equals a result's value, and "passage" only if it is a contiguous quotation.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice

from art.core.normalization import get_answer_key, is_same_answer, normalize_answer
from art.core.result import AnswerSource
from art.core.serialization import get_fields, text_of
from art.core.tokenization import (
    ID_PATTERN,
    NUMBER_PATTERN,
    UNSPACED_SCRIPTS,
    parse_number_candidates,
    tokenize_text,
)
from art.core.transcript import Outcome, Step

_MIN_PASSAGE_OVERLAP = 0.75
"""The fraction of a paraphrase's words that a passage must contain to be listed in `sources`."""
_MAX_COMPARED_PARTS = 2000
"""The number of fields and items of a value that are compared with an answer. A preview shows fewer."""
_NON_VALUE_DIGITS = re.compile(r"\^-?\d|#\d{1,2}\b")
"""The exponent of a unit such as m^2, and a rank such as #2."""
_SIGNED_NUMBER = re.compile(rf"(?P<sign>(?<![\w)%-])[-−][$€£]?)?(?P<digits>{NUMBER_PATTERN.pattern})")
_STRIKETHROUGH = re.compile(r"~~.*?~~")
_EMPHASIS = re.compile(r"[*`]")
_WORD_CHARACTER = rf"[^\W{UNSPACED_SCRIPTS}]"
_CURRENCY_SYMBOLS = frozenset("$€£")


@dataclass(frozen=True)
class Provenance:
    source: AnswerSource
    step_number: int = 0
    """The number of the step that the answer is based on, or 0. It is also set for a paraphrase of a result."""
    sources: tuple[str, ...] = ()
    has_unsupported_values: bool = False
    """Whether the answer has a number or an e-mail address that is absent from the question and the results."""


def trace_provenance(answer: str, referenced_step: int | None, question: str, steps: Sequence[Step]) -> Provenance:
    """Return the provenance of `answer`. `referenced_step` is the step number if the answer is one reference."""
    outcomes = {number: step.outcome for number, step in enumerate(steps, 1) if step.outcome and has_computed(step)}
    if referenced_step:
        candidates = {referenced_step: outcomes[referenced_step]} if referenced_step in outcomes else {}
    else:
        candidates = outcomes
    for number, outcome in reversed(candidates.items()):
        if outcome.sources:
            if quoted_sources := _find_quoted_sources(answer, outcome):
                return Provenance("passage", number, quoted_sources)
        elif referenced_step or _is_value_of(answer, outcome):
            return Provenance("tool", number, _list_searched_sources(steps[:number]))
    if referenced_step:
        return Provenance("model")
    if _has_unsupported_values(answer, "\n".join([question, *(outcome.text for outcome in outcomes.values())])):
        return Provenance("model", has_unsupported_values=True)
    return _trace_paraphrase(answer, question, outcomes)


def has_computed(step: Step) -> bool:
    """Return whether `step` succeeded and its tool did more than echo the argument."""
    outcome = step.outcome
    if outcome is None or outcome.failed or not outcome.computed:
        return False
    return not is_same_answer(outcome.text, step.argument)


def format_value(value: object) -> str:
    """Return `value` as an answer. A flat list is joined with commas, unless its items contain separators."""
    if isinstance(value, list | tuple) and value and get_fields(value) is None:
        items = [text_of(item) for item in value]
        if not any(set(item) & set(",[{") for item in items):
            return ", ".join(items)
    return text_of(value)


def _is_value_of(answer: str, outcome: Outcome) -> bool:
    """Return whether `answer` equals the value of `outcome`, or one of its fields or items."""
    texts = [text_of(outcome.value), format_value(outcome.value)]
    if not outcome.shortened:
        texts.append(outcome.text)
    expected = get_answer_key(answer)
    if not isinstance(expected, bool):  # "Yes" would match any flag of a record.
        texts += map(text_of, islice(_iter_scalar_parts(outcome.value), _MAX_COMPARED_PARTS))
    answer_currencies = _CURRENCY_SYMBOLS.intersection(answer)
    for text in texts:
        actual = get_answer_key(text)
        currencies = _CURRENCY_SYMBOLS.intersection(text)
        is_other_currency = currencies and answer_currencies and currencies != answer_currencies
        if type(actual) is type(expected) and actual == expected and not is_other_currency:
            return True
    return False


def _iter_scalar_parts(value: object) -> Iterator[object]:
    if (fields := get_fields(value)) is not None:
        value = list(fields.values())
    if isinstance(value, list | tuple):
        for part in value:
            yield from _iter_scalar_parts(part)
    else:
        yield value


def _list_searched_sources(steps: Sequence[Step]) -> tuple[str, ...]:
    """Return the top source of each search in `steps`."""
    return tuple(dict.fromkeys(step.outcome.sources[0] for step in steps if step.outcome and step.outcome.sources))


def _list_passages(outcome: Outcome) -> list[tuple[str, str]]:
    """Return the source and the text of each passage. Struck-through text is replaced with a separator."""
    has_passage_list = isinstance(outcome.value, list) and len(outcome.value) == len(outcome.sources)
    values = outcome.value if has_passage_list else [outcome.value] * len(outcome.sources)
    texts = [_STRIKETHROUGH.sub("\0", text_of(value)) for value in values]
    return list(zip(outcome.sources, texts, strict=True))


def _normalize_quotation(text: str) -> str:
    return " ".join(_EMPHASIS.sub("", text).casefold().split())


def _find_quoted_sources(answer: str, outcome: Outcome) -> tuple[str, ...]:
    """Return the sources of the passages that contain `answer`, apart from case, spacing and the final period."""
    quotation = _normalize_quotation(answer).strip("\"'“”«»「」").rstrip(".。")
    if not quotation or isinstance(normalize_answer(answer), bool):  # "No" would match the word in any sentence.
        return ()
    # The quotation must not start or end inside a word or a number, as in "non-refundable", "-5" or "1,250".
    pattern = re.compile(
        rf"(?<!{_WORD_CHARACTER})(?<![-−])(?<!\d[.,]){re.escape(quotation)}(?!{_WORD_CHARACTER}|[.,]\d)"
    )
    passages = _list_passages(outcome)
    return tuple(dict.fromkeys(source for source, text in passages if pattern.search(_normalize_quotation(text))))


def _extract_numbers(text: str) -> Iterator[tuple[set[Fraction], int]]:
    """Yield the possible signed values of each number in `text`, and its count of decimal places."""
    for match in _SIGNED_NUMBER.finditer(ID_PATTERN.sub("_", text)):
        sign = -1 if match["sign"] else 1
        _, *groups = re.split("[.,]", match["digits"])
        if values := parse_number_candidates(match["digits"]):
            yield {sign * value for value in values}, len(groups[-1]) if groups else 0


def _has_unsupported_values(answer: str, known_text: str) -> bool:
    """Return whether `answer` has an e-mail address or a number that `known_text` lacks. Rounding is allowed."""
    known_tokens = set(tokenize_text(known_text))
    if any("@" in token and token not in known_tokens for token in tokenize_text(answer)):
        return True
    known_numbers = sorted(value for values, _ in _extract_numbers(known_text) for value in values)

    def is_known_number(value: Fraction, decimal_places: int) -> bool:
        tolerance = Fraction(1, 2 * 10**decimal_places)
        index = bisect_left(known_numbers, value - tolerance)
        return index < len(known_numbers) and known_numbers[index] <= value + tolerance

    return any(
        not any(is_known_number(value, decimal_places) for value in values)
        for values, decimal_places in _extract_numbers(_NON_VALUE_DIGITS.sub("", answer))
    )


def _trace_paraphrase(answer: str, question: str, outcomes: dict[int, Outcome]) -> Provenance:
    """Return the provenance of an answer in the model's words, which is based on the last result that it overlaps."""
    answer_tokens = set(tokenize_text(answer))
    new_tokens = answer_tokens - set(tokenize_text(question)) or answer_tokens
    has_numbers = any(_extract_numbers(answer))
    for number, outcome in reversed(outcomes.items()):
        if outcome.sources:
            overlaps = [
                (len(new_tokens.intersection(tokenize_text(text))), source) for source, text in _list_passages(outcome)
            ]
            overlap, source = max(overlaps, key=lambda pair: pair[0])
            if new_tokens and overlap >= _MIN_PASSAGE_OVERLAP * len(new_tokens):
                return Provenance("model", number, (source,))
            continue
        shares_tokens = not answer_tokens.isdisjoint(tokenize_text(outcome.text))
        if shares_tokens or (has_numbers and not _has_unsupported_values(answer, outcome.text)):
            return Provenance("model", number)
    return Provenance("model")
