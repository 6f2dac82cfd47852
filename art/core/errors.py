"""The exception hierarchy, organized by how the caller can respond."""

from collections.abc import Collection, Iterable
from pathlib import Path

_MAX_LISTED_NAMES = 30


class ArtError(Exception):
    """An error whose message is written for the user."""


class SetupError(ArtError):
    """A setting, file or argument is invalid. A retry without a change fails again."""


class FileError(SetupError):
    """A user's file is invalid at a known line."""

    def __init__(self, path: Path | str, line: int, problem: str) -> None:
        super().__init__(path, line, problem)
        self.path = path
        self.line = line
        self.problem = problem

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.problem}"


class ModelError(ArtError):
    """The model is unreachable, or failed during generation."""


class AccessError(ModelError):
    """The server rejects every request: an invalid API key, an unknown model or an exhausted quota."""


class TransientError(ModelError):
    """A retry may succeed. `retry_after` is the delay in seconds, if the server specified one."""

    def __init__(self, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class RateLimitError(TransientError):
    """The server's rate limit was exceeded."""


class DeclinedError(ModelError):
    """The provider's content policy blocked the request or the response."""


class ContextError(ModelError):
    """The prompt exceeds the model's context window."""


class ToolError(ArtError):
    """Raise this in a tool to send its message to the model. It also declares that the call had no side effects."""


def create_missing_extra_error(feature: str, extra: str) -> SetupError:
    return SetupError(f"{feature} needs the '{extra}' extra. In your clone of ART, run: pip install -e '.[{extra}]'")


def format_unknown_name(kind: str, name: str, known_names: Iterable[str]) -> str:
    """Return an error message for `name` that lists `known_names`, or the most similar ones if there are many."""
    from difflib import get_close_matches

    suggestions = sorted(known_names)
    if len(suggestions) > _MAX_LISTED_NAMES:
        suggestions = get_close_matches(name, suggestions, n=5, cutoff=0.3)
    message = f"There is no {kind} named '{name}'."
    return f"{message} Choose from: {', '.join(suggestions)}." if suggestions else message


def require_known_names(kind: str, names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise SetupError if any of `names` is not in `known_names`, so that a misspelled name is not ignored."""
    for name in names:
        if name not in known_names:
            raise SetupError(format_unknown_name(kind, name, known_names))
