"""What every format is converted to before it is compared with the catalog."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from art.sources.sql.terms.compiler import filter_aggregate


class UnsupportedError(Exception):
    """An item has no equivalent in definitions.toml. The message gives the reason."""


@dataclass
class ImportedTable:
    description: str = ""
    columns: dict[str, str] = field(default_factory=dict)
    references: dict[str, tuple[str, str]] = field(default_factory=dict)
    """The referenced table and column for each foreign key column."""


@dataclass(frozen=True)
class ImportedMetric:
    """Each column of `expression` and `filter` is qualified by its table's key in `SemanticModel.tables`."""

    name: str
    table: str
    expression: exp.Expr
    filter: exp.Expr | None = None
    description: str = ""
    synonyms: tuple[str, ...] = ()

    def inline_filter(self) -> exp.Expr:
        """Return `expression` with `filter` inside each aggregate, as in `SUM(CASE WHEN ... THEN amount END)`."""
        expression = self.expression.copy()
        if self.filter is None:
            return expression
        for aggregate in list(expression.find_all(exp.AggFunc)):
            filter_aggregate(aggregate, self.filter.copy())
        return expression


@dataclass
class SemanticModel:
    tables: dict[str, ImportedTable] = field(default_factory=dict)
    """By the table's name in the database, which may have a schema."""
    metrics: list[ImportedMetric] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    """A message for each item that was not converted."""

    def get_table(self, name: str) -> ImportedTable:
        return self.tables.setdefault(name, ImportedTable())

    @contextmanager
    def report_unsupported(self, label: str) -> Iterator[None]:
        """Add an UnsupportedError that the block raises to `skipped`, under `label`."""
        try:
            yield
        except UnsupportedError as error:
            self.skipped.append(f"{label}: {error}.")


def parse_expression(text: str, resolve_column: Callable[[exp.Column], exp.Expr], dialect: str = "") -> exp.Expr:
    """Parse `text`, and replace each column by `resolve_column(column)`. Raises UnsupportedError."""
    if "{{" in text or "{%" in text:
        raise UnsupportedError("its SQL contains a Jinja expression that only dbt can evaluate")
    try:
        tree = sqlglot.parse_one(text, read=dialect)
    except SqlglotError, RecursionError:
        raise UnsupportedError(f"{text.strip()!r} is not valid SQL") from None
    if tree.find(exp.Query, exp.Window):
        raise UnsupportedError("it contains a subquery or a window function")

    def replace_column(node: exp.Expr) -> exp.Expr:
        if not isinstance(node, exp.Column):
            return node
        replacement = resolve_column(node)
        is_operand = isinstance(node.parent, exp.Binary | exp.Unary | exp.Predicate)
        needs_parentheses = is_operand and isinstance(replacement, exp.Binary | exp.Predicate | exp.Not)
        return exp.paren(replacement) if needs_parentheses else replacement

    return tree.transform(replace_column)


def parse_table_expression(text: str, table_name: str, dialect: str = "") -> exp.Expr:
    """Parse `text`, all of whose columns belong to `table_name`."""
    return parse_expression(text, lambda column: exp.column(column.name, table_name), dialect)
