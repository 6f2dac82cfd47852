"""Decides which metric, if any, each aggregate of a query computes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlglot import exp

from art.core.term_spelling import find_phrase, list_words
from art.core.terms import TermUsage
from art.sources.sql.name_resolution import list_sources
from art.sources.sql.terms.compiler import CompiledTerm
from art.sources.sql.terms.lineage import (
    Lineage,
    get_measure,
    list_aggregate_conditions,
    list_row_aggregates,
    split_conjunction,
)
from art.sources.sql.terms.overrides import is_filter_named

_ARITHMETIC_TYPES = (exp.Add, exp.Sub, exp.Div, exp.Mul, exp.Paren, exp.Cast, exp.Nullif, exp.Coalesce)


@dataclass(frozen=True, eq=False)
class Attribution:
    aggregate: exp.Expr
    metric: CompiledTerm
    is_exact: bool
    """Whether the aggregate is part of the metric's whole expression, and not only reads its columns."""


class MetricAttributor:
    """`attributions` has the result. `ambiguous_names` has the metrics that an aggregate matches equally well."""

    def __init__(self, tree: exp.Expr, terms: Collection[CompiledTerm], usage: TermUsage, lineage: Lineage) -> None:
        self._usage = usage
        self._lineage = lineage
        used_names = {*usage.spelled, *usage.inherited}
        self._expressions = {term: term.expression for term in terms if term.expression}
        self._used_metrics = [metric for metric in self._expressions if metric.term.name in used_names]
        # The name "overdue amount" denotes a subset, so the bare expression is not that metric.
        self._unused_metrics = [
            metric
            for metric in self._expressions
            if metric not in self._used_metrics
            and not is_filter_named(metric, metric.condition, list_words(metric.term.name), lineage)
        ]
        self._keys = {metric: lineage.get_key(expression) for metric, expression in self._expressions.items()}
        self._decided_ids: set[int] = set()
        self.attributions: list[Attribution] = []
        self.ambiguous_names: dict[str, None] = {}
        for select in tree.find_all(exp.Select):
            aggregates = list_row_aggregates(select)
            self._attribute_expressions(aggregates, self._used_metrics)
            self._attribute_by_columns(aggregates)
            self._attribute_expressions(aggregates, self._unused_metrics)
            self._attribute_operands(aggregates)

    def _attribute_expressions(self, aggregates: Sequence[exp.Expr], metrics: Sequence[CompiledTerm]) -> None:
        """Match the largest expression around each aggregate that is one of `metrics`."""
        for aggregate in aggregates:
            nodes = _list_enclosing_expressions(aggregate) if metrics and self._is_undecided(aggregate) else []
            for node in nodes:
                key = self._lineage.get_key(node)
                candidates = [
                    metric
                    for metric in metrics
                    if key == self._keys[metric] or (node is aggregate and self._is_sum_of_rows(aggregate, metric))
                    if self._has_matching_rows(aggregate, metric)
                ]
                if candidates:
                    self._record(aggregate, candidates, is_exact=True)
                # `SUM(amount) - SUM(cost)` is one sum, so its first operand is not the metric `SUM(amount)`.
                if candidates or key[0] is exp.Sum:
                    break

    def _is_sum_of_rows(self, aggregate: exp.Expr, metric: CompiledTerm) -> bool:
        """Return whether `aggregate` is over the expression of a metric that has no aggregate of its own."""
        return self._lineage.get_key(get_measure(aggregate)) == self._keys[metric]

    def _has_matching_rows(self, aggregate: exp.Expr, metric: CompiledTerm) -> bool:
        if self._lineage.get_column_names(self._expressions[metric]):
            return True
        # `COUNT(*)` has no column, so after a join it may count the rows of another table.
        select = aggregate.parent_select
        is_unambiguous = metric in self._used_metrics or (select is not None and len(list_sources(select)) == 1)
        return is_unambiguous and self._lineage.find_anchor(aggregate, metric.table) is not None

    def _attribute_by_columns(self, aggregates: Sequence[exp.Expr]) -> None:
        """If the question uses a metric, other aggregates of its columns are about it too, such as their average."""
        for aggregate in filter(self._is_undecided, aggregates):
            column_names = self._lineage.get_column_names(aggregate)
            is_other_metric = self._lineage.get_key(aggregate) in map(self._keys.get, self._unused_metrics)
            candidates = []
            for metric in self._used_metrics:
                expression = self._expressions[metric]
                metric_column_names = self._lineage.get_column_names(expression)
                if isinstance(aggregate, exp.Count):
                    is_candidate = bool(
                        expression.find(exp.Count) and self._lineage.find_anchor(aggregate, metric.table)
                    )
                elif is_other_metric:
                    is_candidate = column_names < metric_column_names
                else:
                    is_candidate = bool(column_names & metric_column_names)
                if is_candidate:
                    candidates.append(metric)
            same_columns = [
                metric
                for metric in candidates
                if self._lineage.get_column_names(self._expressions[metric]) == column_names
            ]
            if candidates:
                self._record(aggregate, same_columns or candidates, is_exact=False)

    def _attribute_operands(self, aggregates: Sequence[exp.Expr]) -> None:
        """In `SUM(amount) / COUNT(*)`, both operands must read the same rows."""
        metric_by_root = {id(_get_arithmetic_root(item.aggregate)): item.metric for item in self.attributions}
        for aggregate in filter(self._is_undecided, aggregates):
            if metric := metric_by_root.get(id(_get_arithmetic_root(aggregate))):
                table_names = {table_name for table_name, _ in self._lineage.get_column_names(aggregate)}
                if table_names <= {metric.table.name}:
                    self._record(aggregate, [metric], is_exact=False)

    def _is_undecided(self, aggregate: exp.Expr) -> bool:
        return id(aggregate) not in self._decided_ids

    def _record(self, aggregate: exp.Expr, candidates: Sequence[CompiledTerm], *, is_exact: bool) -> None:
        self._decided_ids.add(id(aggregate))
        ranks = {metric: self._rank_metric(metric, aggregate) for metric in candidates}
        best_metrics = [metric for metric in candidates if ranks[metric] == max(ranks.values())]
        filter_keys = {metric.condition and self._lineage.get_key(metric.condition) for metric in best_metrics}
        if len(filter_keys) == 1:
            self.attributions.append(Attribution(aggregate, best_metrics[0], is_exact))
        else:
            self.ambiguous_names |= dict.fromkeys(metric.term.name for metric in best_metrics)

    def _rank_metric(self, metric: CompiledTerm, aggregate: exp.Expr) -> tuple[bool, bool, bool, int]:
        """Rank metrics with one expression by the aggregate's own conditions, then its alias, then the question."""
        select = aggregate.parent_select
        conditions = [*list_aggregate_conditions(aggregate), *split_conjunction(select and select.args.get("where"))]
        filter_keys = set(map(self._lineage.get_key, split_conjunction(metric.condition)))
        has_filter = bool(filter_keys) and filter_keys <= set(map(self._lineage.get_key, conditions))
        alias = aggregate.find_ancestor(exp.Alias, exp.Select)
        alias_words = list_words(alias.alias) if isinstance(alias, exp.Alias) else []
        has_alias = any(find_phrase(spelling.lower(), alias_words) for spelling in metric.term.spellings)
        name = metric.term.name
        similarity_rank = self._usage.similar[::-1].index(name) if name in self._usage.similar else -1
        return has_alias and metric in self._used_metrics, has_filter, has_alias, similarity_rank


def _list_enclosing_expressions(aggregate: exp.Expr) -> list[exp.Expr]:
    """Return `aggregate` and the expressions around it, outermost first."""
    nodes = [aggregate]
    while isinstance(parent := nodes[0].parent, exp.Condition) and not isinstance(parent, exp.AggFunc | exp.Window):
        nodes.insert(0, parent)
    return nodes


def _get_arithmetic_root(aggregate: exp.Expr) -> exp.Expr:
    node = aggregate
    while isinstance(node.parent, _ARITHMETIC_TYPES):
        node = node.parent
    return node
