"""The journal: an SQLite checkpoint of each finished row's record, used to resume a job and to write its output."""

import hashlib
import json
import pickle
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from art.batch.record import Record
from art.batch.rows import Row
from art.core.errors import SetupError
from art.core.serialization import text_of

_APPLICATION_ID = int.from_bytes(b"ART1")
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS records (job TEXT, key TEXT, record TEXT, PRIMARY KEY (job, key));
CREATE TABLE IF NOT EXISTS notes (name TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS written (digest BLOB PRIMARY KEY) WITHOUT ROWID;
CREATE TEMP TABLE rows (position INTEGER PRIMARY KEY, digest TEXT, copy INTEGER, key TEXT UNIQUE, row BLOB);
CREATE INDEX temp.copies ON rows (digest, copy)
"""
_REMOVED_FILTER = " AND key NOT IN (SELECT key FROM rows)"
_PAGE_SIZE = 200


class JournalEntry(NamedTuple):
    key: str
    row: Row
    record: Record | None


class Journal:
    """Stores the rows of one job at a time, and the records of any number of jobs. It is temporary if `path` is None.

    A record is keyed by a hash of its row's input, so rows can be added or sorted between two runs. A new file has
    mode 0600, because it contains every question and answer.
    """

    def __init__(self, path: Path | None = None) -> None:
        self.path = path
        self._job = ""
        self._lock = threading.RLock()
        try:
            if path and not path.exists():
                path.touch(mode=0o600)
            self._database = sqlite3.connect(path or "", timeout=0, isolation_level=None, check_same_thread=False)
        except (sqlite3.Error, OSError) as error:
            raise SetupError(f"Cannot write {path} ({error}). Check the directory and its permissions.") from None
        try:
            # The lock excludes other processes, and the operating system releases it when this process exits.
            self._execute_sql("PRAGMA locking_mode = EXCLUSIVE")
            if self._execute_sql("PRAGMA application_id") != [(_APPLICATION_ID,)] and self._execute_sql(
                "SELECT * FROM sqlite_master"
            ):
                raise SetupError(f"{path} is not an ART journal. Move it, or choose another output.")
            for statement in _SCHEMA.split(";"):
                self._execute_sql(statement)
        except SetupError:
            self._database.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._database.close()

    def load_rows(self, rows: Iterable[Row], job: str = "") -> int:
        """Copy `rows` to a temporary table, which later edits of the input cannot affect. Return the row count."""
        self._job = job
        position = 0
        self._execute_sql("DELETE FROM rows")
        for position, row in enumerate(rows, 1):
            identity = [
                row.question,
                row.choices,
                row.problem and (row.line, row.problem),
                row.explicit_id,
                *row.history,
                # A record is stale once the data behind the reference SQL has changed.
                *(sorted(map(text_of, table.rows)) for table in row.expected_tables),
            ]
            if row.context is not None:
                identity.append(json.dumps(row.context, sort_keys=True, default=text_of))
            digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:32]
            self._execute_sql(
                "INSERT INTO rows SELECT ?1, ?2, n, ?2 || '-' || n, ?3"
                " FROM (SELECT coalesce(max(copy), 0) + 1 AS n FROM rows WHERE digest = ?2)",
                (position, digest, pickle.dumps(row)),
            )
        return position

    def iter_entries(self, limit: int | None = None) -> Iterator[JournalEntry]:
        """Yield the first `limit` rows in input order, each with its record or None."""
        [(count,)] = self._execute_sql("SELECT coalesce(max(position), 0) FROM rows")
        last_position = min(count, limit or count)
        for start in range(1, last_position + 1, _PAGE_SIZE):
            page = self._execute_sql(
                "SELECT rows.key, row, record FROM rows LEFT JOIN records ON job = ? AND records.key = rows.key"
                " WHERE position BETWEEN ? AND ? ORDER BY position",
                (self._job, start, min(start + _PAGE_SIZE - 1, last_position)),
            )
            for key, row, record in page:  # The table is temporary, so this process wrote the pickles.
                yield JournalEntry(key, pickle.loads(row), record and Record(**json.loads(record)))

    def save_record(self, key: str, record: Record) -> None:
        """Save `record`. One with side effects is synced to disk, so that a power failure cannot repeat them."""
        with self._lock:
            self._execute_sql(f"PRAGMA synchronous = {'FULL' if record.effects else 'NORMAL'}")
            self._execute_sql("REPLACE INTO records VALUES (?, ?, ?)", (self._job, key, json.dumps(vars(record))))

    def delete_records(self, key: str | None = None) -> None:
        """Delete the record for `key`, or all of the job's records if `key` is None."""
        if key is None:
            self._execute_sql("DELETE FROM records WHERE job = ?", (self._job,))
        else:
            self._execute_sql("DELETE FROM records WHERE job = ? AND key = ?", (self._job, key))

    def delete_removed_records(self) -> None:
        self._execute_sql(f"DELETE FROM records WHERE job = ?{_REMOVED_FILTER}", (self._job,))

    def count_records(self, *, removed_only: bool = False) -> int:
        """Count the rows that have run. With `removed_only`, count those that are no longer in the input."""
        query = "SELECT count(*) FROM records WHERE job = ? AND json_extract(record, '$.status') != 'bad_row'"
        if removed_only:
            query += _REMOVED_FILTER
        return int(self._execute_sql(query, (self._job,))[0][0])

    def has_effects(self) -> bool:
        return bool(
            self._execute_sql(
                "SELECT 1 FROM records WHERE job = ? AND json_array_length(record, '$.effects') LIMIT 1", (self._job,)
            )
        )

    def hash_row_order(self) -> str:
        """Hash the positions of the rows that have no explicit id."""
        digest = hashlib.sha256()
        for key, row, _ in self.iter_entries():
            digest.update(b"" if row.explicit_id else f"{row.id} {key}".encode())
        return digest.hexdigest()

    def get_metadata(self, name: str) -> Any:
        rows = self._execute_sql("SELECT value FROM notes WHERE name = ?", (name,))
        return json.loads(rows[0][0]) if rows else None

    def set_metadata(self, name: str, value: Any) -> None:
        self._execute_sql("REPLACE INTO notes VALUES (?, ?)", (name, json.dumps(value)))

    def add_output_digest(self, digest: bytes) -> None:
        """Record the `digest` of an output line or file. Call this before writing it."""
        self._execute_sql("INSERT OR IGNORE INTO written VALUES (?)", (digest[:16],))

    def has_output_digest(self, digest: bytes) -> bool:
        return bool(self._execute_sql("SELECT 1 FROM written WHERE digest = ?", (digest[:16],)))

    def _execute_sql(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            with self._lock:
                return self._database.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", "")
            if name.startswith("SQLITE_BUSY"):
                raise SetupError(f"Another process is running this job ({self.path} is locked).") from None
            if name in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise SetupError(
                    f"{self.path} is corrupt, or is not an ART journal. Move it, or choose another output."
                ) from None
            raise SetupError(
                f"Cannot write {self.path or 'a temporary file'} ({error}). "
                "Finished rows are kept: free some space, and run the same command again."
            ) from None
