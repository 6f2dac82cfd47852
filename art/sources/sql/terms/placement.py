"""Adds the conditions of terms to a query, each where it restricts only the rows that it is about."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

from sqlglot import exp

from art.core.errors import ToolError
from art.sources.sql.name_resolution import BoundColumn, list_sources
from art.sources.sql.row_filters import FLAG_PREFIX, FLAGS_KEY, get_storage_alias
from art.sources.sql.terms.compiler import CompiledTerm, copy_for_alias, filter_aggregate, get_source_alias
from art.sources.sql.terms.lineage import (
    DerivedColumn,
    Lineage,
    is_grouped,
    is_window_function,
    iter_value_columns,
    list_aggregate_conditions,
    list_branches,
    list_row_aggregates,
    split_conjunction,
)
from art.sources.sql.terms.overrides import contradicts


class ConditionPlacer:
    """Collects conditions with `restrict_aggregate`, and writes them into the tree with `commit`."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._flag_numbers = count(1)
        self._flag_names: dict[tuple[int, str], str] = {}
        self._pending: list[tuple[exp.Expr, exp.Expr, exp.Expr]] = []
        """An aggregate, the source of its rows, and a condition on them."""
        self.is_overridden = False
        """Whether the last call omitted its condition because the query asks for other values of the column."""

    def restrict_aggregate(self, aggregate: exp.Expr, term: CompiledTerm, condition: exp.Expr) -> None:
        self.is_overridden = False
        if anchor := self._lineage.find_anchor(aggregate, term.table):
            origin = self._lineage.find_origin(anchor)
            new_condition = self._build_condition(anchor, term, condition, list_aggregate_conditions(aggregate))
            if origin and new_condition:
                self._pending.append((aggregate, origin.source, new_condition))

    def restrict_source(self, anchor: exp.Column, term: CompiledTerm, condition: exp.Expr) -> None:
        """Restrict all rows of the table that supplies `anchor`."""
        self.is_overridden = False
        origin = self._lineage.find_origin(anchor)
        new_condition = self._build_condition(anchor, term, condition, [])
        if origin and new_condition and not _restrict_rows(origin.source, new_condition):
            alias = origin.source.args.get("alias") or exp.TableAlias(this=origin.source.this.copy())
            rows = exp.select("*").from_(origin.source.copy()).where(new_condition)
            origin.source.replace(exp.Subquery(this=rows, alias=alias.copy()))

    def commit(self) -> None:
        """Restrict a SELECT's rows if all its aggregates need a condition, and otherwise only those aggregates."""
        groups = defaultdict(list)
        for aggregate, source, condition in self._pending:
            groups[id(aggregate.parent_select), condition.sql()].append((aggregate, source, condition))
        for entries in groups.values():
            aggregate, source, condition = entries[0]
            select = aggregate.parent_select
            assert select is not None
            covers_all = len({id(entry[0]) for entry in entries}) == len(list_row_aggregates(select))
            if covers_all and not is_window_function(aggregate) and _restrict_rows(source, condition):
                continue
            for aggregate, _, _ in entries:
                # A NULL sum would sort first in PostgreSQL.
                has_default = isinstance(aggregate, exp.Sum) and is_grouped(select) and not _is_nullable(source)
                filter_aggregate(aggregate, condition.copy(), exp.Literal.number(0) if has_default else None)

    def _build_condition(
        self, anchor: exp.Column, term: CompiledTerm, condition: exp.Expr, outer_conditions: Sequence[exp.Expr]
    ) -> exp.Expr | None:
        """Return `condition` in the scope of `anchor`, or None if the query already has or overrides it."""
        origin = self._lineage.find_origin(anchor)
        if origin is None:
            return None
        conditions = [*outer_conditions, *_list_row_conditions(origin.source)]
        if isinstance(origin, DerivedColumn):
            return self._export_condition(origin, term, condition, conditions)
        if term.has_hidden_filter:
            return self.create_hidden_flag(origin, condition)
        for other in conditions:
            if any(bound.source is origin.source for bound in self._lineage.list_stored_columns(other)):
                self.is_overridden = contradicts(other, condition, self._lineage)
                if self.is_overridden or self._lineage.get_key(other) == self._lineage.get_key(condition):
                    return None
        cte_names = {cte.alias.lower() for cte in origin.source.root().find_all(exp.CTE)}
        for table in condition.find_all(exp.Table):
            if table.name.lower() in cte_names:
                raise ToolError(f"{table.name} is the name of a table. Give the CTE another name.")
        return copy_for_alias(condition, get_source_alias(origin.source))

    def _export_condition(
        self, origin: DerivedColumn, term: CompiledTerm, condition: exp.Expr, conditions: Sequence[exp.Expr]
    ) -> exp.Expr | None:
        """Add a column with the condition's value to a CTE or subquery, which keeps its rows for its other uses."""
        with_clause = origin.definition.parent
        if isinstance(with_clause, exp.With) and with_clause.recursive and len(origin.projections) > 1:
            raise ToolError(f"Compute {term.term.name} from {term.table.sql_name} outside the recursive CTE.")
        branch_conditions = {}
        for branch, projection in origin.projections:
            anchors = [item for item in iter_value_columns(projection) if self._lineage.reads_table(item, term.table)]
            if anchors and not is_grouped(branch):
                branch_conditions[id(branch)] = self._build_condition(anchors[0], term, condition, conditions)
        if not any(branch_conditions.values()):
            return None
        flag_key = (id(origin.definition), " ".join(item.sql() for item in branch_conditions.values() if item))
        if flag_key not in self._flag_names:
            name = self._flag_names[flag_key] = self._create_flag_name()
            for branch in list_branches(origin.definition.this):
                branch.append("expressions", exp.alias_(branch_conditions.get(id(branch)) or exp.true(), name))
            if origin.definition.alias_column_names:
                origin.definition.args["alias"].append("columns", exp.to_identifier(name))
        alias = get_source_alias(origin.source)
        return exp.column(self._flag_names[flag_key], table=alias and alias.copy())

    def create_hidden_flag(self, origin: BoundColumn, condition: exp.Expr) -> exp.Expr:
        """Return a column that the access rules compute from `condition`, before they remove the hidden columns."""
        flag_key = (id(origin.source), condition.sql())
        if flag_key not in self._flag_names:
            name = self._flag_names[flag_key] = self._create_flag_name()
            flags = origin.source.meta.setdefault(FLAGS_KEY, {})
            flags[name] = copy_for_alias(condition, get_storage_alias(origin.table))
        return exp.column(self._flag_names[flag_key])

    def _create_flag_name(self) -> str:
        return f"{FLAG_PREFIX}{next(self._flag_numbers)}"


