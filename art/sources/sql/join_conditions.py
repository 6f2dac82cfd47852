"""Extracts the column equalities that connect the sources of a SELECT."""

from collections.abc import Iterator

from sqlglot import exp

from art.sources.sql.name_resolution import BoundColumn, list_sources
from art.sources.sql.query import Query


def iter_conjuncts(select: exp.Select) -> Iterator[exp.Expr]:
    """Yield the conditions in the ON and WHERE clauses of `select`, split at each AND."""
    pending_conditions = [join.args.get("on") for join in select.args.get("joins") or ()]
    if where := select.args.get("where"):
        pending_conditions.append(where.this)
    while pending_conditions:
        if (condition := pending_conditions.pop(0)) is None:
            continue
        condition = condition.unnest()
        if isinstance(condition, exp.And):
            pending_conditions += [condition.left, condition.right]
        else:
            yield condition


def list_join_equalities(query: Query, select: exp.Select) -> list[tuple[BoundColumn, BoundColumn]]:
    """Return the pairs of columns, from two different sources of `select`, that must be equal."""
    source_ids = set(map(id, list_sources(select)))
    equalities = list(_iter_implicit_equalities(query, select))
    for condition in iter_conjuncts(select):
        if not isinstance(condition, exp.EQ):
            continue
        left = query.resolve_column(condition.left)
        right = query.resolve_column(condition.right)
        if left and right and left.source is not right.source and {id(left.source), id(right.source)} <= source_ids:
            equalities.append((left, right))
    return equalities


def _iter_implicit_equalities(query: Query, select: exp.Select) -> Iterator[tuple[BoundColumn, BoundColumn]]:
    """Yield the pairs of stored columns that USING and NATURAL JOIN compare."""
    earlier_columns: dict[str, BoundColumn] = {}
    for source in list_sources(select):
        if (table := query.find_table(source)) is None or source.alias_column_names:
            continue
        columns = {column.name.lower(): BoundColumn(source, table, column) for column in table.columns}
        if isinstance(join := source.parent, exp.Join):
            using_names = [name.name.lower() for name in join.args.get("using") or ()]
            for name in columns if join.method == "NATURAL" else using_names:
                if name in earlier_columns and name in columns:
                    yield earlier_columns[name], columns[name]
        earlier_columns = columns | earlier_columns
