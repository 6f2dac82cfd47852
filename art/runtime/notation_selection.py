"""Selects a notation that the model supports."""

import logging
from functools import cache

from art.core.model import Model
from art.core.transcript import Call, Transcript
from art.runtime.settings import RunSettings

_TASK_FILE_NOTATION = "art"


def select_notation(settings: RunSettings, model: Model) -> str:
    """Return `settings.notation` if `model` supports it, and otherwise the model's preferred notation."""
    supported_names: tuple[str, ...] = tuple(getattr(model, "notations", Model.notations))  # Models are duck-typed.
    if settings.notation and settings.notation in supported_names:
        return settings.notation
    default_name = supported_names[0]
    if settings.notation:
        _warn_once(f"{model.name} does not support the {settings.notation} notation, so {default_name} is used.")
    return default_name


def select_run_notation(settings: RunSettings, model: Model, transcript: Transcript) -> str:
    """Like `select_notation`, but by default a transcript with edited steps continues in the task file notation.

    Calls that no provider generated may contain references, which the other notations cannot resolve.
    """
    has_text_calls = any(isinstance(segment.meaning, Call) and not segment.opaque for segment in transcript.segments)
    if has_text_calls and not settings.notation:
        return _TASK_FILE_NOTATION
    return select_notation(settings, model)


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("art").warning("%s", message)
