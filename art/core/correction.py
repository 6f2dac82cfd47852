"""The record of a validator's intervention in a run."""

from dataclasses import dataclass
from typing import Any, Self


@dataclass(frozen=True)
class Correction:
    """A validator's request for another attempt. It is stored in the transcript, so it survives a pause.

    Example:
        Correction("No tool has run yet. Use Python.", required_steps=("python",))
    """

    message: str = ""
    """The text that the model receives. If it is empty, only the output constraints change."""
    required_steps: tuple[str, ...] | None = None
    """The names that a grammar allows for the next step. It allows no answer before that step."""
    requires_answer: bool | None = None
    """Whether a grammar allows only an answer from now on. None keeps the previous value."""
    counts_toward_limit: bool = True
    """False if the validator enforces its own retry limit instead of the limit that all validators share."""
    resamples: bool = False
    """Whether requests until the next step use a new seed and a temperature above 0, and omit trailing failed steps."""
    subject: str | None = None
    """The value that the correction is about, for a validator that corrects each value once."""
    validator: str = ""
    """The name of the validator. The runtime sets it."""
    step_number: int = 0
    """The number of the step that was running or had run last, or 0. The runtime sets it."""

    def to_dict(self) -> dict[str, Any]:
        return {**vars(self), "required_steps": None if self.required_steps is None else list(self.required_steps)}

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        required_steps = None if data["required_steps"] is None else tuple(data["required_steps"])
        return cls(**{**data, "required_steps": required_steps})
