"""The retry rules. To add one, write a function and list it in `VALIDATORS`, whose order is the precedence.

The messages are prompt text: rewording one can change accuracy.
"""

import re
from collections.abc import Collection

from art.core.correction import Correction
from art.core.data_source import SourceKind
from art.core.errors import require_known_names
from art.core.serialization import get_fields, text_of, truncate_text
from art.core.transcript import DECLINE, Outcome
from art.notations.art_parser import PYTHON
from art.retrieval.tool_selection import suggest_alternative_tool
from art.runtime.answer_resolution import AnswerDefect
from art.runtime.query_validators import reject_ignored_term, reject_invented_constant
from art.runtime.run_state import RunState
from art.runtime.termination import Termination
from art.runtime.validation import (
    AnswerProposed,
    AnswerUnparsable,
    CallProposed,
    DeclineProposed,
    StepCompleted,
    StepMissing,
    StepProposed,
    Validator,
)

_ARITHMETIC = re.compile(r"\d[^\n=]{0,30}(?:[-+*/×÷]|\\times|\\div|\}\{)[^\n=]{0,10}\d[^\n=]{0,30}[=≈]\D{0,5}\d")
_QUERY_TOKEN = re.compile(r"'[^']*'|\w+|\S")
_MAX_RESAMPLES = 2
_USE_PYTHON = Correction(
    "No tool has run yet. Work the answer out in Python, from the numbers in the question.", required_steps=(PYTHON,)
)


def reject_repeated_failed_query(event: StepProposed, state: RunState) -> Correction | Termination | None:
    """Discard a query that has already failed, and sample another one from a prompt without the failed query."""
    call = event.call
    tool = state.plan.tools.get(call.tool)
    if tool is None or not tool.code or tool.source_kind is not SourceKind.TABLES:
        return None
    errors = [
        step.error
        for step in state.transcript.steps
        if step.error and step.tool == call.tool and _normalize_query(step.argument) == _normalize_query(call.argument)
    ]
    if not errors:
        return None
    if state.resample_count >= _MAX_RESAMPLES:
        return Termination("tool_failed", f"[{call.tool}] failed, and the model kept repeating the query: {errors[-1]}")
    return Correction(
        f"A query failed: {errors[-1]}\nWrite a different query, or [{DECLINE}] if the tables lack what is asked.",
        required_steps=(call.tool, DECLINE),
        counts_toward_limit=False,
        resamples=True,
    )


def reject_invented_id(event: CallProposed, state: RunState) -> Correction | None:
    """Reject a call with side effects if it has an id that is absent from the question and the results.

    The call is accepted once the model has seen the error for that id.
    """
    steps = state.transcript.steps
    invented_id = state.plan.known_values.find_assumed_id(event.call, steps, state.plan.tools)
    if not invented_id:
        return None
    for correction in state.get_corrections("invented_id"):
        if correction.subject == invented_id and steps[correction.step_number - 1].error is not None:
            return None
    message = f"Not run: {invented_id} is in neither the question nor a result. Look it up first, or decline."
    return Correction(message, counts_toward_limit=False, subject=invented_id)


def reject_repeated_step(event: StepCompleted, state: RunState) -> Correction | Termination | None:
    """Warn about the first step that repeats an earlier call and outcome, and end the run at the second."""
    *earlier_steps, step = state.transcript.steps
    tool = state.plan.tools.get(step.tool)
    is_repeated = any(step.to_dict() == earlier_step.to_dict() for earlier_step in earlier_steps)
    if not (is_repeated or event.is_duplicate_call) or (tool and tool.repeatable):
        return None
    if state.get_corrections("repeated_step"):
        return Termination("loop", "The model kept repeating a step.")
    effect_note = ", and it was not run again" if tool and not tool.read_only else ""
    message = f"That repeats an earlier step{effect_note}. Answer, or try another way."
    return Correction(message, requires_answer=not step.error, counts_toward_limit=False)


def suggest_other_tool(event: StepCompleted, state: RunState) -> Correction | None:
    """After a failed call, name the user's tool that accepts its argument or supplies a valid one."""
    steps = state.transcript.steps
    if steps[-1].error is None or not (suggestion := suggest_alternative_tool(steps, state.plan.user_tools)):
        return None
    required_steps = tuple(suggestion.tools) if state.retryable_step_number else None
    return Correction(suggestion.message, required_steps=required_steps or None, counts_toward_limit=False)


def require_python_after_failures(event: StepCompleted, state: RunState) -> Correction | None:
    """Require Python after a built-in tool has failed twice, because models repeat errors in a tool's syntax."""
    if not state.retryable_step_number or PYTHON not in state.offered_tool_names:
        return None
    *earlier_names, tool_name = state.failed_tool_names
    if tool_name not in earlier_names or tool_name == PYTHON or tool_name in state.plan.user_tools:
        return None
    return Correction(required_steps=(PYTHON,), counts_toward_limit=False)


