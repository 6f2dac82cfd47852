"""Hosted providers, through Pydantic AI's model layer."""

import hashlib
import inspect
import json
import os
from collections.abc import AsyncGenerator, Mapping
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

from art.core.concurrency import run_in_thread
from art.core.errors import AccessError, ArtError, SetupError, TransientError, format_unknown_name
from art.core.model import TEXT_NOTATIONS, Message, Request, StreamChunk, Thinking
from art.models.errors import ErrorClassifier
from art.models.loop_local import LoopLocal
from art.models.profiles import HOSTED, PROFILES, Profile
from art.models.remote import FULL_MAX_TOKENS, MAX_TOKENS_PARAMETERS, STOP_PARAMETERS, PreparedRequest, RemoteModel
from art.models.settings import ModelSettings
from art.models.urls import format_without_secrets, parse_base_url

if TYPE_CHECKING:
    from pydantic_ai import models

_PLACEHOLDER_API_KEY = "none"
"""Without an explicit key, an SDK sends the key in its environment variable to any URL."""
_PROFILE_OVERRIDES = {"openai_chat_streaming_requires_finish_reason": True}
"""Otherwise a truncated stream counts as a complete response, and an incomplete tool call would run."""
_MIN_THINKING_BUDGET = 1024
_TOKENS_RESERVED_FOR_REPLIES = 4096
_PARAMETERS_BY_SETTING = {
    "max_tokens": MAX_TOKENS_PARAMETERS,
    "stop_sequences": STOP_PARAMETERS,
    "temperature": {"temperature"},
    "seed": {"seed"},
    "cache": {"cache_control", "prompt_cache_breakpoint", "prompt_cache_options"},
    "openai_prompt_cache_key": {"prompt_cache_key"},
}
"""Pydantic AI's optional settings, and the request parameters that providers use for each."""


