"""A PDF page's words as lines of text, split at the gaps between table cells.

Distances are multiples of the font size.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby, pairwise

from art.sources.documents.bidi import convert_to_logical_order, has_right_to_left_text
from art.sources.documents.pdf_page import Box, PageContent, Word

_MAX_BASELINE_SHIFT = 0.55
_MIN_SCRIPT_SHIFT = 0.12
_MIN_SPACE_WIDTH = 0.15
_MAX_SPACE_WIDTH = 0.55
_MAX_JUSTIFIED_SPACE_WIDTH = 1.5
_MIN_STRIKE_HEIGHT = 0.15
_MAX_STRIKE_HEIGHT = 0.55


@dataclass(frozen=True)
class Fragment:
    """A line of text, or the part of it that lies in one table cell."""

    text: str
    left: float
    right: float
    baseline: float
    font_size: float


class RuleIndex:
    """The thin lines of a page, sorted by position."""

    def __init__(self, boxes: Sequence[Box]) -> None:
        horizontal = [box for box in boxes if box.right - box.left >= box.top - box.bottom]
        vertical = [box for box in boxes if box.right - box.left < box.top - box.bottom]
        self._horizontal = sorted(((box.bottom + box.top) / 2, box.left, box.right) for box in horizontal)
        self._vertical = sorted(((box.left + box.right) / 2, box.bottom, box.top) for box in vertical)

    def find_horizontal_rules(self, bottom: float, top: float, x: float) -> list[tuple[float, float]]:
        """Return the left and right end of each rule that crosses `x` between `bottom` and `top`."""
        return _find_rules(self._horizontal, bottom, top, x)

    def has_vertical_rule(self, left: float, right: float, y: float) -> bool:
        return bool(_find_rules(self._vertical, left, right, y))


def _find_rules(
    rules: Sequence[tuple[float, float, float]], minimum: float, maximum: float, crossing: float
) -> list[tuple[float, float]]:
    candidates = rules[bisect_left(rules, (minimum,)) : bisect_left(rules, (maximum,))]
    return [(start, end) for _, start, end in candidates if start <= crossing <= end]


def build_lines(content: PageContent) -> list[list[Fragment]]:
    """Return the lines of a page in drawing order, each as its fragments from left to right."""

    @cache
    def get_rules(quarter_turns: int) -> RuleIndex:
        return RuleIndex([box.rotate(quarter_turns) for box in content.rules])

    lines = list(_group_by_baseline(content.words))
    for field_value in content.field_values:
        _insert_field_value(lines, field_value)
    return [list(_split_into_fragments(line, get_rules(line[0].quarter_turns))) for line in lines]


def _group_by_baseline(words: Sequence[Word]) -> Iterator[list[Word]]:
    line: list[Word] = []
    anchor: Word | None = None  # The first word in the largest font, so never a superscript.
    for word in words:
        if anchor and not _is_on_same_line(anchor, word):
            yield line
            line = []
        if not line or anchor is None or word.font_size > anchor.font_size:
            anchor = word
        line.append(word)
    if line:
        yield line


def _is_on_same_line(first: Word, second: Word) -> bool:
    max_shift = _MAX_BASELINE_SHIFT * max(first.font_size, second.font_size)
    return first.quarter_turns == second.quarter_turns and abs(first.baseline - second.baseline) <= max_shift


def _insert_field_value(lines: list[list[Word]], value: Word) -> None:
    """Add `value` to the nearest line beside it, or else as a new line after the nearest line above it."""

    def measure_distance(line: Sequence[Word]) -> float:
        horizontal_gap = min(max(value.left - word.right, word.left - value.right, 0) for word in line)
        return horizontal_gap + abs(line[0].baseline - value.baseline)

    if neighbors := [line for line in lines if _is_on_same_line(line[0], value)]:
        line = min(neighbors, key=measure_distance)
        value.baseline = line[0].baseline
        line.append(value)
        return
    indexes_above = [index for index, line in enumerate(lines) if line[0].baseline > value.baseline]
    lines.insert(min(indexes_above, key=lambda index: measure_distance(lines[index]), default=-1) + 1, [value])


def _split_into_fragments(line: Sequence[Word], rules: RuleIndex) -> Iterator[Fragment]:
    words = sorted(line, key=lambda word: word.left)
    is_justified = _has_uniform_spaces(words)
    groups = [[words[0]]]
    right_edge = words[0].right
    for previous, word in pairwise(words):
        font_size = max(previous.font_size, word.font_size)
        is_after_border = word.left - right_edge > _MIN_SPACE_WIDTH * font_size and rules.has_vertical_rule(
            right_edge, word.left, word.baseline + 0.3 * font_size
        )
        # In a monospaced font, a space is as wide as any other character.
        space_width = max(_MAX_SPACE_WIDTH * font_size, 1.1 * min(map(_measure_character_width, (previous, word))))
        min_cell_gap = _MAX_JUSTIFIED_SPACE_WIDTH * font_size if is_justified else space_width
        if is_after_border or word.left - right_edge > min_cell_gap:
            groups.append([])
        groups[-1].append(word)
        right_edge = max(right_edge, word.right)
    for group in groups:
        anchor = max(group, key=lambda word: word.font_size)
        if any(has_right_to_left_text(word.text) for word in group):
            text = _join_right_to_left_words(group)
        else:
            text = _join_words(group, rules, extent=(words[0].left, right_edge))
        yield Fragment(text, group[0].left, max(word.right for word in group), anchor.baseline, anchor.font_size)


def _has_uniform_spaces(words: Sequence[Word]) -> bool:
    """Return whether `words` are evenly spaced prose, whose spaces justification may have stretched."""
    gaps = [word.left - previous.right for previous, word in pairwise(words) if _has_gap(previous, word)]
    is_prose = len(gaps) >= 3 and 2 * sum(word.text[-1].isalpha() for word in words) > len(words)
    return is_prose and max(gaps) <= 1.3 * min(gaps)


def _measure_character_width(word: Word) -> float:
    return (word.right - word.left) / len(word.text)


def _has_gap(previous: Word, word: Word) -> bool:
    return word.left - previous.right > _MIN_SPACE_WIDTH * max(previous.font_size, word.font_size)


def _join_right_to_left_words(words: Sequence[Word]) -> str:
    visual_text = words[0].text
    for previous, word in pairwise(words):
        is_script = abs(word.baseline - previous.baseline) > _MIN_SCRIPT_SHIFT * previous.font_size
        separates_numbers = is_script and previous.text[-1].isdigit() and word.text[0].isdigit()
        visual_text += f" {word.text}" if separates_numbers or _has_gap(previous, word) else word.text
    return convert_to_logical_order(visual_text)


def _join_words(words: Sequence[Word], rules: RuleIndex, extent: tuple[float, float]) -> str:
    """Join `words` with `^` before superscripts and `~~` around struck-out text. `extent` is that of their line."""
    separators = ["", *(_choose_separator(previous, word) for previous, word in pairwise(words))]
    runs = []
    pairs = zip(separators, words, strict=True)
    for is_struck, run in groupby(pairs, lambda pair: _is_struck(pair[1], rules, extent)):
        text = "".join(separator + word.text for separator, word in run).strip()
        runs.append(f"~~{text}~~" if is_struck else text)
    return " ".join(runs)


def _choose_separator(previous: Word, word: Word) -> str:
    rise = (word.baseline - previous.baseline) / (max(previous.font_size, word.font_size) or 1)
    if word.follows_space or _has_gap(previous, word):
        return " "
    if abs(rise) < _MIN_SCRIPT_SHIFT:
        return ""
    is_end_of_script = word.font_size > previous.font_size
    has_base = previous.text[-1].isalnum() or word.font_size < previous.font_size  # Some fonts lower their symbols.
    if rise > 0 and has_base and not is_end_of_script:
        return "^"
    if previous.text[-1].isdigit() and word.text[0].isdigit():
        return "_" if word.font_size < previous.font_size else " "
    return ""


def _is_struck(word: Word, rules: RuleIndex, extent: tuple[float, float]) -> bool:
    """A rule that extends beyond the line's text, such as a chart's grid line, is not a strikethrough."""
    crossing_rules = rules.find_horizontal_rules(
        bottom=word.baseline + _MIN_STRIKE_HEIGHT * word.font_size,
        top=word.baseline + _MAX_STRIKE_HEIGHT * word.font_size,
        x=(word.left + word.right) / 2,
    )
    return any(
        left >= extent[0] - word.font_size and right <= extent[1] + word.font_size for left, right in crossing_rules
    )
