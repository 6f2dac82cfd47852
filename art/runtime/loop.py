"""The loop of one run: generate until a call, execute it, validate, and repeat."""

from collections.abc import Sequence
from dataclasses import replace

from art.core.errors import ContextError, DeclinedError, ModelError
from art.core.model import Model
from art.core.transcript import DECLINE, Answer, Call, Segment
from art.runtime.answer_spec import AnswerValidationError
from art.runtime.execution import create_executor, execute_pending_steps, resolve_final_result
from art.runtime.generation import TOKEN_LIMIT, Reply, generate_reply
from art.runtime.request_builder import RequestBuilder
from art.runtime.run_state import RunState
from art.runtime.termination import Termination, get_decline_reason
from art.runtime.validation import (
    AnswerProposed,
    AnswerUnparsable,
    DeclineProposed,
    StepCompleted,
    StepMissing,
    StepProposed,
    ValidationEvent,
    ValidationResult,
    Validator,
    run_validators,
)
from art.tools.executor import ApprovalNeeded

_EMPTY = Termination("empty", "The model's replies were empty.")
_MALFORMED = Termination("malformed", "The model wrote neither a step nor an answer.")


class RunLoop:
    """Advances `state` until the run ends. Each private method returns None if the run continues."""

    def __init__(
        self, state: RunState, model: Model, request_builder: RequestBuilder, validators: Sequence[Validator]
    ) -> None:
        self._state = state
        self._model = model
        self._request_builder = request_builder
        self._validators = validators
        self._executor = create_executor(state, validators)
        self._rejected_termination: Termination | None = None
        """The answer or decline that a validator has just rejected. It is used if the retry request fails."""

    async def run_to_termination(self) -> Termination:
        """Continue from the end of the transcript. Raises ModelError only while the transcript is empty."""
        max_seconds = self._state.request.settings.max_seconds
        try:
            async with self._executor.limit_time(max_seconds):
                while (termination := await self._advance_run()) is None:
                    pass
                return termination
        except TimeoutError:
            return Termination("time_limit", f"The run took more than {max_seconds:g} s (max_seconds).")
        except ApprovalNeeded as approval:
            self._state.pending_approval = approval
            return Termination("needs_approval", f"The call to {approval.call.tool} needs approval.")
        except DeclinedError as error:
            return Termination("declined", str(error))
        except ModelError as error:
            if not self._state.transcript.segments:
                raise
            if self._rejected_termination:
                self._state.warnings.append(f"The model could not be asked again: {error}")
                return self._rejected_termination
            if isinstance(error, ContextError):
                return Termination("context_limit", "The program exceeded the model's context window.")
            return Termination("model_error", str(error))

    async def _advance_run(self) -> Termination | None:
        transcript = self._state.transcript
        max_steps = self._state.request.settings.max_steps
        step = transcript.open_step
        if isinstance(transcript.last_meaning, Answer):
            return self._validate_answer(transcript.last_meaning)
        if step and step.tool == DECLINE:
            return Termination("declined", get_decline_reason(step.argument))
        if step and len(transcript.steps) > max_steps:
            return Termination("step_limit", f"The program needs more than {max_steps} steps (max_steps).")
        if step and step.tool not in self._state.plan.notation.catalog.model_steps:
            return await self._execute_steps()
        return await self._generate_steps()

    async def _generate_steps(self) -> Termination | None:
        state = self._state
        if state.usage.completion_tokens >= state.request.settings.max_tokens:
            return TOKEN_LIMIT
        reply = await generate_reply(self._model, self._request_builder, state)
        self._rejected_termination = None
        if reply.stop_segment:
            return self._validate_segment(reply.stop_segment)
        if reply.stepless_segment:
            return self._validate_stepless_reply(reply, reply.stepless_segment)
        return reply.termination or self._apply_validation(self._validate_event(StepCompleted()))

    async def _execute_steps(self) -> Termination | None:
        await execute_pending_steps(self._executor, self._state)
        if self._state.transcript.pending_step_numbers:
            return None
        event = StepCompleted(self._executor.is_duplicate_call)
        return resolve_final_result(self._state) or self._apply_validation(self._validate_event(event))

    def _validate_segment(self, segment: Segment) -> Termination | None:
        """Record the call or answer that ends a reply, unless a validator discards it."""
        call = segment.meaning
        if isinstance(call, Call) and call.tool == DECLINE:
            return self._validate_decline(segment, call)
        previous = self._state.transcript.last_meaning
        is_parallel = isinstance(previous, Call) and previous.followed
        if isinstance(call, Call) and not is_parallel:
            validation = self._validate_event(StepProposed(call))
            if any(not correction.resamples for correction in validation.corrections):
                self._state.record_segment(replace(segment, meaning=None))  # The correction refers to this text.
            if validation.corrections or validation.termination:
                return self._apply_validation(validation)
        self._state.record_segment(segment)
        return None

    def _validate_answer(self, answer: Answer) -> Termination | None:
        state = self._state
        try:
            resolved = state.resolve_answer(answer.text, state.transcript)
        except AnswerValidationError as error:
            validation = self._validate_event(AnswerUnparsable(str(error)))
            return self._apply_validation(validation, Termination("invalid_answer", str(error)))
        is_repeated = sum(segment.meaning == answer for segment in state.transcript.segments) > 1
        self._rejected_termination = resolved
        return self._apply_validation(self._validate_event(AnswerProposed(resolved, is_repeated)), resolved)

    def _validate_decline(self, segment: Segment, call: Call) -> Termination | None:
        validation = self._validate_event(DeclineProposed())
        if validation.corrections:
            # A program ends at a decline step, so a rejected one is recorded as plain text.
            self._rejected_termination = Termination("declined", get_decline_reason(call.argument))
            segment = replace(segment, meaning=None)
        self._state.record_segment(segment)
        return self._apply_validation(validation)

    def _validate_stepless_reply(self, reply: Reply, segment: Segment) -> Termination | None:
        previous_segments = self._state.transcript.segments[-1:]
        event = StepMissing(
            is_blank=reply.is_blank,
            can_continue=reply.has_grammar and self._state.plan.notation.resume_by != "turns",
            follows_stepless_reply=any(
                previous.author == "model" and previous.meaning is None for previous in previous_segments
            ),
        )
        validation = self._validate_event(event)
        # The model would close a lone code fence inside the answer that follows it.
        precedes_answer = any(correction.requires_answer for correction in validation.corrections)
        if not precedes_answer or any(map(str.isalnum, segment.text)):
            self._state.record_segment(segment)
        return self._apply_validation(validation, _EMPTY if reply.is_blank else _MALFORMED)

    def _validate_event(self, event: ValidationEvent) -> ValidationResult:
        return run_validators(self._validators, event, self._state)

    def _apply_validation(self, validation: ValidationResult, default: Termination | None = None) -> Termination | None:
        """Record the corrections and continue. If there are none, return the validator's termination or `default`."""
        for correction in validation.corrections:
            self._state.record_correction(correction)
        return None if validation.corrections else validation.termination or default
