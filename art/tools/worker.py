"""The worker process of `run_isolated`. It exits when its parent closes the connection."""

import pickle
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from art.core.errors import ToolError
from art.tools.packages import register_package

MAX_MEMORY_BYTES = 2 << 30


def serve_jobs(connection: Connection) -> None:
    with suppress(ValueError):  # macOS refuses this limit.
        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    while True:
        package_directories, import_path, seconds, job = connection.recv()
        sys.path[:] = import_path
        for name, directory in package_directories.items():
            register_package(name, directory)
        # The signal's default action ends the process even inside C code, and even if the parent has died.
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            function, args = pickle.loads(job)
            connection.send((True, function(*args)))
        except ToolError as error:
            connection.send((False, error))
        except MemoryError:
            return
        except Exception as error:
            connection.send((False, RuntimeError(f"{type(error).__name__}: {error}")))
        signal.setitimer(signal.ITIMER_REAL, 0)


if __name__ == "__main__":
    with suppress(EOFError):
        serve_jobs(Connection(int(sys.argv[1])))
