"""Rejects SQL that could reach beyond the catalog's tables."""

from collections.abc import Collection

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.backend import BindError
from art.sources.sql.name_resolution import iter_unknown_columns
from art.sources.sql.query import Query
from art.sources.sql.safe_functions import find_unsafe_function

_FORBIDDEN_NODES = (
    exp.ByteString,
    exp.Describe,
    exp.Hint,
    exp.ObjectIdentifier,
    exp.Operator,
    exp.Parameter,
    exp.SessionParameter,
    exp.Show,
    exp.UnicodeString,
)
_DEFAULT_FUNCTION_COLUMNS = ("key", "value", "ordinality")


def check_constructs(query: Query) -> None:
    """Reject, for example, `SELECT query_to_xml('TABLE salaries', ...)` and `SELECT @@datadir`."""
    if not query.is_guarded:
        return
    reject_unsafe_constructs(query.tree, query.backend.dialect, query.catalog.settings.allowed_functions)
    if query.backend.dialect == "postgres":
        for reference in iter_unknown_columns(query.tree, query.catalog.lookup):
            if reference.table:  # PostgreSQL would read `t.f` as the call `f(t)`.
                raise BindError(f"There is no column {reference.sql()}.")


def reject_unsafe_constructs(tree: exp.Expr, dialect: str, allowed_functions: Collection[str]) -> None:
    if function_name := find_unsafe_function(tree, set(map(str.lower, allowed_functions))):
        raise ToolError(f"The function {function_name} is not available. Use standard SQL functions.")
    forbidden_node: exp.Expr | None = tree.find(*_FORBIDDEN_NODES)
    if dialect == "sqlite" and not forbidden_node:  # In SQLite, `x IN name` reads the table `name`.
        forbidden_node = next((node for node in tree.find_all(exp.In) if node.args.get("field")), None)
    if dialect == "postgres":
        forbidden_node = forbidden_node or _find_functional_notation(tree)
    if forbidden_node:
        raise ToolError(f"This is not allowed in a query: {forbidden_node.sql(dialect)[:60]}")


def _find_functional_notation(tree: exp.Expr) -> exp.Expr | None:
    """PostgreSQL reads `(x).f` as the call `f(x)`, and `x.f` too if `x` is a table function."""
    for node in tree.find_all(exp.Dot):
        if not isinstance(node.expression, exp.Func | exp.Star):
            return node
    qualified_columns = [column for column in tree.find_all(exp.Column) if column.table and not column.is_star]
    for source in tree.find_all(exp.Table, exp.Unnest, exp.Lateral, exp.XMLTable):
        is_table_function = not isinstance(source.this, exp.Identifier | exp.Subquery)
        if not is_table_function or not isinstance(source.parent, exp.From | exp.Join | exp.Subquery):
            continue
        if not source.alias and qualified_columns:
            return source
        column_names = {*source.alias_column_names, source.alias, *_DEFAULT_FUNCTION_COLUMNS}
        for column in qualified_columns:
            if column.table.lower() == source.alias.lower() and column.name not in column_names:
                return column
    return None
