"""Finds the terms that a question spells out, regardless of case, accents and inflection."""

import re
from collections.abc import Collection, Sequence
from functools import lru_cache

from art.core.terms import Term, TermUsage, strip_accents
from art.core.tokenization import UNSPACED_SCRIPTS

_WORD = re.compile(rf"[{UNSPACED_SCRIPTS}]|\d+|(?:[^\W\d_{UNSPACED_SCRIPTS}]|[\u0900-\u0963\u0970-\u0dff])+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_MIN_STEM_LENGTH = 5
_MAX_LATIN_SUFFIX_LENGTH = 2
_MAX_OTHER_SUFFIX_LENGTH = 3


def list_words(text: str) -> list[str]:
    """Return the words of `text` without accents. In a script without spaces, each character is a word."""
    return _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", strip_accents(text)))


@lru_cache(maxsize=10_000)
def _get_english_stem(word: str) -> str:
    from Stemmer import Stemmer

    return str(Stemmer("english", 0).stemWord(word))  # A stemmer is not thread-safe, and is cheap to create.


def is_word_form(word: str, base_word: str) -> bool:
    """Return whether `word` is `base_word` or an inflection of it. An abbreviation in capitals keeps its case."""
    if base_word.isupper():
        return word in (base_word, f"{base_word}s")
    word = word.casefold()
    base_word = base_word.casefold()
    if word == base_word or _get_english_stem(word) == _get_english_stem(base_word):
        return True
    if base_word.isascii():
        shorter, longer = sorted((word, base_word), key=len)
        suffix_length = len(longer) - len(shorter)
        return (
            len(shorter) >= _MIN_STEM_LENGTH
            and longer.startswith(shorter)
            and suffix_length <= _MAX_LATIN_SUFFIX_LENGTH
        )
    stem = base_word[:-1]
    is_short_suffix = len(word) - len(stem) <= _MAX_OTHER_SUFFIX_LENGTH
    return len(base_word) >= _MIN_STEM_LENGTH and word.startswith(stem) and is_short_suffix


def find_phrase(phrase: str, words: Sequence[str]) -> list[range]:
    """Return the indexes of each occurrence of `phrase` in `words`."""
    base_words = list_words(phrase)
    return [
        range(start, start + len(base_words))
        for start in range(len(words) - len(base_words) + 1)
        if base_words and all(is_word_form(words[start + offset], word) for offset, word in enumerate(base_words))
    ]


def match_spellings(questions: Sequence[str], terms: Collection[Term]) -> TermUsage:
    """Return the terms that the last of `questions` spells out, and those that it inherits from the others."""
    metric_names = {term.name for term in terms if term.kind == "metric"}
    usage = TermUsage()
    for question in questions:
        names, other_words = _match_question(question, terms)
        inherited_names = [name for name in (*usage.spelled, *usage.inherited) if name not in names]
        if not inherited_names or metric_names.intersection(names):
            usage = TermUsage(names, other_words=other_words)
        else:
            usage = TermUsage(names, tuple(inherited_names), other_words=(*usage.other_words, *other_words))
    return usage


def _match_question(question: str, terms: Collection[Term]) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the names of the terms and the other words. In "net revenue", the longer spelling hides "revenue"."""
    words = list_words(question)
    matches = [
        (indexes, term.name, list_words(spelling.casefold()) == [words[index].casefold() for index in indexes])
        for term in terms
        for spelling in term.spellings
        for indexes in find_phrase(spelling, words)
    ]
    names = [
        name
        for indexes, name, is_exact in matches
        if not any(
            set(indexes) < set(other_indexes) or (indexes == other_indexes and is_other_exact and not is_exact)
            for other_indexes, _, is_other_exact in matches
        )
    ]
    matched_indexes = {index for indexes, _, _ in matches for index in indexes}
    return tuple(dict.fromkeys(names)), tuple(word for index, word in enumerate(words) if index not in matched_indexes)
