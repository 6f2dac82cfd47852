"""A batch's output file. It is generated from the journal, and never overwritten after an external edit."""

import glob
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from art.batch.fingerprint import hash_file
from art.batch.journal import Journal
from art.batch.readers import JSON_LINES_SUFFIXES
from art.batch.record import Record
from art.batch.rows import Row, extract_json_object, format_cell
from art.batch.writers import encode_json_line, get_writer
from art.core.errors import SetupError
from art.core.filesystem import replace_atomically

_LEADING_COLUMNS = ("answer", "status", "answer_source")
_OPTIONAL_COLUMNS = ("effects", "paused", "pending_call", "table", "warnings")
_RESERVED_COLUMNS = {"id", *vars(Record(""))}


def build_output_row(row: Row, record: Record, answer_fields: Sequence[str] = ()) -> dict[str, Any]:
    """Return the id, the input columns and the result columns. A conflicting input column is prefixed `original_`."""
    answer = extract_json_object(record.answer or "") or {} if answer_fields else {}
    answer_columns = {f"answer.{name}": answer.get(name) for name in answer_fields}
    reserved_names = _RESERVED_COLUMNS | {name.casefold() for name in answer_columns}
    has_id_column = row.explicit_id and format_cell(row.fields.get("id")) == row.explicit_id
    fields: dict[str, Any] = {"id": row.fields["id"] if has_id_column else row.id}
    for name, value in row.fields.items():
        if name.casefold() == "id" and format_cell(value) == row.explicit_id:
            continue
        if name.casefold() in reserved_names:
            while name.casefold() in reserved_names or name in row.fields or name in fields:
                name = f"original_{name}"
        fields[name] = value
    result_columns = {name: value for name, value in vars(record).items() if value or name not in _OPTIONAL_COLUMNS}
    return (
        fields
        | answer_columns
        | {name: result_columns[name] for name in _LEADING_COLUMNS}
        | result_columns
        | {"sources": record.sources or None}
    )


def create_overwrite_error(path: Path) -> SetupError:
    return SetupError(
        f"{path} was created or modified outside ART, so it is not overwritten. Move it, or choose another -o."
    )


class OutputFile:
    def __init__(self, path: Path, journal: Journal, answer_fields: Sequence[str] = ()) -> None:
        self._path = path
        self._journal = journal
        self._answer_fields = answer_fields
        self._is_json_lines = path.suffix.lower() in JSON_LINES_SUFFIXES

    def require_unmodified(self) -> None:
        if self._path.exists() and not (
            self._path.is_file() and all(map(self._journal.has_output_digest, self._iter_digests(self._path)))
        ):
            raise create_overwrite_error(self._path)

    def append_row(self, row: Row, record: Record) -> None:
        """Append to a JSON Lines output, for `tail -f`. `write_rows` later restores the input order."""
        if self._is_json_lines:
            self._journal.add_output_digest(
                hashlib.sha256(line := encode_json_line(build_output_row(row, record, self._answer_fields))).digest()
            )
            try:
                with self._path.open("ab") as file:
                    file.write(line)
            except OSError as error:
                raise self._create_write_error(error) from None

    def write_rows(self) -> None:
        """Replace the file with every finished row, in input order."""
        resolved_path = self._path.resolve()
        try:
            for stale_file in resolved_path.parent.glob(f".{glob.escape(resolved_path.name)}.{'[0-9a-f]' * 12}.tmp"):
                stale_file.unlink()
            with replace_atomically(resolved_path) as temporary_path:
                get_writer(self._path)(temporary_path, self._iter_rows)
                for digest in self._iter_digests(temporary_path):
                    self._journal.add_output_digest(digest)
                with temporary_path.open("rb") as file:
                    os.fsync(file.fileno())
                self.require_unmodified()
        except OSError as error:
            raise self._create_write_error(error) from None

    def _iter_rows(self) -> Iterator[dict[str, Any]]:
        return (
            build_output_row(row, record, self._answer_fields)
            for _, row, record in self._journal.iter_entries()
            if record
        )

    def _iter_digests(self, path: Path) -> Iterator[bytes]:
        if not self._is_json_lines:
            yield bytes.fromhex(hash_file(path))
            return
        with path.open("rb") as file:
            yield from (hashlib.sha256(line).digest() for line in file if line.strip() and not _is_truncated_line(line))

    def _create_write_error(self, error: OSError) -> SetupError:
        return SetupError(
            f"Cannot write {self._path} ({error.strerror}). Finished rows are kept in {self._journal.path}: "
            "fix the cause, and run the same command again."
        )


def _is_truncated_line(line: bytes) -> bool:
    """Return whether `line` is an incomplete output line, as left by a crash or a full disk."""
    if line.endswith(b"\n") or not b'{"id": '.startswith(line[:7]):
        return False
    try:
        json.loads(line)
    except ValueError:
        return True
    return False
