"""Resolves the text that follows `Ans:` to a value, or to the reason why it is not an answer."""

import re
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from art.core.errors import ToolError
from art.core.normalization import is_same_answer
from art.core.serialization import replace_surrogates, text_of
from art.core.table import ResultTable
from art.core.tool import Tool
from art.core.transcript import Step, Transcript
from art.notations import references
from art.notations.art_parser import read_decline
from art.runtime.answer_spec import AnswerSpec, AnswerValidationError
from art.runtime.provenance import Provenance, format_value, trace_provenance
from art.runtime.recovery import find_unrecovered_failure
from art.runtime.termination import Termination, get_decline_reason

_LONE_REFERENCE = re.compile(r"#(\d{1,4})[^\w\n]*$", re.MULTILINE)
_RESULT_LINE = re.compile(r"#(\d{1,2}) ?[:：](.*)", re.DOTALL)
_MAX_MISCOUNT = 2
"""The largest amount by which a model plausibly overestimates the number of its last step."""


class AnswerDefect(Enum):
    """A reason for rejecting an answer that a retry can remove."""

    UNRESOLVED_REFERENCE = auto()
    EMPTY_RESULT = auto()
    WHOLE_SEARCH_RESULT = auto()


@dataclass(frozen=True)
class ResolvedAnswer(Termination):
    """The termination that an answer leads to unless a validator requests a retry."""

    defect: AnswerDefect | None = None
    step_number: int | None = None
    """The number of the step whose result has the `defect`."""
    ambiguous_references: tuple[str, ...] = ()
    """Tokens such as `#1` that were kept as text but may have been meant as references."""


def resolve_answer(
    answer_text: str,
    transcript: Transcript,
    answer_spec: AnswerSpec,
    tools: Mapping[str, Tool],
    user_tool_names: Container[str] = (),
    history_text: str = "",
) -> ResolvedAnswer:
    """Resolve the references in `answer_text`, trace its provenance and parse it.

    Raises AnswerValidationError if the answer is empty or does not satisfy `answer_spec`.
    """
    steps = transcript.steps
    reference = None
    reference_error = None
    ambiguous_references: list[str] = []
    text = ""
    try:
        answer_text = _replace_copied_result(answer_text, transcript)
        if reference := _resolve_whole_answer(answer_text, transcript):
            text = _format_reference(reference, steps)
        else:
            _reject_missing_result(answer_text, transcript)
            text, ambiguous_references = references.substitute_answer_references(answer_text, transcript)
    except ToolError as error:
        reference_error = str(error)

    saved_text = answer_text if reference or reference_error else references.escape_references(text, len(steps))
    if reference and not answer_text.lstrip().startswith("#"):
        saved_text = f"#{reference.step}"
    provenance = trace_provenance(text, reference.step if reference else None, transcript.question, steps)
    if failed_step := find_unrecovered_failure(transcript, provenance, tools, user_tool_names, history_text):
        reason = f"[{failed_step.tool}] failed, and no retry succeeded: {failed_step.error}"
        return ResolvedAnswer("tool_failed", reason, answer_text=saved_text)
    if reference_error:
        return ResolvedAnswer("invalid_answer", reference_error, defect=AnswerDefect.UNRESOLVED_REFERENCE)
    if (decline_reason := read_decline(answer_text)) is not None and not answer_spec.choices:
        return ResolvedAnswer("declined", get_decline_reason(decline_reason))
    if not text.strip():
        raise AnswerValidationError("The answer is empty.")
    if rejection := _reject_unusable_result(text, reference, transcript, tools):
        return rejection

    answer, value = answer_spec.parse_answer(replace_surrogates(text), reference.value if reference else text)
    return ResolvedAnswer(
        status="answered",
        answer=answer,
        value=value,
        provenance=provenance,
        answer_text=saved_text,
        table=_find_table(steps, provenance),
        ambiguous_references=tuple(ambiguous_references),
    )


