"""Executes the pending tool calls of a run."""

import asyncio
import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import takewhile

from art.core.tool import ToolCall
from art.core.transcript import Answer, Call, Outcome, Segment
from art.runtime.answer_spec import AnswerValidationError
from art.runtime.run_state import RunState
from art.runtime.termination import Termination
from art.runtime.validation import CallProposed, Validator, run_validators
from art.tools.executor import ToolExecutor


def create_executor(state: RunState, validators: Sequence[Validator]) -> ToolExecutor:
    return ToolExecutor(
        tools=state.plan.tools,
        transcript=state.transcript,
        run_id=state.run_id,
        context=state.request.context,
        approve=state.request.approve,
        listener=state.request.listener,
        ledger=state.ledger,
        validate_call=partial(_validate_call, validators, state),
        term_usage=state.plan.terms.usage,
    )


def _validate_call(validators: Sequence[Validator], state: RunState, call: ToolCall) -> str | None:
    """Return the error with which a validator rejects `call`. The executor also passes the calls that tools make."""
    validation = run_validators(validators, CallProposed(call), state)
    if validation.termination:
        return validation.termination.reason
    state.transcript.corrections.extend(validation.corrections)
    return validation.corrections[0].message if validation.corrections else None


async def execute_pending_steps(executor: ToolExecutor, state: RunState) -> None:
    """Execute the open step, concurrently with the following pending steps that are independent of it."""
    transcript = state.transcript
    pending_numbers = transcript.pending_step_numbers
    outcomes: Sequence[Outcome | BaseException]
    if len(pending_numbers) == 1:
        outcomes = [await executor.run_open_step()]
    else:
        numbers = list(takewhile(partial(_is_independent, state), pending_numbers)) or pending_numbers[:1]
        executors = [replace(executor, transcript=transcript.view_until_step(number)) for number in numbers]
        outcomes = await asyncio.gather(*map(ToolExecutor.run_open_step, executors), return_exceptions=True)
    for outcome in outcomes:
        if isinstance(outcome, BaseException):
            raise outcome
        state.record_segment(Segment("tool", outcome.text, outcome))


def _is_independent(state: RunState, step_number: int) -> bool:
    """Calls with side effects must run in order, and so must code whose variables persist between steps."""
    tool = state.plan.tools.get(state.transcript.steps[step_number - 1].tool)
    return tool is not None and tool.is_replayable and not (tool.code and tool.multiline)


def resolve_final_result(state: RunState) -> Termination | None:
    """Answer with the last result, if it is from the only call of a reply to a `final` tool and is a valid answer."""
    transcript = state.transcript
    step = transcript.steps[-1]
    is_single_call = isinstance(transcript.segments[-2].meaning, Call)
    if not (is_single_call and step.error is None and state.plan.tools[step.tool].final):
        return None
    reference = f"#{len(transcript.steps)}"
    transcript_with_references = copy.copy(transcript)
    transcript_with_references.literal = False
    try:
        termination = state.resolve_answer(reference, transcript_with_references)
    except AnswerValidationError:
        return None
    if termination.answer is None:  # An earlier step failed, and the model may still retry it.
        return None
    state.record_segment(Segment("tool", "", Answer(termination.answer if transcript.literal else reference)))
    return termination
