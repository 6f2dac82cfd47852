"""Tools for strings and lists: `reverse`, `split`, `join`, `index`, `count`, `replace` and `case`."""

import re
import unicodedata
from collections.abc import Callable

from art import Output, ToolContext, ToolError, read_number, text_of, tool

from ._argument import DELIMITED_PATTERN, bind_argument, check_length
from ._tokenization import UNIT_PATTERN, Operand, build_list_output, detect_separator, split_items, split_units

MAX_SEARCH_TERM_LENGTH = 100

_TEXT = r"(?P<text>.+)"
_SEARCH_TERM = rf"(?:{DELIMITED_PATTERN}|\S)"
_SEPARATOR = rf"(?P<separator>{DELIMITED_PATTERN}|[^\w\s])"
_ORDINALS = ("first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth")
_ORDINAL = rf"(?P<ordinal>-?\d{{1,9}}|last|{'|'.join(_ORDINALS)})(?:st|nd|rd|th)?"
_POSITION = rf"(?:the )?{_ORDINAL}(?P<from_end>[ -](?:to[ -])?last)?"
_SCOPE = r" (?:of|in) (?:(?:each|every) (?P<each>word|line|item) (?:of|in) )?"
_CASE_CONVERTERS: dict[str, Callable[[str], str]] = {
    "upper": str.upper,
    "lower": str.lower,
    "title": lambda text: re.sub(r"\w[\w\u0300-\u036f'’]*", lambda word: word[0].capitalize(), text),
}


@tool(read_only=True, code=True)
def reverse(text: str, context: ToolContext) -> Output:
    """Reverse "a text", [a, list] or words of "a text"."""
    argument = bind_argument(text, context)
    groups = argument.match_patterns(
        rf"(?:the )?(?P<unit>{UNIT_PATTERN})s{_SCOPE}{_TEXT}", _TEXT, usage='words of "a b"'
    )
    operand = argument.parse_operand(groups["text"])
    unit = groups.get("unit", "").lower()
    if groups.get("each"):
        if groups["each"].lower() != "word" or unit not in ("letter", "character") or isinstance(operand, list):
            raise ToolError('Write it as in: letters of each word in "a text"')
        return Output(re.sub(r"\S+", lambda word: _reverse_characters(word[0]), operand))
    if unit == "item" or (isinstance(operand, list) and not unit):
        return build_list_output(operand, split_items(operand)[::-1])
    if isinstance(operand, list) or unit not in ("", "letter", "character", "digit", "word"):
        raise ToolError('Write characters of "a text", words of "a text", or items of [a, list].')
    is_unquoted = not argument.text.startswith(("'", '"'))
    if not unit and is_unquoted and _is_list_like(operand):
        raise ToolError("Is that a list or a text? Start with 'items of' or 'characters of'.")
    return Output(" ".join(operand.split()[::-1]) if unit == "word" else _reverse_characters(operand))


def _is_list_like(text: str) -> bool:
    """Whether `text` has a list separator or several numbers."""
    if detect_separator(text) != " ":
        return True
    numbers = [word for word in text.split() if read_number(word, ".") is not None]
    return len(numbers) > 1


def _reverse_characters(text: str) -> str:
    return "".join(map(str, reversed(split_units(text, "character"))))


@tool(read_only=True, code=True)
def split(text: str, context: ToolContext) -> list[object]:
    """Make a list, as in "a-b" by "-", or "a b" into words."""
    argument = bind_argument(text, context)
    patterns = (rf"{_TEXT} into (?P<unit>{UNIT_PATTERN})s", rf"{_TEXT} (?:by|on) {_SEPARATOR}")
    groups = argument.match_patterns(*patterns, usage='"a-b" by "-", or "a b" into words, letters, lines or items')
    if "unit" in groups:
        return split_units(argument.parse_operand(groups["text"]), groups["unit"])
    source = argument.parse_string(groups["text"])
    separator = argument.parse_string(groups["separator"])
    return [*source.split(separator)] if separator else split_units(source, "character")


@tool(read_only=True, code=True)
def join(items: str, context: ToolContext) -> str:
    """Join items into one text, as in [a, b] with "-"."""
    argument = bind_argument(items, context)
    patterns = (rf"{_TEXT} (?:with|by) {_SEPARATOR}", r"(?P<text>[\['\"].*[]'\"]|(?!.*\b(?:with|by|using)\b).+)")
    groups = argument.match_patterns(*patterns, usage='[a, b] with "-"')
    texts = list(map(text_of, split_items(argument.parse_operand(groups["text"]))))
    separator = argument.parse_string(groups.get("separator", ""))
    check_length(sum(map(len, texts)) + len(separator) * len(texts))
    return separator.join(texts)


