"""Splits a text or a list into characters, words, lines or items."""

import re
import unicodedata

from art import Output, ToolError, text_of

UNIT_PATTERN = r"(?:letter|character|digit|vowel|consonant|word|line|item)"

Operand = str | list[object]
"""The value that a text tool operates on."""

_WORD = r"\w(?:(?:[^\s,;—]|(?<=\d),(?=\d))*\w)?"
_UNSPACED_SCRIPT = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_COMMA_OUTSIDE_NUMBER = r"(?<!\d),|,(?!\d)"
_AMBIGUOUS_COMMA_MESSAGE = (
    "A comma between digits has two readings. Put a blank after it, or write the number as in 1200.5."
)


def detect_separator(text: str) -> str:
    """Return the separator between the items of a list that is written as text."""
    text = text.strip()
    for separator in ("\n", "; ", ";", ", "):
        if separator in text:
            return separator
    is_comma_separated = re.search(_COMMA_OUTSIDE_NUMBER, text) or ("," in text and " " not in text)
    return "," if is_comma_separated else " "


def split_items(operand: Operand) -> list[object]:
    if isinstance(operand, list):
        return operand
    separator = detect_separator(operand)
    if separator == ",":
        return [*split_on_commas(operand)]
    if separator == ", " and re.search(r"\d,(?!\d{3}(?!\d))\d", operand):
        raise ToolError(_AMBIGUOUS_COMMA_MESSAGE)
    pattern = {" ": r"\s", ", ": _COMMA_OUTSIDE_NUMBER}.get(separator, separator[0])
    items = [item.strip() for item in re.split(pattern, operand) if item.strip()]
    if separator == ", " and items and re.search(r"\b(?:and|or) ", items[-1]):
        raise ToolError("Is the last item one or two? Write the list in brackets, as in [a, b, c].")
    return [*items]


def split_on_commas(text: str) -> list[str]:
    """Split `text` at every comma. Raises ToolError if a comma could be a thousands separator."""
    if re.search(r"(?<![\d.])[1-9]\d{0,2},\d{3}(?!\d)", text):
        raise ToolError(_AMBIGUOUS_COMMA_MESSAGE)
    return [item.strip() for item in text.split(",") if item.strip()]


def build_list_output(operand: Operand, items: list[object]) -> Output:
    """Return `items` as a list value, displayed with the separator of `operand` if that is text."""
    if isinstance(operand, list):
        return Output(items)
    return Output(items, detect_separator(operand).join(map(text_of, items)))


def split_units(operand: Operand, unit: str) -> list[object]:
    """Return the parts of `operand` of the kind `unit`. A character is a grapheme cluster."""
    import regex

    unit = unit.lower()
    if unit == "item":
        return split_items(operand)
    if unit == "character" and isinstance(operand, list):
        raise ToolError("A list has items, not characters. Put text in quotes, or join the list first.")
    text = operand if isinstance(operand, str) else "\n".join(map(text_of, operand))
    if unit == "line":
        return [*text.splitlines()]
    if unit == "word":
        if regex.search(_UNSPACED_SCRIPT, text):
            raise ToolError("This script does not put spaces between words. Use characters instead.")
        return [*regex.findall(_WORD, text)]
    characters: list[str] = regex.findall(r"\X", text)
    if unit == "character":
        return [*characters]
    matching = {character for character in dict.fromkeys(characters) if _is_in_class(character, unit)}
    return [character for character in characters if character in matching]


def fold_accents(text: str) -> str:
    """Case-fold `text` and remove its combining marks."""
    decomposed = unicodedata.normalize("NFD", text.casefold())
    return "".join(character for character in decomposed if not unicodedata.combining(character))


def _is_in_class(character: str, character_class: str) -> bool:
    """`character_class` is "digit", "letter", "vowel" or "consonant"."""
    base = fold_accents(character)[:1]
    if character_class == "digit":
        return base.isdecimal()
    if character_class == "letter" or not base.isalpha():
        return base.isalpha()
    if not base.isascii():
        raise ToolError(f"Only a to z are known as vowels or consonants, and '{character}' is not among them.")
    is_vowel = base in "aeiou"
    return is_vowel if character_class == "vowel" else not is_vowel