def require_step_after_failed_query(event: StepCompleted, state: RunState) -> Correction | None:
    """After a failed query, allow only another lookup or a decline. In free text, a small model runs to its limit."""
    tool = state.plan.tools.get(state.transcript.steps[-1].tool)
    if not (state.retryable_step_number and tool and tool.code and tool.source_kind is SourceKind.TABLES):
        return None
    lookup_names = [name for name in state.offered_tool_names if state.plan.tools[name].reads_data]
    return Correction(required_steps=(*lookup_names, DECLINE), counts_toward_limit=False)


def retry_failed_step(event: AnswerProposed | DeclineProposed, state: RunState) -> Correction | None:
    """Request one retry of each failed step before the run ends. After two failures the model may decline."""
    step_number = state.retryable_step_number
    may_decline = len(state.failed_tool_names) > 1
    if step_number is None or (may_decline and isinstance(event, DeclineProposed)):
        return None
    if any(correction.step_number >= step_number for correction in state.get_corrections("failed_step")):
        return None
    allowed_steps = state.offered_tool_names
    if allowed_steps and may_decline:
        allowed_steps += (DECLINE,)
    return Correction(
        f"Step {step_number} failed. Read its error, and try again with a corrected step.",
        required_steps=state.required_steps or allowed_steps or None,
        counts_toward_limit=False,
    )


def require_search_before_decline(event: DeclineProposed, state: RunState) -> Correction | None:
    """Reject the first decline if a document source has not been searched."""
    called_names = {step.tool for step in state.transcript.steps}
    search_tool_names = tuple(
        name
        for name, tool in state.plan.user_tools.items()
        if tool.source_kind is SourceKind.DOCUMENTS and name not in called_names
    )
    if not search_tool_names or state.plan.is_about_tables or state.get_corrections("decline_before_search"):
        return None
    return Correction("The documents have not been searched yet. Search them first.", required_steps=search_tool_names)


def reject_wrong_type(event: AnswerUnparsable, state: RunState) -> Correction:
    """Request an answer that satisfies `answer_type` or `choices`."""
    return Correction(event.error_message, requires_answer=True)


def reject_unresolved_reference(event: AnswerProposed, state: RunState) -> Correction | None:
    """Reject a reference to a result or field that does not exist. The model may take a step to obtain it."""
    if event.answer.defect is not AnswerDefect.UNRESOLVED_REFERENCE:
        return None
    if state.transcript.steps:
        return Correction(f"{event.answer.reason} Take a step that gives what is asked, or answer again.")
    return _USE_PYTHON if PYTHON in state.plan.tools else Correction(f"{event.answer.reason} Call a tool first.")


def reject_unusable_result(event: AnswerProposed, state: RunState) -> Correction | None:
    """Reject an answer that is an empty query result or a whole search result."""
    answer = event.answer
    if answer.defect is AnswerDefect.EMPTY_RESULT:
        advice = f"Try another way, say so in words, or write [{DECLINE}]."
        return Correction(f"#{answer.step_number} found nothing. {advice}")
    if answer.defect is AnswerDefect.WHOLE_SEARCH_RESULT:
        return Correction(answer.reason or "")
    return None


def reject_arithmetic_without_tool(event: AnswerProposed, state: RunState) -> Correction | None:
    """Require Python if the model computed the answer in its reasoning, where it makes arithmetic errors."""
    if state.transcript.steps or PYTHON not in state.plan.tools or not _has_unsupported_values(event):
        return None
    return _USE_PYTHON if _ARITHMETIC.search(state.transcript.reasoning) else None


def reject_reference_in_prose(event: AnswerProposed, state: RunState) -> Correction | None:
    """Ask whether `#1` among other words means a result or is literal text."""
    if not event.answer.ambiguous_references:
        return None
    token = event.answer.ambiguous_references[0]
    advice = f"Write out the value that you mean, or if you mean the text '{token}', the same answer again."
    return Correction(f"Among other words, {token} is only text. {advice}")


def reject_unsupported_value(event: AnswerProposed, state: RunState) -> Correction | None:
    """Show the last result again if the answer has a number that is absent from the question and the results."""
    results = [step.result for step in state.transcript.steps if step.outcome and step.outcome.computed and step.result]
    if not results or state.request.answer_spec.choices or not _has_unsupported_values(event):
        return None
    last_result = truncate_text(results[-1], 200)
    return Correction(f"That value is in no result. The last result was: {last_result}\nAnswer again.")


