"""Converts a result set into a tool's output: a value for code, a preview for the model, and a table for the user."""

from collections.abc import Sequence
from datetime import time
from typing import Any

from art.core.table import ResultTable, format_cell
from art.core.tool import Output

_MAX_PREVIEW_ROWS = 20
_MAX_PREVIEW_LENGTH = 800


def build_output(column_names: Sequence[str], rows: list[list[Any]]) -> Output:
    """The value is a cell, a dict for one row, or a list of either. `rows` must not be empty."""
    keys = [f"{name}_{index + 1}" if name in column_names[:index] else name for index, name in enumerate(column_names)]
    table = ResultTable(keys, rows)
    items = [row[0] if len(keys) == 1 else dict(zip(keys, row, strict=True)) for row in rows]
    if len(items) == 1:
        return Output(items[0], format_cell(items[0]) if isinstance(items[0], time) else None, table=table)

    preview_rows: list[list[Any]] = []
    preview_length = 0
    for row in rows[:_MAX_PREVIEW_ROWS]:
        preview_length += len(" | ".join(map(format_cell, row)))
        if preview_rows and preview_length > _MAX_PREVIEW_LENGTH:
            break
        preview_rows.append(row)
    is_shortened = len(preview_rows) < len(rows)
    text = ResultTable(keys, preview_rows).format_text(f"... ({len(rows):,} rows in all)" if is_shortened else "")
    return Output(items, text, shortened=is_shortened, table=table)
