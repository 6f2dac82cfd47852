"""Events for a streaming response: reasoning line by line, then the step. An invented result is never emitted."""

import re
from collections.abc import Iterator

from art.core.events import Reasoning, Writing
from art.core.model import Finish, StreamChunk, Thinking, Usage
from art.core.serialization import replace_surrogates
from art.notations.base import StreamParser
from art.notations.direct import WholeResponseParser
from art.notations.thinking import THINK_CLOSE_TAG, THINK_OPEN_TAG, strip_think_tags

_RESULT_MARKER = re.compile(r"\W*(?:#\s?\d+|observation[\d ]*)\W*[:：]", re.IGNORECASE)


def _is_result_line(line: str) -> bool:
    """This runs for every token, so it avoids a regex search over the whole line."""
    return bool(_RESULT_MARKER.match(line)) or "<tool_result>" in line.lower()


class StreamEventEmitter:
    """Reads raw chunks, because the parser receives no text while that text could still be thinking."""

    def __init__(self, parser: StreamParser) -> None:
        self._parser = parser
        self._partial_line = ""
        self._in_thinking_channel = False
        self._in_think_tags = False
        self._in_step = False
        self._in_invented_result = False

    def emit_events(self, chunk: StreamChunk) -> Iterator[Reasoning | Writing]:
        if isinstance(chunk, Usage):
            return
        if isinstance(chunk, Finish) or self._in_thinking_channel != isinstance(chunk, Thinking):
            yield from self._complete_line(self._partial_line)
            self._partial_line = ""
            self._in_thinking_channel = isinstance(chunk, Thinking)
        if not isinstance(chunk, Finish):
            text = replace_surrogates(chunk if isinstance(chunk, str) else chunk.text)
            *lines, self._partial_line = (self._partial_line + text).split("\n")
            for line in lines:
                yield from self._complete_line(line)
            if self._partial_line.strip() and not (self._in_invented_result or _is_result_line(self._partial_line)):
                yield Writing(self._partial_line)

    def _complete_line(self, line: str) -> Iterator[Reasoning]:
        self._in_think_tags |= line.lstrip().startswith(THINK_OPEN_TAG)
        is_thinking = self._in_thinking_channel or self._in_think_tags
        self._in_step = not is_thinking and (self._in_step or self._parser.recognizes_prefix(line))
        self._in_invented_result = self._in_step and (self._in_invented_result or _is_result_line(line))
        is_prose = not self._in_step and not isinstance(self._parser, WholeResponseParser)
        text = strip_think_tags(line.partition(THINK_CLOSE_TAG)[0])
        if text and (is_thinking or is_prose):
            yield Reasoning(text)
        self._in_think_tags &= THINK_CLOSE_TAG not in line