def _replace_copied_result(answer_text: str, transcript: Transcript) -> str:
    """Convert an answer that copies a result line, `#1: value`, to `#1`. Raises ToolError if the value differs."""
    match = _RESULT_LINE.fullmatch(answer_text)
    if not match or transcript.literal or f"#{match[1]}:" in transcript.question:
        return answer_text
    number = int(match[1])
    steps = transcript.steps
    result = steps[number - 1].result if 0 < number <= len(steps) else None
    value_text = match[2].strip()
    if result is not None and (not value_text or is_same_answer(value_text, result)):
        return f"#{number}"
    if number == 1 and re.search(r"^#2 ?[:：]", value_text, re.MULTILINE):  # A ranking.
        return answer_text
    raise ToolError(f'An answer cannot start with "#{number}:", which marks a result.')


def _resolve_whole_answer(answer_text: str, transcript: Transcript) -> references.Reference | None:
    """Resolve an answer that is one reference. A copy of a shortened result also stands for its full value."""
    for number, step in enumerate(transcript.steps, 1):
        if step.outcome and step.outcome.shortened and answer_text.split() == step.outcome.text.split():
            return references.Reference(number, step.value, text_of(step.value), "")
    return references.resolve_reference(answer_text, transcript)


def _format_reference(reference: references.Reference, steps: Sequence[Step]) -> str:
    """A shortened result set is shown whole, in the format of a short one."""
    outcome = steps[reference.step - 1].outcome if reference.step else None
    if outcome and outcome.shortened and outcome.table and len(outcome.table.rows) > 1:
        is_whole_result = reference.value is outcome.value
        if is_whole_result:
            return outcome.table.format_text()
    return format_value(reference.value) if reference.text == text_of(reference.value) else reference.text


def _find_table(steps: Sequence[Step], provenance: Provenance) -> ResultTable | None:
    """Return the table of the step that the answer is based on, or else that of the last result."""
    if provenance.has_unsupported_values:
        return None
    outcomes = [step.outcome for step in steps[: provenance.step_number or None] if step.outcome]
    return outcomes[-1].table if outcomes else None


def _reject_missing_result(answer_text: str, transcript: Transcript) -> None:
    """Raise ToolError if `answer_text` is `#n`, step n does not exist, and no input contains that token."""
    match = _LONE_REFERENCE.match(answer_text)
    if not match or transcript.literal:
        return
    distance = int(match[1]) - len(transcript.steps)
    # A number far beyond the last step, such as an order number, may occur in the input without the "#".
    prefix = "#" if distance <= _MAX_MISCOUNT else "#?"
    input_text = " ".join([transcript.question, *(step.result or "" for step in transcript.steps)])
    if distance > 0 and not re.search(rf"{prefix}\b{match[1]}\b", input_text):
        raise ToolError(f"There is no result #{match[1]}.")


def _reject_unusable_result(
    text: str, reference: references.Reference | None, transcript: Transcript, tools: Mapping[str, Tool]
) -> ResolvedAnswer | None:
    """Return a rejection if the answer is an empty result of a data source, or a whole search result."""
    step_number = reference.step if reference else len(transcript.steps)
    if not step_number:
        return None
    step = transcript.steps[step_number - 1]
    if not step.outcome or not (reference or text == step.result):
        return None
    tool = tools.get(step.tool)
    if tool and tool.reads_data and step.value in (None, []):
        reason = f"Nothing was found: {step.result}"
        return ResolvedAnswer("declined", reason, defect=AnswerDefect.EMPTY_RESULT, step_number=step_number)
    if step.outcome.sources and (text == step.result or (reference and reference.value is step.value)):
        reason = f"#{step_number} is a whole search result. Answer the question from it in a few words."
        defect = AnswerDefect.WHOLE_SEARCH_RESULT
        return ResolvedAnswer("invalid_answer", reason, defect=defect, step_number=step_number)
    return None
