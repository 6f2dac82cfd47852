"""Downloads files from the Hugging Face hub. A cached file is used without a network request."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from art.core.errors import SetupError

_MAX_TIMEOUT_SECONDS = 24 * 3600


def clamp_hub_timeouts() -> None:
    """Limit the hub's timeouts to one day. A value of years, set to disable them, overflows in its HTTP client."""
    from huggingface_hub import constants

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)


@contextmanager
def _translate_hub_errors(repository: str) -> Iterator[None]:
    clamp_hub_timeouts()
    try:
        yield
    except Exception as error:  # huggingface_hub raises its own errors, HTTP errors and OSError.
        status = _find_http_status(error)
        cause = f"status {status}" if status else str(error).partition("\n")[0].rstrip(".")
        if getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT):
            advice = "free some disk space, and run the same command again"
        elif status in (401, 403):
            advice = "check the name, and for a gated or private repository set HF_TOKEN"
        elif status == 429:
            advice = "the rate limit was reached, so retry later, or set HF_TOKEN for a higher limit"
        elif status and status >= 500:
            advice = "the hub is unavailable, so retry later"
        elif status:
            advice = "check the name"
        else:
            advice = "check the name and the network, and run the same command again"
        raise SetupError(f"Cannot get '{repository}' from Hugging Face ({cause}): {advice}.") from error


def _find_http_status(error: BaseException) -> int | None:
    """Search the causes of `error` too: `hf_hub_download` wraps a failed HEAD request in an error about its cache."""
    status: int | None = getattr(getattr(error, "response", None), "status_code", None)
    return status or (_find_http_status(error.__cause__) if error.__cause__ else None)


def find_cached_file(repository: str, name: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    with _translate_hub_errors(repository):
        cached_path = try_to_load_from_cache(repository, name)
    return Path(cached_path) if isinstance(cached_path, str) else None


def fetch_hub_file(repository: str, name: str, download_directory: Path | None = None) -> Path:
    """Return the file's path. If it is not cached, download it to `download_directory` or else to the hub's cache."""
    if cached_path := find_cached_file(repository, name):
        return cached_path
    from huggingface_hub import hf_hub_download

    with _translate_hub_errors(repository):
        return Path(hf_hub_download(repository, name, local_dir=download_directory))


def list_hub_files(repository: str) -> dict[str, int]:
    """Return the size in bytes of each file in `repository`, by name."""
    from huggingface_hub import RepoFile, list_repo_tree

    with _translate_hub_errors(repository):
        entries = list_repo_tree(repository, recursive=True)
        return {entry.path: entry.size for entry in entries if isinstance(entry, RepoFile)}
