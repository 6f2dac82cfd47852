"""Starts and stops the engine's process.

A separate process keeps Ctrl-C responsive, and keeps a corrupt model file from crashing the caller. It listens only on
a Unix socket in a private directory, and requires a random API key.
"""

import json
import os
import secrets
import shutil
import signal
import subprocess
import sys
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from art.core.credentials import build_bearer_header
from art.core.errors import SetupError
from art.models.local.resource_checks import OUT_OF_MEMORY_MESSAGE
from art.models.self_hosted.endpoint import Endpoint

_MAX_SOCKET_DIRECTORY_LENGTH = 70
"""A Unix socket's path is limited to about 100 bytes."""
_OUT_OF_MEMORY_MARKERS = (
    "failed to allocate",
    "Cannot allocate memory",
    "bad_alloc",
    "MemoryError",
    "failed to map segment",
)
_ENGINE_SETTING_PREFIX = "Setting engine: "


class EngineProcess:
    """Starts loading `model_path` immediately. Call `wait_until_ready` before using `endpoint`."""

    def __init__(self, model_path: Path, options: Mapping[str, object]) -> None:
        has_short_tmpdir = len(os.fsencode(tempfile.gettempdir())) <= _MAX_SOCKET_DIRECTORY_LENGTH
        socket_directory = Path(tempfile.mkdtemp(prefix="art-", dir=None if has_short_tmpdir else "/tmp"))
        socket_path = str(socket_directory / "engine.sock")
        api_key = secrets.token_hex(16)
        self._model_path = model_path
        self._log_file = tempfile.TemporaryFile()  # noqa: SIM115  `wait_until_ready` closes it.
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "art.models.local.worker"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log_file,
            bufsize=0,
            # With OpenMP's default spin count, one other busy process slows the engine tenfold.
            env={"GOMP_SPINCOUNT": "3000", **os.environ},
            start_new_session=True,
        )
        self.stop = weakref.finalize(self, _kill_process, self._process, socket_directory, os.getpid())
        self.endpoint = Endpoint(
            "http://engine", build_bearer_header(api_key), api_key=api_key, socket_path=socket_path, timeout=None
        )
        worker_options = {**options, "model": str(model_path), "socket": socket_path, "api_key": api_key}
        assert self._process.stdin
        self._process.stdin.write(json.dumps(worker_options).encode() + b"\n")

    def wait_until_ready(self) -> str:
        """Return the engine's version once it accepts requests. Raises SetupError if the process exits first."""
        assert self._process.stdout
        self.endpoint.load_client()
        with self._log_file:
            if b"ready\n" not in iter(self._process.stdout.readline, b""):
                self._process.wait()
                was_killed = self.was_killed
                self.stop()
                self._log_file.seek(0)
                log = self._log_file.read().decode(errors="replace")
                raise SetupError(_describe_startup_failure(self._model_path, log, was_killed))
        return self._process.stdout.readline().decode().strip()

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    @property
    def was_killed(self) -> bool:
        """Whether the process received a SIGKILL from another sender, such as the OOM killer."""
        return self.stop.alive and self._process.poll() == -signal.SIGKILL


def _kill_process(process: subprocess.Popen[bytes], socket_directory: Path, parent_pid: int) -> None:
    if os.getpid() == parent_pid:  # A forked child must not stop its parent's engine.
        with process, suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        shutil.rmtree(socket_directory, ignore_errors=True)


def _describe_startup_failure(model_path: Path, log: str, was_killed: bool) -> str:
    if was_killed or any(marker in log for marker in _OUT_OF_MEMORY_MARKERS):
        return f"The model cannot be loaded. {OUT_OF_MEMORY_MESSAGE}"
    if _ENGINE_SETTING_PREFIX in log:
        server_output, _, message = log.partition(f"SystemExit: {_ENGINE_SETTING_PREFIX}")
        return " ".join([_ENGINE_SETTING_PREFIX + message.strip(), *server_output.strip().splitlines()[-1:]])
    if "libgomp" in log:
        return "The embedded engine needs the system's OpenMP library: install libgomp1 (Debian, Ubuntu) or libgomp."
    if "ImportError" in log or "ModuleNotFoundError" in log:
        return f"The embedded engine cannot start ({log.strip().splitlines()[-1]}): reinstall xllamacpp."
    return (
        f"llama.cpp cannot load {model_path}: the file is incomplete or its format is unsupported. Download it again."
    )
