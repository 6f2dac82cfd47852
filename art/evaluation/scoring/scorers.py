"""Scorers, which rate an answer from 0 to 1. None of them searches the answer for the target as a substring."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from numbers import Real
from typing import Self

from art.batch.rows import Row, extract_json_object
from art.core.concurrency import run_sync
from art.core.errors import SetupError, ToolError, format_unknown_name
from art.core.normalization import is_same_answer, normalize_answer
from art.evaluation.scoring.answer_extraction import (
    ARTICLES,
    extract_boolean,
    extract_final_answer,
    list_candidate_formulas,
    list_candidate_phrases,
    strip_markup,
    tokenize_answer,
)
from art.evaluation.scoring.fields import score_fields
from art.evaluation.scoring.labels import has_same_padding, matches_label
from art.evaluation.scoring.multiple_choice import find_selected_option, list_options, match_option
from art.evaluation.scoring.numeric import extract_number
from art.evaluation.scoring.plugins import is_function_reference, load_function
from art.evaluation.scoring.symbolic import compare_formulas
from art.tools.process_pool import run_isolated

Scorer = Callable[[str, Row], float | None]
"""Returns an answer's best score over the row's targets, or None if it has no value in the expected format."""

_TargetScorer = Callable[[str, str, Row], float | None]
"""Scores an answer against one target."""
_SYMBOLIC_TIMEOUT_SECONDS = 10
_ROUNDING_TOLERANCE = Fraction(1, 10**13)
"""The relative tolerance for a non-integer target, since tools display 15 significant digits."""
_INTRAWORD_PUNCTUATION = re.compile(r"(?<=\w)[-'’.](?=\w)")


def create_scorer(name: str = "auto", percent_as_fraction: bool = False) -> Scorer:
    """`name` is auto, number, number:2%, number:0.01, choice, text, f1, symbolic or FILE.py:NAME."""
    is_plugin = is_function_reference(name)
    score_target = _load_plugin_scorer(name) if is_plugin else _create_builtin_scorer(name, percent_as_fraction)

    def score_answer(answer: str, row: Row) -> float | None:
        if name == "auto" and (field_scores := score_fields(answer, row)):
            return None if extract_json_object(answer) is None else float(all(field_scores.values()))
        if not is_plugin and not any(is_same_answer(answer, target) for target in row.targets):
            answer = extract_final_answer(answer) or answer
        scores = [0 if _is_decline_target(target, row) else score_target(answer, target, row) for target in row.targets]
        return max((float(score) for score in scores if score is not None), default=None)

    return score_answer


def should_decline(row: Row) -> bool:
    """Whether declining is a correct outcome for `row`."""
    return any(_is_decline_target(target, row) for target in row.targets)


def _is_decline_target(target: str, row: Row) -> bool:
    """If "declined" is a query's result or one of the row's options, it is an ordinary answer."""
    if row.expected_tables:
        return False
    return is_same_answer(target, "declined") and not match_option(target, list_options(row.question, row.choices))


def _create_builtin_scorer(name: str, percent_as_fraction: bool) -> _TargetScorer:
    scorer_type, _, tolerance = name.partition(":")
    number_scorer = _NumberScorer.from_tolerance(tolerance, percent_as_fraction)
    scorers: dict[str, _TargetScorer] = {
        "auto": partial(_score_by_target_type, number_scorer=number_scorer),
        "number": number_scorer,
        "choice": _score_choice,
        "text": _score_text,
        "f1": _score_f1,
        "symbolic": _score_formula,
    }
    if scorer_type not in scorers or (tolerance and scorer_type not in ("auto", "number")):
        raise SetupError(format_unknown_name("scorer", name, scorers))
    return scorers[scorer_type]


def _score_by_target_type(answer: str, target: str, row: Row, number_scorer: _TargetScorer) -> float | None:
    if match_option(target, list_options(row.question, row.choices)):
        return _score_choice(answer, target, row)
    target_without_unit = re.sub(r"%$|\^\{?\\circ\}?$", "", strip_markup(target))
    if isinstance(normalize_answer(target_without_unit), Fraction):
        score = number_scorer(answer, target, row)
        return score and has_same_padding(answer, target)
    if re.search(r"\\(?:[dt]?frac|sqrt|pi)|\^", target):
        return _score_formula(answer, target, row)
    return _score_text(answer, target, row)


@dataclass(frozen=True)
class _NumberScorer:
    absolute_tolerance: Fraction = Fraction()
    relative_tolerance: Fraction = Fraction()
    percent_as_fraction: bool = False

    @classmethod
    def from_tolerance(cls, tolerance: str, percent_as_fraction: bool) -> Self:
        amount = normalize_answer(tolerance.removesuffix("%") or "0")
        if not isinstance(amount, Fraction) or amount < 0:
            raise SetupError(
                f"The scorer tolerance '{tolerance}' is invalid. Use a form like number:2% or number:0.01."
            )
        if tolerance.endswith("%"):
            return cls(relative_tolerance=amount / 100, percent_as_fraction=percent_as_fraction)
        return cls(absolute_tolerance=amount, percent_as_fraction=percent_as_fraction)

    def __call__(self, answer: str, target: str, row: Row) -> float | None:
        expected = extract_number(target, row.question, self.percent_as_fraction)
        if expected is None:
            return _score_text(answer, target, row)
        actual = extract_number(answer, row.question, self.percent_as_fraction)
        if actual is None:
            return _score_text(answer, target, row) or None  # "12 345" may be a list.
        relative_tolerance = self.relative_tolerance or (_ROUNDING_TOLERANCE if expected.denominator > 1 else 0)
        return abs(actual - expected) <= self.absolute_tolerance + relative_tolerance * abs(expected)


def _score_choice(answer: str, target: str, row: Row) -> float | None:
    options = list_options(row.question, row.choices)
    expected = match_option(target, options)
    if expected is None:
        return _score_text(strip_markup(answer).strip("()"), target.strip("()"), row)
    actual = find_selected_option(answer, options, row.question)
    return None if actual is None else actual.text == expected.text


def _score_text(answer: str, target: str, row: Row) -> float | None:
    if isinstance(expected_boolean := normalize_answer(target), bool):
        actual_boolean = extract_boolean(answer)
        return None if actual_boolean is None else actual_boolean == expected_boolean
    if matches_label(answer, target):
        return True
    answer_without_prefix = answer if ": " in target else answer.rpartition(": ")[2]
    phrases = list_candidate_phrases(answer, row.question) + list_candidate_phrases(answer_without_prefix, row.question)
    target_tokens = tokenize_answer(strip_markup(target))
    return bool(target_tokens) and (target_tokens in phrases or ["the", *target_tokens] in phrases)


def _score_f1(answer: str, target: str, row: Row) -> float | None:
    """Token F1 as in SQuAD, ignoring case, punctuation and articles."""
    expected_counts = _count_words(tokenize_answer(_INTRAWORD_PUNCTUATION.sub("", target)))
    if not expected_counts or isinstance(normalize_answer(target), bool | Fraction):
        return _score_by_target_type(answer, target, row, _NumberScorer())
    phrases = list_candidate_phrases(
        _INTRAWORD_PUNCTUATION.sub("", answer), _INTRAWORD_PUNCTUATION.sub("", row.question)
    )
    return max(
        2 * (actual_counts & expected_counts).total() / (actual_counts.total() + expected_counts.total())
        for actual_counts in map(_count_words, phrases)
    )


def _count_words(tokens: list[str]) -> Counter[str]:
    return Counter(token for token in tokens if token not in ARTICLES and re.match(r"\w", token))


def _score_formula(answer: str, target: str, row: Row) -> float | None:
    for formula in list_candidate_formulas(answer):
        if tokenize_answer(strip_markup(formula)) == tokenize_answer(strip_markup(target)):
            return 1
        with suppress(ToolError, ArithmeticError, MemoryError, RecursionError):
            comparison = run_isolated(compare_formulas, formula, target, seconds=_SYMBOLIC_TIMEOUT_SECONDS)
            is_equivalent: bool | None = run_sync(comparison)
            if is_equivalent is not None:
                return is_equivalent
    return None


def _load_plugin_scorer(name: str) -> _TargetScorer:
    function = load_function(name).call

    def score_target(answer: str, target: str, row: Row) -> float | None:
        try:
            score = function(answer, target)
        except Exception as error:
            raise SetupError(f"The scorer {name} failed on row {row.id}: {type(error).__name__}: {error}") from error
        if score is not None and not (isinstance(score, Real) and 0 <= float(score) <= 1):
            raise SetupError(f"The scorer {name} must return a bool, a number from 0 to 1 or None, not {score!r}.")
        return None if score is None else float(score)

    return score_target
