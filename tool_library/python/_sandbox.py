"""The sandbox process and its line protocol, shared by both runtimes.

The trusted host sends base64-encoded pickles. The untrusted guest sends only JSON.
"""

import asyncio
import base64
import json
import logging
import os
import pickle
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any, Protocol

from art import ToolContext, ToolError

from ._guest import PURE_JOB_PREFIX

CRASH_MESSAGE = "The code ended its own process, or crashed it."
_MAX_LINE_BYTES = 64 << 20


class Sandbox(Protocol):
    @property
    def memory_mb(self) -> int: ...

    def acquire_interpreter(self, context: ToolContext) -> AbstractAsyncContextManager[SandboxProcess]:
        """Provide an interpreter for one step. Exiting the context stops code that is still running."""


class SandboxProcess:
    """A guest process. It exits when its standard input closes, so it cannot outlive the host."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str] | None) -> None:
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115 (closed by `kill`)
        self._socket, guest_socket = socket.socketpair()
        self._socket.setblocking(False)
        self._read_buffer = bytearray()
        try:
            with guest_socket:
                self._process = subprocess.Popen(
                    command,
                    stdin=guest_socket.fileno(),
                    stdout=guest_socket.fileno(),
                    stderr=self._stderr,
                    env=environment,
                    start_new_session=True,
                )
        except OSError as error:
            raise _build_startup_error(str(error)) from None

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    async def wait_until_ready(self, startup_message: object = None) -> None:
        """Send `startup_message` if given, then log the guest's progress messages until it sends null."""
        try:
            if startup_message:
                await self._send_message(startup_message)
            while progress := json.loads(await self._read_line()):
                logging.getLogger("art").info("%s", progress)
        except EOFError, OSError, ValueError:
            self._stderr.seek(0)
            raise _build_startup_error(self._stderr.read().decode(errors="replace").strip()[-400:]) from None

    def start_step(self, timeout_seconds: float, on_reply: Callable[[], None] = lambda: None) -> None:
        """Reset the timer. `timeout_seconds` limits the total duration of the step's `exchange_message` calls."""
        self.is_step_finished = False
        self._timeout_seconds = timeout_seconds
        self._on_reply = on_reply
        self._elapsed_seconds = 0.0
        self._initial_scheduler_delay = self._read_scheduler_delay()

    async def exchange_message(self, message: object, is_pure: bool = False) -> Any:
        """Send `message` and return the guest's reply. Sets `is_step_finished` if the reply is the step's result."""
        start_time = time.monotonic()
        reply_task = asyncio.create_task(self._request_reply(message, is_pure))
        try:
            await self._wait_for_reply(reply_task, start_time)
            self._elapsed_seconds += time.monotonic() - start_time
            self._on_reply()
            [(message_type, reply)] = json.loads(reply_task.result()).items()
            self.is_step_finished = message_type == "result"
            return json.loads(reply)
        except EOFError, OSError, ValueError:
            raise ToolError(CRASH_MESSAGE) from None
        finally:
            if reply_task.cancel():  # The task must unregister the socket before `kill` closes it.
                await asyncio.wait([reply_task])

    def kill(self) -> None:
        if self._process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._socket.close()
        self._stderr.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=1)

    async def _wait_for_reply(self, reply_task: asyncio.Task[bytearray], start_time: float) -> None:
        """Raise ToolError on timeout. Scheduler delay is excluded, so that correct code passes on a loaded machine."""
        remaining_seconds = self._timeout_seconds - self._elapsed_seconds
        while True:
            finished_tasks, _ = await asyncio.wait([reply_task], timeout=remaining_seconds)
            if finished_tasks:
                return
            elapsed_seconds = self._elapsed_seconds + time.monotonic() - start_time
            scheduler_delay = self._read_scheduler_delay() - self._initial_scheduler_delay
            remaining_seconds = self._timeout_seconds - elapsed_seconds + scheduler_delay
            if remaining_seconds < 0.01:
                hint = "Check that each loop ends, or do less work."
                raise ToolError(f"The code was stopped after {self._timeout_seconds:g} s. {hint}")

    def _read_scheduler_delay(self) -> float:
        """Return the seconds that the process has spent in Linux's run queue, or 0 on other systems."""
        try:
            return int(Path(f"/proc/{self._process.pid}/schedstat").read_bytes().split()[1]) / 1e9
        except OSError:
            return 0

    async def _send_message(self, message: object, prefix: str = "") -> None:
        line = prefix.encode() + base64.b64encode(pickle.dumps(message, protocol=4)) + b"\n"
        await asyncio.get_running_loop().sock_sendall(self._socket, line)

    async def _request_reply(self, message: object, is_pure: bool) -> bytearray:
        await self._send_message(message, PURE_JOB_PREFIX if is_pure else "")
        return await self._read_line()

    async def _read_line(self) -> bytearray:
        search_offset = 0
        while (newline_index := self._read_buffer.find(b"\n", search_offset)) < 0:
            search_offset = len(self._read_buffer)
            chunk = await asyncio.get_running_loop().sock_recv(self._socket, 1 << 16)
            if not chunk or search_offset > _MAX_LINE_BYTES:
                raise EOFError
            self._read_buffer += chunk
        line = self._read_buffer[:newline_index]
        del self._read_buffer[: newline_index + 1]
        return line


def _build_startup_error(cause: str) -> ToolError:
    return ToolError(f"The sandbox of [tools.python] did not start, so the code was not run: {cause}")