class HostedModel(RemoteModel):
    """`model_id` is Pydantic AI's name for the model. An empty `url` or `api_key` uses the provider's default."""

    def __init__(
        self,
        model_id: str,
        *,
        url: str,
        api_key: str,
        headers: Mapping[str, str],
        profile: Profile,
        settings: ModelSettings,
    ) -> None:
        server_url = format_without_secrets(parse_base_url(url)) if url else ""
        super().__init__(settings.model, server_url, profile, settings)
        if self.resume_by == "turns":
            self.notations = ("native", *TEXT_NOTATIONS)
        self._model_id = model_id
        self._url = url
        self._api_key = api_key
        self._headers = headers
        self._errors = ErrorClassifier(server_url or settings.model.partition(":")[0], api_key, headers)
        self._preloaded_clients: list[models.Model] = []
        self._clients = LoopLocal(self._take_or_create_client, _close_client)
        self._has_connected = False
        self._largest_max_tokens = 0

    async def _initialize_client(self) -> None:
        self._preloaded_clients = [await run_in_thread(self._create_client)]  # The imports block for about 1 s.

    async def fetch_context_size(self) -> int | None:
        return (await self._clients.get_resource()).context_window

    def close(self) -> None:
        self._clients.close()

    def _take_or_create_client(self) -> models.Model:
        return self._preloaded_clients.pop() if self._preloaded_clients else self._create_client()

    def _create_client(self) -> models.Model:
        from pydantic_ai.exceptions import UserError
        from pydantic_ai.models import infer_model

        try:
            client: Any = infer_model(self._model_id, self._create_provider)
            _check_custom_headers(client)
            client = type(client)(client.model_name, provider=client.provider, profile=_PROFILE_OVERRIDES)
        except (UserError, ImportError, ValueError) as error:
            cause = self._errors.redact_secrets(str(error)).partition(" To try Pydantic AI")[0]
            raise SetupError(f"{self.name} cannot be used: {cause}") from None
        return cast("models.Model", client)

    def _create_provider(self, name: str) -> Any:
        from pydantic_ai.providers import infer_provider, infer_provider_class

        if not (self._url or self._api_key):
            return infer_provider(name)
        provider_class = infer_provider_class(name)
        parameters = inspect.signature(provider_class).parameters
        arguments = {"api_key": self._api_key or _PLACEHOLDER_API_KEY}
        if self._url:
            arguments["azure_endpoint" if "azure_endpoint" in parameters else "base_url"] = self._url
        if arguments.keys() - parameters.keys():
            raise ValueError("it does not accept base_url. For a self-hosted server, write openai:NAME.")
        return provider_class(**arguments)

    async def _prepare_request(self, request: Request, omitted_parameters: frozenset[str]) -> PreparedRequest:
        client = await self._clients.get_resource()
        messages = (Message("user", request.prompt),) if isinstance(request.prompt, str) else request.prompt
        cache_key = hashlib.sha256(messages[0].text.encode()).hexdigest()[:32]
        candidate_settings = {
            "max_tokens": None if FULL_MAX_TOKENS in omitted_parameters else request.max_tokens,
            "stop_sequences": [stop for stop in request.stop if stop.strip()] or None,
            "temperature": request.temperature,
            "seed": request.seed,
            "cache": True,
            "openai_prompt_cache_key": cache_key if self._profile.cache_key_field == "prompt_cache_key" else None,
        }
        optional_settings = {
            name: value
            for name, value in candidate_settings.items()
            if value is not None
            and name not in client.unsupported_settings
            and omitted_parameters.isdisjoint(_PARAMETERS_BY_SETTING[name])
        }
        model_settings = optional_settings | self._build_fixed_settings(client)
        model_settings |= self._build_thinking_budget(client, request.max_tokens)
        model_settings |= self._build_extra_settings(client, cache_key, omitted_parameters)
        return PreparedRequest(
            chunks=self._stream_response(client, request, messages, model_settings),
            optional_parameters=sorted(name for key in optional_settings for name in _PARAMETERS_BY_SETTING[key]),
        )

    def _build_fixed_settings(self, client: models.Model) -> dict[str, Any]:
        # The Responses API stores conversations by default. Retries are left to ART, which tracks side effects.
        defaults = {"openai_store": False, "max_retries": 0, "timeout": self._settings.stall_seconds}
        model_settings: dict[str, Any] = {
            name: value for name, value in defaults.items() if name not in client.unsupported_settings
        }
        if self.thinks is not None:
            model_settings["thinking"] = (self._settings.effort or True) if self.thinks else False
        if self._headers:
            model_settings["extra_headers"] = dict(self._headers)
        return model_settings

    def _build_thinking_budget(self, client: models.Model, max_tokens: int) -> dict[str, Any]:
        """For a Claude model that takes a thinking budget, return one that is constant across the steps of a run.

        A changed budget invalidates the prompt cache. Pydantic AI would derive it from `max_tokens`, which decreases
        at each step, so this derives it from the largest value, which is that of a run's first request.
        """
        profile: Mapping[str, Any] = client.profile
        derives_budget = profile.get("anthropic_fits_thinking_budget_to_max_tokens")
        if not (self.thinks and derives_budget) or profile.get("anthropic_supports_adaptive_thinking"):
            return {}
        from pydantic_ai.profiles.anthropic import ANTHROPIC_THINKING_BUDGET_MAP

        self._largest_max_tokens = max(self._largest_max_tokens, max_tokens)
        effort_budget = ANTHROPIC_THINKING_BUDGET_MAP[self._settings.effort or True]
        budget = min(effort_budget, self._largest_max_tokens - _TOKENS_RESERVED_FOR_REPLIES)
        while budget >= max(max_tokens, 1):  # Anthropic requires a budget below `max_tokens`.
            budget //= 2
        budget = max(budget, _MIN_THINKING_BUDGET)
        return {"anthropic_thinking": {"type": "enabled", "budget_tokens": budget, "display": "summarized"}}

    def _build_extra_settings(
        self, client: models.Model, cache_key: str, omitted_parameters: frozenset[str]
    ) -> dict[str, Any]:
        extra_body = {**self._profile.fixed_fields, **self._settings.extra_body}
        if self._profile.cache_key_field == "session_id":
            extra_body["session_id"] = cache_key
        extra_body = {name: value for name, value in extra_body.items() if name not in omitted_parameters}
        if not extra_body:
            return {}
        if "extra_body" not in client.unsupported_settings:
            return {"extra_body": extra_body}
        # This SDK accepts no additional request fields, so `extra_body` holds Pydantic AI's settings.
        _check_setting_names(extra_body, client)
        return extra_body

    async def _stream_response(
        self, client: models.Model, request: Request, messages: tuple[Message, ...], model_settings: dict[str, Any]
    ) -> AsyncGenerator[StreamChunk]:
        from pydantic_ai import PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, ThinkingPart, ThinkingPartDelta
        from pydantic_ai.direct import model_request_stream

        from art.models.pydantic_ai_messages import build_finish, convert_functions, convert_messages, convert_usage

        try:
            async with model_request_stream(
                client,
                convert_messages(messages, add_cache_points="cache" in model_settings),
                model_settings=cast(Any, model_settings),
                model_request_parameters=convert_functions(request.functions),
                instrument=False,  # Pydantic AI's spans would duplicate ART's, and would include message content.
            ) as response:
                self._has_connected = True
                has_reported_usage = False
                async for event in response:
                    if not has_reported_usage and (usage := convert_usage(response.usage)):
                        has_reported_usage = True
                        yield usage
                    match event:
                        case PartStartEvent(part=TextPart(text)) | PartDeltaEvent(delta=TextPartDelta(text)) if text:
                            yield text
                        case (
                            PartStartEvent(part=ThinkingPart(thinking))
                            | PartDeltaEvent(delta=ThinkingPartDelta(content_delta=thinking))
                        ) if thinking:
                            yield Thinking(thinking)
                finish = build_finish(response.get())
        except ArtError:
            raise
        except Exception as error:  # An SDK can raise any exception type on an unexpected response.
            raise self._classify_error(error) from None
        yield finish

    def _classify_error(self, error: Exception) -> ArtError:
        from pydantic_ai import exceptions

        errors = self._errors
        inferred_status = _infer_status(error)
        message = errors.redact_secrets(str(error))
        sdk_status = getattr(error.__cause__, "status_code", getattr(error.__cause__, "code", 0))
        if sdk_status in range(300, 400):
            return errors.classify_response(sdk_status, "a redirect")
        match error:
            case exceptions.ModelHTTPError(status_code=status, headers=headers):
                self._has_connected = True
                # The exception type is more specific than a 400, or than the 200 that precedes an error in a stream.
                is_in_stream = status == 200
                if is_in_stream or (status == 400 and inferred_status != 500):
                    status = inferred_status
                body = error.body if isinstance(error.body, str) else json.dumps(error.body, default=str)
                return errors.classify_response(status, body, headers, is_in_stream=is_in_stream)
            case exceptions.ModelConnectionError(phase="connect" | None):
                return errors.create_connection_error(error, self._has_connected)
            case exceptions.ModelTimeoutError():
                return errors.create_timeout_error(self._settings.stall_seconds)
            case exceptions.UserError():
                return SetupError(f"{self.name} cannot be used: {message}")
            case exceptions.ModelAPIError() if inferred_status != 500:
                return errors.classify_response(inferred_status, error.message)
            case exceptions.ModelAPIError():
                return TransientError(f"{errors.server} failed: {message}")
            case AttributeError() | LookupError() | TypeError() | ValueError() | exceptions.UnexpectedModelBehavior():
                return errors.create_schema_error(type(error).__name__)
        # An error before the first response indicates a problem in the SDK's configuration, such as its credentials.
        error_type = TransientError if self._has_connected else AccessError
        return error_type(f"{errors.server} failed: {message}")


