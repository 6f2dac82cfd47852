"""The types and functions that protocol adapters share. An adapter builds requests and decodes responses."""

import os
import re
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from pydantic import BaseModel, ConfigDict

from art.core.model import Finish, Request, StreamChunk
from art.models.profiles import Profile
from art.models.self_hosted.endpoint import Endpoint

# Many servers tokenize these strings as control tokens anywhere in a prompt. A zero-width space prevents that.
_CONTROL_TOKEN_PATTERN = re.compile(
    r"<(?=[|｜][^\s<>]{1,40}>|/?s>|(?:start|end)_of_turn>)|\[(?=/?(?:INST|SYSTEM_PROMPT|TOOL_[A-Z]+)\])"
)
_ZERO_WIDTH_SPACE = "\u200b"
_ESCAPE_PATTERN = re.compile(rf"(?<=[<\[]){_ZERO_WIDTH_SPACE}")


class ResponseSchema(BaseModel):
    """A JSON object in a response. Undeclared fields are ignored."""

    model_config = ConfigDict(defer_build=True)


class StreamDecoder(Protocol):
    """Decodes the events of one response."""

    def decode_event(self, event: Any) -> Iterator[StreamChunk]:
        """Raises ValidationError if `event` has an unexpected schema."""

    def build_finish(self) -> Finish:
        """Raises ModelError unless the server reported a successful finish reason."""


@dataclass(frozen=True)
class ProtocolRequest:
    path: str
    body: Mapping[str, Any]
    decoder: StreamDecoder


@dataclass(frozen=True)
class Deployment:
    """A model on a server, and the settings that adapters need."""

    endpoint: Endpoint
    model_id: str
    profile: Profile
    context: int | None
    thinks: bool | None = None
    effort: str | None = None
    token_cache: dict[object, list[int]] = field(default_factory=dict)
    """The server's tokenization results. Most of a prompt is the same in consecutive requests."""


class ProtocolAdapter(Protocol):
    """The interface of the modules `openai`, `ollama` and `llamacpp`."""

    async def build_request(
        self, deployment: Deployment, request: Request, omitted_parameters: Container[str]
    ) -> ProtocolRequest:
        """The caller removes top-level `omitted_parameters` from the body. The adapter removes nested ones."""

    async def fetch_context_size(self, deployment: Deployment) -> int | None:
        """Return the context size in tokens that the server reports."""


def drop_empty_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value not in (None, [], ())}


def generate_call_id() -> str:
    """Return an id for a function call that has none. Some chat templates require nine alphanumeric characters."""
    return os.urandom(5).hex()[:9]


def escape_control_tokens(text: str) -> str:
    return _CONTROL_TOKEN_PATTERN.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def unescape_control_tokens(text: str, previous_text: str = "") -> str:
    """Undo `escape_control_tokens` in model output. `previous_text` is the preceding chunk of the stream.

    Other zero-width spaces are preserved, since Thai and Khmer use them as word separators.
    """
    if _ZERO_WIDTH_SPACE not in text:
        return text
    previous_character = previous_text[-1:]
    return _ESCAPE_PATTERN.sub("", previous_character + text)[len(previous_character) :]
