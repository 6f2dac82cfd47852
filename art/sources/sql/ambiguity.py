"""Decides whether a query's result depends on which interpretation of an ambiguous file is correct."""

from collections.abc import Callable, Iterator, Sequence
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

from art.sources.sql.metadata import Alternative

if TYPE_CHECKING:
    from sqlglot import exp


class Operation(StrEnum):
    """A use of a column that an `Alternative` can affect."""

    AGGREGATE = auto()
    """Any aggregate function in the query, on any column."""
    SUM = auto()
    """An aggregate that counts a repeated value more than once, such as `sum` or `avg`."""
    CAST = auto()
    """A direct cast to a numeric type."""
    ORDER = auto()
    """Sorting, `min`, `max`, or comparison with another column."""
    INTERVAL = auto()
    """A difference of two times, or a conversion to seconds."""
    TIME_PART = auto()
    """Extraction of minutes or seconds, or comparison with a time such as '00:04:00'."""


_INTERVAL_FUNCTIONS = ("epoch", "unix", "diff", "date_sub", "datesub")
_ORDER_FUNCTIONS = ("min", "max", "argmin", "argmax", "least", "greatest")
_DUPLICATE_SAFE_AGGREGATES = (*_ORDER_FUNCTIONS, "count", "anyvalue", "first", "last", "lag", "lead")


def has_different_result(
    alternative: Alternative, query: str, rows: Sequence[Any], fetch_alternative_rows: Callable[[], Sequence[Any]]
) -> bool:
    """Return whether `rows`, the result of `query`, depend on the interpretation of the table.

    `fetch_alternative_rows` runs `query` on `alternative`. It is called only if `query` applies one of
    `alternative.operations`, or if there are none.
    """
    operations = _find_operations(query, alternative.column) if alternative.column or alternative.operations else set()
    if alternative.operations and operations.isdisjoint(alternative.operations):
        return False
    alternative_rows = fetch_alternative_rows()
    if not alternative.column and not alternative_rows:  # The query selects only the rows in question.
        return False
    if Operation.ORDER in operations:
        return list(map(repr, alternative_rows)) != list(map(repr, rows))
    return sorted(map(repr, alternative_rows)) != sorted(map(repr, rows))


def _find_operations(query: str, column_name: str) -> set[Operation]:
    """Return the operations that `query` applies to a column, or all operations if it cannot be parsed."""
    import sqlglot
    from sqlglot import exp

    try:
        statement = sqlglot.parse_one(query, dialect="duckdb")
    except sqlglot.errors.SqlglotError:
        return set(Operation)
    names = _find_aliases(statement, column_name.lower())
    references = [column for column in statement.find_all(exp.Column) if column.name.lower() in names]
    operations = {operation for reference in references for operation in _iter_operations(reference)}
    has_positional_order = any(not item.this.find(exp.Column) for item in statement.find_all(exp.Ordered))
    if references and has_positional_order:
        operations.add(Operation.ORDER)
    if statement.find(exp.AggFunc):
        operations.add(Operation.AGGREGATE)
    return operations


def _find_aliases(statement: exp.Expr, column_name: str) -> set[str]:
    """Return `column_name` and each alias whose expression depends on it."""
    from sqlglot import exp

    dependencies = [
        (alias.alias.lower(), {column.name.lower() for column in alias.find_all(exp.Column)})
        for alias in statement.find_all(exp.Alias)
    ]
    names = {column_name}
    while new_names := {name for name, inputs in dependencies if inputs & names} - names:
        names |= new_names
    return names


def _iter_operations(reference: exp.Expr) -> Iterator[Operation]:
    """Yield the operations in the expression that contains the column `reference`, from the innermost."""
    from sqlglot import exp

    node = reference.parent
    while node is not None and not isinstance(node, exp.Select):
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        if isinstance(node, exp.Cast) and node.this is reference and node.is_type(*exp.DataType.NUMERIC_TYPES):
            yield Operation.CAST
        if isinstance(node, exp.Ordered) or name in _ORDER_FUNCTIONS:
            yield Operation.ORDER
        if (isinstance(node, exp.AggFunc) and name not in _DUPLICATE_SAFE_AGGREGATES) or name in ("fsum", "mean"):
            yield Operation.SUM
        if isinstance(node, exp.Extract):
            name = node.name.lower()
        elif name in ("date_part", "datepart"):
            name = node.expressions[0].name.lower()
        is_difference = isinstance(node, exp.Sub) and not node.find(exp.Interval)
        if is_difference or name == "age" or any(part in name for part in _INTERVAL_FUNCTIONS):
            yield Operation.INTERVAL
        if name.startswith(("minute", "second")):
            yield Operation.TIME_PART
        if isinstance(node, exp.Predicate):
            if len(list(node.find_all(exp.Column))) > 1:
                yield Operation.ORDER
            if any(literal.name.startswith(("0:", "00:")) for literal in node.find_all(exp.Literal)):
                yield Operation.TIME_PART
            return  # The enclosing expression receives a boolean, not the column's value.
        node = node.parent
