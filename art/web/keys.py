"""API keys, their roles, and the key of the current request."""

import os
import re
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from art.core.errors import SetupError
from art.project.settings import KeySettings, Role

DEFAULT_KEY_NAME = "admin"
"""The name of the key that --api-key gives."""

_ROLE_LEVELS: dict[Role, int] = {"ask": 0, "review": 1, "admin": 2}


@dataclass(frozen=True)
class ApiKey:
    name: str
    secret: str = field(repr=False)
    role: Role
    context: Mapping[str, Any] | None = None
    """If set, the context of every run and tool call that this key starts."""

    def has_role(self, role: Role) -> bool:
        """Each role includes those below it."""
        return _ROLE_LEVELS[self.role] >= _ROLE_LEVELS[role]


current_key: ContextVar[ApiKey | None] = ContextVar("current_key", default=None)
"""AuthMiddleware sets this for each request. It is None until the request is authenticated."""


def get_current_key() -> ApiKey:
    if not (key := current_key.get()):
        raise RuntimeError("The request is not authenticated.")
    return key


def load_keys(default_secret: str, key_settings: Mapping[str, KeySettings]) -> list[ApiKey]:
    """Return the default admin key and the named keys, whose secrets are read from the environment."""
    keys = [ApiKey(DEFAULT_KEY_NAME, default_secret, "admin")]
    for name, settings in key_settings.items():
        prefix = f"Setting serve.keys.{name}:"
        secret = os.environ.get(settings.key_env, "").strip()
        if name == DEFAULT_KEY_NAME and settings.role != "admin":
            raise SetupError(f"{prefix} the server's own key has this name, so its role must be admin.")
        if not secret:
            raise SetupError(f"{prefix} the environment variable {settings.key_env} is not set.")
        if not re.fullmatch("[!-~]+", secret):
            raise SetupError(f"{prefix} {settings.key_env} can contain only ASCII letters, digits and punctuation.")
        if duplicate := next((key for key in keys if key.secret == secret), None):
            raise SetupError(f"{prefix} {settings.key_env} has the same value as the key '{duplicate.name}'.")
        keys.append(ApiKey(name, secret, settings.role, settings.context))
    return keys
