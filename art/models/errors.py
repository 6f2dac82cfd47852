"""Classifies a server's error responses and finish reasons by how the caller can recover."""

import json
import math
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

from art.core.errors import AccessError, DeclinedError, ModelError, RateLimitError, TransientError
from art.core.retry_after import parse_retry_after
from art.core.serialization import truncate_text

_CONTEXT_OVERFLOW_PATTERN = re.compile(
    r"context[ _](length|size|window|limit)|exceed_context|(prompt|input) is too long|maximum model length"
    r"|input token count|input length.{0,40} (exceeds|is longer than)",
    re.IGNORECASE,
)
_INVALID_KEY_PATTERN = re.compile(r"API_KEY_INVALID|API key not valid|pass a valid API key")
_QUOTA_EXHAUSTED_PATTERN = re.compile(r"insufficient_quota|spend_limit|billing_hard_limit|credit balance is too low")
_DAILY_LIMIT_PATTERN = re.compile(r"per[ _-]?day", re.IGNORECASE)
_CONTENT_FILTER_PATTERN = re.compile(r'"(content_filter|content_policy_violation|invalid_prompt|flagged_input)"')
_GUARDRAIL_PATTERN = re.compile(r"^Request blocked|guardrail", re.IGNORECASE)
_SHARED_CACHE_FULL_MESSAGE = "Context size has been exceeded"
"""llama-server sends this to every active request when the KV cache that its slots share is full."""
_REPETITION_MESSAGE = "token repeat limit reached"
"""Ollama sends this when the model repeats one token, which it would do again for the same request."""
_TOKEN_RATE_PATTERN = re.compile(r"Request too large.*tokens per min", re.DOTALL)
_MIN_SECRET_LENGTH = 12
_SECONDS_PER_UNIT = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}

_STOP_REASONS = frozenset(
    {"stop", "eos", "eos_token", "word", "end_turn", "stop_sequence", "tool_calls", "tool_use", "function_call"}
)
_LENGTH_REASONS = frozenset({"length", "limit", "max_tokens", "model_length", "model_context_window_exceeded"})
_DECLINE_REASONS = frozenset({"content_filter", "refusal"})


class BadRequestError(ModelError):
    """The server rejected this request. `body` is the response body, which may name the invalid parameter."""

    def __init__(self, message: str, body: str = "") -> None:
        super().__init__(message)
        self.body = body


class ContextOverflowError(BadRequestError):
    """The prompt, or the prompt plus `max_tokens`, exceeds the context window."""


class TokenRateOverflowError(ContextOverflowError):
    """The prompt, or the prompt plus `max_tokens`, exceeds the account's limit of tokens per minute."""


class UnavailableError(TransientError):
    """The server is overloaded or is loading the model, which can take minutes."""


class GenerationError(TransientError):
    """The server aborted the response after generating part of it. The cause may be the request itself."""


@dataclass(frozen=True)
class ErrorClassifier:
    """Creates the errors for one server. `api_key` and the values of `request_headers` are redacted in messages."""

    server: str
    api_key: str = field(repr=False)
    request_headers: Mapping[str, str] = field(repr=False)

    def redact_secrets(self, text: str) -> str:
        """Return `text` on one line, with the API key and each long word of a header value replaced by `[key]`."""
        header_words = [word for value in self.request_headers.values() for word in value.split()]
        for secret in (self.api_key, *(word for word in header_words if len(word) >= _MIN_SECRET_LENGTH)):
            if secret:
                text = text.replace(secret, "[key]")
        return truncate_text(" ".join(text.split()), 300)

    def classify_response(
        self, status: int, body: str, headers: Mapping[str, str] | None = None, *, is_in_stream: bool = False
    ) -> ModelError:
        """Return the error for a response, or with `is_in_stream` for an error event that followed status 200.

        Patterns match the unredacted `body`, since an API key may be a common word.
        """
        headers = headers or {}
        detail = _extract_error_message(body)
        message = f"{self.server} returned status {status}: {self.redact_secrets(detail).rstrip('.')}."
        is_filtered = status in (400, 403) and _CONTENT_FILTER_PATTERN.search(body)
        if is_filtered or (status == 403 and _GUARDRAIL_PATTERN.search(detail)):  # Specific to this question.
            return DeclinedError(message)
        if status == 401 or _INVALID_KEY_PATTERN.search(body):
            return self._create_authentication_error(status)
        if status == 403:
            return AccessError(message if self.api_key else f"{message} No API key was sent: set 'api_key_env'.")
        if status in (404, 405) or 300 <= status < 400:
            return AccessError(f"{message} Check the model name and base_url, which on most servers ends in /v1.")
        if _is_token_rate_overflow(status, body):
            return TokenRateOverflowError(message, body)
        if status == 402 or _is_quota_exhausted(status, body):
            return AccessError(message)
        if status == 500 and _SHARED_CACHE_FULL_MESSAGE in detail:
            return TransientError(message)
        if status == 413 or (status != 429 and _CONTEXT_OVERFLOW_PATTERN.search(body)):
            return ContextOverflowError(message, body)
        if _REPETITION_MESSAGE in detail:
            return ModelError(message)
        if not _is_retryable(status, headers):
            return BadRequestError(message, body)
        retry_after = _get_retry_delay(headers, body)
        if status == 429:
            return RateLimitError(message, retry_after)
        if status in (503, 529):
            return UnavailableError(message, retry_after)
        return GenerationError(message, retry_after) if is_in_stream else TransientError(message, retry_after)

    def classify_stream_error(self, event: Mapping[str, object]) -> ModelError:
        """Return the error for an `event` with an `error` field, which arrived after status 200."""
        return self.classify_response(_infer_status(event["error"]), json.dumps(event), is_in_stream=True)

    def create_connection_error(self, error: BaseException, has_connected: bool) -> ModelError:
        """A connection failure is transient only if the client `has_connected` to this server before."""
        message = (
            f"Cannot reach {self.server} ({describe_root_cause(error)}): "
            "check that the server is running and that base_url is correct."
        )
        return TransientError(message) if has_connected else AccessError(message)

    def create_timeout_error(self, timeout: float | None) -> ModelError:
        return TransientError(f"{self.server} sent no data for {timeout or 0:g} s (stall_seconds).")

    def create_schema_error(self, location: str) -> ModelError:
        return TransientError(
            f"{self.server} sent a response with an unexpected schema ({location}): "
            "check base_url and the provider in the model name."
        )

    def _create_authentication_error(self, status: int) -> ModelError:
        """The server's message is omitted, since it may quote part of the key."""
        if self.api_key:
            return AccessError(
                f"{self.server} rejected the API key ({status}): check it, or set 'api_key_env' to another variable."
            )
        return AccessError(f"{self.server} requires an API key: set 'api_key_env' to the name of its variable.")


