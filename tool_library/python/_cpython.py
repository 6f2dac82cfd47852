"""The CPython runtime: one process for each step, inside bubblewrap or the container of `tools.python.command`."""

import math
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from art import ToolContext

from ._guest_sources import load_guest_sources
from ._sandbox import SandboxProcess


@dataclass(frozen=True)
class CPythonSandbox:
    timeout_seconds: float
    memory_mb: int
    command: Sequence[str]
    """Starts an isolated Python interpreter. `-c PROGRAM` is appended."""
    environment: Mapping[str, str] | None = None
    module_paths: Sequence[str] = ()

    @asynccontextmanager
    async def acquire_interpreter(self, context: ToolContext) -> AsyncIterator[SandboxProcess]:
        sources = load_guest_sources()
        startup_message = {
            "sources": sources,
            "module_paths": list(self.module_paths),
            "memory_bytes": self.memory_mb << 20,
            "cpu_seconds": math.ceil(self.timeout_seconds) + 1,
        }
        process = SandboxProcess([*self.command, "-c", sources["cpython_main"]], self.environment)
        try:
            await process.wait_until_ready(startup_message)
            process.start_step(self.timeout_seconds)
            yield process
        finally:
            process.kill()
