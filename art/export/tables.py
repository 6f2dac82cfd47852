"""A result table as the bytes of a file."""

from collections.abc import Callable
from io import BytesIO
from pathlib import Path

from art.core.errors import SetupError
from art.core.table import ResultTable
from art.export.charts import render_png, render_svg
from art.export.spreadsheets import MAX_SHEET_ROWS, write_csv, write_xlsx


def render_csv(table: ResultTable) -> bytes:
    file = BytesIO()
    write_csv(file, lambda: [table.columns, *table.rows])
    return file.getvalue()


def render_xlsx(table: ResultTable) -> bytes:
    """Numbers and dates keep their types. A string stays text, even if it looks like a number or a formula."""
    if len(table.rows) > MAX_SHEET_ROWS:
        raise SetupError(f"A worksheet is limited to {MAX_SHEET_ROWS:,} rows. Write a .csv file.")
    file = BytesIO()
    write_xlsx(file, [table.columns, *table.rows], "Result", parse_numbers=False)
    return file.getvalue()


_RENDERERS: dict[str, Callable[[ResultTable], bytes]] = {
    ".csv": render_csv,
    ".xlsx": render_xlsx,
    ".png": render_png,
    ".svg": lambda table: render_svg(table).encode(),
}


def get_renderer(path: Path) -> Callable[[ResultTable], bytes]:
    """Return the function that renders a table in the format that the suffix of `path` names."""
    if path.suffix.lower() not in _RENDERERS:
        raise SetupError(f"Cannot write {path}: its name must end in one of {', '.join(_RENDERERS)}.")
    return _RENDERERS[path.suffix.lower()]
