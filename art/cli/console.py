"""Console output: results go to standard output, and everything else to standard error."""

import json
import logging
import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal, Self

from art.core.events import Event, Reasoning, Retrying, StepFinished, StepStarted, Writing
from art.core.serialization import text_of
from art.core.tool import ToolCall
from art.notations.syntax import write_call, write_result

type Style = Literal["plain", "dim", "success", "warning"]

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_SGR_CODES: dict[Style, str] = {"plain": "0", "dim": "2", "success": "32", "warning": "31"}
_CLEAR_LINE = "\r\x1b[K"
_DISABLE_WRAPPING = "\x1b[?7l"
_ENABLE_WRAPPING = "\x1b[?7h"


def escape_control_characters(text: str) -> str:
    """Return `text` without the characters that move the cursor or reorder what a terminal displays."""
    return _CONTROL_CHARACTER.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


class Console(logging.Handler):
    """A context manager that redirects what tools and libraries print, and ART's log, to standard error."""

    def __enter__(self) -> Self:
        sys.stdout.flush()
        self.stdout = os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.can_redraw = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self.is_interactive = sys.stderr.isatty() and sys.stdin is not None and sys.stdin.isatty()
        self._logged_messages: set[str] = set()
        logging.getLogger("art").addHandler(self)
        logging.getLogger("art").setLevel(logging.INFO)
        return self

    def __exit__(self, *_: object) -> None:
        """File descriptor 1 stays redirected, because a tool that timed out may still print."""
        logging.getLogger("art").removeHandler(self)
        self.stdout.close()

    def print_result(self, text: str) -> None:
        print(escape_control_characters(text) if self.stdout.isatty() else text, file=self.stdout, flush=True)

    def print_json(self, data: Any) -> None:
        self.print_result(json.dumps(data, ensure_ascii=self.stdout.isatty(), indent=2))

    def print_message(self, text: str, style: Style = "plain") -> None:
        text = escape_control_characters(text)
        if self.can_redraw:
            text = _CLEAR_LINE + (text if os.environ.get("NO_COLOR") else f"\x1b[{_SGR_CODES[style]}m{text}\x1b[0m")
        print(text, file=sys.stderr, flush=True)

    def print_warnings(self, warnings: Sequence[str]) -> None:
        """Print those of `warnings` that the log has not shown already."""
        for warning in warnings:
            if warning not in self._logged_messages:
                self.print_message(warning, "warning")

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            self._logged_messages.add(record.getMessage())
        self.print_message(record.getMessage(), "warning" if record.levelno >= logging.WARNING else "dim")

    def draw_status_line(self, line: str) -> None:
        """Show `line` without wrapping, until the next output replaces it."""
        text = f"{_CLEAR_LINE}{_DISABLE_WRAPPING}{escape_control_characters(line)}{_ENABLE_WRAPPING}"
        print(text, end="", file=sys.stderr, flush=True)

    def show_event(self, event: Event) -> None:
        """Show a run's program as it is generated."""
        match event:
            case Writing(line) if self.can_redraw:
                self.draw_status_line(escape_control_characters(line)[-(shutil.get_terminal_size().columns - 2) :])
            case Retrying(problem) if self.can_redraw:
                self.draw_status_line(f"Retrying: {problem}")
            case Reasoning(line):
                self.print_message(line, "dim")
            case StepStarted(number, step):
                self.print_message(write_call(number, step.tool, step.argument, exact=False))
            case StepFinished(number, step) if step.outcome:
                if step.outcome.executed_query:
                    self.print_message(f"Ran: {step.outcome.executed_query}", "dim")
                style: Style = "warning" if step.outcome.failed else "success"
                self.print_message(write_result(number, step.outcome, exact=False), style)

    def read_line(self, prompt: str) -> str:
        """Show `prompt` and return a line of standard input with its newline, or "" at end of file."""
        print(escape_control_characters(prompt), end="", file=sys.stderr, flush=True)
        return sys.stdin.readline()

    @property
    def approver(self) -> Callable[[ToolCall], bool] | None:
        """None if the console is not interactive."""
        return self._request_approval if self.is_interactive else None

    def _request_approval(self, call: ToolCall) -> bool:
        return self.read_line(f"Run {format_call(call)}? [y/N] ").strip().lower() in ("y", "yes")


def format_call(call: ToolCall) -> str:
    """Return `call` in full, with its references resolved."""
    return f"{call.tool} with {text_of(call.arguments)}"


def truncate_line(text: str | None, max_length: int) -> str:
    line = " ".join((text or "").split())
    return line if len(line) <= max_length else line[: max_length - 3] + "..."


def align_columns(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows)