def parse_finish_reason(reason: str | None, explanation: str = "") -> Literal["stop", "length"]:
    """Normalize a server's finish `reason`. Raises ModelError if it is missing, unknown or a refusal."""
    if not reason:
        raise TransientError("The response stream ended without a finish reason.")
    normalized_reason = reason.lower()
    if normalized_reason.partition(":")[0] in _DECLINE_REASONS:
        raise DeclinedError(truncate_text(explanation, 300) or f"The provider declined to answer ({reason}).")
    if normalized_reason in _LENGTH_REASONS:
        return "length"
    if normalized_reason in _STOP_REASONS:
        return "stop"
    raise GenerationError(f"The server aborted the generation ({truncate_text(reason, 40)}).")


def describe_root_cause(error: BaseException) -> str:
    """Describe the innermost cause of `error` without the address, which an OSError's own message includes."""
    for cause in (*getattr(error, "exceptions", ()), error.__cause__, *error.args):
        if isinstance(cause, BaseException):
            return describe_root_cause(cause)
    if type(error).__module__ == "builtins" and isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno)
    return truncate_text(str(error), 200).rstrip(".") or type(error).__name__


def _is_token_rate_overflow(status: int, body: str) -> bool:
    if status in (413, 429) and _TOKEN_RATE_PATTERN.search(body):
        return True
    return status == 413 and "rate_limit" in body


def _is_quota_exhausted(status: int, body: str) -> bool:
    if _QUOTA_EXHAUSTED_PATTERN.search(body):
        return True
    if status != 429:  # Other errors may quote a question that contains the phrases below.
        return False
    # For a per-minute limit Gemini sends OpenAI's message for an exhausted quota, but adds retryDelay.
    exceeds_quota = "exceeded your current quota" in body and "retryDelay" not in body
    return exceeds_quota or bool(_DAILY_LIMIT_PATTERN.search(body))


def _is_retryable(status: int, headers: Mapping[str, str]) -> bool:
    if (should_retry := headers.get("x-should-retry")) in ("true", "false"):
        return should_retry == "true"
    return status in (408, 409, 429) or status >= 500


def _infer_status(error: object) -> int:
    """Return the HTTP status that is equivalent to an `error` object inside a stream."""
    fields = error if isinstance(error, dict) else {}
    if isinstance(code := fields.get("code"), int):
        return code
    error_names = f"{code} {fields.get('type')}"
    if "rate_limit" in error_names:
        return 429
    return 503 if "overloaded" in error_names or "unavailable" in error_names else 500


def _extract_error_message(body: str) -> str:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        data = json.loads(body)
        data = data[0] if isinstance(data, list) else data
        error = data.get("error", data)
        return str(error["message"] if isinstance(error, dict) else error)
    return body


def _get_retry_delay(headers: Mapping[str, str], body: str) -> float | None:
    return next((max(0.0, delay) for delay in _parse_retry_delays(headers, body) if math.isfinite(delay)), None)


def _parse_retry_delays(headers: Mapping[str, str], body: str) -> Iterator[float]:
    """Yield each delay in seconds that the response specifies, the most precise first."""
    with suppress(KeyError, ValueError):
        yield float(headers["retry-after-ms"]) / 1000
    if (delay := parse_retry_after(headers.get("retry-after", ""))) is not None:
        yield delay
    exhausted_limits = [name for name in ("requests", "tokens") if headers.get(f"x-ratelimit-remaining-{name}") == "0"]
    durations = [headers.get(f"x-ratelimit-reset-{name}", "") for name in exhausted_limits]
    for duration in (*durations, *re.findall(r'"retryDelay":\s*"([^"]*)"', body)):
        if components := re.findall(r"(\d+(?:\.\d+)?)(ms|h|m|s)", duration):
            yield sum(float(number) * _SECONDS_PER_UNIT[unit] for number, unit in components)