@tool(read_only=True, code=True)
def index(request: str, context: ToolContext) -> object:
    """Pick by position, as in 2nd letter of "hello", or last word of "a b"."""
    argument = bind_argument(request, context)
    patterns = (
        rf"{_POSITION} (?P<unit>{UNIT_PATTERN}){_SCOPE}{_TEXT}",
        rf"(?P<unit>{UNIT_PATTERN}) {_POSITION}{_SCOPE}{_TEXT}",
    )
    groups = argument.match_patterns(*patterns, usage='2nd letter of "hello", or last letter of each word in #1')
    operand = argument.parse_operand(groups["text"])
    position = _parse_ordinal(groups["ordinal"].lower())
    if groups["from_end"]:
        position = -abs(position)
    if groups["each"]:
        return [
            _get_unit_at_position(text_of(part), groups["unit"], position)
            for part in split_units(operand, groups["each"])
        ]
    return _get_unit_at_position(operand, groups["unit"], position)


def _parse_ordinal(text: str) -> int:
    if text == "last":
        return -1
    return _ORDINALS.index(text) + 1 if text in _ORDINALS else int(text)


def _get_unit_at_position(operand: Operand, unit: str, position: int) -> object:
    """`position` counts from 1, or from the end if it is negative."""
    units = split_units(operand, unit)
    if not 0 < abs(position) <= len(units):
        raise ToolError(f"'{text_of(operand)[:40]}' has {len(units)} {unit}s. The first is 1 and the last -1.")
    return units[position - 1 if position > 0 else position]


@tool(read_only=True, code=True)
def count(request: str, context: ToolContext) -> int:
    """Count, as in "r" in "carrot", or letters, words or items in "a b"."""
    argument = bind_argument(request, context)
    groups = argument.match_patterns(
        rf"(?:the )?(?P<unit>{UNIT_PATTERN})s (?:in|of) (?!each |every ){_TEXT}",
        rf"(?:(?:the )?(?P<kind>letter|character|digit|word|item|substring) )?(?P<term>{_SEARCH_TERM}) in {_TEXT}",
        r"(?P<text>\[.*\]|ref_\w+)",
        usage='letters in "hello", words in #1, or "r" in "carrot"',
    )
    operand = argument.parse_operand(groups["text"])
    if "unit" in groups:
        return len(split_units(operand, groups["unit"]))
    if "term" in groups:
        return _count_occurrences(
            _normalize_text(argument.parse_string(groups["term"])), operand, groups["kind"].lower()
        )
    if isinstance(operand, str):
        raise ToolError("Say what to count, as in letters in #1, words in #1 or items in #1.")
    return len(operand)


def _normalize_text(value: object) -> str:
    return unicodedata.normalize("NFC", text_of(value)).lower().replace("ς", "σ")


def _count_occurrences(search_term: str, operand: Operand, kind: str) -> int:
    """If `kind` is empty, raise ToolError where the count depends on how `search_term` is matched."""
    if not 0 < len(search_term) <= MAX_SEARCH_TERM_LENGTH:
        raise ToolError(f'Say what to count in 1 to {MAX_SEARCH_TERM_LENGTH} characters, as in "r" in "carrot".')
    if kind == "item":
        return sum(_normalize_text(item) == search_term for item in split_items(operand))
    text = _normalize_text(operand) if isinstance(operand, str) else "\n".join(map(_normalize_text, operand))
    substring_count = text.count(search_term)
    escaped = re.escape(search_term)
    word_count = len(re.findall(rf"(?<!\w){escaped}(?!\w)", text))
    if kind:
        return word_count if kind == "word" else substring_count
    if isinstance(operand, list) and substring_count != _count_occurrences(search_term, operand, "item"):
        raise ToolError('Whole items, or parts of them too? Write item "x" in ..., or substring "x" in ...')
    if len(search_term) > 1 and word_count not in (0, substring_count):
        raise ToolError('Whole words, or parts of them too? Write word "x" in ..., or substring "x" in ...')
    if len(re.findall(f"(?={escaped})", text)) != substring_count:
        raise ToolError('Some occurrences overlap. To leave those out, write substring "x" in ...; else use python.')
    return substring_count


@tool(read_only=True, code=True)
def replace(request: str, context: ToolContext) -> str:
    """Replace text, as in "a" with "o" in "banana"."""
    argument = bind_argument(request, context)
    groups = argument.match_patterns(
        rf"(?P<old>{_SEARCH_TERM}) with (?P<new>{_SEARCH_TERM}) in {_TEXT}", usage='"a" with "o" in "banana"'
    )
    old = argument.parse_string(groups["old"])
    new = argument.parse_string(groups["new"])
    text = argument.parse_string(groups["text"])
    if not old:
        raise ToolError("The text to replace is empty.")
    check_length(len(text) + text.count(old) * (len(new) - len(old)))
    return text.replace(old, new)


@tool(read_only=True, code=True)
def case(request: str, context: ToolContext) -> str:
    """Change letter case, as in upper "hello"; also lower and title."""
    argument = bind_argument(request, context)
    groups = argument.match_patterns(
        rf"(?P<case>{'|'.join(_CASE_CONVERTERS)})(?:case)? (?!case ){_TEXT}", usage='upper "hello"'
    )
    return _CASE_CONVERTERS[groups["case"].lower()](argument.parse_string(groups["text"]))
