"""Validation of the `base_url` setting."""

from urllib.parse import SplitResult, urlsplit

from art.core.errors import SetupError


def parse_base_url(url: str) -> SplitResult:
    """Raises SetupError unless `url` is an HTTP or HTTPS URL. The message omits `url`, which may contain a secret."""
    try:
        components = urlsplit(url)
        is_valid = components.scheme in ("http", "https") and components.hostname and components.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SetupError("base_url must be a URL, such as http://localhost:8000/v1.")
    return components


def format_without_secrets(url: SplitResult) -> str:
    """Format `url` without its user name, password, query and trailing slash."""
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path.rstrip('/')}"
