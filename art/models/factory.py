"""Creates the adapter for a model name and its settings."""

import os
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from art.core.credentials import build_bearer_header, expand_headers, read_api_key
from art.core.errors import SetupError, create_missing_extra_error
from art.core.model import Model
from art.models.profiles import COMPATIBLE, EMBEDDED, HOSTED, PROFILES, Profile
from art.models.settings import ModelSettings

TRAINING_MARKER_FILE = "training.json"
"""Marks an output directory of `art train`, whose model resumes by completion."""

_PROVIDERS_WITH_EXTRAS = ("bedrock", "groq", "mistral")


def resolve_model_path(model: str, base_directory: Path) -> str:
    """Return `model` with a relative `local:` path resolved against `base_directory`, if that path exists."""
    path = base_directory / model.removeprefix("local:")
    return f"local:{path}" if model.startswith("local:") and path.exists() else model


def get_profile(settings: ModelSettings) -> Profile:
    provider, _, name = settings.model.partition(":")
    if not name or not (provider in ("local", *PROFILES) or _is_pydantic_ai_provider(provider)):
        raise SetupError(
            f"Unknown model '{settings.model}': write local:HUB_ID, local:FILE.gguf or PROVIDER:NAME, where PROVIDER "
            f"is one of {', '.join((*PROFILES, *_PROVIDERS_WITH_EXTRAS))}, or another provider of Pydantic AI."
        )
    if provider == "local":
        return EMBEDDED
    profile = PROFILES.get(provider) or replace(HOSTED, pydantic_ai_name=provider)
    if provider == "openai" and not _is_default_origin(settings.base_url, profile):
        return COMPATIBLE
    return profile


def create_model(settings: ModelSettings) -> Model:
    """Create the adapter. It loads no weights and opens no connection until its first use."""
    profile = get_profile(settings)
    name = settings.model.partition(":")[2]
    if profile is EMBEDDED:
        model = _create_embedded_model(name, settings)
    else:
        model = _create_remote_model(profile, name, settings)
    if settings.cache_responses:
        from art.models.cache import CachedModel

        return CachedModel(model, settings)
    return model


def _is_pydantic_ai_provider(provider: str) -> bool:
    from pydantic_ai.providers import infer_provider_class

    try:
        return bool(infer_provider_class(provider))
    except ValueError:
        return False
    except ImportError as error:
        if provider in _PROVIDERS_WITH_EXTRAS:
            raise create_missing_extra_error(provider, provider) from None
        raise SetupError(str(error)) from None


def _create_embedded_model(source: str, settings: ModelSettings) -> Model:
    if settings.base_url:
        raise SetupError("base_url is for a server: name the server's model too, as in --model openai:NAME.")
    from art.models.local.model import EmbeddedModel

    if not settings.resume_by and Path(source, TRAINING_MARKER_FILE).expanduser().exists():
        settings = settings.model_copy(update={"resume_by": "completion", "thinking": False})
    return EmbeddedModel(source, settings)


def _create_remote_model(profile: Profile, name: str, settings: ModelSettings) -> Model:
    url = settings.base_url or _get_default_url(profile)
    default_key_variable = profile.key_variable if _is_default_origin(url, profile) else None
    api_key = read_api_key(settings.api_key_env or default_key_variable)
    url = url.rstrip("/").removesuffix(profile.ignored_url_suffix)
    headers = expand_headers(settings.headers)
    if profile.protocol == "hosted":
        from art.models.pydantic_ai import HostedModel

        return HostedModel(
            f"{profile.pydantic_ai_name}:{name}",
            url=url,
            api_key=api_key,
            headers=headers,
            profile=profile,
            settings=settings,
        )
    from art.models.self_hosted.endpoint import Endpoint
    from art.models.self_hosted.model import OllamaModel, ServerModel

    is_ollama = profile.protocol == "ollama"
    endpoint = Endpoint(
        url,
        build_bearer_header(api_key) | headers,
        api_key=api_key,
        timeout=settings.stall_seconds,
        # Ollama sends no data while it loads a model or while the request is queued.
        disable_first_byte_timeout=is_ollama,
    )
    model_class = OllamaModel if is_ollama else ServerModel
    return model_class(settings.model, model_id=name, endpoint=endpoint, profile=profile, settings=settings)


def _get_default_url(profile: Profile) -> str:
    environment_url = os.environ.get(profile.url_variable or "", "").strip("\"' ")
    if environment_url and profile.protocol == "ollama":
        return _parse_ollama_host(environment_url, default_port=urlsplit(profile.url).port)
    # The user intends the questions and the API key for that server, so the default URL must not receive them.
    if not _is_default_origin(environment_url, profile):
        raise SetupError(
            f"{profile.url_variable} names another server, and ART does not use that variable. Set base_url to that "
            f"address, with api_key_env, or set base_url to {profile.url}."
        )
    return profile.url


def _parse_ollama_host(value: str, default_port: int | None) -> str:
    """Convert OLLAMA_HOST to a URL. As in Ollama's client, `value` may omit the scheme, the host or the port."""
    if "://" in value:
        return value
    authority = value.rstrip("/")
    if authority.startswith(":"):
        authority = f"localhost{authority}"
    has_port = ":" in authority.rpartition("]")[2]
    return f"http://{authority}" if has_port else f"http://{authority}:{default_port}"


def _is_default_origin(url: str | None, profile: Profile) -> bool:
    """Whether `url` is empty or has the scheme, host and port of `profile.url`."""
    try:
        return urlsplit(url or profile.url)[:2] == urlsplit(profile.url)[:2]
    except ValueError:
        return False
