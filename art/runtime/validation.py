"""The events that validators inspect, and the function that runs validators. The rules are in `validators.py`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from art.core.correction import Correction
from art.core.tool import ToolCall
from art.core.transcript import Call
from art.runtime.answer_resolution import ResolvedAnswer
from art.runtime.run_state import RunState
from art.runtime.termination import Termination

MAX_CORRECTIONS = 2
"""The limit for each run on corrections that have `counts_toward_limit`."""


@dataclass(frozen=True)
class StepProposed:
    """The model has written a single tool step. After a correction it does not run, and is not counted as a step."""

    call: Call


@dataclass(frozen=True)
class CallProposed:
    """A tool is about to run. A correction prevents the call, and its message becomes the error of the step."""

    call: ToolCall


@dataclass(frozen=True)
class StepCompleted:
    """The last step of the transcript has completed. Every validator may add a correction."""

    is_duplicate_call: bool = False
    """Whether the call had side effects and was made before, so that it returned the earlier outcome."""


@dataclass(frozen=True)
class AnswerProposed:
    """The model has answered. Without a correction, the run ends with `answer`."""

    answer: ResolvedAnswer
    is_repeated: bool = False
    """Whether the model gave the same answer before. Corrections with `counts_toward_limit` are then skipped."""


@dataclass(frozen=True)
class AnswerUnparsable:
    """The answer does not satisfy the answer spec. Without a correction, the run ends as "invalid_answer"."""

    error_message: str


@dataclass(frozen=True)
class DeclineProposed:
    """The model has written a decline step. Without a correction, the run ends as "declined"."""


@dataclass(frozen=True)
class StepMissing:
    """The reply has neither a step nor an answer. Without a correction, the run ends as "empty" or "malformed"."""

    is_blank: bool
    can_continue: bool
    """Whether the next request continues the same message under a grammar."""
    follows_stepless_reply: bool = False


ValidationEvent = (
    StepProposed | CallProposed | StepCompleted | AnswerProposed | AnswerUnparsable | DeclineProposed | StepMissing
)


@dataclass(frozen=True)
class Validator:
    """A named retry rule. `validate(event, state)` is called for events of `event_types`, and must not change `state`.

    It returns None to accept the event, a Correction to request another attempt, or a Termination to end the run.

    Example:
        def reject_star(event: CallProposed, state: RunState) -> Correction | None:
            return Correction("Name the columns.") if "*" in event.call.arguments.get("query", "") else None

        Validator("select_star", (CallProposed,), reject_star)
    """

    name: str
    event_types: tuple[type[ValidationEvent], ...]
    validate: Callable[[Any, RunState], Correction | Termination | None]


@dataclass(frozen=True)
class ValidationResult:
    corrections: Sequence[Correction] = ()
    termination: Termination | None = None


def run_validators(validators: Sequence[Validator], event: ValidationEvent, state: RunState) -> ValidationResult:
    """Run `validators` in order. The first correction wins, except that `StepCompleted` collects all of them."""
    transcript = state.transcript
    step_number = len(transcript.steps)
    if isinstance(event, CallProposed):
        step_number = transcript.pending_step_numbers[0]
    correction_count = sum(correction.counts_toward_limit for correction in transcript.corrections)
    is_limit_reached = correction_count >= MAX_CORRECTIONS or (isinstance(event, AnswerProposed) and event.is_repeated)

    corrections = []
    for validator in validators:
        verdict = validator.validate(event, state) if isinstance(event, validator.event_types) else None
        if isinstance(verdict, Termination):
            return ValidationResult(termination=verdict)
        if verdict is None or (verdict.counts_toward_limit and is_limit_reached):
            continue
        corrections.append(replace(verdict, validator=validator.name, step_number=step_number))
        if not isinstance(event, StepCompleted):
            break
    return ValidationResult(corrections)
