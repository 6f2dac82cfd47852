"""Detects a response that repeats itself, so that generation stops long before the token limit."""

import re

_MIN_REPEATED_LENGTH = 300
"""The number of repeated characters, about 75 tokens, after which a response is a loop."""
_MIN_REPETITIONS = 2
"""A response may repeat a passage once, as an answer repeats its draft."""
_CHECK_INTERVAL = 32
_WINDOW_LENGTH = 6000
_LINE_NUMBER = re.compile(r"^([^\w\n]{0,8}[^\W\d]{0,8} ?)\d+(?=[:)]|\. )", re.MULTILINE)


class RepetitionDetector:
    """Finds a periodic suffix in streamed text. The result does not depend on how the text is chunked.

    Line numbers such as `12.` and `Q12:` are ignored. A copy of repetitive text in `prompt_text` is not a loop.
    """

    def __init__(self, prompt_text: str) -> None:
        self._prompt_text = prompt_text
        self._recent_text = ""
        self._length = 0
        self.loop_start: int | None = None
        """The offset at which the repetitions begin, once a loop is detected."""

    def feed(self, text: str) -> str:
        """Return the part of `text` up to the point at which a loop is detected."""
        offset = 0
        while offset < len(text) and self.loop_start is None:
            block = text[offset : offset + _CHECK_INTERVAL - self._length % _CHECK_INTERVAL]
            offset += len(block)
            self._length += len(block)
            self._recent_text += block
            if self._length % _CHECK_INTERVAL == 0:
                self._recent_text = self._recent_text[-_WINDOW_LENGTH:]
                if repeated_length := self._measure_repetition():
                    self.loop_start = self._length - repeated_length
        return text[:offset]

    def _measure_repetition(self) -> int:
        """Return the number of trailing characters that repeat the text before them, or 0 if that is not a loop."""
        if len(self._recent_text) <= _MIN_REPEATED_LENGTH:
            return 0
        text = _LINE_NUMBER.sub(r"\1", self._recent_text)
        previous_start = text.rfind(text[-_MIN_REPEATED_LENGTH:], 0, len(text) - 1)
        if previous_start < 0:
            return 0
        period = len(text) - _MIN_REPEATED_LENGTH - previous_start
        repeated_length = max(_MIN_REPEATED_LENGTH, _MIN_REPETITIONS * period)
        if text[-repeated_length - period : -period] != text[-repeated_length:]:
            return 0
        return 0 if self._recent_text[-_MIN_REPEATED_LENGTH:] in self._prompt_text else repeated_length
