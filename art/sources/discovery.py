"""Finds the files for `--docs` and `--table`, and reloads each one only when it may have changed."""

import os
import re
import zipfile
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from art.core.errors import SetupError
from art.core.filesystem import data_files, file_stamp

_BATCH_OUTPUT_COLUMNS = (b"answer_source", b"tool_failures", b"completion_tokens")
_JOB_OUTPUT_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".xlsx", ".html")
_MAX_HEADER_BYTES = 100_000
# Group 1 is a directory named *.parquet, or the parent of the first key=value directory.
_PARQUET_DATASET = re.compile(r"((?:[^/]+/)*?)(?:(?<=\.parquet/)|(?=[^/=]+=[^/]*/))")


class UserFiles[T]:
    """Caches `load(path, name)` for each file under `roots`, where `name` is the path relative to its root.

    A partitioned Parquet dataset is loaded as one item, with its directory as `path`.

    texts = UserFiles([Path("notes")], [".txt"], lambda path, name: path.read_text()).current()
    """

    def __init__(self, roots: Sequence[Path], suffixes: Collection[str], load: Callable[[Path, str], T]) -> None:
        for root in roots:
            if not root.exists():
                raise SetupError(f"{root} does not exist. Check the path.")
            if not root.is_dir() and root.suffix.lower() not in suffixes:
                raise SetupError(f"Cannot read {root}. Save it as one of: {', '.join(suffixes)}.")
        self._roots = [Path(os.path.normpath(root.absolute())) for root in roots]
        self._suffixes = tuple(suffixes)
        self._load = load
        self._cache: dict[tuple[str, str], tuple[object, T]] = {}
        self.skipped_paths: list[str] = []
        """The files that the last call of `current` skipped: those with other suffixes, and the output of jobs."""

    def current(self) -> list[T]:
        """Return the loaded item of each file, reloading modified files. This method is not thread-safe."""
        items = {}
        for path, name in self._find_files().items():
            stamp = _get_stamp(path)
            cached = self._cache.get((path, name))
            if cached and stamp and cached[0] == stamp:
                items[path, name] = cached
            elif Path(path) not in self._roots and is_job_output(Path(path)):
                self.skipped_paths.append(path)
            else:
                items[path, name] = (stamp, self._load(Path(path), name))
        self._cache = items
        return [item for _, item in items.values()]

    def _find_files(self) -> dict[str, str]:
        """Map each path to its name. A duplicate name is prefixed with its parent directory."""
        names_by_path: dict[str, str] = {}
        used_names = set()
        is_dataset = cache(_is_parquet_dataset)
        self.skipped_paths = []
        for root in self._roots:
            for path, name in data_files(root):
                if not name.lower().endswith(self._suffixes):
                    self.skipped_paths.append(path)
                    continue
                if name.endswith(".parquet") and path != str(root):
                    match = _PARQUET_DATASET.match(f"{root.name.replace('=', '_')}/{name}")
                    if match and is_dataset(directory := root / match[1].partition("/")[2]):
                        path = str(directory)
                        name = directory.name
                if path not in names_by_path:
                    names_by_path[path] = f"{Path(path).parent.name}/{name}" if name in used_names else name
                    used_names.add(name)
        return names_by_path


def _is_parquet_dataset(directory: Path) -> bool:
    """Return False if `directory` also contains Parquet files that are not partitions."""
    if directory.suffix == ".parquet":
        return True
    return all("=" in path.relative_to(directory).parts[0] for path in directory.rglob("*.parquet"))


def is_job_output(path: Path) -> bool:
    """Detect a batch's output by its columns and an evaluation report by its title, even without their journal."""
    suffix = path.suffix.lower()
    if suffix not in _JOB_OUTPUT_SUFFIXES or not path.is_file():
        return False
    with suppress(Exception), path.open("rb") as file:  # The loader reports a damaged file.
        if suffix == ".html":
            return b"<title>ART evaluation</title>" in file.read(1000)
        if suffix == ".xlsx":
            with zipfile.ZipFile(file) as archive, archive.open("xl/worksheets/sheet1.xml") as sheet:
                header = sheet.read(_MAX_HEADER_BYTES).partition(b"</row>")[0]
        else:
            header = file.readline(_MAX_HEADER_BYTES)
        return all(column in header for column in _BATCH_OUTPUT_COLUMNS)
    return False


def within_limit(path: Path, megabytes: int) -> Path:
    """Return `path`. Raise ValueError if it is not a regular file, or is larger than `megabytes`."""
    if not path.is_file():
        raise ValueError("it is not a plain file")
    if path.stat().st_size > megabytes * 1_000_000:
        raise ValueError(f"it is larger than the limit of {megabytes} MB")
    return path


def _get_stamp(path: str) -> object:
    """Combine the `file_stamp` of every file that stores the data of `path`."""
    paths = [path]
    if path.lower().endswith((".db", ".sqlite", ".sqlite3")) and Path(f"{path}-wal").exists():
        paths.append(f"{path}-wal")
    elif os.path.isdir(path):  # noqa: PTH112
        paths = sorted(map(str, Path(path).rglob("*.parquet")))
    stamps = {member: file_stamp(member) for member in paths}
    return stamps if all(stamps.values()) else None
