"""A pool of worker processes, which unlike threads can be killed at a timeout."""

import asyncio
import os
import pickle
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable
from multiprocessing.connection import Pipe
from typing import Any, cast

from art.core.concurrency import run_in_thread
from art.core.errors import ToolError
from art.tools.packages import PACKAGE_DIRECTORIES

_MAX_WORKERS = max(8, os.cpu_count() or 1)
_worker_semaphore = threading.Semaphore(_MAX_WORKERS)
_idle_workers: list[_Worker] = []
os.register_at_fork(after_in_child=_idle_workers.clear)


class _Worker:
    def __init__(self) -> None:
        self._connection, child_connection = Pipe()
        with child_connection:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "art.tools.worker", str(child_connection.fileno())],
                pass_fds=[child_connection.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        self.stop = weakref.finalize(self, _kill_process, self.process)

    def run_job(self, job: bytes, seconds: float) -> tuple[bool, Any]:
        self._connection.send((PACKAGE_DIRECTORIES, sys.path, seconds, job))
        return cast("tuple[bool, Any]", self._connection.recv())


def _kill_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    process.wait()


async def run_isolated[T](function: Callable[..., T], /, *args: Any, seconds: float = 30) -> T:
    """Call a module-level function in a reused worker process with 2 GiB of memory.

    The process is killed after `seconds`, or as soon as the calling tool's timeout expires. Arguments and
    the result are pickled. This bounds time and memory; it is not a sandbox.
    """
    job = pickle.dumps((function, args))
    while not _worker_semaphore.acquire(blocking=False):  # Shared between event loops, so not an asyncio semaphore.
        await asyncio.sleep(0.005)
    try:
        try:
            worker = _idle_workers.pop()
        except IndexError:
            worker = _Worker()
        try:
            succeeded, result = await run_in_thread(lambda: worker.run_job(job, seconds))
        except BaseException as error:
            worker.stop()
            if isinstance(error, EOFError | OSError):
                raise ToolError("The computation took too much time or memory, and was stopped.") from None
            raise
        _idle_workers.append(worker)
    finally:
        _worker_semaphore.release()
    if not succeeded:
        raise result
    return cast(T, result)
