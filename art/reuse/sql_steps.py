"""Finds and binds the literals of a SQL query, using its syntax tree."""

from collections.abc import Mapping

import sqlglot
from sqlglot import exp

from art.notations.references import mask_references
from art.reuse.literals import LiteralRole, NotReusableError, StepLiteral

_INEQUALITIES = (exp.GT, exp.GTE, exp.LT, exp.LTE)
_STRUCTURAL_PARENTS = (exp.Limit, exp.Ordered, exp.Group, exp.Count, exp.DataTypeParam)


class SqlStep:
    def __init__(self, query: str, previous_step_count: int) -> None:
        self._query = query
        # The literals of all supported dialects parse alike, but only MySQL and SQLite quote names with backticks.
        self._dialect = "mysql" if "`" in query else "duckdb"
        self._previous_step_count = previous_step_count
        try:
            self._tree = self._parse_query(query)
        except sqlglot.errors.SqlglotError, RecursionError:
            raise NotReusableError("its query could not be parsed") from None
        if not isinstance(self._tree, exp.Query):
            raise NotReusableError("its query is not a single SELECT statement")
        self._nodes = list(self._tree.find_all(exp.Literal))
        self.literals = [
            *map(_classify_literal, self._nodes),
            *map(_classify_name, self._tree.find_all(exp.Identifier)),
        ]

    def render_argument(self, values: Mapping[int, str]) -> str | None:
        """The rest of the query is kept verbatim. The result must parse to the old tree with only `values` changed."""
        if any("\\" in value for value in values.values()):  # Dialects disagree on whether a backslash escapes.
            return None
        expected_tree = self._tree.copy()
        expected_nodes = list(expected_tree.find_all(exp.Literal))
        query = self._query
        for index in sorted(values, key=lambda index: self._nodes[index].meta["start"], reverse=True):
            node = expected_nodes[index]
            node.set("this", values[index])
            span = self._nodes[index].meta
            query = query[: span["start"]] + node.sql(self._dialect) + query[span["end"] + 1 :]
        try:
            return query if self._parse_query(query) == expected_tree else None
        except sqlglot.errors.SqlglotError:
            return None

    def _parse_query(self, query: str) -> exp.Expr:
        """References become identifiers of the same length, so that offsets in the tree apply to `query`."""
        return sqlglot.parse_one(mask_references(query, self._previous_step_count, "_"), dialect=self._dialect)


def _classify_name(identifier: exp.Identifier) -> StepLiteral:
    """In SQLite and MySQL, `status = "paid"` compares with a string."""
    column = identifier.parent
    is_unqualified = isinstance(column, exp.Column) and not column.table
    may_be_string = identifier.quoted and column and is_unqualified and isinstance(column.parent, exp.Predicate)
    if may_be_string and column and column.arg_key != "this":
        return StepLiteral(identifier.name, LiteralRole.CONSTANT)
    return StepLiteral(identifier.name, LiteralRole.STRUCTURAL)


def _classify_literal(node: exp.Literal) -> StepLiteral:
    if _is_structural(node):
        return StepLiteral(node.name, LiteralRole.STRUCTURAL)
    other_operand = _find_other_operand(node)
    if other_operand is None or "start" not in node.meta:
        return StepLiteral(node.name, LiteralRole.CONSTANT)
    columns = list(other_operand.find_all(exp.Column))
    if len(columns) != 1 or other_operand.find(exp.Binary, exp.Query):
        return StepLiteral(node.name, LiteralRole.CONSTANT, compared_expression=other_operand.sql())
    role = LiteralRole.COLUMN_OPERAND if other_operand is columns[0] else LiteralRole.EXPRESSION_OPERAND
    return StepLiteral(node.name, role, columns[0].name.lower(), other_operand.sql())


def _is_structural(node: exp.Literal) -> bool:
    if node.arg_key in ("decimals", "format"):
        return True
    if node.is_string:
        return False
    if node.name == "0" and isinstance(node.parent, (*_INEQUALITIES, exp.Coalesce, exp.Nullif)):
        return True
    is_exists_projection = isinstance(node.parent, exp.Select) and isinstance(node.parent.parent, exp.Exists)
    return is_exists_projection or isinstance(node.parent, _STRUCTURAL_PARENTS)


def _find_other_operand(node: exp.Literal) -> exp.Expr | None:
    """Return the expression that `node` is compared with. A cast of `node`, as in `DATE '2024-05-01'`, is ignored."""
    operand = node.parent if isinstance(node.parent, exp.Cast) else node
    comparison = operand.parent
    if isinstance(comparison, (exp.EQ, exp.NEQ, *_INEQUALITIES)):
        return comparison.right if operand is comparison.left else comparison.left
    if isinstance(comparison, exp.Between | exp.In) and operand is not comparison.this:
        compared_expression: exp.Expr = comparison.this
        return compared_expression
    return None
