"""Converts demonstrations to the finished transcripts that a prompt shows."""

import logging
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

from art.core.errors import ToolError
from art.core.serialization import text_of, truncate_text
from art.core.tool import Tool
from art.core.transcript import DECLINE, THINK, Answer, Call, Segment, Step, Transcript
from art.library.task import Demonstration, Task
from art.notations.art import render_example
from art.notations.references import bind_references, normalize_answer, substitute_references
from art.tools.arguments import parse_arguments, parse_recorded_value

_NAMED_NUMBER = re.compile(r"(?:^|, )(\w+) (?:= )?(-?\d[\d./]*)(?=, |$)")
_QUANTITY = re.compile(r"(-?\d[\d.]*(?:e[-+]?\d+|/\d+)?)(?: \S+)?")


class Example(Transcript):
    __hash__ = object.__hash__  # An example is not modified after it is built.

    @cached_property
    def program(self) -> str:
        """The example in the `art` notation. Templates use this property."""
        return render_example(self)


def build_recorded_transcript(demonstration: Demonstration, step_count: int | None = None) -> Transcript:
    """Return the first `step_count` steps (by default all) with values parsed from their recorded result texts."""
    transcript = Transcript(demonstration.input)
    for number, step in enumerate(demonstration.steps[:step_count], 1):
        transcript.append(Segment("model", "", Call(step.tool, step.argument)))
        if outcome := step.outcome:
            referenced_fields = set(re.findall(rf"#{number}\.(\w+)", demonstration.text))
            value = _parse_result_text(outcome.text, referenced_fields)
            transcript.append(Segment("tool", "", replace(outcome, value=value)))
    return transcript


def render_answer(demonstration: Demonstration) -> str:
    """Return the answer with recorded results substituted for references, or the reason for declining."""
    if demonstration.answer is None:
        return "".join(step.argument for step in demonstration.steps if step.tool == DECLINE)
    try:
        return substitute_references(demonstration.answer, build_recorded_transcript(demonstration))
    except ToolError:
        return demonstration.answer


@lru_cache(maxsize=4096)
def build_example_with_references(demonstration: Demonstration, max_result_length: int = 60) -> Example:
    """Return the example for the `art` notation.

    References in a multi-word answer are substituted, because in a model's answer they could be literal text. A result
    that is the whole answer is truncated to `max_result_length`, because the model copies nothing from it.
    """
    example = Example(demonstration.input)
    for number, step in enumerate(demonstration.steps, 1):
        example.append(Segment("model", "", Call(step.tool, step.argument), reasoning=step.reasoning))
        if outcome := step.outcome:
            if demonstration.answer == f"#{number}":
                outcome = replace(outcome, text=truncate_text(outcome.text, max_result_length))
            example.append(Segment("tool", "", outcome))
    if (answer := demonstration.answer) is not None:
        with suppress(ToolError):
            answer = normalize_answer(answer, build_recorded_transcript(demonstration))
        example.append(Segment("model", "", Answer(answer), reasoning=demonstration.reasoning))
    return example


def build_inlined_example(task: Task, demonstration: Demonstration, tools: Mapping[str, Tool]) -> Example | None:
    """Return the example for a notation without references, or None if a reference cannot be resolved."""
    return _inline_references(task.name, demonstration, tuple(tools.get(step.tool) for step in demonstration.steps))


@lru_cache(maxsize=4096)
def _inline_references(
    task_name: str, demonstration: Demonstration, step_tools: tuple[Tool | None, ...]
) -> Example | None:
    segments = []
    try:
        for index, (step, tool) in enumerate(zip(demonstration.steps, step_tools, strict=True)):
            transcript = build_recorded_transcript(demonstration, index)
            segments += _build_thought_segments(step.reasoning)
            segments += _inline_tool_step(step, tool, transcript) if tool else [_inline_model_step(step, transcript)]
        if demonstration.answer is not None:
            answer = substitute_references(demonstration.answer, build_recorded_transcript(demonstration))
            segments += [*_build_thought_segments(demonstration.reasoning), Segment("model", "", Answer(answer))]
    except ToolError as error:
        logger = logging.getLogger("art")
        logger.warning("Only the art notation can show %s:%d. %s", task_name, demonstration.line, error)
        return None
    example = Example(demonstration.input)
    for segment in segments:
        example.append(segment)
    return example


def _build_thought_segments(reasoning: str) -> list[Segment]:
    return [Segment("model", "", Call(THINK, reasoning))] if reasoning else []


def _parse_result_text(text: str, referenced_fields: set[str]) -> Any:
    """A task file stores only a result's text. Parse `referenced_fields` from one such as `a = 3, b = 4`.

    In `line, length 13`, the text without a name becomes the one referenced field that is missing.
    """
    fields = {name: parse_recorded_value(number) for name, number in _NAMED_NUMBER.findall(text)}
    if not (referenced_fields and fields):
        return parse_recorded_value(text)
    unnamed_text = _NAMED_NUMBER.sub("", text)
    missing_fields = referenced_fields - fields.keys()
    if unnamed_text and len(missing_fields) == 1:
        fields[missing_fields.pop()] = unnamed_text
    return fields


def _inline_model_step(step: Step, transcript: Transcript) -> Segment:
    text = " ".join(filter(None, (substitute_references(step.argument, transcript), step.result)))
    return Segment("model", "", Call(DECLINE if step.tool == DECLINE else THINK, text))


def _inline_tool_step(step: Step, tool: Tool, transcript: Transcript) -> list[Segment]:
    if step.outcome is None:
        raise ToolError("A step has no result: 'art check --fix' writes it in.")
    arguments = parse_arguments(tool, step.argument, transcript)
    argument = "".join(arguments.values()) if tool.takes_text else text_of(arguments)
    if tool.takes_text and tool.code:
        argument = _inline_code_references(argument, transcript)
    return [Segment("model", "", Call(tool.name, argument)), Segment("tool", "", step.outcome)]


def _inline_code_references(code: str, transcript: Transcript) -> str:
    """For display only. Code that runs receives its values as variables."""
    code, variables = bind_references(code, transcript, prefix="\0")
    return re.sub(r"\0(\w+)", lambda match: _format_literal(variables[match[1]]), code)


def _format_literal(value: Any) -> str:
    if quantity := _QUANTITY.fullmatch(text_of(value)):
        number = quantity[1]
        return f"({number})" if number.startswith("-") or "/" in number else number
    return repr(value)
