"""The streaming parser of the `art` notation. Every chunking of a response gives the same segments."""

import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field

from art.core.code_fences import FENCE, strip_code_fence
from art.core.model import Finish
from art.core.tool import Tool
from art.core.transcript import DECLINE, END, Answer, Call, Outcome, Segment, Transcript
from art.notations.syntax import Marker, is_separator, read_marker, read_value

PYTHON = "python"

# Reasoning is a loop if its last _LOOP_CHARACTERS occur three times within its last _LOOP_LINES.
_LOOP_CHARACTERS = 300
_LOOP_LINES = 200
_COMMENTS_ONLY = re.compile(r"(?:```(?:python)?)?\s*(?:#(?!\d|input)[^\n]*(?:\n\s*|$))*")
_BARE_REFERENCE = re.compile(r"\s*#\d{1,2}\s*")
_TOOL_NAME = re.compile(r"[^\W\d][\w.-]*")
_DECLINE_LINE = re.compile(
    rf"\s*(?:[-*] +)?[*_`]{{0,2}}\[{DECLINE}\][*_`]{{0,2}}\s*(?:[-–—:] *)?(.*)", re.DOTALL | re.IGNORECASE
)


def read_decline(text: str) -> str | None:
    """Return the reason if `text` is a decline step without a step number, such as `[decline] - No such column`."""
    match = _DECLINE_LINE.fullmatch(text)
    return match[1] if match else None


@dataclass
class _Field:
    marker: Marker
    indentation: str
    raw_lines: list[str]
    accepts_unindented_lines: bool
    """True for code and answers."""
    has_open_fence: bool
    continuation_lines: list[str] = field(default_factory=list)


