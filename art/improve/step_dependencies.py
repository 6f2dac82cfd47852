"""Finds the steps of an edited program that must run again, and the text that the edit has made stale."""

import re
from collections.abc import Collection, Container, Iterator, Mapping
from dataclasses import replace

from art.core.serialization import truncate_text
from art.core.tool import Tool
from art.core.transcript import Step
from art.improve.stale_values import find_stale_result
from art.library.task import Demonstration


def restore_recorded_results(old: Demonstration, new: Demonstration, tool_names: Container[str]) -> tuple[Step, ...]:
    """Return the steps of `new`. A call to one of `tool_names` without a result gets the result from `old`."""
    outcomes = {(step.tool, step.argument): step.outcome for step in old.steps if step.tool in tool_names}
    return tuple(replace(step, outcome=step.outcome or outcomes.get((step.tool, step.argument))) for step in new.steps)


def find_stale_steps(old: Demonstration, new: Demonstration, tools: Mapping[str, Tool]) -> set[int]:
    """Return the numbers of the steps that changed, have no result, or depend on such a step."""
    stale_numbers: set[int] = set()
    for number, step in enumerate(new.steps, 1):
        tool = tools.get(step.tool)
        is_unchanged = old.input == new.input and number <= len(old.steps)
        is_unchanged = is_unchanged and _is_same_step(old.steps[number - 1], step, tool)
        has_stale_input = not stale_numbers.isdisjoint(_find_direct_dependencies(number, new, tools))
        if not is_unchanged or has_stale_input or (tool and not step.outcome):
            stale_numbers.add(number)
    return stale_numbers


def _is_same_step(old_step: Step, new_step: Step, tool: Tool | None) -> bool:
    if tool and not tool.deterministic:  # The user may edit the result of such a tool.
        return (old_step.tool, old_step.argument) == (new_step.tool, new_step.argument)
    return old_step.to_dict() == new_step.to_dict()


def find_dependencies(step_numbers: Collection[int], program: Demonstration, tools: Mapping[str, Tool]) -> set[int]:
    """Return `step_numbers` and the numbers of all steps that they depend on, directly or indirectly."""
    required_numbers = set(step_numbers)
    for number in range(len(program.steps), 0, -1):
        if number in required_numbers:
            required_numbers |= _find_direct_dependencies(number, program, tools)
    return required_numbers


def find_referenced_steps(text: str, step_count: int) -> set[int]:
    return {number for number in range(1, step_count + 1) if re.search(rf"#{number}\b", text)}


def describe_stale_values(old: Demonstration, new: Demonstration) -> Iterator[str]:
    """Yield a note for each argument or reasoning text that may be stale after the edit from `old` to `new`."""
    old_call_by_reasoning = {step.reasoning: (step.tool, step.argument) for step in old.steps if step.reasoning}
    for number, step in enumerate(new.steps, 1):
        if stale_number := find_stale_result(step.argument, new.input, old.steps[: number - 1], new.steps):
            old_result = truncate_text(old.steps[stale_number - 1].result or "", 40)
            yield f"Step {number} still holds {old_result}, the old #{stale_number}: write #{stale_number} if meant."
        call = (step.tool, step.argument)
        if old_call_by_reasoning.get(step.reasoning, call) != call:
            yield f"Step {number} has changed, but its reasoning has not. Check that: the model imitates both."
        elif stale_number := find_stale_result(step.reasoning, new.input, old.steps, new.steps):
            yield f"The reasoning of step {number} still holds the old #{stale_number}."
    if stale_number := find_stale_result(new.reasoning, new.input, old.steps, new.steps):
        yield f"The reasoning of the answer still holds the old #{stale_number}."


def _find_direct_dependencies(step_number: int, program: Demonstration, tools: Mapping[str, Tool]) -> set[int]:
    """A step depends on those that it references. Code also reads the variables of its tool's previous steps."""
    step = program.steps[step_number - 1]
    dependencies = find_referenced_steps(step.argument, step_number - 1)
    if (tool := tools.get(step.tool)) and tool.code and tool.multiline and not tool.reads_data:
        previous_steps = enumerate(program.steps[: step_number - 1], 1)
        dependencies |= {number for number, previous in previous_steps if previous.tool == step.tool}
    return dependencies
