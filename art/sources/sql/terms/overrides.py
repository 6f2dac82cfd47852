"""Detects that a question overrides a condition of a metric's filter, as "overdue revenue" does."""

from collections.abc import Sequence

from sqlglot import exp

from art.core.term_spelling import find_phrase, list_words
from art.sources.sql.terms.compiler import CompiledTerm
from art.sources.sql.terms.lineage import Lineage
from art.sources.sql.value_index import ValueIndex

_MAX_CODE_LENGTH = 2
_NEGATING_PREFIXES = ("", "un", "non", "in")
_BOOLEAN_PREFIXES = ("is", "has")


def is_filter_named(
    metric: CompiledTerm,
    condition: exp.Expr | None,
    words: Sequence[str],
    lineage: Lineage,
    value_index: ValueIndex | None = None,
) -> bool:
    """Return whether `words` name a column of `condition`, or a value of that column."""
    if condition is None or metric.has_hidden_filter:
        return False
    measure_names = lineage.get_column_names(metric.expression) if metric.expression else set()
    bound_columns = [
        bound
        for column in condition.find_all(exp.Column)
        if not _is_join_column(column)
        for bound in lineage.list_stored_columns(column)
        if (bound.table.name, bound.column.name) not in measure_names
    ]
    values = [literal.name for literal in condition.find_all(exp.Literal) if literal.is_string]
    for bound in bound_columns:
        name_words = [word for word in list_words(bound.column.name.lower()) if word not in _BOOLEAN_PREFIXES]
        # In a question about orders, `order_status` is called "status".
        name_words = [word for word in name_words if not find_phrase(word, list_words(bound.table.name))] or name_words
        values.append(" ".join(name_words))
        if bound.column.data_type == "TEXT":
            values += bound.column.sample_values
    if any(_is_value_named(value, words) for value in values):
        return True
    locations = {(bound.table.name, bound.column.name) for bound in bound_columns}
    matches = value_index.find_matches([" ".join(words)])[0] if value_index and locations else ()
    return any((match.stored.table, match.stored.column) in locations for match in matches)


def _is_join_column(column: exp.Column) -> bool:
    """Return whether `column` only links a subquery to the row, so that naming it says nothing about the filter."""
    parent = column.parent
    if isinstance(parent, exp.EQ):
        return isinstance(parent.left, exp.Column) and isinstance(parent.right, exp.Column)
    return isinstance(parent, exp.Select) or (isinstance(parent, exp.In) and bool(parent.args.get("query")))


def _is_value_named(value: str, words: Sequence[str]) -> bool:
    if len(value) <= _MAX_CODE_LENGTH and value.isascii():
        return len(value) > 1 and value.isupper() and value in words
    return any(find_phrase(prefix + value.lower(), words) for prefix in _NEGATING_PREFIXES)


def contradicts(first: exp.Expr, second: exp.Expr, lineage: Lineage) -> bool:
    """Return whether two comparisons of one column with literals exclude each other."""
    first_column, first_values, is_first_negated = _parse_membership(first, lineage)
    second_column, second_values, is_second_negated = _parse_membership(second, lineage)
    if first_column is None or first_column != second_column or (is_first_negated and is_second_negated):
        return False
    if is_first_negated or is_second_negated:
        return second_values <= first_values if is_first_negated else first_values <= second_values
    return first_values.isdisjoint(second_values)


def _parse_membership(condition: exp.Expr, lineage: Lineage) -> tuple[object, set[str], bool]:
    """Return the column's key, the values and whether they are excluded. The key is None for other conditions."""
    is_negated = isinstance(condition, exp.Not | exp.NEQ)
    condition = condition.this.unnest() if isinstance(condition, exp.Not) else condition
    operands = condition.expressions if isinstance(condition, exp.In) else [condition.expression]
    if not isinstance(condition, exp.EQ | exp.NEQ | exp.In) or not operands:
        return None, set(), False
    if not all(isinstance(operand, exp.Literal) for operand in operands):
        return None, set(), False
    return lineage.get_key(condition.this), {operand.name.casefold() for operand in operands}, is_negated
