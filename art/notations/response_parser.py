"""Parses one streamed response: separates the thinking, and passes the rest to the notation's parser."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from art.core.model import Finish, Request, StreamChunk, Thinking, Usage, estimate_tokens
from art.core.serialization import replace_surrogates
from art.core.transcript import Segment
from art.notations.base import StepCatalog, StreamParser
from art.notations.function_calling import parse_function_call
from art.notations.repetition import RepetitionDetector
from art.notations.thinking import ResponsePart, ThinkingSplitter, remove_thinking, strip_think_tags

_MAX_CHARACTERS_PER_TOKEN = 16


class ResponseParser:
    def __init__(self, request: Request, parser: StreamParser, thinks: bool | None, catalog: StepCatalog) -> None:
        self._request = request
        self._parser = parser
        self._catalog = catalog
        self._splitter = ThinkingSplitter(None)
        if request.opens_turn and thinks is not False:
            self._splitter.may_be_thinking = lambda prefix: thinks or not parser.recognizes_prefix(prefix)
        self._text = ""
        self._text_repetition = RepetitionDetector(request.text)
        self._thinking_repetition = RepetitionDetector(request.text)
        self._thinking_channel_text = ""
        self._pending_thinking = ""
        self._partial_usage = Usage()
        self._finish: Finish | None = None
        self.is_blank = True
        """Whether the response contains nothing but thinking and whitespace."""

    def feed(self, chunk: StreamChunk) -> Iterator[Segment]:
        """Yield the segments that `chunk` completes."""
        match chunk:
            case str():
                text = replace_surrogates(chunk)
                self._text += text
                yield from self._parse_parts(self._splitter.feed(self._text_repetition.feed(text)))
            case Thinking():
                text = replace_surrogates(chunk.text)
                self._thinking_channel_text += text
                self._pending_thinking += self._thinking_repetition.feed(text)
                self._splitter.may_be_thinking = None
            case Usage():
                self._partial_usage = chunk
            case Finish():
                yield from self._finish_response(chunk)

    def _finish_response(self, finish: Finish) -> Iterator[Segment]:
        self._finish = finish
        is_complete = finish.reason == "stop"
        yield from self._parse_parts(self._splitter.finish(is_complete))
        self.is_blank = self.is_blank and not finish.calls
        if not is_complete:  # The last step may be incomplete.
            return
        if finish.calls and not self._request.functions and self._catalog.tools:
            # Some models use function calling even if the request has no functions. Only the first call counts.
            if call := parse_function_call(finish.calls[0], self._catalog):
                reasoning = remove_thinking(self._text).strip()
                yield self._attach_thinking(Segment("model", "", call, reasoning=reasoning))
        else:
            yield from map(self._attach_thinking, self._parser.finish(finish))

    def _parse_parts(self, parts: Iterable[ResponsePart]) -> Iterator[Segment]:
        for text, is_thinking in parts:
            if is_thinking:
                self._pending_thinking += f"\n{strip_think_tags(text)}"
                self._parser.skip_thinking(text)
            else:
                self.is_blank = self.is_blank and not text.strip()
                yield from map(self._attach_thinking, self._parser.feed(text))

    def _attach_thinking(self, segment: Segment) -> Segment:
        thinking = f"{self._pending_thinking}\n{segment.thinking}".strip()
        self._pending_thinking = ""
        return replace(segment, thinking=thinking) if thinking else segment

    def build_stepless_segment(self) -> Segment:
        """Return the transcript segment for a response that contained no step."""
        reasoning = "\n".join(map(str.rstrip, self._parser.reasoning)).strip()
        text = self._text[: self._text_repetition.loop_start]  # A model would continue the repetitions.
        return self._attach_thinking(Segment("model", text, reasoning=reasoning))

    @property
    def is_done(self) -> bool:
        """Whether the caller should stop reading the stream."""
        length = len(self._text) + len(self._thinking_channel_text)
        return self._parser.is_done or self._is_looping or length > self._request.max_tokens * _MAX_CHARACTERS_PER_TOKEN

    @property
    def is_truncated(self) -> bool:
        """Whether the response reached the token limit."""
        return self._finish.reason == "length" if self._finish else not (self._parser.is_done or self._is_looping)

    @property
    def _is_looping(self) -> bool:
        return self._text_repetition.loop_start is not None or self._thinking_repetition.loop_start is not None

    @property
    def usage(self) -> Usage:
        if self._finish and self._finish.usage:
            return self._finish.usage
        return replace(
            self._partial_usage,
            prompt_tokens=self._partial_usage.prompt_tokens or estimate_tokens(self._request.text),
            completion_tokens=estimate_tokens(self._thinking_channel_text + self._text),
            requests=1,
            estimated=True,
        )
