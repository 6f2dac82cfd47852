"""The run log: JSON Lines in the user's private data directory, rotated at a size limit."""

import json
import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from hashlib import sha256
from itertools import chain
from pathlib import Path
from typing import Any

from art.core.answer_types import ANSWER_TYPES
from art.core.errors import SetupError
from art.core.filesystem import get_data_directory, read_json, write_atomically
from art.core.result import Result
from art.core.serialization import replace_surrogates
from art.library.parser import parse_run
from art.library.task import Demonstration
from art.notations.syntax import EARLIER
from art.project.logged_tables import get_column_types
from art.project.settings import PATH_SETTINGS, Settings
from art.runtime.request import Options

VERSION = 1
MAX_BYTES = 10_000_000
"""The size limit of each of the two log files."""

_CURRENT_LOG = "runs.jsonl"
_ROTATED_LOG = "runs.1.jsonl"
_MARKED_DIRECTORY = "marked"

RunRecord = dict[str, Any]
"""A logged run. A marked run also has the key `feedback`."""


def build_record(result: Result, settings: Settings, project: Path | None, options: Options) -> RunRecord:
    """Return the log record of `result`, with its paths and request options. `context` is never stored."""
    paths = {name: list(map(str, getattr(settings, name))) for name in PATH_SETTINGS if getattr(settings, name)}
    answer_type = options.get("answer_type")
    request_options = {
        "task": options.get("task"),
        "describe": options.get("describe"),
        "choices": list(options.get("choices") or ()),
        "answer_type": next((name for name, python_type in ANSWER_TYPES.items() if python_type is answer_type), None),
        "answer_schema": answer_type if isinstance(answer_type, dict) else None,
    }
    record = {"version": VERSION, "time": datetime.now(UTC).isoformat(timespec="seconds"), **result.to_dict()}
    record |= {"paused": None, "project": project and str(project.resolve()), "paths": paths}
    record |= settings.model_dump(mode="json", include={"databases"}, exclude_defaults=True)
    record |= {"definitions_path": str(settings.definitions)} if settings.definitions else {}
    if result.table:
        record["column_types"] = get_column_types(result.table)
    if (context := options.get("context")) is not None:
        record["context_digest"] = _hash_context(context, result.id)
    record |= options.get("log_fields") or {}
    return record | {"asked": {name: value for name, value in request_options.items() if value}}


def _hash_context(context: Any, run_id: str) -> str:
    """`run_id` is the salt. The order of a mapping's keys does not matter."""
    if isinstance(context, Mapping):
        context = sorted((str(key), _hash_context(value, run_id)) for key, value in context.items())
    return sha256(f"{run_id}{context!r}".encode(errors="replace")).hexdigest()


def has_context(record: RunRecord, context: Any) -> bool:
    """Whether the run was asked with `context`, which is None for a run without one."""
    return record.get("context_digest") == (None if context is None else _hash_context(context, record["id"]))


def get_earlier_turns(record: RunRecord) -> tuple[Demonstration, ...]:
    return parse_run(record["program"]).earlier_turns if record["program"].startswith(EARLIER) else ()


def get_request_options(record: RunRecord) -> dict[str, Any]:
    """Return the options, other than `context`, with which the run's question can be asked again."""
    history = [{"program": turn.text} for turn in get_earlier_turns(record)]
    return dict(record.get("asked", {})) | ({"history": history} if history else {})


def is_from_project(record: RunRecord, project: Path | None) -> bool:
    return record.get("project") == (project and str(project.resolve()))


def append_record(record: RunRecord) -> None:
    """Append `record` to the log. A write error is logged as a warning, so that the answer is not lost."""
    try:
        _append_line(json.dumps(record, ensure_ascii=False).encode(errors="replace") + b"\n")
    except OSError as error:
        _warn_once(f"The run log cannot be written ({error}). 'art runs' and 'art fix' will not find this run.")


@cache
def _warn_once(text: str) -> None:
    logging.getLogger("art").warning("%s", text)


def _append_line(line: bytes) -> None:
    import fcntl

    directory = get_data_directory()
    path = directory / _CURRENT_LOG
    with open(directory / "runs.lock", "wb", opener=_open_private) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if path.exists() and path.stat().st_size + len(line) > MAX_BYTES:
            path.replace(directory / _ROTATED_LOG)
        with open(path, "a+b", opener=_open_private) as log:
            has_truncated_line = log.tell() > 0 and os.pread(log.fileno(), 1, log.tell() - 1) != b"\n"
            log.write(b"\n" + line if has_truncated_line else line)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def save_marked_run(record: RunRecord) -> None:
    """Store `record` with its `feedback` in a separate file, which log rotation does not delete."""
    path = get_data_directory() / _MARKED_DIRECTORY / f"{record['id']}.json"
    try:
        write_atomically(path, replace_surrogates(json.dumps(record, ensure_ascii=False)), private=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None


def load_marked_runs(run_id: str = "") -> Iterator[RunRecord]:
    """Yield the marked runs whose ids start with `run_id`, in arbitrary order."""
    for path in (get_data_directory() / _MARKED_DIRECTORY).glob("*.json"):
        if path.name.startswith(run_id):
            try:
                yield read_json(path)
            except SetupError as error:
                _warn_once(f"{error} That marked run is skipped.")


def read_records(substring: str = "") -> Iterator[RunRecord]:
    """Yield the records whose JSON contains `substring`, newest first. Truncated lines are skipped."""
    encoded_substring = substring.encode(errors="replace")
    for path in (get_data_directory() / _CURRENT_LOG, get_data_directory() / _ROTATED_LOG):
        for line in reversed(path.read_bytes().split(b"\n") if path.exists() else []):
            if encoded_substring in line:
                with suppress(ValueError):
                    yield json.loads(line)


def list_runs(run_id: str = "") -> Iterator[RunRecord]:
    """Yield the last record of each run whose id starts with `run_id`, newest first. A resumed run has several."""
    marked_runs = {run["id"]: run for run in load_marked_runs(run_id)}
    seen_ids = set()
    for run in chain(read_records(run_id), sorted(marked_runs.values(), key=lambda run: run["time"], reverse=True)):
        if run["id"].startswith(run_id) and run["id"] not in seen_ids:
            seen_ids.add(run["id"])
            yield run | {"feedback": marked_runs[run["id"]]["feedback"]} if run["id"] in marked_runs else run


def find_run(run_id: str | None) -> RunRecord:
    """Return the latest run whose id starts with `run_id`, or the latest of all if it is None."""
    if (record := next(list_runs(run_id or ""), None)) is None:
        raise SetupError(f"There is no run '{run_id}': 'art runs' lists them." if run_id else "No run is logged yet.")
    return record
