"""The calls that wait for approval, stored so that the server or `art resume` can decide them in a later process."""

import json
import logging
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any, Literal, Self

from art.core.answer_types import ANSWER_TYPES
from art.core.errors import SetupError
from art.core.filesystem import get_data_directory, read_json, write_atomically
from art.project.migrations import migrate_paused_run
from art.project.run_log import RunRecord
from art.runtime.paused_run import PausedRun
from art.runtime.request import Options
from art.sources.sql.urls import mask_password

VERSION = 2
MAX_PENDING_APPROVALS = 10_000
"""Beyond this number the oldest is deleted, and its call is never made."""


class ApprovalNotFoundError(SetupError):
    """The call has been decided, is being decided, or never existed."""


@dataclass(frozen=True)
class PendingApproval:
    """A paused run, with everything that another process needs to resume it."""

    paused: dict[str, Any]
    """`Result.paused`."""
    run: RunRecord
    """The run's log record. It is empty in a file of version 1."""
    flags: Mapping[str, Any]
    """The command-line flags that configured the solver."""
    context: Any = None
    working_directory: Path = field(default_factory=Path.cwd)

    @property
    def run_id(self) -> str:
        return str(self.paused["id"])

    @property
    def id(self) -> str:
        """Differs for each call of a run, so that a repeated request cannot approve the next call."""
        return f"{self.run_id}-{sha256(json.dumps(self.paused).encode()).hexdigest()[:16]}"

    @property
    def options(self) -> Options:
        """The options that `paused` does not contain."""
        request_options = self.run.get("asked", {})
        options = Options(log_fields={name: self.run[name] for name in ("user", "approvals") if name in self.run})
        if self.context is not None:
            options["context"] = self.context
        if answer_type := request_options.get("answer_schema") or ANSWER_TYPES.get(request_options.get("answer_type")):
            options["answer_type"] = answer_type
        return options

    @property
    def is_decided(self) -> bool:
        return PausedRun.load({**migrate_paused_run(self.paused), "needs": []}, {}).is_claimed

    def record_decision(self, decision: Literal["approved", "refused", "amended"], user: str) -> Self:
        """Return a copy whose run lists `decision` in its `approvals`."""
        time = datetime.now(UTC).isoformat(timespec="seconds")
        entry = {"tool": self.paused["tool"], "decision": decision, "user": user, "time": time}
        return replace(self, run=self.run | {"approvals": [*self.run.get("approvals", ()), entry]})


def save_approval(approval: PendingApproval) -> None:
    """Store `approval` in a private file, replacing the run's previous one."""
    masked_urls = [mask_password(url) for url in approval.flags.get("databases") or ()]
    content = {
        "version": VERSION,
        "paused": approval.paused,
        "run": approval.run,
        "flags": {**approval.flags, "databases": masked_urls or None},
        "context": approval.context,
        "folder": approval.working_directory,
    }
    write_atomically(_get_directory() / f"{approval.run_id}.json", json.dumps(content, default=str), private=True)
    if len(list(_get_directory().iterdir())) > MAX_PENDING_APPROVALS:
        for path in _list_paths()[MAX_PENDING_APPROVALS:]:
            path.unlink(missing_ok=True)


def load_approval(run_id: str) -> PendingApproval | None:
    """Return the call that the run `run_id` waits for, if there is one."""
    approval = _read_file(run_id)
    return approval if approval and not approval.is_decided else None


def list_approvals() -> Iterator[PendingApproval]:
    """Yield the calls that wait, newest first."""
    for path in _list_paths():
        try:
            if approval := load_approval(path.stem):
                yield approval
        except SetupError as error:
            logging.getLogger("art").warning("%s That paused run is skipped.", error)


@contextmanager
def lock_approval(run_id: str) -> Iterator[PendingApproval]:
    """Give the block exclusive use of a waiting call, across processes. Its file is deleted once the run has resumed.

    Without the lock, one process could approve a call while another amends and approves it.
    """
    from filelock import FileLock, Timeout

    not_found_error = ApprovalNotFoundError(f"No run '{run_id}' waits for approval. It may have been decided already.")
    if not load_approval(run_id):
        raise not_found_error
    lock = FileLock(get_data_directory() / "locks" / f"approval-{run_id}", blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise ApprovalNotFoundError(f"The call of run '{run_id}' is already being decided.") from None
    try:
        if not (approval := load_approval(run_id)):
            raise not_found_error
        yield approval
    finally:
        if not load_approval(run_id):
            (_get_directory() / f"{run_id}.json").unlink(missing_ok=True)
        lock.release()


def _read_file(run_id: str) -> PendingApproval | None:
    path = _get_directory() / f"{run_id}.json"
    if not re.fullmatch(r"[0-9a-f]{1,64}", run_id) or not path.exists():
        return None
    content = read_json(path)
    return PendingApproval(
        paused=content["paused"],
        run=content.get("run", {}),
        flags=content["flags"],
        context=content.get("context"),
        working_directory=Path(content["folder"]),
    )


def _list_paths() -> list[Path]:
    """Return the stored files, newest first."""
    modification_times = {}
    for path in _get_directory().glob("*.json"):
        with suppress(FileNotFoundError):  # Another process has just decided it.
            modification_times[path] = path.stat().st_mtime_ns
    return sorted(modification_times, key=modification_times.__getitem__, reverse=True)


def _get_directory() -> Path:
    return get_data_directory() / "paused"
