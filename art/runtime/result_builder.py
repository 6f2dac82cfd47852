"""Converts a finished run to a Result."""

from typing import Any

from art.core.result import Result
from art.library.task import Demonstration
from art.runtime.paused_run import PausedRun
from art.runtime.query_validators import list_assumed_constants
from art.runtime.run_state import RunState
from art.runtime.termination import Termination


def build_result(state: RunState, termination: Termination, model_name: str) -> Result:
    transcript = state.transcript
    steps = tuple(transcript.steps)
    provenance = termination.provenance
    inputs = state.plan.known_values.trace_inputs(steps, state.plan.tools)
    answer_source = provenance.source if provenance else None
    if answer_source == "tool" and inputs.assumed and not inputs.has_known_value:
        answer_source = "model"
    program = Demonstration(
        state.request.answer_spec.question,
        steps,
        termination.answer_text,
        transcript.reasoning,
        earlier_turns=state.request.history,
    )
    thinking = [text for segment in transcript.segments for text in (segment.thinking, segment.reasoning) if text]
    warnings = list(state.warnings)
    if omitted_count := len(state.request.history) - len(state.history):
        warnings.append(f"The {omitted_count} oldest turns were omitted to fit the context window.")
    definitions = state.plan.terms.list_applied_names(steps)
    if termination.table:
        warnings += state.plan.terms.list_warnings(definitions)
    return Result(
        id=state.run_id,
        question=transcript.question,
        status=termination.status,
        answer=termination.answer,
        value=termination.value,
        answer_source=answer_source,
        sources=provenance.sources if provenance else (),
        assumed=list(dict.fromkeys([*inputs.assumed, *list_assumed_constants(state)])),
        reason=termination.reason,
        steps=steps,
        thinking=tuple(thinking),
        program=program.text,
        demonstrations=tuple(selected.to_dict() for selected in state.demonstrations),
        model=model_name,
        usage=state.usage,
        warnings=tuple(warnings),
        pending=state.pending_approval.call if state.pending_approval else None,
        paused=_serialize_paused_run(state),
        table=termination.table,
        corrections=tuple(correction.validator for correction in transcript.corrections),
        definitions=definitions,
    )


def _serialize_paused_run(state: RunState) -> dict[str, Any] | None:
    if state.pending_approval is None:
        return None
    paused_run = PausedRun(
        id=state.run_id,
        transcript=state.transcript,
        ledger=state.ledger,
        usage=state.usage,
        tool=state.pending_approval.call.tool,
        key=state.pending_approval.key,
        options=state.request.options,
    )
    return paused_run.to_dict()
