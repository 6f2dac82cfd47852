"""Extracts the single number that an answer states. Extraction does not depend on the target."""

from fractions import Fraction

import regex

from art.core.number_parsing import read_number
from art.evaluation.scoring.answer_extraction import (
    list_candidate_spans,
    remove_negated_clauses,
    split_sentences,
    strip_markup,
)

_SCALE_WORDS_BY_EXPONENT = {
    2: "hundred|百",
    3: r"thousand|tausend|(?<=\d)k|千(?![克米瓦卡焦])|천",  # 千克 and 千米 are units.
    4: "[万萬만]",
    5: "lakhs?",
    6: r"mill(?:ion(?:s|en|[ei])?|ón|ones)|mio|mn|млн|(?<=[$€£][\d.,]+)m",
    7: "crores?",
    8: "[亿億억]",
    9: r"billions?|milliard\w*|mrd|bn|млрд|(?<=[$€£][\d.,]+)b",
    12: "trillions?|tn",
}
_SCALE_WORDS_BY_FACTOR = {10**exponent: words for exponent, words in _SCALE_WORDS_BY_EXPONENT.items()} | {12: "dozen"}
_SCALE = "|".join(rf"(?P<times{factor}>{words})(?![a-z])" for factor, words in _SCALE_WORDS_BY_FACTOR.items())
_DIGITS = r"(?:\d+/\d+|\.?\d+(?:[.,'’٫٬]\d+| \d{3}(?!\d))*)(?:e[-+]?\d+)?"
_NUMBER_COMPONENT = regex.compile(rf"(?P<digits>{_DIGITS})|{_SCALE}")
_NUMBER = regex.compile(
    rf"(?<![\p{{Latin}}\d_.])(?P<sign>[-+]?)[$€£]?{_DIGITS}(?: ?(?:{_SCALE})(?:{_DIGITS})?)*"
    r"(?P<percent> ?(?:%|percent\b))?"
)
_NUMBER_WORDS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten",
    "eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty",
)  # fmt: skip
_NUMBER_WORD = regex.compile(rf"(?<!ty |no |the )\b(?:{'|'.join(_NUMBER_WORDS)})\b(?![ -](?:half|third|quarter))")
_UNIT_MARKUP = regex.compile(r"\^\{?\\circ|(?<=\b(?:[ckm]?m|ft|in|units?|s))\^\{?[23]|[{}]")
_SEVERAL_RELATIONS = regex.compile(r"[!<>]=|=[^=\n]*(?:\b(?:or|and)\b|[,;] ) *\w ?=")
# These two patterns apply to text in which each number is replaced by #.
_RANGE_OR_ALTERNATIVE = regex.compile(r"#(?: ?\w+)? ?(?:\bor\b|或)|\b(?:or|between|than|at least|at most|up to) #")
_FORMULA = regex.compile(
    r"[\^√π*×÷+<>≤≥\\]|\w\(#|#[/:.,]?#|#[a-fi-kn-rt-z]\b|(?:minus|negative|负|-) ?#|/#|# ?[-–/] ?#|#\s#|#\p{No}"
    r"|# \w*illi(?:on|ard)"
)


def extract_number(answer: str, question: str = "", percent_as_fraction: bool = False) -> Fraction | None:
    """Return the number in `answer`: alone, with a unit, after `=`, in bold, or in the first or last sentence."""
    question_numbers = _find_numbers(_normalize_text(question), percent_as_fraction)
    for span in _order_spans(answer):
        text = remove_negated_clauses(_normalize_text(span))
        if _SEVERAL_RELATIONS.search(text):
            continue
        text = text.rpartition("=")[2]
        if not regex.search(r"\d", text):
            text = _NUMBER_WORD.sub(lambda word: str(_NUMBER_WORDS.index(word[0])), text)
        masked_text = _NUMBER.sub("#", text)
        if _RANGE_OR_ALTERNATIVE.search(masked_text) or _FORMULA.search(masked_text):
            continue
        numbers = _find_numbers(text, percent_as_fraction)
        if len(numbers) > 1 and regex.search(r"\p{L}", text):  # Prose may repeat the question's numbers.
            numbers -= question_numbers
        if len(numbers) == 1 and None not in numbers:
            return numbers.pop()
    return None


def _order_spans(answer: str) -> list[str]:
    """Add the last sentence to the spans. It precedes a first clause of over 3 words, which may be a partial result."""
    spans = list_candidate_spans(answer)
    *leading_spans, first_clause = spans
    last_sentence = split_sentences(answer)[-1]
    if len(first_clause.split()) <= 3:
        return [*spans, last_sentence]
    return [*(leading_spans or spans), last_sentence, first_clause]


def _normalize_text(text: str) -> str:
    text = regex.sub(r"[^\S\n]+", " ", strip_markup(text).casefold().replace("−", "-"))
    text = regex.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", text)
    return regex.sub(r"\\approx|≈", "=", _UNIT_MARKUP.sub("", text))


def _find_numbers(text: str, percent_as_fraction: bool) -> set[Fraction | None]:
    return {_parse_number_match(match, percent_as_fraction) for match in _NUMBER.finditer(text)}


def _parse_number_match(match: regex.Match[str], percent_as_fraction: bool) -> Fraction | None:
    """Return None for invalid digit groups such as 1,2,3. In an ambiguous number, a point is the decimal separator."""
    terms: list[tuple[int, Fraction]] = []
    for component in _NUMBER_COMPONENT.finditer(match[0]):
        if not component["digits"]:  # A scale multiplies the smaller terms before it, as in 1亿2千5百万.
            factor = int(str(component.lastgroup).removeprefix("times"))
            smaller_total = sum((term for scale, term in terms if scale < factor), Fraction())
            terms = [*(term for term in terms if term[0] >= factor), (factor, smaller_total * factor)]
        elif (value := read_number(component[0], ".") or read_number(component[0])) is None:
            return None
        else:
            terms.append((1, value))
    total = sum((term for _, term in terms), Fraction()) * (-1 if match["sign"] == "-" else 1)
    return total / 100 if match["percent"] and percent_as_fraction else total
