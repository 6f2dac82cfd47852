"""Edits task files and preserves every byte outside the edited lines."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from art.core.errors import SetupError
from art.core.filesystem import get_data_directory, read_text, write_atomically
from art.library.directory import TASK_FILE_SUFFIX
from art.library.parser import parse_task
from art.library.task import Demonstration, Task
from art.notations.syntax import SEPARATOR, is_separator, write_field

LineEdits = Mapping[tuple[int, int], str]
"""Replacement texts by 1-based (start, stop) line range, with `stop` excluded."""

_LINE = re.compile(rb"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_TASK_NAME = re.compile(r"[^\W_][\w-]{0,59}")
_COMMENT = re.compile(r"#(?!\s?\d)")


class DuplicateInputError(SetupError):
    """The task has a different demonstration with the same input."""


class StaleFileError(SetupError):
    """The file has changed since it was read."""


@contextmanager
def lock_file(path: Path) -> Iterator[None]:
    """Hold an inter-process lock on `path`."""
    from filelock import FileLock

    with FileLock(get_data_directory() / "locks" / hashlib.sha256(bytes(path.resolve())).hexdigest()[:16]):
        yield


def replace_lines(path: Path, expected_text: str, edits: LineEdits) -> None:
    """Apply `edits`, whose line numbers refer to `expected_text`. Raise SetupError if the file's text differs."""
    with lock_file(path):
        if read_text(path) != expected_text:
            raise SetupError(f"{path} changed meanwhile, so it was not modified. Run the command again.")
        write_atomically(path, splice_lines(path.read_bytes(), edits))


def splice_lines(content: bytes, edits: LineEdits) -> bytes:
    """Return `content` with `edits` applied. Inserted lines use the line ending of the first line."""
    lines = _LINE.findall(content)
    newline = b"\r\n" if lines and lines[0].endswith(b"\r\n") else b"\n"
    for (start, stop), text in sorted(edits.items(), reverse=True):
        replacement = text.encode().replace(b"\n", newline) + newline
        if start > len(lines) > 0 and not lines[-1].endswith((b"\r", b"\n")):
            replacement = newline + replacement
        lines[start - 1 : stop - 1] = [replacement]
    return b"".join(lines)


def extract_comments(lines: Sequence[str]) -> list[str]:
    return [line for line in lines if _COMMENT.match(line)]


@dataclass(frozen=True)
class TaskFile:
    """The user's file for a task. It may not exist yet."""

    path: Path
    task: Task | None
    """The loaded task of that name. A shipped task is copied on the first write, because the new file shadows it."""

    @classmethod
    def from_name(cls, name: str, tasks: Mapping[str, Task], directory: Path) -> Self:
        task = tasks.get(name)
        if task and task.path and not task.shipped:
            return cls(task.path, task)
        if not task:
            validate_task_name(name)
        return cls(directory / (task.cluster if task else "") / f"{name}{TASK_FILE_SUFFIX}", task)

    @property
    def source(self) -> Path | None:
        """The file that currently defines the task."""
        if self.path.exists():
            return self.path
        return self.task.path if self.task and self.task.shipped else None

    def read_with_version(self) -> tuple[str, str]:
        """Return the task's text, and a hash of that text and of `source`."""
        source = self.source
        text = read_text(source) if source else ""
        return text, hashlib.sha256(f"{source!r}{text}".encode()).hexdigest()[:16]

    @contextmanager
    def lock_at_version(self, version: str) -> Iterator[None]:
        """Lock the file. Raise StaleFileError if it has changed since `version`."""
        with lock_file(self.path):
            if self.read_with_version()[1] != version:
                raise StaleFileError(f"{self.path} has changed since it was opened, so it was not modified.")
            yield

    def rewrite_text(self, text: str, version: str) -> None:
        """Replace the text that was read as `version`. The file keeps its line endings."""
        with self.lock_at_version(version):
            content = source.read_bytes() if (source := self.source) else b""
            write_atomically(self.path, splice_lines(content, {(1, len(content) + 1): text.removesuffix("\n")}))

    def add_demonstrations(
        self, programs: Sequence[str], description: str = "", same_input: Literal["refuse", "skip", "replace"] = "skip"
    ) -> int:
        """Add `programs` and return how many were written. `description` is used only for a new task."""
        with lock_file(self.path):
            if source := self.source:
                text = read_text(source)
            else:
                text = write_field("Description:", description) + "\n\n" if description else ""
            existing = {item.questions: item for item in parse_task(text, self.path).demonstrations}
            lines = text.removesuffix("\n").split("\n") if text else []
            edits = {}
            appended_programs = []
            for program in (program.strip("\n") for program in programs):
                [new] = parse_task(program, self.path).demonstrations
                if (old := existing.get(new.questions)) is None:
                    appended_programs.append(program)
                elif old.text != new.text and same_input == "refuse":
                    raise DuplicateInputError(f"{source}:{old.line}: there is another demonstration of this input.")
                elif old.text != new.text and same_input == "replace":
                    start = (*old.earlier_turns, old)[0].line
                    stop = _find_stop_line(old, lines)
                    edits[start, stop] = "\n".join([*extract_comments(lines[start - 1 : stop - 1]), program])
            written_count = len(edits) + len(appended_programs)
            if appended_programs:
                needs_separator = existing and not is_separator(text.rstrip().rpartition("\n")[2])
                prefix = f"{SEPARATOR}\n" if needs_separator else ""
                edits[len(lines) + 1, len(lines) + 1] = prefix + f"\n{SEPARATOR}\n".join(appended_programs)
            if edits:
                write_atomically(self.path, splice_lines(source.read_bytes() if source else text.encode(), edits))
            return written_count


def validate_task_name(name: str) -> None:
    """`name` becomes a file name, so it must not contain a path."""
    if not _TASK_NAME.fullmatch(name):
        raise SetupError(f"'{name}' cannot name a task: use up to 60 letters, digits, '_' and '-', as in 'refunds'.")


def _find_stop_line(demonstration: Demonstration, lines: Sequence[str]) -> int:
    """Return the number of the line after the last line of `demonstration`."""
    last_line = demonstration.answer_line
    for line_number, line in enumerate(lines[last_line:], last_line + 1):
        if line.startswith(("  ", "\t")) and line.strip():
            last_line = line_number
        elif line.strip():
            break
    return last_line + 1
