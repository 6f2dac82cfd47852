"""The response cache, which replays the stored response to a repeated request."""

import hashlib
import json
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from pydantic import TypeAdapter

from art.core.errors import TransientError
from art.core.filesystem import cache_folder, write_atomically
from art.core.model import Finish, Model, Request, StreamChunk, Thinking, Usage
from art.models.local.weights import get_file_stamps
from art.models.settings import PERFORMANCE_SETTINGS, ModelSettings

_SETTINGS_EXCLUDED_FROM_KEY = {"api_key_env", *PERFORMANCE_SETTINGS}


@dataclass
class _CacheEntry:
    thinking: str = ""
    text: str = ""
    usage: Usage = Usage()  # noqa: RUF009  Usage is frozen.
    finish: Finish | None = None
    """None if the caller closed the stream early, as it does at a tool call."""

    def add_chunk(self, chunk: StreamChunk) -> None:
        match chunk:
            case str():
                self.text += chunk
            case Thinking(text):
                self.thinking += text
            case Usage():
                self.usage = chunk
            case Finish():
                self.finish = chunk


_ENTRY_ADAPTER = TypeAdapter(_CacheEntry)


class CachedModel(Model):
    """Wraps `model`. The cache key is `settings` and the whole request, whose seed distinguishes a vote's samples."""

    def __init__(self, model: Model, settings: ModelSettings) -> None:
        self.name = model.name
        self.server_url = getattr(model, "server_url", "")
        self._model = model
        self._copy_model_attributes()
        key_fields = ModelSettings.model_fields.keys() - _SETTINGS_EXCLUDED_FROM_KEY
        self._identity = settings.model_dump(mode="json", include=key_fields)
        if settings.model.startswith("local:"):
            self._identity["files"] = get_file_stamps(settings.model.removeprefix("local:"))

    async def stream(self, request: Request) -> AsyncGenerator[StreamChunk]:
        key = hashlib.sha256(json.dumps([self._identity, asdict(request)], sort_keys=True).encode()).hexdigest()
        path = cache_folder() / "responses" / key[:2] / f"{key}.json"
        entry = _read_entry(path)
        async with aclosing(_replay_entry(entry, path) if entry else self._record_response(request, path)) as chunks:
            async for chunk in chunks:
                yield chunk

    async def _record_response(self, request: Request, path: Path) -> AsyncGenerator[StreamChunk]:
        entry = _CacheEntry()
        try:
            async with aclosing(self._model.stream(request)) as chunks:
                async for chunk in chunks:
                    entry.add_chunk(chunk)
                    yield chunk
        except GeneratorExit:
            _write_entry(path, entry)
            raise
        _write_entry(path, entry)

    async def count(self, text: str) -> int:
        return await self._model.count(text)

    async def prepare(self) -> None:
        await self._model.prepare()
        self._copy_model_attributes()

    def _copy_model_attributes(self) -> None:
        for name in Model.__annotations__:
            setattr(self, name, getattr(self._model, name))

    def close(self) -> None:
        self._model.close()


async def _replay_entry(entry: _CacheEntry, path: Path) -> AsyncGenerator[StreamChunk]:
    yield replace(entry.usage, replayed=1)
    if entry.thinking:
        yield Thinking(entry.thinking)
    yield entry.text
    if entry.finish is None:  # The recorded stream was closed early, and this caller reads past that point.
        path.unlink(missing_ok=True)
        raise TransientError("The cached response is incomplete.", retry_after=0)
    yield replace(entry.finish, usage=entry.finish.usage and replace(entry.finish.usage, replayed=1))


def _read_entry(path: Path) -> _CacheEntry | None:
    try:
        return _ENTRY_ADAPTER.validate_python(json.loads(path.read_bytes()))
    except OSError, ValueError:
        return None


def _write_entry(path: Path, entry: _CacheEntry) -> None:
    if entry.finish and entry.finish.reason == "length":
        return
    with suppress(OSError):  # A failed cache write must not fail the request.
        write_atomically(path, json.dumps(asdict(entry)), private=True)
