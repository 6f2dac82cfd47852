"""The base class of self-hosted and hosted models."""

import logging
import math
import re
from abc import abstractmethod
from collections.abc import AsyncGenerator, Collection
from contextlib import aclosing
from dataclasses import replace
from typing import NamedTuple

from art.core.errors import AccessError, ContextError
from art.core.model import Model, Request, StreamChunk, estimate_tokens
from art.models.concurrency_limiter import ConcurrencyLimiter
from art.models.errors import BadRequestError, ContextOverflowError, TokenRateOverflowError
from art.models.profiles import Profile
from art.models.retry import call_with_retries
from art.models.settings import ModelSettings

STOP_PARAMETERS = frozenset({"stop", "stop_sequences"})
MAX_TOKENS_PARAMETERS = frozenset({"max_tokens", "max_completion_tokens", "max_output_tokens"})
FULL_MAX_TOKENS = "the full value of max_tokens"
"""A pseudo-parameter that is omitted if `max_tokens` is too large. The reply is then limited by the context size."""
_SMALL_MAX_TOKENS = "a small value of max_tokens"
"""A pseudo-parameter that is omitted if `max_tokens` is too small. It is then raised to `_MIN_ACCEPTED_MAX_TOKENS`."""
_MIN_ACCEPTED_MAX_TOKENS = 1025
"""OpenAI requires at least 16. With thinking, Anthropic requires more than its minimum budget of 1,024."""

_MAX_TOKENS_ERROR_PATTERN = re.compile(
    r"max_(completion_|new_|output_)?tokens|(in|for) the (completion|output)|output tokens"
)
_UNSUPPORTED_PARAMETER_PATTERN = re.compile(
    r"unsupported|unknown|unrecognized|unexpected|deprecated|not (supported|permitted|allowed)", re.IGNORECASE
)
_PREFILL_ERROR_PATTERN = re.compile(
    r"prefill|(end|last)\b.{0,40}\b(user|assistant|model) (message|turn|role)", re.IGNORECASE
)


class PreparedRequest(NamedTuple):
    chunks: AsyncGenerator[StreamChunk]
    """The response stream. Iterating over it sends the request."""
    optional_parameters: Collection[str]
    """The server's names of the parameters that can be removed from the request."""