class ProgramParser:
    """Parses a response's text into segments. The caller stops at the first segment that requires an action.

    In a chat, the answer is all text after `Ans:` up to any step. With `is_document`, it ends at the next marker.
    """

    def __init__(
        self, transcript: Transcript, tools: Mapping[str, Tool], model_steps: Container[str], is_document: bool = False
    ) -> None:
        self._transcript = transcript
        self._tools = tools
        self._model_steps = model_steps
        self._is_document = is_document
        self._partial_line = ""
        self._open_field: _Field | None = None
        self._repeated_call: Segment | None = None
        self._in_outer_fence = False
        """Whether the model has opened a code fence around the whole program."""
        self.reasoning: list[str] = []
        self.is_done = False
        """Set when the model begins another question, or when its reasoning loops."""

    def recognizes_prefix(self, prefix: str) -> bool:
        return self._read_marker(prefix.lstrip().partition("\n")[0]) is not None

    def skip_thinking(self, thinking: str) -> None:
        """Thinking is not part of a program."""

    def feed(self, text: str) -> Iterator[Segment]:
        *lines, self._partial_line = (self._partial_line + text).split("\n")
        for line in lines:
            yield from self._parse_line(line.removesuffix("\r"))
        open_field = self._open_field
        if open_field and self._is_past_field(open_field, self._partial_line.removeprefix(open_field.indentation)):
            yield from self._close_field()

    def finish(self, end: Finish | None = None) -> Iterator[Segment]:
        """Do not call this for a truncated response, whose last field may be incomplete."""
        yield from self.feed("\n")
        yield from self._close_field()
        if self._repeated_call and not self.is_done:  # No new step followed, so the repetition is intentional.
            yield self._repeated_call

    def _parse_line(self, line: str) -> Iterator[Segment]:
        if self._open_field and (step_name := self._read_step_in_answer(self._open_field, line)):
            if step_name.upper() == END:
                yield from self._close_field(is_interrupted=True)
            else:  # The model was not done, so its answer is discarded and the step runs.
                self.reasoning += self._open_field.continuation_lines
                self._open_field = None
        if self._open_field and self._try_extend_field(self._open_field, line):
            return
        yield from self._close_field()
        if self.is_done:
            return
        if marker := self._read_marker(line.lstrip()):
            self._start_field(marker, line)
        else:
            self._add_reasoning(line)

    def _start_field(self, marker: Marker, line: str) -> None:
        value_start = marker.rest.strip()
        tool = self._tools.get(marker.tool or "")
        self._open_field = _Field(
            marker,
            indentation=line.removesuffix(line.lstrip()),
            raw_lines=[line],
            accepts_unindented_lines=bool(tool and tool.multiline) or not value_start or marker.kind == "answer",
            has_open_fence=value_start.startswith(FENCE) and value_start.count(FENCE) == 1,
        )

    def _add_reasoning(self, line: str) -> None:
        self.reasoning.append(line)
        if line.lstrip().startswith(FENCE):
            self._in_outer_fence = not self._in_outer_fence
        recent_text = "\n".join(self.reasoning[-_LOOP_LINES:])
        self.is_done = len(recent_text) > _LOOP_CHARACTERS and recent_text.count(recent_text[-_LOOP_CHARACTERS:]) > 2

    def _read_step_in_answer(self, open_field: _Field, line: str) -> str | None:
        """Return the name of the step that `line` starts, if it interrupts an answer in a chat."""
        if self._is_document or open_field.marker.kind != "answer" or open_field.has_open_fence:
            return None
        marker = self._read_marker(line.lstrip())
        if not (marker and marker.tool and _TOOL_NAME.fullmatch(marker.tool)):
            return None
        # A Python block has no step number. It may be part of the answer, unless the answer is a reference.
        if not (marker.number or _BARE_REFERENCE.fullmatch(open_field.marker.rest)):
            return None
        began_next_question = any(text.startswith("Input:") for text in open_field.continuation_lines)
        return END if began_next_question else marker.tool

    def _read_marker(self, line: str) -> Marker | None:
        """In a chat, a line such as "Input: 3" or "Q1: Why?" is reasoning, and a Python block is a call."""
        if DECLINE in self._model_steps and (reason := read_decline(line)) is not None:
            return Marker("call", reason, len(self._transcript.steps) + 1, DECLINE)
        marker = read_marker(line)
        if self._is_document or (marker and (marker.tool or marker.kind in ("answer", "result"))):
            return marker
        opens_python_block = line.rstrip() == FENCE + PYTHON and PYTHON in self._tools and not self._in_outer_fence
        return Marker("call", line, tool=PYTHON) if opens_python_block else None

    def _is_past_field(self, open_field: _Field, line_prefix: str) -> bool:
        """Whether every line that starts with `line_prefix` is outside `open_field`."""
        is_chat_answer = open_field.marker.kind == "answer" and not self._is_document
        if not line_prefix or line_prefix[0].isspace() or is_chat_answer:
            return False
        if open_field.accepts_unindented_lines or open_field.has_open_fence:
            return read_marker(line_prefix) is not None
        return True

    def _try_extend_field(self, open_field: _Field, raw_line: str) -> bool:
        """Append `raw_line` to `open_field` if it belongs to it, and return whether it does."""
        line = raw_line.removeprefix(open_field.indentation)
        is_answer = open_field.marker.kind == "answer"
        if self._is_past_field(open_field, line):
            return False
        if is_separator(line) and not open_field.has_open_fence and (self._is_document or not is_answer):
            return False
        if line.startswith(FENCE):
            has_value = bool(open_field.marker.rest.strip()) or any(open_field.continuation_lines)
            fence_ends_field = self._in_outer_fence if is_answer else has_value
            if open_field.has_open_fence:
                open_field.accepts_unindented_lines = is_answer
            elif fence_ends_field:
                return False
            open_field.has_open_fence = not open_field.has_open_fence
        open_field.continuation_lines.append(line)
        open_field.raw_lines.append(raw_line)
        return True

    def _close_field(self, is_interrupted: bool = False) -> Iterator[Segment]:
        closed_field = self._open_field
        self._open_field = None
        if closed_field is None:
            return
        marker = closed_field.marker
        value = read_value(marker.rest, closed_field.continuation_lines)
        if marker.kind == "input":
            leading_words = value.split()[:8]
            self.is_done = leading_words != self._transcript.question.split()[: len(leading_words)]
        elif marker.kind == "answer":
            if not self._is_document:
                value = "\n".join([marker.rest.lstrip(), *closed_field.continuation_lines])
            if is_interrupted:
                value = value.partition("\nInput:")[0]
            self._repeated_call = None
            yield self._build_segment(closed_field, Answer(value.lstrip("\n").rstrip()))
        elif marker.kind == "result":
            step = self._transcript.open_step
            if step and step.tool in self._model_steps and marker.number == len(self._transcript.steps):
                yield Segment("model", value, Outcome(value, value))
        elif marker.tool and marker.tool.upper() == END:
            self.reasoning += closed_field.continuation_lines
        elif marker.tool:
            yield from self._close_call(closed_field, marker.tool, value)

    def _close_call(self, call_field: _Field, tool_name: str, argument: str) -> Iterator[Segment]:
        tool = self._tools.get(tool_name)
        if tool and tool.code:
            argument = strip_code_fence(argument)
        step_number = call_field.marker.number
        if not step_number and _COMMENTS_ONLY.fullmatch(argument):  # A block without statements is reasoning.
            self.reasoning += call_field.raw_lines
            self._in_outer_fence = call_field.has_open_fence  # Its closing fence must not become part of the answer.
            return
        segment = self._build_segment(call_field, Call(tool_name, argument))
        steps = self._transcript.steps
        previous_step = steps[step_number - 1] if 0 < step_number <= len(steps) else None
        if previous_step and (previous_step.tool, previous_step.argument) == (tool_name, argument):
            self._repeated_call = segment
        else:
            self._repeated_call = None
            yield segment

    def _build_segment(self, closed_field: _Field, meaning: Call | Answer) -> Segment:
        reasoning_lines = self.reasoning
        self.reasoning = []
        if self._in_outer_fence:
            reasoning_lines = [line for line in reasoning_lines if not line.lstrip().startswith(FENCE)]
        text = "\n".join([*reasoning_lines, *closed_field.raw_lines]).strip("\n").rstrip()
        return Segment("model", text, meaning, reasoning="\n".join(map(str.rstrip, reasoning_lines)).strip())
