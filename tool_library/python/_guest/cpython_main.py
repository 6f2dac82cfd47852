"""The entry point of the CPython runtime. It receives the rest of this package from the host and runs one step."""

import base64
import importlib
import json
import os
import pickle
import queue
import resource
import sys
import threading
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

input_lines: "queue.SimpleQueue[str]" = queue.SimpleQueue()
host_input = os.fdopen(os.dup(0))
host_output = os.fdopen(os.dup(1), "w")


def read_input() -> None:
    """Queue the host's lines and exit at end of file. Killing a container's client does not kill the container."""
    for line in host_input:
        input_lines.put(line)
    os._exit(1)


def exchange_message(message: object) -> str:
    """Send `message` to the host and return its next line."""
    host_output.write(json.dumps(message) + "\n")
    host_output.flush()
    return input_lines.get()


class SourceImporter:
    """A finder and loader for the modules of the package `sandbox`, whose `sources` are in memory."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = {f"sandbox.{name}".removesuffix(".__init__"): source for name, source in sources.items()}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=name == "sandbox") if name in self.sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self.sources[module.__name__], module.__name__, "exec"), vars(module))


def set_resource_limits(memory_bytes: int, cpu_seconds: int) -> None:
    for limit, value in (
        (resource.RLIMIT_DATA, memory_bytes),
        (resource.RLIMIT_CPU, cpu_seconds),
        (resource.RLIMIT_NPROC, 0),
        (resource.RLIMIT_CORE, 0),
    ):
        resource.setrlimit(limit, (value, value))


def detach_standard_streams() -> None:
    null_descriptor = os.open(os.devnull, os.O_RDWR)
    for descriptor in range(3):
        os.dup2(null_descriptor, descriptor)


def main() -> None:
    threading.stack_size(1 << 18)
    threading.Thread(target=read_input, daemon=True).start()
    startup = pickle.loads(base64.b64decode(input_lines.get()))
    sys.meta_path.insert(0, SourceImporter(startup["sources"]))
    executor = importlib.import_module("sandbox.executor")
    executor.configure_interpreter()
    sys.path += startup["module_paths"]
    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    set_resource_limits(startup["memory_bytes"], startup["cpu_seconds"])
    detach_standard_streams()
    job = executor.decode_message(exchange_message(None))
    result = executor.run_job(job, lambda message: exchange_message({"request": message}))
    exchange_message({"result": result})


if __name__ == "__main__":
    main()
