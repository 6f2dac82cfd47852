"""A model on a self-hosted or OpenAI-compatible server."""

from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from typing import Any

from pydantic import ValidationError

from art.core.errors import ModelError
from art.core.model import TEXT_NOTATIONS, Request, StreamChunk, estimate_tokens
from art.models.profiles import Profile
from art.models.remote import FULL_MAX_TOKENS, MAX_TOKENS_PARAMETERS, PreparedRequest, RemoteModel
from art.models.self_hosted import llamacpp, ollama, openai
from art.models.self_hosted.endpoint import Endpoint
from art.models.self_hosted.protocol import Deployment, ProtocolAdapter, ProtocolRequest
from art.models.settings import ModelSettings

_ADAPTERS: Mapping[str, ProtocolAdapter] = {"openai": openai, "ollama": ollama, "llamacpp": llamacpp}
_OPTIONAL_PARAMETERS = (
    "stop",
    "stream_options",
    "temperature",
    "seed",
    "reasoning_effort",
    *sorted(MAX_TOKENS_PARAMETERS),
)
_FALLBACK_CONTEXT_SIZE = 4096
_MIN_COMPLETION_TOKENS = 256


class ServerModel(RemoteModel):
    def __init__(
        self, name: str, *, model_id: str, endpoint: Endpoint, profile: Profile, settings: ModelSettings
    ) -> None:
        super().__init__(name, "" if endpoint.socket_path else endpoint.base_url, profile, settings)
        self.deployment = Deployment(
            endpoint=endpoint,
            model_id=model_id,
            profile=profile,
            context=self.context,
            thinks=self.thinks,
            effort=settings.effort,
        )
        self._adapter = _ADAPTERS[profile.protocol]
        self._server_context_size: int | None = None

    async def _initialize_client(self) -> None:
        self.deployment.endpoint.load_client()
        if self._adapter is llamacpp and self._settings.notation == "native":
            with self._translate_schema_errors():
                if not await llamacpp.can_render_function_calls(self.deployment):
                    self.notations = TEXT_NOTATIONS

    async def _prepare_request(self, request: Request, omitted_parameters: frozenset[str]) -> PreparedRequest:
        if FULL_MAX_TOKENS in omitted_parameters and isinstance(request.prompt, str):
            # A completion needs a value: vLLM and SGLang default to 16 tokens.
            request = replace(request, max_tokens=min(request.max_tokens, await self._estimate_free_tokens(request)))
        elif FULL_MAX_TOKENS in omitted_parameters:
            omitted_parameters |= MAX_TOKENS_PARAMETERS
        with self._translate_schema_errors():
            protocol_request = await self._adapter.build_request(self.deployment, request, omitted_parameters)
        fields = {**protocol_request.body, **self._profile.fixed_fields}
        body = {name: value for name, value in fields.items() if name not in omitted_parameters}
        extra_body = self._settings.extra_body
        optional_parameters = [
            name
            for name in (*_OPTIONAL_PARAMETERS, self._grammar_parameter)
            if body.get(name, "") != "" and name not in extra_body
        ]
        for name, value in extra_body.items():
            can_merge = isinstance(value, dict) and isinstance(body.get(name), dict)
            body[name] = body[name] | value if can_merge else value
        return PreparedRequest(self._stream_response(protocol_request, body), optional_parameters)

    async def _estimate_free_tokens(self, request: Request) -> int:
        if self._server_context_size is None:
            self._server_context_size = self.context or await self.fetch_context_size() or _FALLBACK_CONTEXT_SIZE
        return max(self._server_context_size - estimate_tokens(request.text), _MIN_COMPLETION_TOKENS)

    async def _stream_response(self, request: ProtocolRequest, body: Mapping[str, Any]) -> AsyncGenerator[StreamChunk]:
        with self._translate_schema_errors():
            async with aclosing(self.deployment.endpoint.stream_json(request.path, body)) as events:
                async for event in events:
                    for chunk in request.decoder.decode_event(event):
                        yield chunk
        yield request.decoder.build_finish()

    @contextmanager
    def _translate_schema_errors(self) -> Iterator[None]:
        try:
            yield
        except ValidationError as error:
            location = ".".join(map(str, error.errors()[0]["loc"])) or "not a JSON object"
            raise self.deployment.endpoint.errors.create_schema_error(location) from None

    async def count(self, text: str) -> int:
        if self._adapter is not llamacpp:
            return estimate_tokens(text)
        with self._translate_schema_errors():
            return len(await llamacpp.tokenize_text(self.deployment, text))

    async def fetch_context_size(self) -> int | None:
        with suppress(ModelError, LookupError, TypeError, ValueError, AttributeError):  # Many servers do not report it.
            return await self._adapter.fetch_context_size(self.deployment)
        return None

    def close(self) -> None:
        self.deployment.endpoint.close()


class OllamaModel(ServerModel):
    """Takes the defaults for thinking, the notation and the resume mode from the capabilities that Ollama reports."""

    async def _initialize_client(self) -> None:
        with self._translate_schema_errors():
            details = await ollama.fetch_model_details(self.deployment)
            self.context = await ollama.load_model(self.deployment, self._settings.context)
        capabilities = details.capabilities
        can_think = "thinking" in capabilities
        if self.thinks is None and can_think:  # Ollama enables thinking by default.
            self.thinks = True
            self.resume_by = self._settings.resume_by or "turns"
        if capabilities and "tools" not in capabilities:
            self.notations = TEXT_NOTATIONS
        elif capabilities and self.resume_by == "turns":
            self.notations = ("native", *TEXT_NOTATIONS)
        # Ollama rejects the `think` parameter for a model that cannot think.
        thinks = self.thinks if can_think else None
        effort = ollama.select_effort(self.name, self._settings.effort, details) if thinks else None
        self.deployment = replace(self.deployment, context=self.context, thinks=thinks, effort=effort)
