"""Conversion of Arabic and Hebrew lines from the order in which they are drawn to the order in which they are read."""

import re
from itertools import cycle

from art.sources.documents.tokenization import compile_pattern

_RIGHT_TO_LEFT = r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]"
_NUMBER = r"[$€£₪]?\d+(?:[-.,:/٫٬]\d+)*%?"
_LEFT_TO_RIGHT_RUN = rf"\p{{Latin}}(?:[\p{{Latin}}\d\x20-\x27\x2a-\x2f:@_]*[\p{{Latin}}\d])?|{_NUMBER}(?:\p{{Latin}}+)?"
_BRACKET_PAIRS = ("()", "[]", "{}", "«»")


def has_right_to_left_text(text: str) -> bool:
    return not text.isascii() and bool(compile_pattern(_RIGHT_TO_LEFT).search(text))


def convert_to_logical_order(visual_line: str) -> str:
    """Return `visual_line`, whose characters run from left to right, in reading order."""
    right_to_left_count = len(compile_pattern(_RIGHT_TO_LEFT).findall(visual_line))
    if right_to_left_count >= len(compile_pattern(r"\p{Latin}").findall(visual_line)):
        return _reverse_text(visual_line)
    embedded_run = compile_pattern(rf"{_RIGHT_TO_LEFT}(?:\P{{Latin}}*{_RIGHT_TO_LEFT})?")
    return str(embedded_run.sub(lambda match: _reverse_text(match[0]), visual_line))


def _reverse_text(visual_text: str) -> str:
    """Reverse `visual_text`, except within numbers and Latin words."""
    runs = compile_pattern(rf"{_LEFT_TO_RIGHT_RUN}|.").findall(visual_text)
    text = "".join(reversed(runs))
    for pair in _BRACKET_PAIRS:
        text = _orient_brackets(text, pair)
    return text


def _orient_brackets(text: str, pair: str) -> str:
    """PDF producers disagree on whether a mirrored bracket is stored as drawn, so pairs are oriented by position."""
    bracket = re.compile(f"[{re.escape(pair)}]")
    if len(bracket.findall(text)) % 2:
        return text
    replacements = cycle(pair)
    return bracket.sub(lambda _: next(replacements), text)
