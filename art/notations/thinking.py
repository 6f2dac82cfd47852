"""Separates a model's thinking from its visible text, for servers that send both in one stream."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

THINK_OPEN_TAG = "<think>"
THINK_CLOSE_TAG = "</think>"

_OPEN_TAG_AT_LINE_START = re.compile(rf"(?:\A\s*|\n){THINK_OPEN_TAG}")
# An opening tag inside a line counts only if it ends the line or is closed later. Otherwise it may be a quotation.
_UNAMBIGUOUS_TAG = re.compile(
    rf"{_OPEN_TAG_AT_LINE_START.pattern}|{THINK_OPEN_TAG}(?=\n|.*{THINK_CLOSE_TAG})|{THINK_CLOSE_TAG}", re.DOTALL
)


class ResponsePart(NamedTuple):
    text: str
    """Verbatim, including any tags."""
    is_thinking: bool


class ThinkingSplitter:
    """Splits a streamed response. Thinking starts with a tag at the start of a line, or directly after other thinking.

    Some chat templates put the opening tag in the prompt. So if `may_be_thinking` is given, text is buffered until a
    tag or the end of the response classifies it, or until `may_be_thinking` returns False for it.
    """

    def __init__(self, may_be_thinking: Callable[[str], bool] | None) -> None:
        self.may_be_thinking = may_be_thinking
        self._buffer = ""
        self._in_thinking = False
        self._left_context = ""
        """Stands for the emitted text in a search for a tag: "x" inside a line, "x\\n" after one, and "" if blank."""

    def feed(self, text: str) -> Iterator[ResponsePart]:
        self._buffer += text
        if self.may_be_thinking:
            tag = _UNAMBIGUOUS_TAG.search(self._buffer) if "think>" in self._buffer else None
            is_ambiguous = self.may_be_thinking(self._buffer[: tag.start()] if tag else self._buffer)
            if is_ambiguous and not tag:
                return
            if is_ambiguous and tag and tag[0] != THINK_CLOSE_TAG:
                yield self._emit_part(tag.end() - len(THINK_OPEN_TAG), is_thinking=False)
            self.may_be_thinking = None
            self._in_thinking = is_ambiguous
        while self._buffer:
            if self._in_thinking:
                if THINK_CLOSE_TAG not in self._buffer:
                    return
                yield self._emit_part(self._buffer.index(THINK_CLOSE_TAG) + len(THINK_CLOSE_TAG), is_thinking=True)
                self._in_thinking = False
            elif open_tag := _OPEN_TAG_AT_LINE_START.search(self._left_context + self._buffer):
                yield self._emit_part(open_tag.end() - len(THINK_OPEN_TAG) - len(self._left_context), is_thinking=False)
                self._in_thinking = True
            else:
                tag_start = self._buffer.rfind("<")
                has_partial_tag = tag_start >= 0 and THINK_OPEN_TAG.startswith(self._buffer[tag_start:])
                yield self._emit_part(tag_start if has_partial_tag else len(self._buffer), is_thinking=False)
                return

    def finish(self, is_complete: bool = True) -> Iterator[ResponsePart]:
        """Yield the buffered text. Unclassified text is dropped unless the response `is_complete`."""
        if is_complete or not self.may_be_thinking:
            yield self._emit_part(len(self._buffer), is_thinking=self._in_thinking)

    def _emit_part(self, length: int, is_thinking: bool) -> ResponsePart:
        text = self._buffer[:length]
        self._buffer = self._buffer[length:]
        if is_thinking:
            self._left_context = ""
        elif text.strip() or (text and self._left_context):
            self._left_context = "x\n" if text.endswith("\n") else "x"
        return ResponsePart(text, is_thinking)


def strip_think_tags(thinking: str) -> str:
    return thinking.strip().removeprefix(THINK_OPEN_TAG).removesuffix(THINK_CLOSE_TAG).strip()


def split_thinking(response: str) -> list[ResponsePart]:
    splitter = ThinkingSplitter(lambda prefix: True)
    return [*splitter.feed(response), *splitter.finish()]


def remove_thinking(response: str) -> str:
    return "".join(part.text for part in split_thinking(response) if not part.is_thinking)
