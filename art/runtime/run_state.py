"""The state of one run. Retry counts and output constraints are derived from its transcript."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field

from art.core.correction import Correction
from art.core.events import StepFinished, StepStarted
from art.core.model import Usage
from art.core.transcript import Call, Outcome, Segment, Transcript
from art.library.task import Demonstration
from art.notations.base import OutputConstraints
from art.retrieval.selection import SelectedDemonstration
from art.runtime.answer_resolution import ResolvedAnswer, resolve_answer
from art.runtime.planner import Plan
from art.runtime.request import SolveRequest
from art.tools.executor import ApprovalNeeded, Ledger

MAX_RETRIED_FAILURES = 2
"""After more failed steps than this, the model is no longer required to retry."""


def generate_run_id() -> str:
    return os.urandom(6).hex()


@dataclass
class RunState:
    request: SolveRequest
    plan: Plan
    transcript: Transcript
    run_id: str = field(default_factory=generate_run_id)
    ledger: Ledger = field(default_factory=Ledger)
    usage: Usage = field(default_factory=Usage)
    warnings: list[str] = field(default_factory=list)
    pending_approval: ApprovalNeeded | None = None
    demonstrations: list[SelectedDemonstration] = field(init=False)
    """The demonstrations of the plan that fit the context window."""
    history: Sequence[Demonstration] = field(init=False)
    """The most recent earlier turns that fit the context window."""

    def __post_init__(self) -> None:
        self.demonstrations = list(self.plan.demonstrations)
        self.history = self.request.history
        self.transcript.literal = not self.plan.notation.supports_references

    def record_segment(self, segment: Segment) -> None:
        """Append `segment` to the transcript, and emit the event for the step that it starts or finishes."""
        transcript = self.transcript
        finished_number = transcript.pending_step_numbers[0] if isinstance(segment.meaning, Outcome) else None
        transcript.append(segment)
        if isinstance(segment.meaning, Call):
            self.request.listener(StepStarted(len(transcript.steps), transcript.steps[-1], self.run_id))
        elif finished_number:
            self.request.listener(StepFinished(finished_number, transcript.steps[finished_number - 1]))

    def record_correction(self, correction: Correction) -> None:
        """Append `correction` to the transcript, and its message as a segment that the model sees."""
        self.transcript.corrections.append(correction)
        if correction.message:
            self.transcript.append(Segment("user", correction.message))

    def resolve_answer(self, answer_text: str, transcript: Transcript) -> ResolvedAnswer:
        """Resolve `answer_text` against `transcript`, with the answer spec, tools and history of this run."""
        return resolve_answer(
            answer_text,
            transcript,
            self.request.answer_spec,
            self.plan.tools,
            user_tool_names=self.plan.user_tools,
            history_text="\n".join(turn.text for turn in self.request.history),
        )

    def get_corrections(self, validator_name: str) -> list[Correction]:
        return [correction for correction in self.transcript.corrections if correction.validator == validator_name]

    @property
    def offered_tool_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.plan.notation.catalog.offered if name in self.plan.tools)

    @property
    def failed_tool_names(self) -> list[str]:
        """The tool name of each failed step, in order."""
        return [step.tool for step in self.transcript.steps if step.error is not None]

    @property
    def retryable_step_number(self) -> int | None:
        """The number of the last executed step, if it failed and the model must retry before the run may end."""
        executed_steps = [(number, step) for number, step in enumerate(self.transcript.steps, 1) if step.outcome]
        if not executed_steps or len(self.failed_tool_names) > MAX_RETRIED_FAILURES:
            return None
        number, step = executed_steps[-1]
        return number if step.error is not None and self.ledger.can_retry_step(number) else None

    @property
    def required_steps(self) -> tuple[str, ...] | None:
        """The steps that the latest correction since the last step requires."""
        for correction in reversed(self.transcript.corrections):
            if correction.required_steps and correction.step_number == len(self.transcript.steps):
                return correction.required_steps
        return None

    @property
    def resample_count(self) -> int:
        """The number of corrections since the last step that request resampling."""
        step_count = len(self.transcript.steps)
        return sum(
            correction.resamples and correction.step_number == step_count for correction in self.transcript.corrections
        )

    @property
    def requires_answer(self) -> bool:
        for correction in reversed(self.transcript.corrections):
            if correction.requires_answer is not None:
                return correction.requires_answer
        return False

    @property
    def output_constraints(self) -> OutputConstraints:
        """The output that a grammar allows in the next reply."""
        if required_steps := self.required_steps:
            return OutputConstraints(required_steps, None, allows_reasoning=False)
        answer_rule = self.request.answer_spec.build_grammar_rule(strict=self.requires_answer)
        if self.requires_answer and not (self.offered_tool_names and self.retryable_step_number):
            return OutputConstraints((), answer_rule, allows_reasoning=False)
        if self.plan.first_steps and not self.transcript.steps:
            return OutputConstraints(self.plan.first_steps, None)
        return OutputConstraints(self.plan.notation.catalog.offered, answer_rule)
