"""Finds a row's options and the one that an answer selects. Selection does not depend on the target."""

from collections.abc import Sequence
from dataclasses import dataclass
from string import ascii_uppercase

import regex

from art.core.normalization import normalize_answer
from art.evaluation.scoring.answer_extraction import (
    extract_boolean,
    list_candidate_spans,
    remove_negated_clauses,
    strip_markup,
    tokenize_answer,
)
from art.evaluation.scoring.labels import has_same_padding, matches_label
from art.evaluation.scoring.numeric import extract_number

_OPTION_LINE = r"[ \t]*(?:\((?P<letter>[A-Za-z])\)[.)]?|(?P<letter>[A-Za-z])[.)]|[-*•])[ \t]+(?P<text>\S.*)"
_OPTION_LIST = regex.compile(rf"^{_OPTION_LINE}(?:\n+{_OPTION_LINE})+", regex.MULTILINE)
_SOLE_LETTER = regex.compile(r"(?:option )?\(?([a-z])[.):]*", regex.IGNORECASE)
_LETTER_MENTION = regex.compile(
    r"(?<![a-zA-Z\d])\(([A-Za-z])\)|^([A-Za-z])[.):](?:\s|$)|^([A-Z])(?:$| [-–—(])"
    r"|\b(?i:option|choice|letter) ([A-Z])\b|(?:\b(?:is|be|choose)|[:是选]) ?([A-Z])(?:[.。]|$)",
    regex.MULTILINE,
)
_LETTER_LIST = regex.compile(r"\b[A-Z]\)?(?:,|,? or|,? and| ?/) ?\(?[A-Z]\b(?! [a-z])")


@dataclass(frozen=True)
class Option:
    text: str
    letter: str
    """An upper-case letter, or an empty string."""


def list_options(question: str, choices: Sequence[str] = ()) -> list[Option]:
    """Return the last list in `question` if it agrees with `choices`, and otherwise `choices` lettered in order."""
    option_lists = list(_OPTION_LIST.finditer(question))
    lines = regex.finditer(_OPTION_LINE, option_lists[-1][0]) if option_lists else ()
    inline_options = [Option(line["text"].strip(), (line["letter"] or "").upper()) for line in lines]
    if not choices:
        return inline_options
    has_inline_letters = inline_options and inline_options[0].letter
    if has_inline_letters and [match_option(choice, inline_options) for choice in choices] == inline_options:
        return inline_options
    if len(choices) > len(ascii_uppercase):
        return [Option(text, "") for text in choices]
    return [Option(text, letter) for text, letter in zip(choices, ascii_uppercase, strict=False)]


def match_option(text: str, options: Sequence[Option]) -> Option | None:
    """Return the option whose text, letter, or letter and text equal all of `text`."""
    plain_text = strip_markup(text)
    matches = [option for option in options if option.text == text]
    matches += [
        option for option in _sort_padded_first(options) if matches_label(plain_text, strip_markup(option.text))
    ]
    if sole_letter := _SOLE_LETTER.fullmatch(plain_text.strip("*\"' ")):
        matches += [option for option in options if option.letter == sole_letter[1].upper()]
    if plain_text[1:2] != " ":  # In "A cat", A may be an article.
        matches += [
            option
            for option in options
            if option.letter and _normalize_words(f"{option.letter} {option.text}") == _normalize_words(text)
        ]
    return matches[0] if matches else None


def find_selected_option(answer: str, options: Sequence[Option], question: str = "") -> Option | None:
    """Return the only option that `answer` identifies by letter, value or text."""
    spans = list_candidate_spans(answer)
    for span in spans:
        if option := match_option(span, options) or _find_option_by_letter(span, options):
            return option
    values = [normalize_answer(option.text) for option in options]
    if all(isinstance(value, bool) for value in values):
        boolean = extract_boolean(answer)
        return None if boolean is None else match_option(str(boolean), options)
    number = extract_number(answer, question)
    for option in _sort_padded_first(options):
        if normalize_answer(option.text) == number and has_same_padding(answer, option.text):
            return option
    text_options = [option for option, value in zip(options, values, strict=True) if isinstance(value, str)]
    return next((option for span in spans if (option := _find_option_by_text(span, text_options))), None)


def _sort_padded_first(options: Sequence[Option]) -> list[Option]:
    """The answer 007 matches the options 007 and 7, so zero-padded options take precedence."""
    return sorted(options, key=lambda option: not option.text.startswith("0"))


def _find_option_by_letter(span: str, options: Sequence[Option]) -> Option | None:
    text = remove_negated_clauses(strip_markup(span))
    letters = {"".join(groups).upper() for groups in _LETTER_MENTION.findall(text)}
    matches = [option for option in options if option.letter in letters]
    return matches[0] if len(matches) == 1 and not _LETTER_LIST.search(text) else None


def _find_option_by_text(span: str, options: Sequence[Option]) -> Option | None:
    """Return the only option in `span`. Longer options match first, so "dark red" does not also match "red"."""
    unmatched_words = _normalize_words(remove_negated_clauses(span))
    matches = []
    for option in sorted(options, key=lambda option: -len(option.text)):
        option_words = _normalize_words(option.text)
        if option_words.strip() and option_words in unmatched_words:
            unmatched_words = unmatched_words.replace(option_words, " | ")
            matches.append(option)
    return matches[0] if len(matches) == 1 and " or " not in unmatched_words else None


def _normalize_words(text: str) -> str:
    """Return the tokens of `text` with a space around each, so that a substring test matches whole words."""
    tokens = [token for token in tokenize_answer(strip_markup(text)) if token not in "().:"]
    return f" {' '.join(tokens)} "
