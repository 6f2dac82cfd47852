"""The capabilities of each provider. No capability is inferred from a model's name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from art.core.model import ResumeMode


@dataclass(frozen=True)
class Profile:
    url: str
    protocol: Literal["openai", "ollama", "llamacpp", "hosted"] = "openai"
    """An adapter in `art.models.self_hosted`, or `hosted` for Pydantic AI."""
    key_variable: str | None = None
    """The environment variable with the API key, which is sent only to the origin of `url`."""
    url_variable: str | None = None
    """The environment variable that overrides the URL in the provider's SDK."""
    pydantic_ai_name: str = ""
    ignored_url_suffix: str = ""
    """A suffix that users often put in `base_url`, and that is removed because the protocol's paths lack it."""
    resume_modes: tuple[ResumeMode, ...] = ("turns",)
    """The supported resume modes, the default first."""
    context: int | None = None
    grammar_field: str = ""
    """The dotted path of the request field that takes a GBNF grammar."""
    fixed_fields: Mapping[str, Any] = field(default_factory=dict)
    """Fields that are added to every request."""
    prefill_fields: Mapping[str, Any] = field(default_factory=dict)
    """Fields that make the server continue the last assistant message."""
    cache_key_field: str | None = None
    """The request field that routes requests with the same prefix to the same prompt cache."""
    has_thinking_switch: bool = False
    """Whether the chat template's `enable_thinking` argument controls thinking."""
    is_embedded: bool = False
    """Whether ART runs the server. It then receives token ids, and defaults to greedy decoding without thinking."""


_SELF_HOSTED_RESUME_MODES: tuple[ResumeMode, ...] = ("prefill", "turns", "completion")

HOSTED = Profile("", protocol="hosted")
"""Any other provider of Pydantic AI, which reads the URL and the API key from its own environment variables."""
PROFILES = {
    "openai": Profile(
        "https://api.openai.com/v1",
        protocol="hosted",
        key_variable="OPENAI_API_KEY",
        url_variable="OPENAI_BASE_URL",
        pydantic_ai_name="openai-responses",
        cache_key_field="prompt_cache_key",
    ),
    "anthropic": Profile(
        "https://api.anthropic.com",
        protocol="hosted",
        key_variable="ANTHROPIC_API_KEY",
        url_variable="ANTHROPIC_BASE_URL",
        pydantic_ai_name="anthropic",
        ignored_url_suffix="/v1",
        resume_modes=("turns", "prefill"),  # Models after 4.5 reject prefill.
    ),
    "gemini": Profile(
        "https://generativelanguage.googleapis.com",
        protocol="hosted",
        key_variable="GEMINI_API_KEY",
        pydantic_ai_name="google",
        ignored_url_suffix="/v1beta/openai",
    ),
    "openrouter": Profile(
        "https://openrouter.ai/api/v1",
        protocol="hosted",
        key_variable="OPENROUTER_API_KEY",
        pydantic_ai_name="openrouter",
        resume_modes=("turns", "prefill"),
        # This plugin truncates prompts without an error.
        fixed_fields={"plugins": [{"id": "context-compression", "enabled": False}]},
        cache_key_field="session_id",
    ),
    "azure": replace(HOSTED, pydantic_ai_name="azure-responses"),
    "vertex": replace(HOSTED, pydantic_ai_name="google-cloud"),
    "nim": Profile("https://integrate.api.nvidia.com/v1", key_variable="NVIDIA_API_KEY"),
    "vllm": Profile(
        "http://localhost:8000/v1",
        resume_modes=_SELF_HOSTED_RESUME_MODES,
        grammar_field="structured_outputs.grammar",
        prefill_fields={"continue_final_message": True, "add_generation_prompt": False},
        has_thinking_switch=True,
    ),
    "sglang": Profile(
        "http://localhost:30000/v1",
        resume_modes=_SELF_HOSTED_RESUME_MODES,
        grammar_field="ebnf",
        prefill_fields={"continue_final_message": True},
        has_thinking_switch=True,
    ),
    "llamacpp": Profile(
        "http://localhost:9931",
        protocol="llamacpp",
        ignored_url_suffix="/v1",
        resume_modes=_SELF_HOSTED_RESUME_MODES,
        grammar_field="grammar",
        has_thinking_switch=True,
    ),
    "ollama": Profile(
        "http://localhost:11434",
        protocol="ollama",
        url_variable="OLLAMA_HOST",
        ignored_url_suffix="/v1",
        resume_modes=_SELF_HOSTED_RESUME_MODES,
        context=8192,
        fixed_fields={"truncate": False, "shift": False},  # Either option truncates the prompt without an error.
    ),
}
COMPATIBLE = Profile("", resume_modes=("turns", "completion", "prefill"))
"""`openai:` with another `base_url`. It uses no extensions to OpenAI's protocol."""
EMBEDDED = replace(PROFILES["llamacpp"], url="", context=8192, is_embedded=True)
