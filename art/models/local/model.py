"""A local model, served by the embedded llama.cpp engine."""

import threading
import time
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple

from art.core.concurrency import run_in_thread
from art.core.errors import AccessError
from art.core.filesystem import cache_folder
from art.core.model import Model, Request, StreamChunk
from art.models.local.kv_cache import Slot, SlotScheduler
from art.models.local.process import EngineProcess
from art.models.local.resource_checks import OUT_OF_MEMORY_MESSAGE
from art.models.local.weights import get_file_stamps, resolve_gguf_file
from art.models.profiles import EMBEDDED
from art.models.self_hosted.model import ServerModel
from art.models.settings import ModelSettings

SCALE_DOWN_SECONDS = 5.0
"""The time without concurrent requests after which a single engine gets all threads again."""


class _EnginePool(NamedTuple):
    """The engines stop when the pool is garbage collected."""

    engines: list[EngineProcess]
    client: ServerModel
    scheduler: SlotScheduler


class EmbeddedModel(Model):
    """Manages llama-server processes and sends requests to them. A process that has exited is restarted.

    A single request is fastest on one engine with all threads. Concurrent requests have a higher throughput on several
    engines that divide the threads, since the threads of one engine spend much of their time synchronizing.
    """

    def __init__(self, source: str, settings: ModelSettings | None = None) -> None:
        self._source = source
        self._settings = settings or ModelSettings()
        self.name = f"local:{source}"
        self.context = self._settings.context or EMBEDDED.context
        self.resume_by = self._settings.resolve_resume_mode(EMBEDDED)
        self.grammars = self._settings.can_use_grammar(EMBEDDED)
        self.thinks: bool | None = self._settings.resolve_thinking(EMBEDDED)
        self._pool: _EnginePool | None = None
        self._engines: weakref.WeakSet[EngineProcess] = weakref.WeakSet()
        self._startup_lock = threading.Lock()
        self._active_requests: list[None] = []  # A thread-safe counter: `append` and `pop` are atomic.
        self._scale_down_time = 0.0
        self._kill_count = 0
        """The number of times that the operating system has killed an engine since the last response."""

    async def prepare(self) -> None:
        async with self._acquire_pool() as pool:
            await pool.client.prepare()
            self.notations = pool.client.notations

    async def stream(self, request: Request) -> AsyncGenerator[StreamChunk]:
        async with self._acquire_pool() as pool, aclosing(pool.scheduler.stream_response(request)) as chunks:
            async for chunk in chunks:
                self._kill_count = 0
                yield chunk

    async def count(self, text: str) -> int:
        async with self._acquire_pool() as pool:
            return await pool.client.count(text)

    def close(self) -> None:
        for engine in list(self._engines):
            engine.stop()

    @asynccontextmanager
    async def _acquire_pool(self) -> AsyncIterator[_EnginePool]:
        self._active_requests.append(None)
        try:
            pool = self._get_usable_pool() or await run_in_thread(self._replace_pool)
            yield pool
        finally:
            if len(self._active_requests) > 1:
                self._scale_down_time = time.monotonic() + SCALE_DOWN_SECONDS
            self._active_requests.pop()

    def _get_target_engine_count(self) -> int:
        has_concurrent_load = len(self._active_requests) > 1 or time.monotonic() < self._scale_down_time
        return self._settings.max_engine_count if has_concurrent_load else 1

    def _get_usable_pool(self) -> _EnginePool | None:
        pool = self._pool
        if pool is None or len(pool.engines) != self._get_target_engine_count():
            return None
        return pool if all(engine.is_running for engine in pool.engines) else None

    def _replace_pool(self) -> _EnginePool:
        with self._startup_lock:
            if pool := self._get_usable_pool():
                return pool
            if self._pool and any(engine.was_killed for engine in self._pool.engines):
                self._kill_count += 1
            self._pool = None  # Idle engines free their memory before the new ones load.
            if self._kill_count > 1:
                self._kill_count = 0
                raise AccessError(f"The operating system keeps killing {self._source}. {OUT_OF_MEMORY_MESSAGE}")
            self._pool = self._start_engines(self._get_target_engine_count())
            return self._pool

    def _start_engines(self, engine_count: int) -> _EnginePool:
        settings = self._settings
        model_path = resolve_gguf_file(self._source, settings.quantization_bits)
        state_directory = cache_folder() / "prompts"
        state_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        options = {
            "context": self.context,
            "slots": settings.slots,
            "state_directory": str(state_directory),
            "executable": settings.engine,
        }
        thread_counts = settings.distribute_threads(engine_count)
        engines = [EngineProcess(model_path, options | {"threads": thread_count}) for thread_count in thread_counts]
        [version] = {engine.wait_until_ready() for engine in engines}
        self._engines.update(engines)
        slots = [
            Slot(slot_id, self._create_client(engine, slot_id))
            for engine in engines
            for slot_id in range(settings.slots)
        ]
        # llama.cpp loads a state into any model of the same architecture, but not with a different slot count.
        identity = f"{model_path} {get_file_stamps(str(model_path))} {version} {settings.slots}"
        return _EnginePool(engines, self._create_client(engines[0], 0), SlotScheduler(slots, state_directory, identity))

    def _create_client(self, engine: EngineProcess, slot_id: int) -> ServerModel:
        settings = self._settings.model_copy(update={"extra_body": self._settings.extra_body | {"id_slot": slot_id}})
        return ServerModel(self.name, model_id="", endpoint=engine.endpoint, profile=EMBEDDED, settings=settings)
