"""The settings of one run. docs/settings.md explains each."""

import os
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from art.core.transcript import DECLINE, THINK
from art.models.settings import ModelSettings
from art.runtime.voting import MAX_SAMPLES

_MODEL_STEPS = {
    THINK: "Reason in one line. It has no result.",
    "subquestion": "Ask a smaller question, and write its result yourself.",
    DECLINE: "If it needs live or private facts that you cannot get, say so.",
}


def ensure_list(value: Any) -> Any:
    """Wrap a single name or path in a list. Return any other value unchanged."""
    return [value] if isinstance(value, str | os.PathLike) else value


Names = Annotated[tuple[str, ...], BeforeValidator(ensure_list)]


class TaskSettings(BaseModel):
    """A `[tasks.NAME]` table, which applies under `--task NAME`. `art tune` writes these."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    retrieve: bool = False
    """Select demonstrations by similarity, even if the task has a file."""
    cluster: str | None = None
    """Select demonstrations only from this cluster."""
    direct: bool | None = None
    demonstrations: int | None = Field(default=None, ge=0)
    samples: int | None = Field(default=None, ge=1, le=MAX_SAMPLES)
    fallback: bool | None = None

    @property
    def uses_task_file(self) -> bool:
        return not (self.retrieve or self.cluster or self.direct)


class RunSettings(ModelSettings):
    tasks: dict[str, TaskSettings] = Field(default_factory=dict)
    allow_tasks: Names | None = None
    exclude_tasks: Names = ()
    demonstrations: int = Field(12, ge=0)
    related_tasks: int = Field(2, ge=0)
    related_demonstrations: int = Field(1, ge=0)
    max_tools: int | None = Field(None, ge=0)
    reuse: bool = True
    disabled_validators: Names = ()
    steps: dict[str, str] = Field(default_factory=dict)

    instructions: str = ""
    max_steps: int = Field(16, ge=1)
    max_tokens: int = Field(8192, ge=1)
    max_seconds: float = Field(300, gt=0)
    samples: int = Field(1, ge=1, le=MAX_SAMPLES)
    fallback: bool = False
    direct: bool = False
    allow_effects: bool = False

    @property
    def model_steps(self) -> dict[str, str]:
        """The steps that the model answers itself, with their descriptions for the prompt."""
        return _MODEL_STEPS | self.steps

    def apply_task_settings(self, name: str | None) -> Self:
        """Return the settings with the overrides of the table `[tasks.<name>]`."""
        if not (table := self.tasks.get(name or "")):
            return self
        return self.model_copy(update=table.model_dump(exclude={"retrieve", "cluster"}, exclude_none=True))
