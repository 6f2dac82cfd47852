"""The markers and field values of the `art` notation, shared by task files, prompts and model responses."""

import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from art.core.transcript import DECLINE, END, Outcome, Step

SEPARATOR = "----"
ERROR = "Error:"
REASONING = "Reasoning:"
EARLIER = "Earlier:"

_MARKER = re.compile(
    r"(?:[>-] +|#{1,6} +(?=[*_`a-z]))?(?P<wrap>[*_`]{0,3})"
    r"(?:(?P<word>description|input|(?:final )?ans(?:wer)?)|q ?(?P<call>\d{1,6})|# ?(?P<result>\d{1,6}))"
    r"(?P<closed>(?P=wrap) ?[:：]| ?[:：](?P=wrap))?(?(closed)| ?[:：])",
    re.IGNORECASE,
)
_TOOL_NAME = re.compile(r"\s*+([*_`]{0,3})\[([^][]*+)\]\1")
_SEPARATOR_LINE = re.compile(r"(-{3,}+|-*+[–—][-–—]*+)\s*")
_BACKTICK_QUOTATION = re.compile(r"`([^`\n]+)`")
_UNSAFE_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff]")

MarkerKind = Literal["description", "input", "earlier", "reasoning", "call", "result", "answer"]


@dataclass(frozen=True)
class Marker:
    """The start of a field. `rest` is the remainder of its line."""

    kind: MarkerKind
    rest: str
    number: int = 0
    tool: str | None = None


def read_marker(line: str) -> Marker | None:
    """Return the marker at the start of `line`. Markdown around the marker is dropped, but not inside the value."""
    match = _MARKER.match(line)
    if not match:
        return None
    rest = line[match.end() :] if match["closed"] else line[match.end() :].rstrip().removesuffix(match["wrap"])
    if match["result"]:
        return Marker("result", rest, int(match["result"]))
    if match["call"]:
        if tool_match := _TOOL_NAME.match(rest):
            return Marker("call", rest[tool_match.end() :], int(match["call"]), tool_match[2].strip())
        return Marker("call", rest, int(match["call"]))
    keyword = match["word"].lower()
    if keyword == "description":
        return Marker("description", rest)
    return Marker("input" if keyword == "input" else "answer", rest)


def is_separator(line: str) -> bool:
    return _SEPARATOR_LINE.fullmatch(line) is not None


def read_value(rest: str, continuation_lines: Sequence[str]) -> str:
    """Return a field's value, from the `rest` of its marker's line and its `continuation_lines`."""
    body = ""
    if continuation_lines:
        body = textwrap.dedent("\n".join(line.rstrip() for line in continuation_lines)).rstrip()
    if rest.startswith('= "') and not body:
        try:
            return str(json.loads(rest[2:]))
        except ValueError:
            pass
    first_line = rest.strip()
    return f"{first_line}\n{body}" if first_line and body else first_line or body.lstrip("\n")


def strip_quotation_backticks(value: str, question: str, previous_steps: Iterable[Step]) -> str:
    """Remove the backticks around text that occurs in `question` or in a result. They are part of the file format."""
    sources = [question, *(step.result or "" for step in previous_steps)] if "`" in value else []
    return _BACKTICK_QUOTATION.sub(
        lambda match: match[1] if any(match[1] in source for source in sources) else match[0], value
    )


def write_field(label: str, value: str, *, block: bool = False, exact: bool = True) -> str:
    """Return a field from which `read_value` recovers `value`.

    With `block`, a multi-line value starts below the marker, which suits code. With `exact=False`, a value that would
    need JSON escaping is normalized instead, which is easier for a model to read.
    """
    if not exact:
        value = value.replace("\r\n", "\n")
        value = _UNSAFE_CHARACTER.sub(lambda match: "\n" if match[0].isspace() else "", value).strip()
    lines = value.split("\n")
    indented_lines = [f"  {line}" if line else "" for line in lines]
    layouts = [(f" {lines[0]}" if lines[0] else "", indented_lines[1:]), ("", indented_lines)]
    if block and len(lines) > 1:
        layouts.reverse()
    for rest, continuation_lines in layouts:
        if not exact or (read_value(rest, continuation_lines) == value and not _UNSAFE_CHARACTER.search(value)):
            return "\n".join([label + rest, *continuation_lines])
    return _write_escaped_field(label, value)


def _write_escaped_field(label: str, value: str) -> str:
    literal = _UNSAFE_CHARACTER.sub(lambda match: f"\\u{ord(match[0]):04x}", json.dumps(value, ensure_ascii=False))
    return f"{label}= {literal}"


def format_outcome(outcome: Outcome) -> str:
    """Return the text that follows `#n:`."""
    return f"{ERROR} {outcome.text}" if outcome.failed else outcome.text


def write_call(number: int, tool: str, argument: str, *, exact: bool = True) -> str:
    return write_field(f"Q{number}: [{tool}]", argument, block=True, exact=exact)


def write_result(number: int, outcome: Outcome, *, exact: bool = True) -> str:
    if exact and not outcome.failed and outcome.text.startswith(ERROR):
        return _write_escaped_field(f"#{number}:", outcome.text)
    return write_field(f"#{number}: {ERROR}" if outcome.failed else f"#{number}:", outcome.text, exact=exact)


def read_result(rest: str, continuation_lines: Sequence[str]) -> Outcome:
    if rest.lstrip().startswith(ERROR):
        return Outcome(read_value(rest.lstrip().removeprefix(ERROR), continuation_lines), failed=True)
    text = read_value(rest, continuation_lines)
    return Outcome(text, text)


def write_answer(number: int, answer: str) -> str:
    return f"Q{number}: [{END}]\n{write_field('Ans:', answer)}"


def write_program(
    question: str, steps: Sequence[Step], answer: str | None, reasoning: str = "", label: str = "Input:"
) -> str:
    """Return a program in task file syntax, without a final newline. `reasoning` precedes the answer."""
    lines = [write_field(label, question)]

    def write_preserving_backticks(marker: str, value: str, previous_steps: Sequence[Step], block: bool) -> str:
        if strip_quotation_backticks(value, question, previous_steps) == value:
            return write_field(marker, value, block=block)
        return _write_escaped_field(marker, value)

    for number, step in enumerate(steps, 1):
        if step.reasoning:
            lines.append(write_field(REASONING, step.reasoning))
        marker = f"Q{number}: [{step.tool}]"
        lines.append(write_preserving_backticks(marker, step.argument, steps[: number - 1], block=True))
        if step.outcome:
            lines.append(write_result(number, step.outcome))
    if answer is not None and not (steps and steps[-1].tool == DECLINE):
        if reasoning:
            lines.append(write_field(REASONING, reasoning))
        lines.append(f"Q{len(steps) + 1}: [{END}]")
        lines.append(write_preserving_backticks("Ans:", answer, steps, block=False))
    return "\n".join(lines)
