"""The events that a run emits to its listener."""

from collections.abc import Callable
from dataclasses import dataclass, field

from art.core.result import Result
from art.core.tool import ToolCall
from art.core.transcript import Step


@dataclass(frozen=True)
class Writing:
    """The incomplete line that the model is generating. Each event replaces the previous one."""

    line: str


@dataclass(frozen=True)
class Reasoning:
    """A complete line of reasoning text or thinking output that precedes a step."""

    line: str


@dataclass(frozen=True)
class Retrying:
    """A model request has failed with a transient error and may be retried."""

    problem: str


@dataclass(frozen=True)
class StepStarted:
    number: int
    step: Step
    run: str = field(default="", compare=False)
    """The run id, which identifies the run in the log even if it is cancelled."""


@dataclass(frozen=True)
class EffectStarting:
    """A tool with side effects runs as soon as the listener returns."""

    call: ToolCall


@dataclass(frozen=True)
class StepFinished:
    number: int
    step: Step


@dataclass(frozen=True)
class Finished:
    result: Result


Event = Writing | Reasoning | Retrying | StepStarted | EffectStarting | StepFinished | Finished
Listener = Callable[[Event], None]


def ignore_event(event: Event) -> None:
    """The default listener, which discards `event`."""
