"""The Notation interface: it renders a prompt and a transcript as a request, and parses the response into segments."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

from art.core.model import Finish, Message, Request, ResumeMode
from art.core.tool import Tool
from art.core.transcript import Segment, Transcript


@dataclass(frozen=True)
class Prompt:
    preamble: str
    """The instructions and tools. It is identical for many questions, so servers can cache it."""
    question_text: str
    examples: Sequence[Transcript] = ()
    """The demonstrations, if the notation renders them as chat turns and not in `preamble`."""
    history: Sequence[Message] = ()
    """The earlier turns, if the notation renders them as chat turns and not in `question_text`."""
    is_stable: bool = False
    """Whether every question of this task gets the same demonstrations, which makes them a cacheable prefix."""
    stable_example_count: int = 0
    """The number of leading `examples` that every question gets, even if `is_stable` is False."""


@dataclass(frozen=True)
class StepCatalog:
    """The tools and model steps that a program can call."""

    tools: Mapping[str, Tool]
    model_steps: Mapping[str, str]
    offered: Sequence[str]
    """The names of the tools and model steps that the prompt lists."""


@dataclass(frozen=True)
class OutputConstraints:
    """What the grammar allows in the next response."""

    steps: Sequence[str]
    answer_rule: str | None
    """The GBNF expression for a valid answer, or None if the response must not be an answer."""
    allows_reasoning: bool = True


class StreamParser(Protocol):
    """Parses one streamed response into segments. The caller stops at the first segment that requires an action."""

    @property
    def is_done(self) -> bool:
        """Whether the rest of the response must be ignored, for example because the model began another question."""

    @property
    def reasoning(self) -> Sequence[str]:
        """The complete lines of prose since the last step, if the notation keeps them."""

    def recognizes_prefix(self, prefix: str) -> bool:
        """Whether a response that starts with `prefix` is in the notation, and not thinking without an opening tag."""

    def feed(self, text: str) -> Iterator[Segment]:
        """Yield the segments that `text` completes."""

    def skip_thinking(self, thinking: str) -> None:
        """Record that `thinking`, including its tags, occurred at the current position."""

    def finish(self, end: Finish) -> Iterator[Segment]:
        """Yield the remaining segments. It is not called for a truncated response."""


@dataclass(frozen=True)
class Notation(ABC):
    """Callers test the capability flags below, never a notation's name or class."""

    catalog: StepCatalog
    resume_by: ResumeMode
    constrained: bool
    """Whether requests may include a grammar."""

    template_name: ClassVar[str]
    """The Jinja template of the preamble."""
    supports_references: ClassVar[bool] = False
    """Whether `#1` refers to the result of step 1."""
    supports_model_steps: ClassVar[bool] = False
    """Whether a program can have steps that the model answers itself, other than `decline`."""
    supports_fictional_tools: ClassVar[bool] = False
    """Whether a demonstration can call tools that are not in `catalog`."""
    supports_demonstrations: ClassVar[bool] = True
    prompts_for_reasoning: ClassVar[bool] = False
    """Whether a prompt without demonstrations tells the model to think step by step."""

    @property
    def uses_chat_turns(self) -> bool:
        """Whether demonstrations and earlier turns are separate messages, and not text in the prompt."""
        return False

    @property
    @abstractmethod
    def format_reminder(self) -> str:
        """The message for a model whose response contained no step."""

    @abstractmethod
    def build_request(self, prompt: Prompt, transcript: Transcript, constraints: OutputConstraints) -> Request:
        """Return the request for the response that continues `transcript`."""

    @abstractmethod
    def create_parser(self, transcript: Transcript) -> StreamParser:
        """Return a parser for the response that continues `transcript`."""

    def build_history_turns(self, transcript: Transcript) -> list[Message] | None:
        """Return an earlier turn with its steps, or None if the notation shows only its question and answer."""
        return None
