"""Shared patterns for scripts, numbers, ids and quoted strings, and a language-independent tokenizer.

The constants that are strings are regular expression fragments without capturing groups. They are valid in both `re`
and `regex`. Those named `*_SCRIPTS` go inside a character class.
"""

import re
from fractions import Fraction

from art.core.number_parsing import read_number

SOUTHEAST_ASIAN_SCRIPTS = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"
"""Thai, Lao, Burmese and Khmer."""
CHINESE_JAPANESE_SCRIPTS = "\u3005-\u3007\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
"""Han ideographs, hiragana and katakana."""
KOREAN_SCRIPTS = "\uac00-\ud7af"
"""Hangul syllables. Korean has spaces, but attaches particles to words."""
UNSPACED_SCRIPTS = SOUTHEAST_ASIAN_SCRIPTS + CHINESE_JAPANESE_SCRIPTS + KOREAN_SCRIPTS
"""The scripts in which spaces do not delimit words. `tokenize_text` makes each of their characters a token."""

LOCALIZED_NUMBER = r"\d+(?:[.,]\d+)*"
"""Digits with points and commas in any role, such as `1,200.5` or `1.200,5`."""
ENGLISH_NUMBER = r"\d{1,99}(?:,\d{3}){0,30}(?:\.\d{1,99})?"
"""Digits with optional thousands commas and a decimal point, such as `1,200.5`."""
PLAIN_NUMBER = r"(?:0|[1-9]\d{0,999})(?:\.\d+)?"
"""An unsigned number without separators or leading zeros, such as `1200.5`."""
EXPONENT = r"[eE][-+]?\d{1,3}"

_LETTER = rf"[^\W\d_{UNSPACED_SCRIPTS}]"
_WORD_CHARACTER = rf"[^\W{UNSPACED_SCRIPTS}]"
_WORD_START = rf"(?<!{_WORD_CHARACTER})"
_MAX_NUMBER_LENGTH = 200

NUMBER_PATTERN = re.compile(rf"{_WORD_START}(?:{LOCALIZED_NUMBER}|\.\d+)(?:{EXPONENT}(?!\d))?")
"""An unsigned number in prose."""
JSON_NUMBER_PATTERN = re.compile(rf"-?{PLAIN_NUMBER}(?:{EXPONENT})?")
ID_PATTERN = re.compile(
    rf"(?<![\w.+-])[\w.+-]{{1,64}}@[\w-]+(?:\.[\w-]+)+"
    rf"|{_WORD_START}(?<![-.])(?={_WORD_CHARACTER}{{0,40}}(?:-{_WORD_CHARACTER}{{0,40}}){{0,5}}?\d)"
    rf"{_LETTER}{_WORD_CHARACTER}*(?:-{_WORD_CHARACTER}+)*"
    rf"|{_WORD_START}\d{{4}}-\d\d(?:-\d\d)?(?!\d)"
)
"""An e-mail address, a code such as `W123` or `c-17`, or an ISO date or month."""
QUOTED_STRING_PATTERN = re.compile(r"""'([^'\n]*)'|"([^"\n]*)\"""")
"""A string on one line. Group 1 is its content in single quotes, and group 2 in double quotes."""
# No re.IGNORECASE: the text is case-folded, and with these large ranges the flag triples the time to compile.
_TOKEN = re.compile(rf"{ID_PATTERN.pattern}|{NUMBER_PATTERN.pattern}|{_WORD_CHARACTER}+|[{UNSPACED_SCRIPTS}]")


def tokenize_text(text: str) -> list[str]:
    """Return the case-folded words, numbers and ids of `text` in order, without punctuation."""
    return _TOKEN.findall(text.casefold())


def parse_number_candidates(token: str) -> set[Fraction]:
    """Return the value of `token` under each decimal mark: two values for `1,250`, and none for a word."""
    if not NUMBER_PATTERN.fullmatch(token) or len(token) > _MAX_NUMBER_LENGTH:
        return set()
    if token.isdecimal() and int(token[0]):  # Fast path for the most common case.
        return {Fraction(int(token))}
    return {number for number in (read_number(token, "."), read_number(token, ",")) if number is not None}
