"""The `Model` and `Embedder` protocols, and their request and response types."""

import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

ResumeMode = Literal["completion", "prefill", "turns"]
"""How generation resumes after a tool result: as one document, as one unfinished reply, or as a conversation."""


@dataclass(frozen=True)
class Function:
    """A tool definition for a provider's function calling."""

    name: str
    description: str
    parameters: Mapping[str, Any]


@dataclass(frozen=True)
class FunctionCall:
    id: str
    name: str
    arguments: str
    """The unparsed JSON that the model generated."""
    opaque: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    calls: tuple[FunctionCall, ...] = ()
    """For role "assistant", its calls. For role "tool", the call that produced `text`."""
    opaque: Mapping[str, Any] = field(default_factory=dict)
    """Provider data that later requests must include unchanged, such as signed thinking."""
    ends_prefix: bool = False
    """Whether this message ends a prefix that many requests share, which the provider can cache."""


@dataclass(frozen=True)
class Request:
    """A document to complete, or a conversation. A final assistant message is a prefill, which the model continues."""

    prompt: str | tuple[Message, ...]
    max_tokens: int = 1024
    stop: tuple[str, ...] = ()
    grammar: str | None = None
    temperature: float | None = None
    seed: int | None = None
    functions: tuple[Function, ...] = ()
    recurring: int = 0
    """The length in characters of the document prefix that many requests share, which the server can cache."""

    @property
    def text(self) -> str:
        """The full prompt, without a chat template."""
        if isinstance(self.prompt, str):
            return self.prompt
        parts = [json.dumps(vars(function), ensure_ascii=False) for function in self.functions]
        for message in self.prompt:
            parts.append(message.text)
            parts += [f"{call.name}({call.arguments})" for call in message.calls if message.role == "assistant"]
        return "\n".join(parts)

    @property
    def opens_turn(self) -> bool:
        """Whether the reply starts a new assistant turn, in which a reasoning model generates its thinking."""
        return not isinstance(self.prompt, str) and self.prompt[-1].role != "assistant"


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that the server found in its prompt cache."""
    requests: int = 0
    estimated: bool = False
    """Whether some counts are estimates, because the stream ended before the server reported usage."""
    replayed: int = 0
    """The part of `requests` that the response cache answered. Their tokens are counted, but cost nothing."""

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.prompt_tokens + other.prompt_tokens,
            self.completion_tokens + other.completion_tokens,
            self.cached_tokens + other.cached_tokens,
            self.requests + other.requests,
            self.estimated or other.estimated,
            self.replayed + other.replayed,
        )


@dataclass(frozen=True)
class Thinking:
    """Reasoning that the server returns separately from the reply's text."""

    text: str


@dataclass(frozen=True)
class Finish:
    """The last chunk of a reply."""

    reason: Literal["stop", "length"]
    usage: Usage | None = None
    calls: tuple[FunctionCall, ...] = ()
    opaque: Mapping[str, Any] = field(default_factory=dict)


StreamChunk = str | Thinking | Usage | Finish
"""A `Usage` chunk reports the usage so far, in case the stream is closed before its `Finish`."""


TEXT_NOTATIONS = ("art", "artist", "react")


class Model(Protocol):
    """A language model. A subclass needs only `name` and `stream`:

    class CustomModel(art.Model):
        name = "custom"

        async def stream(self, request):
            yield await my_client.reply([(message.role, message.text) for message in request.prompt])
            yield art.Finish("stop")
    """

    name: str
    context: int | None = None
    """The size of the context window in tokens, if known."""
    resume_by: ResumeMode = "turns"
    grammars: bool = False
    thinks: bool | None = None
    """Whether it generates thinking before its reply, if known."""
    notations: Sequence[str] = (*TEXT_NOTATIONS, "native")
    """The supported notations, in order of preference."""

    def stream(self, request: Request) -> AsyncGenerator[StreamChunk]:
        """Yield the reply in chunks, ending with a `Finish`. Closing the generator stops the generation."""

    async def count(self, text: str) -> int:
        """Return the number of tokens in `text`."""
        return estimate_tokens(text)

    async def prepare(self) -> None:
        """Do any slow loading, which may change the attributes. Called before each run, outside its timeout."""
        return

    def close(self) -> None:
        return


def estimate_tokens(text: str) -> int:
    """Estimate the token count of `text`, overestimating for prose. Many tokenizers use one token for each digit."""
    digit_count = sum(map(text.count, "0123456789"))
    return digit_count + (len(text.encode()) - digit_count + 2) // 3


class Embedder(Protocol):
    @property
    def identity(self) -> str:
        """A cache key that changes whenever the vectors would change."""

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Return one unit-length row for each of `texts`."""
