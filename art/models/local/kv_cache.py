"""Schedules requests on the engine's slots, and saves the KV cache of shared prompt prefixes to disk.

On a CPU, prompt processing takes most of a run's time, and restoring a saved state takes milliseconds. Only the prefix
before the question is saved, so the state files contain no question.
"""

import hashlib
import logging
import os
import threading
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from weakref import WeakValueDictionary

from art.core.errors import ModelError
from art.core.filesystem import replace_atomically
from art.core.model import Finish, Request, StreamChunk, Usage
from art.models.concurrency_limiter import ConcurrencyLimiter
from art.models.self_hosted.llamacpp import TokenizedPrompt, tokenize_prompt
from art.models.self_hosted.model import ServerModel

MAX_CACHE_BYTES = 2 * 2**30
"""Above this total size, the least recently used state files are deleted."""
_MIN_NESTED_PREFIX_TOKENS = 400
"""The minimum length at which a prefix of another prefix gets its own state file."""


@dataclass(eq=False)
class Slot:
    id: int
    client: ServerModel
    """Sends its requests to this slot only."""
    cached_tokens: list[int] = field(default_factory=list)
    """The last prompt that is known to be in the slot's KV cache."""
    last_prompt: str = ""


class SlotScheduler:
    """`identity` is part of each state file's key. It must change whenever saved states become incompatible."""

    def __init__(self, slots: Sequence[Slot], state_directory: Path, identity: str) -> None:
        self._idle_slots = list(slots)
        self._state_directory = state_directory
        self._identity = identity
        self._limiter = ConcurrencyLimiter(len(slots))
        self._lock = threading.Lock()
        self._state_locks: WeakValueDictionary[Path, ConcurrencyLimiter] = WeakValueDictionary()

    async def stream_response(self, request: Request) -> AsyncGenerator[StreamChunk]:
        text = request.text
        async with self._limiter.acquire():
            slot = self._take_idle_slot(text)
            try:
                cached_tokens = slot.cached_tokens
                slot.cached_tokens = []
                slot.last_prompt = text
                if request.functions:  # The server renders this prompt, so its tokens are unknown.
                    prompt = TokenizedPrompt(tokens=[], prefix_lengths=[])
                else:
                    prompt = await tokenize_prompt(slot.client.deployment, request)
                prefixes = [prompt.tokens[:length] for length in sorted({0, *prompt.prefix_lengths})]
                is_prefix_cached = cached_tokens[: len(prefixes[-1])] == prefixes[-1]
                processed_count = 0 if is_prefix_cached else await self._load_prefix(slot, prefixes)
                async with aclosing(slot.client.stream(request)) as chunks:
                    async for chunk in chunks:
                        slot.cached_tokens = prompt.tokens
                        yield _correct_cached_token_count(chunk, processed_count)
            finally:
                with self._lock:
                    self._idle_slots.append(slot)

    def _take_idle_slot(self, prompt: str) -> Slot:
        """Take the slot whose last prompt is the longest prefix of `prompt`, or else the most recently used one."""

        def get_match_length(slot: Slot) -> int:
            return len(slot.last_prompt) if prompt.startswith(slot.last_prompt) else 0

        with self._lock:
            slot = max(reversed(self._idle_slots), key=get_match_length)
            self._idle_slots.remove(slot)
        return slot

    async def _load_prefix(self, slot: Slot, prefixes: Sequence[list[int]]) -> int:
        """Restore or compute the state of the last of `prefixes` in `slot`. Returns the count of processed tokens."""
        *shorter_prefixes, prefix = prefixes
        key = hashlib.sha256(f"{self._identity} {prefix}".encode()).hexdigest()[:32]
        path = self._state_directory / f"{key}.state"
        endpoint = slot.client.deployment.endpoint
        with self._lock:  # Waiting for another slot to save this state is faster than computing it twice.
            state_lock = self._state_locks.setdefault(path, ConcurrencyLimiter(1))
        async with state_lock.acquire():
            with suppress(OSError, ModelError):  # A missing or corrupt state is recomputed.
                os.utime(path)
                await endpoint.post_json(f"/slots/{slot.id}", {"filename": path.name}, action="restore")
                return 0
            processed_count = 0
            new_token_count = len(prefix)
            # With a state for the shorter prefix, editing a task invalidates only that task's tokens.
            if len(shorter_prefixes[-1]) >= _MIN_NESTED_PREFIX_TOKENS:
                processed_count = await self._load_prefix(slot, shorter_prefixes)
                new_token_count -= len(shorter_prefixes[-1])
            logging.getLogger("art").info("Processing %d prompt tokens. Later runs skip this.", new_token_count)
            with suppress(OSError, ModelError):  # Saving is optional, and the request itself reports other errors.
                body = {"prompt": prefix, "n_predict": 0, "id_slot": slot.id}
                processed_count += int((await endpoint.post_json("/completion", body))["timings"]["prompt_n"])
                with replace_atomically(path) as temporary_path:
                    await endpoint.post_json(f"/slots/{slot.id}", {"filename": temporary_path.name}, action="save")
                _evict_states(self._state_directory)
            return processed_count


def _correct_cached_token_count(chunk: StreamChunk, processed_count: int) -> StreamChunk:
    """Subtract the `processed_count` tokens that `_load_prefix` processed, which the server reports as cached."""

    def correct_usage(usage: Usage) -> Usage:
        return replace(usage, cached_tokens=max(0, usage.cached_tokens - processed_count))

    if isinstance(chunk, Finish) and chunk.usage:
        return replace(chunk, usage=correct_usage(chunk.usage))
    return correct_usage(chunk) if isinstance(chunk, Usage) else chunk


def _evict_states(state_directory: Path) -> None:
    stats = {path: path.stat() for path in state_directory.iterdir()}
    total_bytes = 0
    for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns, reverse=True):
        total_bytes += stats[path].st_size
        if total_bytes > MAX_CACHE_BYTES:
            path.unlink()
