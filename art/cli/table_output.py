"""The table behind an answer: aligned in a terminal, or written to the file that `-o` names."""

from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from art.cli.console import Console, escape_control_characters
from art.core.errors import SetupError
from art.core.filesystem import write_atomically
from art.core.serialization import text_of
from art.core.table import ResultTable
from art.export.tables import get_renderer

_MAX_PRINTED_ROWS = 200


def validate_output_path(path: Path, data_paths: Sequence[Path]) -> None:
    """Raise SetupError if `path` has an unknown suffix, or would overwrite or become one of the user's data files."""
    get_renderer(path)
    if path.is_dir():
        raise SetupError(f"Cannot write {path}: it is a directory.")
    is_table_format = path.suffix.lower() in (".csv", ".xlsx")
    if is_table_format and any(path.resolve().is_relative_to(data_path.resolve()) for data_path in data_paths):
        raise SetupError(f"Cannot write {path}: it is among the tables that are queried. Choose another path for -o.")


def write_table(table: ResultTable | None, path: Path, console: Console) -> bool:
    """Write `table` to `path` and return True, or print why that is not possible and return False."""
    if table is None:
        console.print_message(f"{path} was not written, because the answer does not come from a query.", "warning")
        return False
    try:
        write_atomically(path, get_renderer(path)(table))
    except SetupError as error:
        console.print_message(f"{path} was not written. {error}", "warning")
        return False
    console.print_message(f"Wrote {path}.", "dim")
    return True


def should_print_table(table: ResultTable, console: Console) -> bool:
    """A single value, and any output to a pipe, stays plain text."""
    return console.stdout.isatty() and len(table.rows) * len(table.columns) > 1


def print_table(table: ResultTable, console: Console) -> None:
    """Print `table` with aligned columns. Numbers are right-aligned, and wide cells wrap."""
    from rich import box
    from rich.console import Console as RichConsole
    from rich.table import Table
    from rich.text import Text

    def create_text(value: object) -> Text:  # A Text object is not parsed as markup.
        return Text("NULL" if value is None else escape_control_characters(text_of(value)))

    rows = table.rows[:_MAX_PRINTED_ROWS]
    output = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, name in enumerate(table.columns):
        is_numeric = all(isinstance(row[index], int | float | Decimal | None) for row in rows)
        output.add_column(create_text(name), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        output.add_row(*map(create_text, row))
    RichConsole(file=console.stdout, color_system=None).print(output)
    if len(table.rows) > len(rows):
        console.print_message(f"{len(rows):,} of {len(table.rows):,} rows. Use -o FILE or --json for all.", "dim")
