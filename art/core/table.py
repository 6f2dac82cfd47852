"""The result set of a query."""

import math
from dataclasses import dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any, Self

from art.core.serialization import decode_value, encode_value, get_fields, text_of


@dataclass(frozen=True)
class ResultTable:
    """All rows of a result set. Each row has one value for each of `columns`.

    Example:
        table = solver.solve("What is the revenue by month?").table
        pandas.DataFrame(table.rows, columns=table.columns)
    """

    columns: list[str]
    rows: list[list[Any]]

    def to_dict(self) -> dict[str, Any]:
        """Return plain JSON data. Dates, and numbers that a JSON float cannot represent, become strings."""
        return {"columns": list(self.columns), "rows": [list(map(_convert_cell, row)) for row in self.rows]}

    def format_text(self, last_line: str = "") -> str:
        """Return a header and one line for each row, followed by `last_line`. One column is a comma-separated list."""
        lines = [" | ".join(format_cell(cell).replace("|", r"\|") for cell in row) for row in self.rows]
        # A list is shorter, but ambiguous if a value contains a comma.
        is_plain_list = len(self.columns) == 1 and not any("," in line for line in lines)
        if last_line:
            lines.append(last_line)
        return ", ".join(lines) if is_plain_list else "\n".join([" | ".join(self.columns), *lines])

    def encode_typed(self) -> dict[str, Any]:
        """Return JSON data from which `decode_typed` restores the type of each value."""
        return {"columns": list(self.columns), "rows": encode_value(self.rows)}

    @classmethod
    def decode_typed(cls, data: dict[str, Any]) -> Self:
        return cls(data["columns"], decode_value(data["rows"]))


def format_cell(cell: object) -> str:
    if isinstance(cell, time):  # A file's 3:45 may be minutes and seconds, which 03:45:00 would contradict.
        return str(cell).removesuffix(":00")
    return "NULL" if cell is None else " ".join(text_of(cell).split())


def _convert_cell(value: object) -> Any:
    if value is None or isinstance(value, int | str):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else str(value)
    if isinstance(value, Decimal) and value.is_finite():
        if value.as_tuple().exponent == 0:
            return int(value)
        return float(value) if Decimal(repr(float(value))) == value else text_of(value)
    if isinstance(value, date | time):
        return value.isoformat()
    if (fields := get_fields(value)) is not None:
        return {text_of(name): _convert_cell(item) for name, item in fields.items()}
    return list(map(_convert_cell, value)) if isinstance(value, list | tuple) else text_of(value)
