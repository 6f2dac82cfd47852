"""Detects an aggregate whose input rows a join repeats."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sqlglot import exp

from art.sources.sql.join_conditions import list_join_equalities
from art.sources.sql.name_resolution import find_source_select, list_sources
from art.sources.sql.query import Probe, Query

_AGGREGATE_TYPES = (exp.Sum, exp.Avg, exp.Count)
_CLAUSES_AFTER_GROUPING = ("having", "order", "limit", "offset", "distinct", "qualify", "windows")
_KEY_ALIAS = "art_row_key"


class _RowKey(NamedTuple):
    """Identifies the row from which an aggregated value comes."""

    columns: list[exp.Column]
    table_name: str
    repeating_sources: list[exp.Expr]
    """The joined sources that may have several rows for that row."""


def probe_join_fan_out(query: Query) -> None:
    """Catch `SELECT sum(o.total) FROM orders o JOIN items i ON ...`, which adds each order once for every item.

    The keys show only that repetition is possible, so a probe checks whether it occurs within a group. The table or the
    join may be in a CTE or a subquery.
    """
    if not query.tree.find(exp.Join):
        return
    probe_selects: set[exp.Select] = set()
    for index, aggregate in enumerate(query.tree.find_all(*_AGGREGATE_TYPES)):
        if not _list_value_columns(aggregate) or _counts_joined_rows(query, aggregate):
            continue
        aggregate_copy = list(query.tree.copy().find_all(*_AGGREGATE_TYPES))[index]
        select = aggregate_copy.parent_select
        key = select and _expose_row_key(query, select, _list_value_columns(aggregate_copy), aggregate)
        if not (select and key and key.repeating_sources):
            continue
        probe_select = _build_probe_select(select, aggregate_copy, key.columns)
        if probe_select not in probe_selects:
            probe_selects.add(probe_select)
            query.probes.append(_create_probe(probe_select, aggregate, key, query.backend.dialect))


def _list_value_columns(expression: exp.Expr) -> list[exp.Column]:
    """Return the columns that supply the value of `expression`, which excludes those in the conditions of a CASE."""
    clause = expression.parent if isinstance(expression.parent, exp.Filter) else expression
    if isinstance(clause.parent, exp.Window) or expression.find(exp.Distinct, exp.Query, exp.Window):
        return []

    def is_condition(node: exp.Expr) -> bool:
        return isinstance(node.parent, exp.Case | exp.If) and node.arg_key == "this"

    nodes = expression.walk(prune=is_condition)
    return [node for node in nodes if isinstance(node, exp.Column) and not is_condition(node)]


def _counts_joined_rows(query: Query, aggregate: exp.Expr) -> bool:
    """`count(c.id) ... GROUP BY c.name` is a common way to count each customer's joined rows."""
    select = aggregate.parent_select
    if not isinstance(aggregate, exp.Count) or select is None or not select.args.get("group"):
        return False
    bound = query.resolve_column(_list_value_columns(aggregate)[0])
    grouped_columns = map(query.resolve_column, select.args["group"].expressions)
    return bound is not None and any(
        grouped and grouped.source is bound.source and query.catalog.join_graph.is_unique(bound.table, grouped.column)
        for grouped in grouped_columns
    )


def _expose_row_key(
    query: Query, select: exp.Select, columns: Sequence[exp.Column], aggregate: exp.Expr
) -> _RowKey | None:
    """Make the key of the row that supplies `columns` available in `select`, whose sources are changed in place.

    Return None if `columns` come from several sources, or from one whose rows cannot be identified.
    """
    sources = [_find_column_source(query, select, column) for column in columns]
    if not sources or (source := sources[0]) is None or any(other is not source for other in sources):
        return None
    repeating_sources = _find_repeating_sources(query, select, source)
    qualifier = (source.args.get("alias") or source).this
    table_name = source.name or source.alias
    if table := query.find_table(source):
        table_name = table.sql_name
        if not (key_names := query.catalog.join_graph.get_row_key(table)):
            numbered_rows = exp.select("*").from_(exp.table_(source.this.copy(), db=source.args.get("db")))
            key_names = _add_key_projections(numbered_rows, [_create_row_number()])
            alias = exp.TableAlias(this=qualifier.copy())
            source.replace(exp.Subquery(this=numbered_rows, alias=alias, joins=source.args.get("joins")))
    else:
        definition = find_source_select(source)
        if definition is None or not source.alias_or_name:
            return None
        if definition.args.get("distinct") or isinstance(aggregate, exp.Count):
            return None
        if definition.args.get("group") and isinstance(aggregate, exp.Sum):
            key_names = _add_key_projections(definition, [_create_row_number()])
        elif inner_key := _expose_inner_row_key(query, definition, columns, aggregate):
            key_names = _add_key_projections(definition, inner_key.columns)
            table_name = inner_key.table_name
            repeating_sources += inner_key.repeating_sources
        else:
            return None
    key_columns = [exp.column(exp.to_identifier(name, quoted=True), table=qualifier.copy()) for name in key_names]
    return _RowKey(key_columns, table_name, repeating_sources)


def _expose_inner_row_key(
    query: Query, definition: exp.Select, columns: Sequence[exp.Column], aggregate: exp.Expr
) -> _RowKey | None:
    """Follow `columns` into the CTE or subquery `definition`, unless it aggregates or limits rows."""
    has_clause = any(map(definition.args.get, ("group", "limit", "qualify")))
    if has_clause or any(_is_aggregated(projection, definition) for projection in definition.selects):
        return None
    projections = [next(_iter_projections(query, definition, column.name)) for column in columns]
    inner_columns = [column for projection in projections for column in _list_value_columns(projection)]
    return _expose_row_key(query, definition, inner_columns, aggregate)


