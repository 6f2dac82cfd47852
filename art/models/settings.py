"""A model's settings, at the top level of art.toml or under `[models.NAME]`."""

import os
import sys
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from art.core.errors import SetupError
from art.core.model import ResumeMode
from art.models.profiles import Profile

DEFAULT_MODEL = "local:HuggingFaceTB/SmolLM3-3B"
PERFORMANCE_SETTINGS = {"slots", "engine", "engines", "threads", "stall_seconds"}
"""Settings that do not affect answers, except through floating-point rounding in the engine."""


def _count_available_cpus() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


class ModelSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    model: str = DEFAULT_MODEL
    base_url: str | None = None
    api_key_env: str | None = None
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    context: int | None = Field(default=None, ge=64)
    temperature: float | None = Field(default=None, ge=0)
    notation: Literal["art", "artist", "react", "native"] | None = None
    resume_by: ResumeMode | None = None
    thinking: bool | None = None
    effort: Literal["minimal", "low", "medium", "high", "xhigh", "max"] | None = None
    grammar: bool = True
    extra_body: dict[str, JsonValue] = Field(default_factory=dict)
    omit_parameters: tuple[str, ...] = ()
    stall_seconds: float = Field(default=120, gt=0)
    cache_responses: bool = False
    bits: Literal[4, 8] | None = None
    engine: str | None = None
    slots: int = Field(default=1, ge=1)
    engines: int | None = Field(default=None, ge=1)
    threads: int | None = Field(default=None, ge=1)

    @property
    def quantization_bits(self) -> int:
        """4-bit quantization degrades small models and erases small training updates, so only the default uses it."""
        return self.bits or (4 if self.model == DEFAULT_MODEL else 8)

    @property
    def max_engine_count(self) -> int:
        return min(self.threads or _count_available_cpus(), self.engines or 1)

    def distribute_threads(self, engine_count: int) -> list[int | None]:
        """Return each engine's thread count. None selects llama.cpp's default, which assumes all CPUs are available."""
        thread_count = self.threads or _count_available_cpus()
        if engine_count == 1 and not self.threads and thread_count == os.cpu_count():
            return [None]
        return [(thread_count + index) // engine_count for index in range(engine_count)]

    def resolve_resume_mode(self, profile: Profile) -> ResumeMode:
        """A model thinks only at the start of a turn, so thinking makes `turns` the default."""
        if self.resume_by and self.resume_by not in profile.resume_modes:
            raise SetupError(f"Setting resume_by: {self.model} supports only {' or '.join(profile.resume_modes)}.")
        return self.resume_by or ("turns" if self.resolve_thinking(profile) else profile.resume_modes[0])

    def resolve_thinking(self, profile: Profile) -> bool | None:
        """Return whether thinking is enabled, or None if the server decides."""
        thinking = True if self.effort and self.thinking is None else self.thinking
        return bool(thinking) if profile.is_embedded else thinking

    def can_use_grammar(self, profile: Profile) -> bool:
        """False if the model may think, since a grammar would treat a marker inside the thinking as a step."""
        may_think = self.resolve_resume_mode(profile) == "turns" and self.resolve_thinking(profile) is not False
        return bool(profile.grammar_field) and not may_think
