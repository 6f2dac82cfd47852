"""Private temporary directories for the Parquet copies of the user's tables."""

import fcntl
import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

_PREFIX = "art-table-copies-"


class Workspace(NamedTuple):
    """The connection that writes Parquet copies, and their directory."""

    database: DuckDBPyConnection
    directory: Path


def create_copy_directory(owner: object) -> Path:
    """Create a directory that is deleted with `owner`, or by the next process if this one is killed."""
    process_directory = _create_process_directory(os.getpid(), tempfile.gettempdir())
    process_directory.mkdir(mode=0o700, exist_ok=True)  # A cleaner of temporary files may have removed it.
    directory = Path(tempfile.mkdtemp(dir=process_directory))
    weakref.finalize(owner, _delete_directory, directory, os.getpid())
    return directory


@cache
def _create_process_directory(pid: int, parent: str) -> Path:
    """Create a directory with a lock that the operating system releases when the process `pid` exits."""
    _delete_abandoned_directories(Path(parent))
    # It gets its final name only when it is locked, so that no other process can consider it abandoned.
    new_directory = Path(tempfile.mkdtemp(prefix=f".{_PREFIX}", dir=parent)).resolve()
    fcntl.flock(os.open(new_directory, os.O_RDONLY), fcntl.LOCK_EX)
    directory = new_directory.rename(new_directory.with_name(new_directory.name.removeprefix(".")))
    weakref.finalize(_create_process_directory, _delete_directory, directory, pid)
    return directory


def _delete_directory(directory: Path, creator_pid: int) -> None:
    if os.getpid() == creator_pid:  # A forked child inherits the finalizers of its parent.
        shutil.rmtree(directory, ignore_errors=True)


def _delete_abandoned_directories(parent: Path) -> None:
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # The directory is locked, or belongs to another user.
            descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                if os.fstat(descriptor).st_uid == os.getuid():
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(directory)
            finally:
                os.close(descriptor)
