"""The task file parser. It runs no code, and reports each syntax error with its line number."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from art.core.errors import FileError
from art.core.transcript import DECLINE, END, Step
from art.library.task import Demonstration, StepLocation, Task
from art.notations.syntax import (
    EARLIER,
    REASONING,
    Marker,
    MarkerKind,
    is_separator,
    read_marker,
    read_result,
    read_value,
    strip_quotation_backticks,
)

_FILE_ONLY_MARKERS: dict[str, MarkerKind] = {REASONING.lower(): "reasoning", EARLIER.lower(): "earlier"}
"""Markers that occur in task files but not in model responses."""
_COMMENT = re.compile(r"#(\s(?!\d)|#|$)")


@dataclass
class _Field:
    marker: Marker
    line: int
    last_line: int
    continuation_lines: list[str] = field(default_factory=list)

    @property
    def value(self) -> str:
        return read_value(self.marker.rest, self.continuation_lines)

    def read_argument(self, question: str, previous_steps: list[Step]) -> str:
        """Return the value of a call or an answer. Only the JSON-escaped form keeps all backticks."""
        if self.marker.rest.startswith('= "'):
            return self.value
        return strip_quotation_backticks(self.value, question, previous_steps)


def parse_task(text: str, path: Path, cluster: str = "", shipped: bool = False) -> Task:
    """Parse `text`, whose line endings must be normalized to LF. `path` gives the task's name."""
    description = None
    turns: list[list[_Field]] = []
    for parsed_field in _read_fields(text, path):
        if parsed_field.marker.kind == "description":
            if turns or description is not None:
                raise FileError(path, parsed_field.line, "a file has one 'Description:', before its first 'Input:'.")
            description = parsed_field.value
        elif parsed_field.marker.kind in ("input", "earlier"):
            turns.append([parsed_field])
        elif turns:
            turns[-1].append(parsed_field)
        else:
            raise FileError(path, parsed_field.line, "a demonstration starts with 'Input:'.")
    demonstrations: list[Demonstration] = []
    earlier_turns: list[Demonstration] = []
    for fields in turns:
        turn = _parse_turn(fields, path)
        if fields[0].marker.kind == "earlier":
            earlier_turns.append(turn)
        else:
            demonstrations.append(replace(turn, earlier_turns=tuple(earlier_turns)) if earlier_turns else turn)
            earlier_turns = []
    if earlier_turns:
        raise FileError(path, earlier_turns[-1].line, f"an 'Input:' must follow the '{EARLIER}' turns.")
    return Task(path.stem, description or "", tuple(demonstrations), cluster, path, shipped)


def parse_run(program: str) -> Demonstration:
    """Parse `Result.program`. The answer is None if the run had none."""
    # Only `Earlier:` turns may lack an answer, so parse every turn as one.
    earlier_text = re.sub(r"^Input:", EARLIER, program, flags=re.MULTILINE)
    placeholder = parse_task(f"{earlier_text}\nInput: next\nAns:", Path("program")).demonstrations[0]
    *earlier_turns, last_turn = placeholder.earlier_turns
    return replace(last_turn, earlier_turns=tuple(earlier_turns))


def _read_fields(text: str, path: Path) -> Iterator[_Field]:
    open_field = None
    for line_number, line in enumerate(text.split("\n"), 1):
        # One leading space is a typo, not indentation. Concatenated files can have a BOM on any line.
        stripped = line.removeprefix("\ufeff").removeprefix(" ") if open_field else line.lstrip("\ufeff \t\xa0")
        label, colon, rest = line.partition(":")
        kind = _FILE_ONLY_MARKERS.get(label.lower() + colon)
        marker = Marker(kind, rest) if kind else read_marker(stripped)
        if marker or is_separator(stripped) or _COMMENT.match(line if open_field else stripped):
            if open_field:
                yield open_field
            open_field = marker and _Field(marker, line_number, line_number)
        elif open_field and (not line or line[0].isspace()):
            open_field.continuation_lines.append(line)
            if line.strip():
                open_field.last_line = line_number
        elif "\x00" in line:
            raise FileError(path, line_number, "this is not UTF-8 text. Save the file as UTF-8.")
        elif line.strip():
            problem = "expected 'Input:', 'Reasoning:', 'Q1: [tool] ...', '#1:', 'Ans:' or '----'."
            raise FileError(path, line_number, f"{problem} Indent a value's continuation lines.")
    if open_field:
        yield open_field


def _parse_turn(fields: list[_Field], path: Path) -> Demonstration:
    question_field, *program_fields = fields
    question = question_field.value
    steps: list[Step] = []
    locations: list[StepLocation] = []
    reasoning = ""
    answer = None
    has_end_step = False
    has_declined = False
    for parsed_field in program_fields:
        marker = parsed_field.marker
        next_line = parsed_field.last_line + 1
        problem = None
        if answer is not None or has_declined:
            problem = "this follows the end of its program. Start the next demonstration with 'Input:'."
        elif marker.kind == "answer":
            answer = parsed_field.read_argument(question, steps)
        elif marker.kind == "reasoning":
            reasoning = f"{reasoning}\n{parsed_field.value}".strip()
        elif has_end_step:
            problem = f"'Ans:' must follow [{END}]."
        elif marker.kind == "result":
            if not steps or marker.number != len(steps) or steps[-1].outcome:
                problem = f"'#{marker.number}:' must come once, straight after 'Q{marker.number}:'."
            else:
                steps[-1] = replace(steps[-1], outcome=read_result(marker.rest, parsed_field.continuation_lines))
                locations[-1] = replace(locations[-1], result_lines=range(parsed_field.line, next_line))
        elif not marker.tool:
            problem = f"a step names its tool in brackets, as in 'Q{marker.number}: [calc] 2 + 2'."
        elif marker.tool.upper() == END:
            has_end_step = True
        elif marker.number != len(steps) + 1:
            problem = f"expected 'Q{len(steps) + 1}:', since steps are numbered in order from 1."
        else:
            steps.append(Step(marker.tool, parsed_field.read_argument(question, steps), reasoning=reasoning))
            locations.append(StepLocation(parsed_field.line, range(next_line, next_line)))
            reasoning = ""
            has_declined = marker.tool == DECLINE
        if problem:
            raise FileError(path, parsed_field.line, problem)
    if question_field.marker.kind == "input":
        if not question_field.marker.rest.strip() and not question:
            raise FileError(path, question_field.line, "'Input:' is empty.")
        if answer is None and not has_declined:
            raise FileError(path, question_field.line, "this demonstration has no 'Ans:' at the start of a line.")
    return Demonstration(
        question,
        tuple(steps),
        answer,
        reasoning,
        line=question_field.line,
        answer_line=fields[-1].line,
        step_locations=tuple(locations),
    )