def _find_column_source(query: Query, select: exp.Select, column: exp.Column) -> exp.Expr | None:
    for source in list_sources(select):
        if column.table and column.table.lower() != source.alias_or_name.lower():
            continue
        if (table := query.find_table(source)) and table.find_column(column.name) and not source.alias_column_names:
            return source
        if (definition := find_source_select(source)) and any(_iter_projections(query, definition, column.name)):
            return source
    return None


def _iter_projections(query: Query, select: exp.Select, name: str) -> Iterator[exp.Expr]:
    """Yield the expressions that `select` returns as the column `name`, including those that a `*` stands for."""
    for projection in select.selects:
        if projection.is_star:
            column = exp.column(name, table=projection.text("table") or None)
            if _find_column_source(query, select, column):
                yield column
        elif projection.alias_or_name.lower() == name.lower():
            yield projection


def _create_row_number() -> exp.Expr:
    return exp.Window(this=exp.RowNumber())


def _add_key_projections(select: exp.Select, expressions: Sequence[exp.Expr]) -> tuple[str, ...]:
    """Append `expressions` to the columns of `select`, and return their names, which no nested SELECT has."""
    prefix = f"{_KEY_ALIAS}_{sum(alias.alias.startswith(_KEY_ALIAS) for alias in select.root().find_all(exp.Alias))}"
    names = tuple(f"{prefix}_{index}" for index in range(len(expressions)))
    for name, expression in zip(names, expressions, strict=True):
        select.append("expressions", exp.alias_(expression, name, quoted=True))
    return names


def _find_repeating_sources(query: Query, select: exp.Select, source: exp.Expr) -> list[exp.Expr]:
    """Return the sources that may have several rows for one row of `source`."""
    equalities = list_join_equalities(query, select)
    equalities += [(right, left) for left, right in equalities]
    determined_ids = {id(source)}
    while new_ids := {
        id(target.source)
        for origin, target in equalities
        if id(origin.source) in determined_ids
        and id(target.source) not in determined_ids
        and query.find_table(target.source)
        and (target.column.name,) == query.catalog.join_graph.get_row_key(target.table)
    }:
        determined_ids |= new_ids
    return [other for other in list_sources(select) if id(other) not in determined_ids]


def _is_aggregated(projection: exp.Expr, select: exp.Select) -> bool:
    return any(node.parent_select is select for node in projection.find_all(exp.AggFunc, exp.Window))


def _build_probe_select(select: exp.Select, aggregate: exp.Expr, key_columns: Sequence[exp.Column]) -> exp.Select:
    """Return a SELECT of a group in which one row contributes to `aggregate` more than once."""
    probe = select.copy()
    for clause in _CLAUSES_AFTER_GROUPING:
        probe.set(clause, None)
    # In the probe's smaller groups, an aggregate's expression could fail, as by a division by zero.
    for projection in list(probe.selects):
        if _is_aggregated(projection, probe):
            projection.unalias().replace(exp.Null())
    group = probe.args.get("group")
    if group and group.args.get("all"):
        probe = probe.select(*key_columns)
    else:
        if group:  # MySQL's WITH ROLLUP would also apply to the key.
            group.set("rollup", [rollup for rollup in group.args.get("rollup") or () if rollup.expressions])
        probe = probe.group_by(*key_columns)
    probe = probe.having(exp.Count(this=_build_contribution(aggregate, key_columns[0])) > 1).limit(1)

    with_clauses: list[exp.With] = []
    ancestor: exp.Expr | None = select
    while ancestor:
        if with_clause := ancestor.args.get("with_"):
            with_clauses.insert(0, with_clause)
        ancestor = ancestor.parent
    if with_clauses:
        ctes = {cte.alias.lower(): cte.copy() for clause in with_clauses for cte in clause.expressions}
        is_recursive = any(clause.recursive for clause in with_clauses)
        probe.set("with_", exp.With(expressions=list(ctes.values()), recursive=is_recursive))
    return probe


def _build_contribution(aggregate: exp.Expr, key_column: exp.Column) -> exp.Expr:
    """Return an expression that is NULL for each joined row that adds no column's value to `aggregate`."""

    def remove_constant_branch(node: exp.Expr) -> exp.Expr:
        is_branch = isinstance(node.parent, exp.Case | exp.If) and node.arg_key != "this"
        return exp.Null() if is_branch and isinstance(node, exp.Literal) else node

    conditions: list[exp.Expr] = [key_column.is_(exp.Null()).not_()]
    if isinstance(aggregate.parent, exp.Filter):
        conditions.append(aggregate.parent.expression.this)
    return exp.case().when(exp.and_(*conditions), aggregate.this.transform(remove_constant_branch))


def _create_probe(select: exp.Select, aggregate: exp.Expr, key: _RowKey, dialect: str) -> Probe:
    other_name = key.repeating_sources[0].name or key.repeating_sources[0].alias_or_name
    advice = f"Leave that join out, filter with IN (SELECT ...), or aggregate {other_name} in a subquery first."
    if isinstance(aggregate, exp.Count):
        advice = f"Write COUNT(DISTINCT {aggregate.this.sql(dialect)}), or COUNT(*) for the joined rows."
    problem = f"The join with {other_name} repeats rows of {key.table_name}, so {aggregate.sql(dialect)} is wrong."
    return Probe(
        build_select=lambda _: select,
        format_error=lambda _: f"{problem} {advice}",
        failure_message=f"The join with {other_name} may repeat rows of {key.table_name}. {advice}",
    )
