"""The entry point of the WebAssembly runtime. It is imported at build time, and instances start from that snapshot."""

import gc
import importlib
import pkgutil
import sys
import time
from contextlib import suppress

import wit  # type: ignore[import-not-found]

from . import executor, timezones

_EXCLUDED_MODULES = {"antigravity", "ensurepip", "idlelib", "pydoc_data", "this", "tkinter", "turtledemo", "venv"}


@wit.guest
class World:
    def run_job(self, line: str) -> str:
        job = executor.decode_message(line)
        vars(time).update(job["time_zone"])
        return executor.run_job(job, wit.send_request)


def _import_recursively(name: str) -> None:
    with suppress(ImportError, AttributeError):  # The module needs a system or C library that WebAssembly lacks.
        for submodule in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", [])):
            if submodule.name != "__main__":
                _import_recursively(f"{name}.{submodule.name}")


# The standard library's files are available only at build time.
for _name in sorted(sys.stdlib_module_names - _EXCLUDED_MODULES):
    _import_recursively(_name)
executor.configure_interpreter()
timezones.install_time_zones(wit.get_zone_state)
sys.maxsize = 2**63 - 1  # Code often uses it as infinity, for which the 32-bit value is too small.
gc.collect()
gc.freeze()
