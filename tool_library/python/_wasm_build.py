"""Builds the CPython WebAssembly component, compiles it to machine code, and caches the result."""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NoReturn

from wasmtime import Engine, WasmtimeError
from wasmtime.component import Component

from ._guest_sources import load_guest_sources

_STALE_BUILD_SECONDS = 30 * 24 * 3600
"""The age at which another version's build is deleted. A second installation may still use a newer one."""
_WIT_WORLD = """
package art:python;
world sandbox {
    import send-request: func(message: string) -> string;
    import get-zone-state: func(timestamp: s64) -> string;
    export run-job: func(job: string) -> string;
}
"""


def load_component(engine: Engine, cache_directory: Path, report_progress: Callable[[str], None]) -> Component:
    """Load the component from `cache_directory`. If it is missing, build it and restart this process."""
    build_inputs = [
        load_guest_sources(),
        _WIT_WORLD,
        os.uname().machine,
        *map(version, ("componentize-py", "wasmtime", "tzdata")),
    ]
    path = cache_directory / f"{hashlib.sha256(repr(build_inputs).encode()).hexdigest()[:16]}.cwasm"
    with suppress(WasmtimeError):  # The file is missing, truncated, or compiled for another CPU.
        return Component.deserialize_file(engine, str(path))
    from filelock import FileLock, Timeout

    cache_directory.mkdir(mode=0o700, parents=True, exist_ok=True)  # Private, since it holds machine code.
    lock = FileLock(cache_directory / "lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        report_progress("Waiting for another process to build the Python sandbox.")
        lock.acquire()
    try:
        with suppress(WasmtimeError):
            return Component.deserialize_file(engine, str(path))
        _build_component(engine, path, report_progress)
        Component.deserialize_file(engine, str(path))  # Raise now, to avoid an endless rebuild loop.
    finally:
        lock.release()
    return _restart_process()


def _restart_process() -> NoReturn:
    """Replace this process, to release the memory that the build used."""
    os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def _build_component(engine: Engine, path: Path, report_progress: Callable[[str], None]) -> None:
    from componentize_py import componentize

    report_progress("Building the Python sandbox, step 1 of 2. This happens once, and takes about half a minute.")
    build_directory = path.with_name("scratch")
    shutil.rmtree(build_directory, ignore_errors=True)  # Left by an interrupted build.
    (build_directory / "app/sandbox").mkdir(parents=True)
    os.environ["TMPDIR"] = str(build_directory)
    for name, source in load_guest_sources().items():
        (build_directory / f"app/sandbox/{name}.py").write_text(source, encoding="utf-8")
    shutil.copytree(str(files("tzdata")), build_directory / "app/tzdata")
    wit_path = build_directory / "world.wit"
    wit_path.write_text(_WIT_WORLD, encoding="utf-8")
    wasm_path = build_directory / "python.wasm"
    compiled_path = build_directory / "python.cwasm"
    componentize(
        wit_path=[wit_path],
        python_path=[str(build_directory / "app")],
        app_name="sandbox.wasm_main",
        output_path=wasm_path,
        worlds=[],
        features=[],
        all_features=False,
        bindings_module=None,
        module_worlds=[],
        stub_wasi=False,
        import_interface_names=[],
        export_interface_names=[],
    )
    report_progress("Building the Python sandbox, step 2 of 2.")
    with compiled_path.open("wb") as file:
        file.write(Component.from_file(engine, wasm_path).serialize())
        file.flush()
        os.fsync(file.fileno())
    compiled_path.replace(path)
    shutil.rmtree(build_directory)
    for cached_path in path.parent.glob("*.cwasm"):
        if time.time() - cached_path.stat().st_mtime > _STALE_BUILD_SECONDS:
            cached_path.unlink()
