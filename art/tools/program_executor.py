"""Execution of a fixed list of steps, for reuse, `art check`, `art fix` and `art import`."""

from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import replace
from typing import Any

from art.core.terms import TermUsage
from art.core.tool import Tool
from art.core.transcript import Call, Outcome, Segment, Step, Transcript
from art.tools.arguments import parse_recorded_value
from art.tools.executor import ToolExecutor


def select_rerunnable_tools(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """Return the tools that have no side effects and need no approval."""
    return {name: tool for name, tool in tools.items() if tool.is_replayable}


async def execute_program(
    question: str,
    steps: Sequence[Step],
    tools: Mapping[str, Tool],
    model_steps: Container[str],
    should_run: Callable[[int, Step], bool],
    context: Any = None,
    restored_numbers: Container[int] = (),
    term_usage: TermUsage | None = None,
) -> Transcript:
    """Execute the steps for which `should_run(number, step)` is true. The others keep their recorded outcomes.

    A recorded text may be only a preview of the value. So a step in `restored_numbers` is executed too, and its new
    outcome is used if that has the recorded text or is itself a preview.
    """
    transcript = Transcript(question)
    executor = ToolExecutor(tools, transcript, context=context, term_usage=term_usage)
    for number, step in enumerate(steps, 1):
        transcript.append(Segment("model", "", Call(step.tool, step.argument), reasoning=step.reasoning))
        outcome: Outcome | None = step.outcome
        if step.tool in tools and should_run(number, step):
            outcome = await executor.run_open_step()
        elif outcome and step.tool not in model_steps:
            outcome = replace(outcome, value=parse_recorded_value(outcome.text), computed=True)
            if step.tool in tools and number in restored_numbers and not outcome.failed:
                new_outcome = await executor.run_open_step()
                if not new_outcome.failed and (new_outcome.shortened or new_outcome.text == outcome.text):
                    outcome = new_outcome
        if outcome:
            transcript.append(Segment("model" if step.tool in model_steps else "tool", outcome.text, outcome))
    return transcript