def _list_row_conditions(source: exp.Expr) -> list[exp.Expr]:
    """Return the conditions that every row of `source` in its SELECT's result satisfies."""
    select = source.parent_select
    conditions = split_conjunction(select and select.args.get("where"))
    for join in (select and select.args.get("joins")) or ():
        if not join.side or (join.side == "LEFT" and join.this is source):
            conditions += split_conjunction(join.args.get("on"))
    return conditions


def _is_nullable(source: exp.Expr) -> bool:
    """Return whether an outer join may pad the columns of `source` with NULL."""
    select = source.parent_select
    joins = [join for join in select.find_all(exp.Join) if join.parent_select is select] if select else []
    own_join = source.find_ancestor(exp.Join, exp.Select)
    is_nested = (
        source.arg_key != "this"
        or not isinstance(source.parent, exp.From | exp.Join)
        or (isinstance(own_join, exp.Join) and own_join.parent is not select)
    )
    return any(
        join.side == "FULL"
        or (join.side == "LEFT" and (join is own_join or is_nested))
        or (join.side == "RIGHT" and (join is not own_join or is_nested))
        for join in joins
    )


def _restrict_rows(source: exp.Expr, condition: exp.Expr) -> bool:
    """Add `condition` to the WHERE or ON clause. Return False if either would turn an outer join into another."""
    select = source.parent_select
    join = source.parent
    if select is None or not any(item is source for item in list_sources(select)):
        return False
    if not _is_nullable(source):
        select.where(condition, copy=False)
        return True
    if isinstance(join, exp.Join) and join.side == "LEFT" and join.args.get("on"):
        join.on(condition, copy=False)
        return True
    return False