class RemoteModel(Model):
    def __init__(self, name: str, server_url: str, profile: Profile, settings: ModelSettings) -> None:
        self.name = name
        self.server_url = server_url
        """The URL without secrets, or "" if a provider's SDK determines it."""
        self.context = settings.context or profile.context
        self.thinks = settings.resolve_thinking(profile)
        self.resume_by = settings.resolve_resume_mode(profile)
        self.grammars = settings.can_use_grammar(profile)
        self.omitted_parameters = frozenset(settings.omit_parameters)
        """The `omit_parameters` setting, and the parameters that the server has rejected."""
        self._min_rejected_size = math.inf
        """The smallest sum of prompt tokens and `max_tokens` that the server has rejected as too large."""
        self._profile = profile
        self._settings = settings
        self._limiter = ConcurrencyLimiter()
        self._grammar_parameter = profile.grammar_field.partition(".")[0]
        self._initialization_lock = ConcurrencyLimiter(1)
        self._is_initialized = False

    async def prepare(self) -> None:
        if self._is_initialized:
            return
        async with self._initialization_lock.acquire():
            if not self._is_initialized:
                await call_with_retries(self._initialize_client)
                self._is_initialized = True

    @abstractmethod
    async def _initialize_client(self) -> None:
        """Load the client, and fetch the server's capabilities that affect the prompt."""

    @abstractmethod
    async def _prepare_request(self, request: Request, omitted_parameters: frozenset[str]) -> PreparedRequest: ...

    @abstractmethod
    async def fetch_context_size(self) -> int | None:
        """Return the server's context size in tokens, or None if it is unknown."""

    async def stream(self, request: Request) -> AsyncGenerator[StreamChunk]:
        """If the server rejects an optional parameter, resend without it. On success, later requests omit it too."""
        omitted_parameters = self.omitted_parameters
        if self._min_rejected_size < math.inf and _estimate_request_size(request) >= self._min_rejected_size:
            omitted_parameters |= {FULL_MAX_TOKENS}
        has_started = False
        pending_surrogate = ""
        async with self._limiter.acquire():
            while True:
                adapted_request = self._adapt_request(request, omitted_parameters)
                prepared = await self._prepare_request(adapted_request, omitted_parameters)
                try:
                    async with aclosing(prepared.chunks) as chunks:
                        async for chunk in chunks:
                            if not has_started:
                                has_started = True
                                self._record_omitted_parameters(request, omitted_parameters)
                            if isinstance(chunk, str) and (pending_surrogate or not chunk.isascii()):
                                chunk, pending_surrogate = _join_surrogate_pairs(pending_surrogate + chunk)
                            yield chunk
                    return
                except BadRequestError as error:
                    parameter = self._find_rejected_parameter(error, adapted_request, prepared.optional_parameters)
                    if has_started or not parameter or parameter in omitted_parameters:
                        raise _translate_rejection(error, request) from None
                    omitted_parameters |= {parameter}

    def _adapt_request(self, request: Request, omitted_parameters: frozenset[str]) -> Request:
        """Raise a `max_tokens` that is too small, remove unsafe stop strings, and set the default temperature."""
        if _SMALL_MAX_TOKENS in omitted_parameters:
            request = replace(request, max_tokens=_MIN_ACCEPTED_MAX_TOKENS)
        # With a grammar, the stop strings rely on it to keep them out of a tool's argument.
        lacks_grammar = request.grammar and self._grammar_parameter in omitted_parameters
        # Servers match stop strings inside thinking too. The caller closes the stream at a call in any case.
        may_think = self.thinks is not False if request.opens_turn else self.thinks and not request.grammar
        if request.stop and (lacks_grammar or may_think or STOP_PARAMETERS & omitted_parameters):
            request = replace(request, stop=())
        is_ollama_prefill = self._profile.protocol == "ollama" and self.resume_by == "prefill"
        defaults_to_greedy = self._profile.is_embedded or is_ollama_prefill or isinstance(request.prompt, str)
        if request.temperature is None and defaults_to_greedy:
            request = replace(request, temperature=0)  # A server's default temperature is intended for chat.
        return request

    def _find_rejected_parameter(
        self, error: BadRequestError, request: Request, optional_parameters: Collection[str]
    ) -> str | None:
        """Return the pseudo-parameter or the member of `optional_parameters` that `error` rejects."""
        has_max_tokens = not MAX_TOKENS_PARAMETERS.isdisjoint(optional_parameters)
        # A server may name any of the synonyms in MAX_TOKENS_PARAMETERS, whichever one was sent.
        names_max_tokens = isinstance(error, TokenRateOverflowError) or _MAX_TOKENS_ERROR_PATTERN.search(error.body)
        if isinstance(error, ContextOverflowError):
            return FULL_MAX_TOKENS if has_max_tokens and names_max_tokens else None
        candidates = [name for name in optional_parameters if re.search(rf"\b{name}\b", error.body)]
        if self._grammar_parameter in optional_parameters and "grammar" in error.body.lower():
            candidates.append(self._grammar_parameter)
        parameter = min(candidates, key=lambda name: f'"{name}"' not in error.body, default=None)
        rejects_max_tokens = has_max_tokens and names_max_tokens and parameter in (None, *MAX_TOKENS_PARAMETERS)
        if rejects_max_tokens and not _UNSUPPORTED_PARAMETER_PATTERN.search(error.body):  # Its value is out of range.
            return _SMALL_MAX_TOKENS if request.max_tokens < _MIN_ACCEPTED_MAX_TOKENS else FULL_MAX_TOKENS
        return parameter

    def _record_omitted_parameters(self, request: Request, omitted_parameters: frozenset[str]) -> None:
        """Record what made `request` succeed. A rejected `max_tokens` affects only requests at least as large."""
        if FULL_MAX_TOKENS in omitted_parameters and _SMALL_MAX_TOKENS not in omitted_parameters:
            self._min_rejected_size = min(self._min_rejected_size, _estimate_request_size(request))
        new_names = omitted_parameters - self.omitted_parameters - {FULL_MAX_TOKENS, _SMALL_MAX_TOKENS}
        for name in sorted(new_names):
            logging.getLogger("art").info("%s rejects '%s', so later requests omit it.", self.name, name)
        self.omitted_parameters |= new_names


def _estimate_request_size(request: Request) -> int:
    return estimate_tokens(request.text) + request.max_tokens


def _translate_rejection(error: BadRequestError, request: Request) -> Exception:
    """Return the error to raise when omitting a parameter cannot fix `error`."""
    if isinstance(error, TokenRateOverflowError):
        return ContextError(f"One request exceeds the account's rate limit: {error}")
    if isinstance(error, ContextOverflowError):
        return ContextError(f"The question is too long for the model's context: {error}")
    uses_prefill = not request.opens_turn and not isinstance(request.prompt, str)
    if uses_prefill and _PREFILL_ERROR_PATTERN.search(error.body):
        return AccessError(f'{error} Set resume_by = "turns".')
    return error


def _join_surrogate_pairs(text: str) -> tuple[str, str]:
    """Return `text` with surrogate pairs joined, and separately a trailing high surrogate, if there is one."""
    high_surrogate = text[-1] if text and "\ud800" <= text[-1] <= "\udbff" else ""
    joined_text = text.removesuffix(high_surrogate).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return joined_text, high_surrogate
