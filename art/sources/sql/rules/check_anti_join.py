"""Rejects a search for unmatched rows that uses an inner join, and so can find none."""

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.join_conditions import iter_conjuncts, list_join_equalities
from art.sources.sql.query import Query


def check_anti_join(query: Query) -> None:
    """Reject `customers c JOIN orders o ON o.customer_id = c.id WHERE o.customer_id IS NULL`."""
    for select in query.tree.find_all(exp.Select):
        joins = select.args.get("joins")
        if not joins or any(join.side for join in joins):
            continue
        join_columns = [side for equality in list_join_equalities(query, select) for side in equality]
        for condition in iter_conjuncts(select):
            is_null_test = isinstance(condition, exp.Is) and isinstance(condition.expression, exp.Null)
            if not is_null_test or condition.args.get("negate") or not (bound := query.resolve_column(condition.this)):
                continue
            is_join_column = any(side.source is bound.source and side.column is bound.column for side in join_columns)
            is_row_key = (bound.column.name,) == query.catalog.join_graph.get_row_key(bound.table)
            if is_join_column or (is_row_key and query.find_table(bound.source)):
                raise ToolError(
                    f"{condition.sql(query.backend.dialect)} is never true after an inner join. "
                    f"Write LEFT JOIN {bound.table.sql_name} to find the rows that have no match."
                )
