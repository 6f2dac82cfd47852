"""The default runtime: CPython in WebAssembly, in a pool of worker processes. A timeout kills the worker."""

import asyncio
import os
import sys
import threading
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from art import ToolContext, cache_folder

from ._sandbox import SandboxProcess

_WORKER_PROGRAM = """\
import sys, types
sys.modules["art_python"] = package = types.ModuleType("art_python")
package.__path__ = [sys.argv[1]]
from art_python._wasm_worker import main
main(*sys.argv[2:])
"""
_MAX_IDLE_WORKERS = 32

_execution_semaphore = threading.Semaphore(max(4, os.cpu_count() or 1))
"""Limits concurrent steps. A step releases it at its first tool call, which may wait for other steps."""
_startup_semaphore = threading.Semaphore()
"""Serializes worker startup, so that only the first worker builds the component and reports progress."""
_idle_workers: defaultdict[tuple[int, str | None], list[SandboxProcess]] = defaultdict(list)
"""Keyed by the settings that are fixed when a worker starts: `memory_mb` and the TZ variable."""
os.register_at_fork(after_in_child=_idle_workers.clear)


@dataclass(frozen=True)
class WasmSandbox:
    timeout_seconds: float
    memory_mb: int

    @asynccontextmanager
    async def acquire_interpreter(self, context: ToolContext) -> AsyncIterator[SandboxProcess]:
        pool = _idle_workers[self.memory_mb, os.environ.get("TZ")]
        with ExitStack() as semaphore_scope:
            with context.untimed():
                await _acquire_semaphore(_execution_semaphore, semaphore_scope)
                worker = _pop_live_worker(pool) or await self._start_worker()
            worker.start_step(self.timeout_seconds, on_reply=semaphore_scope.close)
            try:
                yield worker
            finally:
                if worker.is_step_finished and len(pool) < _MAX_IDLE_WORKERS:
                    pool.append(worker)
                else:
                    worker.kill()

    async def _start_worker(self) -> SandboxProcess:
        arguments = map(str, (Path(__file__).parent, cache_folder() / "python", self.memory_mb))
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
        with ExitStack() as semaphore_scope:
            await _acquire_semaphore(_startup_semaphore, semaphore_scope)
            worker = SandboxProcess([sys.executable, "-P", "-c", _WORKER_PROGRAM, *arguments], environment)
            try:
                await worker.wait_until_ready()
            except BaseException:
                worker.kill()
                raise
        return worker


def _pop_live_worker(pool: list[SandboxProcess]) -> SandboxProcess | None:
    """Remove and return the first live worker of `pool`, discarding dead ones."""
    with suppress(IndexError):  # The pool is empty, possibly because of another thread.
        while not (worker := pool.pop(0)).is_alive:
            worker.kill()
        return worker
    return None


async def _acquire_semaphore(semaphore: threading.Semaphore, scope: ExitStack) -> None:
    """Hold `semaphore` until `scope` closes. It is polled because several event loops share it."""
    while not semaphore.acquire(blocking=False):
        await asyncio.sleep(0.005)
    scope.callback(semaphore.release)