def reject_value_without_lookup(event: AnswerProposed, state: RunState) -> Correction | None:
    """Require a step if there is a data source and the model answers with a new number before any step."""
    has_data_source = any(tool.reads_data for tool in state.plan.tools.values())
    if state.transcript.steps or not has_data_source or not _has_unsupported_values(event):
        return None
    offered_steps = tuple(state.plan.notation.catalog.offered)
    return Correction("No tool gave that value. Look it up in the user's data.", required_steps=offered_steps)


def reject_decline_word(event: AnswerProposed, state: RunState) -> Correction | None:
    """Ask whether the answer "decline" was meant as a decline step."""
    answer = event.answer.answer or ""
    if answer.strip(" [].").casefold() != DECLINE or state.request.answer_spec.choices:
        return None
    return Correction(f"To decline, write the step [{DECLINE}] and why. If that word is your answer, give it again.")


def reject_whole_record(event: AnswerProposed, state: RunState) -> Correction | None:
    """Reject an answer that is a whole record, unless the user's demonstrations define the form of an answer."""
    value = event.answer.value
    if not isinstance(value, str) or not all(selected.task.shipped for selected in state.plan.demonstrations):
        return None
    for number, step in enumerate(state.transcript.steps, 1):
        is_record = step.tool in state.plan.user_tools and len(get_fields(step.value) or ()) > 1
        if is_record and value in (step.result, text_of(step.value)):
            return Correction(f"#{number} is a whole record. Pick or compute what the question asks for.")
    return None


def require_answer_after_computation(event: StepMissing, state: RunState) -> Correction | None:
    """Require the answer if the model stops after its code has run, because a required step would be invented work.

    This does not apply to a query of a data source, which may need a further query or a decline.
    """
    outcome = state.transcript.last_meaning
    if not event.can_continue or state.requires_answer or not isinstance(outcome, Outcome) or outcome.failed:
        return None
    tool = state.plan.tools.get(state.transcript.steps[-1].tool)
    if not (tool and tool.code) or tool.reads_data:
        return None
    return Correction(requires_answer=True, counts_toward_limit=False)


def reject_stepless_reply(event: StepMissing, state: RunState) -> Correction:
    """Remind the model of the format. After reasoning that can be continued, the next grammar requires a step."""
    if event.can_continue and not (event.is_blank or event.follows_stepless_reply):
        return Correction(counts_toward_limit=False)
    return Correction(state.plan.notation.format_reminder)


def _normalize_query(query: str) -> list[str]:
    """Return the tokens of `query`, ignoring spacing and a final semicolon. Case is kept, as it matters in literals."""
    return _QUERY_TOKEN.findall(query.strip().removesuffix(";"))


def _has_unsupported_values(event: AnswerProposed) -> bool:
    provenance = event.answer.provenance
    return provenance is not None and provenance.has_unsupported_values


VALIDATORS = (
    Validator("repeated_failed_query", (StepProposed,), reject_repeated_failed_query),
    Validator("ignored_term", (StepProposed,), reject_ignored_term),
    Validator("invented_constant", (StepProposed,), reject_invented_constant),
    Validator("invented_id", (CallProposed,), reject_invented_id),
    Validator("repeated_step", (StepCompleted,), reject_repeated_step),
    Validator("other_tool", (StepCompleted,), suggest_other_tool),
    Validator("python_after_failures", (StepCompleted,), require_python_after_failures),
    Validator("step_after_failed_query", (StepCompleted,), require_step_after_failed_query),
    Validator("failed_step", (AnswerProposed, DeclineProposed), retry_failed_step),
    Validator("decline_before_search", (DeclineProposed,), require_search_before_decline),
    Validator("answer_type", (AnswerUnparsable,), reject_wrong_type),
    Validator("unresolved_reference", (AnswerProposed,), reject_unresolved_reference),
    Validator("unusable_result", (AnswerProposed,), reject_unusable_result),
    Validator("arithmetic_without_tool", (AnswerProposed,), reject_arithmetic_without_tool),
    Validator("reference_in_prose", (AnswerProposed,), reject_reference_in_prose),
    Validator("unsupported_value", (AnswerProposed,), reject_unsupported_value),
    Validator("value_without_lookup", (AnswerProposed,), reject_value_without_lookup),
    Validator("decline_word", (AnswerProposed,), reject_decline_word),
    Validator("whole_record", (AnswerProposed,), reject_whole_record),
    Validator("answer_after_computation", (StepMissing,), require_answer_after_computation),
    Validator("stepless_reply", (StepMissing,), reject_stepless_reply),
)


def select_validators(disabled_names: Collection[str]) -> list[Validator]:
    """Return `VALIDATORS` without `disabled_names`. Raises SetupError for an unknown name."""
    require_known_names("validator", disabled_names, [validator.name for validator in VALIDATORS])
    return [validator for validator in VALIDATORS if validator.name not in disabled_names]
