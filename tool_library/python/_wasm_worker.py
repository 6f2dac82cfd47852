"""The worker process. It runs pure steps in one shared WebAssembly instance, and each other step in a new one.

The process exits when its standard input closes.
"""

import json
import os
import queue
import sys
import threading
import time
from pathlib import Path

import wasmtime
from wasmtime.component import Component, Linker

from ._guest import PURE_JOB_PREFIX
from ._wasm_build import load_component

_INTERPRETER_MEMORY_BYTES = 36 << 20
"""The memory that the interpreter and the standard library use before any code runs."""
_STACK_BYTES = 6 << 20
"""Part of the main thread's 8 MB. With wasmtime's default, a cached recursion overflows after a few hundred calls."""
_MAX_REUSE_CPU_SECONDS = 0.05
"""After a longer step an instance is discarded, because it may have grown and WebAssembly memory cannot shrink."""
_MAX_TIMESTAMP = 1 << 38
"""Beyond the year 9999, and within the range of the C library's `localtime`."""

_input_lines: queue.SimpleQueue[str] = queue.SimpleQueue()


def main(cache_directory: str, memory_mb: str) -> None:
    config = wasmtime.Config()
    config.max_wasm_stack = _STACK_BYTES
    # wasmtime requires the async stack to be the larger even without async calls, and `Config` has no setter for it.
    wasmtime._ffi.wasmtime_config_async_stack_size_set(config.ptr(), 2 * _STACK_BYTES)
    engine = wasmtime.Engine(config)
    try:
        component = load_component(engine, Path(cache_directory), _send_message)
    except OSError as error:
        sys.exit(f"{error}. Set ART_CACHE_DIR to a writable directory with 300 MB free.")
    linker = Linker(engine)
    linker.add_wasip2()
    with linker.root() as root:
        root.add_func("send-request", _forward_request)
        root.add_func("get-zone-state", _get_zone_state)
    threading.Thread(target=_read_input, daemon=True).start()
    _send_message(None)
    shared_instance = None
    while True:
        job = _input_lines.get()
        if job.startswith(PURE_JOB_PREFIX):
            shared_instance = shared_instance or _Instance(linker, component, int(memory_mb))
            is_reusable = shared_instance.run_job(job)
            if not is_reusable:
                shared_instance = None
        else:
            _Instance(linker, component, int(memory_mb)).run_job(job)


class _Instance:
    def __init__(self, linker: Linker, component: Component, memory_mb: int) -> None:
        self._store = wasmtime.Store(linker.engine)
        self._store.set_wasi(wasmtime.WasiConfig())  # No directory, network, environment or standard stream.
        self._store.set_limits(memory_size=_INTERPRETER_MEMORY_BYTES + (memory_mb << 20))
        self._entry_point = linker.instantiate(self._store, component).get_func(self._store, "run-job")

    def run_job(self, job: str) -> bool:
        """Run `job` and send its result. Return whether this instance may be reused."""
        assert self._entry_point
        start_time = time.process_time()
        try:
            _send_message({"result": self._entry_point(self._store, job)})
        except wasmtime.WasmtimeError as error:
            cause = "stack_overflow" if "call stack exhausted" in str(error) else "crash"
            _send_message({"result": json.dumps({"aborted": cause})})
            return False
        return time.process_time() - start_time < _MAX_REUSE_CPU_SECONDS


def _forward_request(store: object, message: str) -> str:
    """`message` is sent in an envelope, so that running code cannot forge a result and receive another run's job."""
    _send_message({"request": message})
    return _input_lines.get()


def _get_zone_state(store: object, timestamp: int) -> str:
    """Return the host's UTC offset, daylight saving flag and zone abbreviation at `timestamp`, as JSON."""
    local_time = time.localtime(max(-_MAX_TIMESTAMP, min(timestamp, _MAX_TIMESTAMP)))
    return json.dumps([local_time.tm_gmtoff, local_time.tm_isdst, local_time.tm_zone])


def _send_message(message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def _read_input() -> None:
    for line in sys.stdin:
        _input_lines.put(line)
    os._exit(0)
