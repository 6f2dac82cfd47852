"""The terms by which queries and passages are matched."""

import unicodedata
from functools import cache
from typing import Any

from art.core.tokenization import CHINESE_JAPANESE_SCRIPTS, KOREAN_SCRIPTS, SOUTHEAST_ASIAN_SCRIPTS

_SYLLABIC_SCRIPTS = CHINESE_JAPANESE_SCRIPTS + KOREAN_SCRIPTS
_LETTER = r"\p{L}\p{M}"
_WORD = (
    r"([\p{Latin}\p{N}]+)"
    rf"|([[{_SYLLABIC_SCRIPTS}]&&[{_LETTER}]]+)"
    rf"|([[{SOUTHEAST_ASIAN_SCRIPTS}]&&[{_LETTER}]]+)"
    rf"|([[{_LETTER}]--[\p{{Latin}}{_SYLLABIC_SCRIPTS}]]+)"
)
# Accents, the optional vowel marks of Hebrew and Arabic, and format characters such as a soft hyphen.
_IGNORED_MARK = r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\p{Cf}]"


@cache
def compile_pattern(source: str) -> Any:
    """Compile with `regex`, which unlike `re` has Unicode script properties."""
    import regex

    return regex.compile(source, regex.VERSION1)


@cache
def _load_stop_words() -> frozenset[str]:
    from bm25s.stopwords import STOPWORDS_EN_PLUS

    return frozenset(STOPWORDS_EN_PLUS)


def extract_terms(text: str) -> list[str]:
    """Return the stemmed words of `text`, without case or accents.

    Scripts other than Latin give character n-grams, which need no spaces, dictionary or stemmer.
    """
    from Stemmer import Stemmer

    if not text.isascii():
        decomposed_text = unicodedata.normalize("NFKD", text)
        text = unicodedata.normalize("NFC", compile_pattern(_IGNORED_MARK).sub("", decomposed_text))
    stop_words = _load_stop_words()
    words = []
    ngrams = []
    for latin, syllabic, southeast_asian, other in compile_pattern(_WORD).findall(text.casefold()):
        if latin:
            if latin not in stop_words:
                words.append(latin)
        elif syllabic:
            ngrams += _create_ngrams(syllabic, sizes=(1, 2))
        elif southeast_asian:
            ngrams += _create_ngrams(southeast_asian, sizes=(2, 3))
        else:
            ngrams += _create_ngrams(other, sizes=(3,))
    # A stemmer is not thread-safe, and is cheap to create.
    return [*Stemmer("english", 0).stemWords(words), *ngrams]


def _create_ngrams(word: str, sizes: tuple[int, ...]) -> list[str]:
    return [word[start : start + size] for size in sizes for start in range(len(word) - size + 1)] or [word]