def _infer_status(error: Exception) -> int:
    """Return the HTTP status that is equivalent to the type of `error`, or 500."""
    from pydantic_ai import exceptions

    statuses = {
        exceptions.ModelQuotaExceededError: 402,
        exceptions.ModelNotFoundError: 404,
        exceptions.ModelContextWindowExceededError: 413,
        exceptions.ModelRateLimitError: 429,
        exceptions.ModelUnavailableError: 503,
        exceptions.ModelAuthenticationError: 401,
        exceptions.ModelRequestRejectedError: 400,
    }
    return next((status for error_type, status in statuses.items() if isinstance(error, error_type)), 500)


def _check_custom_headers(client: Any) -> None:
    """Raise ValueError if the SDK would send its `*_CUSTOM_HEADERS`, which may contain a key, to another provider."""
    sdk_name = type(client.provider.client).__module__.partition(".")[0]
    variable = f"{sdk_name.upper()}_CUSTOM_HEADERS"
    intended_url = os.environ.get(f"{sdk_name.upper()}_BASE_URL") or PROFILES.get(sdk_name, HOSTED).url
    if os.environ.get(variable) and intended_url and urlsplit(intended_url)[:2] != urlsplit(client.base_url)[:2]:
        raise ValueError(f"it would receive {variable}, which is for another server. Unset it, and use 'headers'.")


def _check_setting_names(model_settings: Mapping[str, Any], client: models.Model) -> None:
    """Raise SetupError for an unknown name in `model_settings`, which Pydantic AI would ignore."""
    from pydantic_ai.settings import ModelSettings as BaseSettings

    module_members = vars(inspect.getmodule(client)).values()
    subclasses = [member for member in module_members if BaseSettings in getattr(member, "__orig_bases__", ())]
    valid_names = {name for settings_class in (BaseSettings, *subclasses) for name in settings_class.__annotations__}
    for name in model_settings.keys() - valid_names:
        detail = format_unknown_name("setting", name, valid_names)
        raise SetupError(f"For this provider, extra_body takes Pydantic AI's settings. {detail}")


async def _close_client(client: models.Model) -> None:
    async with client:  # Exiting the context closes the provider's connections.
        pass
