"""Reads and validates API keys and headers. An HTTP library's own validation error would include their values."""

import os
import re
from collections.abc import Mapping

from art.core.errors import SetupError


def read_api_key(variable: str | None) -> str:
    """Return the value of the environment variable named `variable`, or "" if `variable` is None."""
    if variable is None:
        return ""
    if not variable.isidentifier():  # `variable` may be the key itself, so the message omits it.
        raise SetupError("api_key_env takes the name of an environment variable, not the key.")
    api_key = os.environ.get(variable, "").strip()
    if not _is_valid_header_value(api_key):
        raise SetupError(f"Set the environment variable {variable} to the server's API key.")
    return api_key


def build_bearer_header(api_key: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {api_key}"} if api_key else {}


def expand_headers(headers: Mapping[str, str]) -> dict[str, str]:
    """Return `headers` with each `${VARIABLE}` replaced by the value of that environment variable."""
    expanded_headers = {}
    for name, value in headers.items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise SetupError('A name in headers is invalid. Separate each name from its value: { X-Team = "sales" }.')
        expanded_headers[name] = re.sub(r"\$\{(\w+)\}", lambda match: read_api_key(match[1]), value).strip()
        if not _is_valid_header_value(expanded_headers[name]):
            raise SetupError(f"In headers, the value of {name} must be one line of ASCII text.")
    return expanded_headers


def _is_valid_header_value(value: str) -> bool:
    return bool(value) and value.isascii() and value.isprintable()
