"""Traces columns through CTEs, subqueries and unions, and compares expressions by the stored data that they read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

from art.sources.sql.metadata import Table, TableLookup
from art.sources.sql.name_resolution import BoundColumn, find_cte, find_source, find_table, iter_scopes, list_sources

type Key = tuple[object, ...]
"""Equal for expressions that differ only in aliases, parentheses, casts or the order of operands."""

_MAX_DEPTH = 12
_COMMUTATIVE_TYPES = (exp.Add, exp.Mul, exp.EQ, exp.And, exp.Or)
_NEGATED_TYPES: dict[type[exp.Expr], type[exp.Expr]] = {exp.NEQ: exp.EQ, exp.LTE: exp.GT, exp.GTE: exp.LT}


@dataclass(frozen=True, eq=False)
class DerivedColumn:
    """A column of a CTE or subquery."""

    source: exp.Expr
    """The item of a FROM clause that supplies the column."""
    definition: exp.Expr
    """The CTE or subquery."""
    projections: list[tuple[exp.Select, exp.Expr]]
    """Each branch of the definition, with the expression that it gives the column."""


class Lineage:
    def __init__(self, lookup: TableLookup) -> None:
        self._lookup = lookup

    def find_origin(self, column: exp.Column, depth: int = 0) -> BoundColumn | DerivedColumn | None:
        """Return the immediate source of `column`."""
        if depth > _MAX_DEPTH:  # A recursive CTE refers to itself.
            return None
        sources = [source for scope in iter_scopes(column) for source in scope]
        if column.table:
            sources = [source] if (source := find_source(column)) else []
        for source in sources:
            table = find_table(source, self._lookup)
            if table and (stored_column := table.find_column(column.name)):
                return BoundColumn(source, table, stored_column)
            definition = find_cte(source) if isinstance(source, exp.Table) else source
            if definition and (projections := self._find_projections(definition, column.name, depth)):
                return DerivedColumn(source, definition, projections)
        return None

    def _find_projections(self, definition: exp.Expr, name: str, depth: int) -> list[tuple[exp.Select, exp.Expr]]:
        branches = list_branches(definition.this) if isinstance(definition, exp.CTE | exp.Subquery) else []
        if not branches:
            return []
        names = definition.alias_column_names or [item.alias_or_name for item in branches[0].selects]
        index = next((index for index, item in enumerate(names) if item.lower() == name.lower()), None)
        projections: list[tuple[exp.Select, exp.Expr]] = []
        for branch in branches:
            if index is not None and index < len(branch.selects) and not branch.selects[index].is_star:
                projections.append((branch, branch.selects[index].unalias()))
                continue
            for star in (item for item in branch.selects if item.is_star):
                column = create_column(name, star.text("table"), branch)
                if self.find_origin(column, depth + _MAX_DEPTH // 4):
                    projections.append((branch, column))
                    break
        return projections

    def list_stored_columns(self, node: exp.Expr, depth: int = 0) -> list[BoundColumn]:
        """Return the stored columns whose values `node` computes with, row by row."""
        stored_columns = []
        for column in iter_value_columns(node):
            origin = self.find_origin(column, depth)
            if isinstance(origin, BoundColumn):
                stored_columns.append(origin)
            for projection in list_row_projections(origin):
                stored_columns += self.list_stored_columns(projection, depth + 2)
        return stored_columns

    def get_column_names(self, node: exp.Expr) -> set[tuple[str, str]]:
        """Return the table name and column name of each stored column of `node`."""
        return {(bound.table.name, bound.column.name) for bound in self.list_stored_columns(node)}

    def reads_table(self, node: exp.Expr, table: Table) -> bool:
        return any(bound.table.name == table.name for bound in self.list_stored_columns(node))

    def find_anchor(self, aggregate: exp.Expr, table: Table) -> exp.Column | None:
        """Return a column that identifies which rows of `table` the aggregate reads."""
        columns = list(iter_value_columns(aggregate))
        if (select := aggregate.parent_select) and (not columns or isinstance(aggregate, exp.Count)):
            columns += [
                create_column(column.name, source.alias_or_name, select)
                for source in list_sources(select)
                for column in table.columns
            ]
        return next((column for column in columns if self.reads_table(column, table)), None)

    def get_key(self, node: exp.Expr, depth: int = 0) -> Key:
        node = unwrap_value(node)
        if isinstance(node, exp.Column):
            return self._get_column_key(node, depth)
        if isinstance(node, exp.Literal):
            return ("literal", node.name if node.is_string else Decimal(node.to_py()))
        if isinstance(node, exp.Table) and (table := find_table(node, self._lookup)):
            return ("table", table.name)
        if isinstance(node, exp.Count) and not node.find(exp.Column):
            return (exp.Count,)
        if isinstance(node, exp.AggFunc) and isinstance(node.this, exp.Expr) and not node.args.get("expression"):
            return (type(node), self.get_key(get_measure(node), depth))
        if isinstance(node, exp.Not):
            return (exp.Not, self.get_key(node.this, depth))
        node_type = type(node)
        if isinstance(node, exp.In) and len(node.expressions) == 1:
            node_type = exp.EQ
        operands = [self.get_key(child, depth) for child in node.iter_expressions()]
        if node_type in _NEGATED_TYPES:
            return (exp.Not, _combine_keys(_NEGATED_TYPES[node_type], operands))
        if isinstance(node, exp.Add | exp.Sub) and all(operand[0] is exp.Sum for operand in operands):
            return (exp.Sum, _combine_keys(node_type, [operand[1] for operand in operands]))
        key = _combine_keys(node_type, operands) if operands else (node_type, node.sql().lower())
        if isinstance(node, exp.Anonymous):
            key = (*key, node.name.lower())
        return (exp.Not, key) if node.args.get("negate") else key

    def _get_column_key(self, column: exp.Column, depth: int) -> Key:
        origin = self.find_origin(column, depth)
        if isinstance(origin, BoundColumn):
            return ("column", origin.table.name, origin.column.name)
        keys = {self.get_key(projection, depth + 2) for projection in list_row_projections(origin)}
        return keys.pop() if len(keys) == 1 else ("unknown", column.name.lower())


def _combine_keys(node_type: type[exp.Expr], operands: Sequence[object]) -> Key:
    if node_type is exp.In:
        return (node_type, operands[0], frozenset(operands[1:]))
    return (node_type, *(sorted(operands, key=repr) if issubclass(node_type, _COMMUTATIVE_TYPES) else operands))


def create_column(name: str, qualifier: str, select: exp.Select) -> exp.Column:
    """Return a column that resolves in the scope of `select`, without being part of its SQL."""
    column = exp.column(name, table=qualifier or None)
    column.parent = select
    return column


def list_branches(query: exp.Expr) -> list[exp.Select]:
    if isinstance(query, exp.Subquery):
        return list_branches(query.this)
    if isinstance(query, exp.Union):
        return [*list_branches(query.left), *list_branches(query.right)]
    return [query] if isinstance(query, exp.Select) else []


def list_row_projections(origin: BoundColumn | DerivedColumn | None) -> list[exp.Expr]:
    """Return the expressions of a derived column that are evaluated for each stored row."""
    if not isinstance(origin, DerivedColumn):
        return []
    return [item for branch, item in origin.projections if not is_grouped(branch) and not item.find(exp.Window)]


def is_grouped(select: exp.Select) -> bool:
    return bool(select.args.get("group")) or any(not is_window_function(node) for node in _iter_aggregates(select))


def is_window_function(aggregate: exp.Expr) -> bool:
    node = aggregate
    while isinstance(node.parent, exp.Filter | exp.IgnoreNulls):
        node = node.parent
    return isinstance(node.parent, exp.Window) and node.arg_key == "this"


def _iter_aggregates(select: exp.Select) -> Iterator[exp.Expr]:
    nodes = select.walk(bfs=False, prune=lambda node: isinstance(node, exp.Select) and node is not select)
    return (node for node in nodes if isinstance(node, exp.AggFunc))


def list_row_aggregates(select: exp.Select) -> list[exp.Expr]:
    """Return the aggregates of `select` whose input is the rows of its FROM clause, as opposed to its groups."""
    has_groups = is_grouped(select)
    return [node for node in _iter_aggregates(select) if not (has_groups and is_window_function(node))]


def unwrap_value(node: exp.Expr) -> exp.Expr:
    """Remove the parentheses, aliases, casts and defaults for NULL around `node`."""
    while isinstance(node, exp.Paren | exp.Alias | exp.Cast) or (
        isinstance(node, exp.Coalesce) and all(_is_zero_or_null(item) for item in node.expressions)
    ):
        node = node.this
    return node


def _is_zero_or_null(node: exp.Expr | None) -> bool:
    return node is None or isinstance(node, exp.Null) or (node.is_number and node.to_py() == 0)


def _split_conditional(node: exp.Expr) -> tuple[exp.Expr, list[exp.Expr]]:
    """Return `x` and `[c]` for `CASE WHEN c THEN x ELSE 0 END`, or else `node` and no condition."""
    node = unwrap_value(node)
    if isinstance(node, exp.Case) and len(node.args["ifs"]) == 1 and _is_zero_or_null(node.args.get("default")):
        branch = node.args["ifs"][0]
    elif isinstance(node, exp.If) and _is_zero_or_null(node.args.get("false")):
        branch = node
    else:
        return node, []
    value, conditions = _split_conditional(branch.args["true"])
    return value, [branch.this, *conditions]


def get_measure(aggregate: exp.Expr) -> exp.Expr:
    """Return the value that `aggregate` combines, without any condition around it."""
    return _split_conditional(aggregate.this)[0] if isinstance(aggregate.this, exp.Expr) else exp.Star()


def list_aggregate_conditions(aggregate: exp.Expr) -> list[exp.Expr]:
    """Return the conditions that restrict only `aggregate`: those of its CASE expression and its FILTER clause."""
    conditions = _split_conditional(aggregate.this)[1] if isinstance(aggregate.this, exp.Expr) else []
    if isinstance(aggregate.parent, exp.Filter):
        conditions.append(aggregate.parent.expression.this)
    return [part for condition in conditions for part in split_conjunction(condition)]


def iter_value_columns(node: exp.Expr) -> Iterator[exp.Column]:
    """Yield the columns of `node`, except those in subqueries and in the conditions of CASE expressions."""
    if isinstance(node, exp.Column):
        yield node
    elif not isinstance(node, exp.Query):
        for child in node.iter_expressions():
            if not (isinstance(node, exp.If | exp.Case) and child.arg_key == "this"):
                yield from iter_value_columns(child)


def split_conjunction(condition: exp.Expr | None) -> list[exp.Expr]:
    if isinstance(condition, exp.Paren | exp.Where):
        return split_conjunction(condition.this)
    if isinstance(condition, exp.And):
        return [*split_conjunction(condition.left), *split_conjunction(condition.right)]
    return [condition] if condition else []
