"""A job's progress: a bar in a terminal, or a periodic line in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from art.batch.executor import BatchSummary, ProgressCallback
from art.cli.console import Console

_BAR_WIDTH = 20
_REDRAW_INTERVAL_SECONDS = 0.1
_LOG_INTERVAL_SECONDS = 30


@contextmanager
def show_progress(console: Console, label: str) -> Iterator[ProgressCallback]:
    """Yield a callback that shows a job's progress. The final summary is printed on exit."""
    start_time = time.monotonic()
    last_update_time = start_time
    interval = _REDRAW_INTERVAL_SECONDS if console.can_redraw else _LOG_INTERVAL_SECONDS
    latest_summary: BatchSummary | None = None

    def update_progress(summary: BatchSummary) -> None:
        nonlocal last_update_time, latest_summary
        now = time.monotonic()
        is_first_draw = latest_summary is None and console.can_redraw
        latest_summary = summary
        if not is_first_draw and now - last_update_time < interval:
            return
        last_update_time = now
        text = _format_progress(summary, now - start_time)
        if console.can_redraw:
            filled_width = _BAR_WIDTH * summary.finished_count // max(summary.row_count, 1)
            console.draw_status_line(f"{('█' * filled_width).ljust(_BAR_WIDTH, '░')} {text}  {label}")
        else:
            console.print_message(f"{label}: {text}")

    try:
        yield update_progress
    finally:
        if latest_summary:
            console.print_message(f"{label}: {_format_progress(latest_summary, time.monotonic() - start_time)}", "dim")


def _format_progress(summary: BatchSummary, elapsed_seconds: float) -> str:
    parts = [f"{summary.finished_count:,}/{summary.row_count:,} rows"]
    if summary.resumed_count:
        parts[0] += f" ({summary.resumed_count:,} from before)"
    if new_count := summary.finished_count - summary.resumed_count:
        rate = new_count / elapsed_seconds
        parts.append(f"{rate:,.1f}/s" if rate >= 1 else f"{1 / rate:,.1f} s each")
        if remaining_count := summary.row_count - summary.finished_count:
            parts.append(f"{timedelta(seconds=round(remaining_count / rate))} left")
    return ", ".join([*parts, f"{summary.token_count:,} tokens", f"{summary.failed_count:,} failed"])
