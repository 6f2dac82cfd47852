"""Rejects a join that follows no key, where the schema has a path that does."""

from collections import defaultdict
from typing import NoReturn

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.join_conditions import iter_conjuncts, list_join_equalities
from art.sources.sql.join_graph import ForeignKey, JoinGraph, format_join_path
from art.sources.sql.metadata import Table
from art.sources.sql.name_resolution import BoundColumn, iter_unknown_columns, list_sources
from art.sources.sql.query import Query


def check_join_keys(query: Query) -> None:
    """Reject `orders o JOIN customers c ON o.id = c.id`, and name the join on `o.customer_id`.

    A join on columns that are not keys, such as two dates, is allowed.
    """
    for select in query.tree.find_all(exp.Select):
        if select.args.get("joins"):
            _check_equalities(query, select)
            _check_missing_conditions(query, select)


def _check_equalities(query: Query, select: exp.Select) -> None:
    graph = query.catalog.join_graph
    equalities_by_sources = defaultdict(list)
    for left, right in list_join_equalities(query, select):
        equalities_by_sources[frozenset((id(left.source), id(right.source)))].append((left, right))
    for equalities in equalities_by_sources.values():
        if any(graph.are_related(left.table, left.column, right.table, right.column) for left, right in equalities):
            continue
        for left, right in equalities:
            if _is_key_mismatch(graph, left, right) and (path := graph.find_path([left.table, right.table])):
                condition = " = ".join(f"{side.table.sql_name}.{side.column.sql_name}" for side in (left, right))
                _raise_join_error(f"{condition} compares unrelated columns.", left.table, path)


def _is_key_mismatch(graph: JoinGraph, left: BoundColumn, right: BoundColumn) -> bool:
    """Inferred keys may be incomplete, so a key and another column mismatch only if the schema declares its keys."""
    other_sides = [side for side in (left, right) if not graph.is_key(side.table, side.column)]
    if len(other_sides) != 1:
        return not other_sides
    return bool(other_sides[0].table.foreign_keys) or left.column.data_type != right.column.data_type


def _check_missing_conditions(query: Query, select: exp.Select) -> None:
    """Reject `FROM orders, customers` if no condition connects the two. An explicit CROSS JOIN is allowed."""
    joins = select.args["joins"]
    if "cross" in query.words or any(join.args.get("using") or join.method for join in joins):
        return
    if any(iter_unknown_columns(select, query.catalog.lookup)):  # That error is more specific.
        return
    aggregates = list(select.find_all(exp.AggFunc))
    if aggregates and all(isinstance(aggregate.this, exp.Distinct) for aggregate in aggregates):
        return  # Repeated rows do not change these.
    sources = list_sources(select)
    tables = [table for source in sources if (table := query.find_table(source))]
    if len(tables) != len(sources):
        return
    connected_ids: set[int] = set()
    for condition in iter_conjuncts(select):
        bound_columns = list(map(query.resolve_column, condition.find_all(exp.Column)))
        if not all(bound_columns):
            return
        source_ids = {id(bound.source) for bound in bound_columns if bound}
        if len(source_ids) > 1:
            connected_ids |= source_ids
    for source, table in zip(sources, tables, strict=True):
        is_self_join = sum(other is table for other in tables) > 1
        if id(source) in connected_ids or is_self_join:
            continue
        if path := query.catalog.join_graph.find_path(tables):
            _raise_join_error(f"No condition joins {table.sql_name}.", tables[0], path)


def _raise_join_error(problem: str, first_table: Table, path: list[ForeignKey]) -> NoReturn:
    raise ToolError(f"{problem} Write FROM {format_join_path(first_table, path)}.")
