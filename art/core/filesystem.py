"""ART's directories, atomic writes, and change detection for users' files."""

import json
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from art.core.errors import FileError, SetupError

MAX_FILE_BYTES = 50_000_000
JOURNAL_SUFFIX = ".journal"
_EVALUATION_JOURNAL = f"rows{JOURNAL_SUFFIX}"
EVALUATION_FILES = ("results.json", "report.html", _EVALUATION_JOURNAL)
_TIMESTAMP_RESOLUTION_NS = 2_000_000_000


def cache_folder() -> Path:
    """Return the directory for data that can be regenerated."""
    return Path(os.environ.get("ART_CACHE_DIR") or platformdirs.user_cache_dir("art"))


def get_data_directory() -> Path:
    """Return the user's private directory for the run log, paused runs and trusted projects. Create it if missing."""
    directory = Path(os.environ.get("ART_DATA_DIR") or platformdirs.user_data_dir("art"))
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    return directory


def get_shipped_directory(name: str) -> Path:
    """Return a built-in library's directory: inside the package in a wheel, next to the package in a checkout."""
    package_directory = Path(__file__).parent.parent
    wheel_directory = package_directory / "shipped" / name
    return wheel_directory if wheel_directory.is_dir() else package_directory.parent / name


def read_text(path: Path) -> str:
    """Read UTF-8 text, removing any BOM and normalizing line endings."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise SetupError(f"{path} is larger than {MAX_FILE_BYTES // 1_000_000} MB. Split it.")
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise FileError(path, line, "this is not UTF-8 text. Save the file as UTF-8.") from None
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise FileError(path, error.lineno, f"this is not JSON ({error.msg}).") from None


@contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which is renamed to `path` if the block succeeds."""
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        if path.exists():  # The new content must never have wider permissions than the old file.
            temporary_path.touch(mode=0o600)
        yield temporary_path
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, *, private: bool = False) -> None:
    """Write `content` so that `path` has either the old or the new content, even after a crash."""
    with replace_atomically(path) as temporary_path:
        temporary_path.touch(mode=0o600 if private else 0o666)
        with temporary_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())


@contextmanager
def write_provisionally(path: Path, content: str | bytes) -> Iterator[None]:
    """Write `content` to `path`. If the block raises, restore the previous content, or delete a new file."""
    previous_content = path.read_bytes() if path.exists() else None
    write_atomically(path, content)
    try:
        yield
    except BaseException:
        if previous_content is None:
            path.unlink()
        else:
            write_atomically(path, previous_content)
        raise


def data_files(root: Path) -> Iterator[tuple[str, str]]:
    """Yield the path of each document or table file in `root`, and its name relative to `root`, which may be a file.

    The output of batches and evaluations is excluded, so that a job never reads its own answers. A symbolic link to a
    directory is yielded, not followed. Paths are strings, which is several times faster than `Path` for many files.
    """
    if root.is_file():
        yield str(root), root.name
    for directory, subdirectories, names in os.walk(root):
        subdirectories[:] = sorted(name for name in subdirectories if name[0] != "." and name != "__pycache__")
        prefix = "".join(f"{part}/" for part in Path(directory).relative_to(root).parts)
        links = {name for name in subdirectories if Path(directory, name).is_symlink()}
        for name in sorted(links | set(names) - _find_job_files(names)):
            if not name.startswith((".", "~$")):  # Word and Excel create a ~$ lock file for each open file.
                yield f"{directory}{os.sep}{name}", prefix + name


def _find_job_files(names: list[str]) -> set[str]:
    """Return the names of the journals in `names` and of their output files."""
    job_files = set(EVALUATION_FILES if _EVALUATION_JOURNAL in names else ())
    for name in names:
        if name.endswith(JOURNAL_SUFFIX):
            job_files |= {name, f"{name}-wal", name.removesuffix(JOURNAL_SUFFIX)}
    return job_files


class _LoadedFile[T](NamedTuple):
    stamp: object
    text: str
    item: T


class WatchedDirectory[T]:
    """The files with `suffix` under `root`. `load(path, text)` runs again only when a file's text changes."""

    def __init__(self, root: Path, suffix: str, load: Callable[[Path, str], T]) -> None:
        if not root.is_dir():
            raise SetupError(f"{root} is not a directory.")
        self.root = root
        self._suffix = suffix
        self._load = load
        self._files: dict[Path, _LoadedFile[T]] = {}
        self._stamps: dict[str, object] | None = None

    def list_paths(self) -> list[Path]:
        """List the matching files, excluding hidden files and directories."""
        return sorted(map(Path, self._iter_paths()))

    def _iter_paths(self) -> Iterator[str]:
        """Yield strings, not `Path` objects, because every run checks every file."""
        for directory, subdirectories, names in os.walk(self.root, followlinks=True):
            subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__"))]
            for name in names:
                if name.lower().endswith(self._suffix) and not name.startswith("."):
                    yield f"{directory}{os.sep}{name}"

    def refresh(self) -> bool:
        """Reload added and modified files. Return True if any file was added, modified or deleted."""
        stamps = {path: file_stamp(path) for path in self._iter_paths()}
        if stamps == self._stamps and all(stamps.values()):
            return False
        self._stamps = None  # If `load` raises, the next call must try again.
        has_changed = self._reload_files({Path(path): stamp for path, stamp in stamps.items()})
        self._stamps = stamps
        return has_changed

    def _reload_files(self, stamps: Mapping[Path, object]) -> bool:
        files = {}
        has_changed = len(stamps) != len(self._files)
        for path in sorted(stamps):
            stamp = stamps[path]
            cached = self._files.get(path)
            if cached and stamp and cached.stamp == stamp:
                files[path] = cached
                continue
            text = read_text(path)
            if cached and cached.text == text:
                files[path] = _LoadedFile(stamp, text, cached.item)
            else:
                files[path] = _LoadedFile(stamp, text, self._load(path, text))
                has_changed = True
        self._files = files
        return has_changed

    def get_items(self) -> list[T]:
        return [file.item for file in self._files.values()]

    def get_texts(self) -> dict[Path, str]:
        return {path: file.text for path, file in self._files.items()}


def file_stamp(path: str | Path) -> object:
    """Return a value that changes whenever the file changes.

    Return None if the file is missing, or so recently modified that another write could get the same timestamp.
    """
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    if 0 <= time.time_ns() - status.st_ctime_ns < _TIMESTAMP_RESOLUTION_NS:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
