"""Parses the argument of a text tool: its keywords, and the strings and lists in it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from art import ToolContext, ToolError, text_of

from ._tokenization import Operand, split_on_commas

MAX_LENGTH = 1_000_000
QUOTED_PATTERN = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
DELIMITED_PATTERN = rf"(?:{QUOTED_PATTERN}|ref_\w+)"
"""A quoted string or a reference, whose boundaries are unambiguous."""

_ESCAPES = {"n": "\n", "t": "\t", "\\": "\\", '"': '"', "'": "'"}
# Unquoted text that may include instructions: the word "cat", #1 backwards, or a #3 that refers to no step.
_AMBIGUOUS_TEXT = re.compile(r"""["“]|(?<!\S)'|\bref_\w|(?<!\w)#\d|^the (?:word|string|text|sentence|list|number) """)


@dataclass(frozen=True)
class Argument:
    """A step's argument. Each reference is replaced by a variable name, so no value is parsed as a keyword."""

    text: str
    references: Mapping[str, object]

    def match_patterns(self, *patterns: str, usage: str) -> dict[str, str]:
        """Return the named groups of the first pattern that matches. If none does, raise ToolError with `usage`."""
        for pattern in patterns:
            if match := re.fullmatch(pattern, self.text, re.IGNORECASE | re.DOTALL):
                return match.groupdict("")
        raise ToolError(f"Write it as in: {usage}")

    def parse_operand(self, source: str) -> Operand:
        """Parse a reference, a bracketed list, a sequence of quoted items, or a string."""
        source = source.strip()
        if isinstance(value := self.references.get(source), list | tuple):
            return list(value)
        if source.startswith("[") and source.endswith("]"):
            return self._parse_list(source[1:-1])
        if re.fullmatch(rf"(?:{DELIMITED_PATTERN}[,;\s]++)+{DELIMITED_PATTERN}", source, re.DOTALL):
            return [self._parse_item(item) for item in re.findall(DELIMITED_PATTERN, source, re.DOTALL)]
        return self.parse_string(source)

    def parse_string(self, source: str) -> str:
        if source in self.references:
            return text_of(self.references[source])
        if re.fullmatch(QUOTED_PATTERN, source, re.DOTALL):
            return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), source[1:-1])
        if _AMBIGUOUS_TEXT.search(source):
            raise ToolError("Where is the text? Put all of it in quotes, or give one finished step, such as #1, alone.")
        return source

    def _parse_list(self, source: str) -> list[object]:
        quoted_item = re.compile(rf"(?<![^\s,])(?:{QUOTED_PATTERN})", re.DOTALL)
        quoted_items = iter(quoted_item.findall(source))
        masked = quoted_item.sub('""', source)  # Commas and brackets inside quotes are not syntax.
        if re.search(r"[][{}]|(?<![^\s,])\([^()]*,", masked):
            raise ToolError("A list's items are texts or numbers. For nested lists, use python.")
        return [self._parse_item(next(quoted_items) if item == '""' else item) for item in split_on_commas(masked)]

    def _parse_item(self, source: str) -> object:
        if re.fullmatch(r"0|-?[1-9][0-9]{0,99}", source):  # 007 remains a string.
            return int(source)
        if re.fullmatch(r"-?[0-9]{1,9}\.[0-9]{1,6}", source) and text_of(float(source)) == source:
            return float(source)
        return self.references[source] if source in self.references else self.parse_string(source)


def bind_argument(text: str, context: ToolContext) -> Argument:
    """Bind the references in `text`. Raises ToolError if it is empty, or too long with their values."""
    code, references = context.bind(text)
    lengths = {name: len(text_of(value)) for name, value in references.items()}
    check_length(len(text) + sum(lengths.get(name, 0) for name in re.findall(r"ref_\w+", code)))
    if not code.strip():
        raise ToolError("Write the text, or a reference to it such as #1.")
    return Argument(code.strip(), references)


def check_length(length: int) -> None:
    if length > MAX_LENGTH:
        raise ToolError(f"The text would be longer than {MAX_LENGTH:,} characters.")
