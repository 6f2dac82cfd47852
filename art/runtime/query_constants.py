"""Finds the constants of a query that follow from nothing that the user supplied.

A false alarm costs a request and can break a correct query, so a constant is accepted whenever a plausible link exists.
"""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher

from art.core.model import Embedder
from art.core.term_spelling import find_phrase, is_word_form, list_words
from art.core.terms import QueryConstant
from art.core.tokenization import NUMBER_PATTERN
from art.retrieval.term_similarity import compute_span_similarity
from art.runtime.date_constants import has_period, is_date_implied
from art.runtime.known_values import KnownValues

_ENGLISH_WORD = re.compile(
    r"\b(?:the|what|which|who|how|when|where|of|our|we|for|and|with|from|did|are|is|by|show|list|give)\b", re.IGNORECASE
)
_NUMBER_WORD = re.compile(
    r"\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|hundred|thousand|[mb]illion|dozen|half|third|fifth|tenth|double|twice|second|adults?|noon|morning|evening)s?\b",
    re.IGNORECASE,
)
_MIN_WORD_LENGTH = 3
_MIN_SPELLING_RATIO = 0.8
_MIN_MEANING_SIMILARITY = 0.5
_MIN_CATEGORY_SIMILARITY = 0.35
_MAX_ABBREVIATION_LENGTH = 5


class ConstantChecker:
    """`statements` are the user's own texts, the first of which is the question. `results` only supply exact values."""

    def __init__(self, statements: Sequence[str], results: Sequence[str], embedder: Embedder | None) -> None:
        self._statements = statements
        self._text = "\n".join(statements)
        self._words = list_words(self._text)
        self._known_values = KnownValues([*statements, *results])
        self._embedder = embedder
        self._is_english = _ENGLISH_WORD.search(self._text) is not None

    def is_explained(self, constant: QueryConstant) -> bool:
        if constant.kind == "alias":
            return not self._is_undefined_abbreviation(constant.text)
        text = constant.text.strip("%_ ") if constant.kind == "text" else constant.text
        if text in ("", "0", "1") or self._known_values.contains(text):
            return True
        if KnownValues([constant.description]).contains(text):
            return True
        if not self._is_english:  # The default embedder and the words for numbers and periods know only English.
            return True
        if constant.kind == "date":
            return is_date_implied(text, self._statements)
        if constant.kind == "rate" or NUMBER_PATTERN.fullmatch(text):
            return self._is_number_implied(constant)
        return self._is_text_implied(text, constant)

    def _is_undefined_abbreviation(self, word: str) -> bool:
        """A result column named after an abbreviation of the question shows that the query tries to compute it."""
        question = self._statements[0]
        if not 1 < len(word) <= _MAX_ABBREVIATION_LENGTH or question.isupper() or self._words.count(word) != 1:
            return False
        is_defined_inline = re.search(rf"\({word}\)|\b{word}\s*(?:[=:(]|is\b|means\b)|\bin {word}\b", question)
        is_in_question = word in list_words(question)
        return is_in_question and not (is_defined_inline or has_period(word) or self._is_initialism(word))

    def _is_initialism(self, text: str) -> bool:
        return text.casefold() in "".join(word[0] for word in self._words if word != text).casefold()

    def _is_number_implied(self, constant: QueryConstant) -> bool:
        def get_significant_digits(number: str) -> str:
            return re.sub(r"\D", "", number).strip("0")

        scaled_numbers = map(get_significant_digits, NUMBER_PATTERN.findall(self._text))  # As in "10k" or "5 percent".
        if get_significant_digits(constant.text) in scaled_numbers or _NUMBER_WORD.search(self._text):
            return True
        if constant.kind == "rate":
            return self._known_values.has_percentage(constant.text)
        return has_period(self._text) or (constant.is_category and self._is_column_implied(constant))

    def _is_text_implied(self, text: str, constant: QueryConstant) -> bool:
        value_words = [word for word in list_words(text.casefold()) if len(word) >= _MIN_WORD_LENGTH]
        for word in {word.casefold() for word in self._words if not _ENGLISH_WORD.fullmatch(word)}:
            if any(_is_similar_spelling(word, value_word) for value_word in value_words):
                return True
        is_code = len(text) <= _MAX_ABBREVIATION_LENGTH and text.isupper()
        initials = "".join(word[0] for word in list_words(text)).upper()
        if (is_code and len(text) > 1 and self._is_initialism(text)) or (len(initials) > 1 and initials in self._words):
            return True
        if text.startswith("%") or (is_code and not constant.is_category):
            return True
        is_category = constant.is_category and len(value_words) <= 1
        if is_category and self._is_column_implied(constant):
            return True
        return self._has_similar_meaning(text, _MIN_CATEGORY_SIMILARITY if is_category else _MIN_MEANING_SIMILARITY)

    def _is_column_implied(self, constant: QueryConstant) -> bool:
        column_words = [word for word in list_words(constant.column.casefold()) if len(word) >= _MIN_WORD_LENGTH]
        if any(find_phrase(word, self._words) for word in column_words):
            return True
        return bool(column_words) and self._has_similar_meaning(" ".join(column_words), _MIN_MEANING_SIMILARITY)

    def _has_similar_meaning(self, text: str, min_similarity: float) -> bool:
        return self._embedder is None or compute_span_similarity(self._words, text, self._embedder) >= min_similarity


def _is_similar_spelling(word: str, value_word: str) -> bool:
    if is_word_form(word, value_word) or (len(value_word) > _MIN_WORD_LENGTH and value_word in word):
        return True
    return len(word) > _MIN_WORD_LENGTH and SequenceMatcher(None, word, value_word).ratio() >= _MIN_SPELLING_RATIO
