"""Gives each metric that a query computes its filter."""

from collections.abc import Collection

from sqlglot import exp

from art.core.terms import TermUsage
from art.sources.sql.name_resolution import BoundColumn, iter_scopes, iter_table_references
from art.sources.sql.query import Query
from art.sources.sql.terms.attribution import MetricAttributor
from art.sources.sql.terms.compiler import CompiledTerm
from art.sources.sql.terms.lineage import (
    Key,
    Lineage,
    create_column,
    get_measure,
    list_aggregate_conditions,
    list_row_aggregates,
    split_conjunction,
)
from art.sources.sql.terms.overrides import is_filter_named
from art.sources.sql.terms.placement import ConditionPlacer


def apply_terms(query: Query) -> None:
    """Rewrite `SELECT SUM(i.amount) FROM invoices i` to `... WHERE i.status = 'Paid'`.

    This also sets `query.applied_terms`, `query.ignored_terms` and `query.unrelated_terms`.
    """
    if query.term_usage is not None and query.catalog.definitions.terms:
        _TermApplier(query, query.term_usage).apply_all()


class _TermApplier:
    def __init__(self, query: Query, usage: TermUsage) -> None:
        self._query = query
        self._usage = usage
        self._lineage = Lineage(query.catalog.lookup)
        self._placer = ConditionPlacer(self._lineage)
        self._terms = list(query.catalog.compiled_terms[0].values())

    def apply_all(self) -> None:
        query = self._query
        attributor = MetricAttributor(query.tree, self._terms, self._usage, self._lineage)
        written_terms = self._find_written_filters()
        for term in self._terms:
            name = term.term.name
            if term.expression:
                self._apply_metric(term, attributor)
            elif self._expand_hidden_filter(term) or (term in written_terms and name in self._usage.names):
                query.applied_terms.append(name)
            elif name in (*self._usage.spelled, *self._usage.inherited):
                query.ignored_terms.append(name)
        self._placer.commit()

        related_names = self._usage.names or query.applied_terms
        used_keys = {key for term in self._terms if term.term.name in related_names for key in self._get_keys(term)}
        query.unrelated_terms = [term.term.name for term in written_terms if not self._get_keys(term) <= used_keys]
        if attributor.ambiguous_names:
            names = " or ".join(attributor.ambiguous_names)
            query.warnings.append(f"The query could mean {names}, so neither filter was applied. Name one of them.")

    def _apply_metric(self, metric: CompiledTerm, attributor: MetricAttributor) -> None:
        query = self._query
        name = metric.term.name
        attributions = [item for item in attributor.attributions if item.metric is metric]
        is_spelled = name in self._usage.spelled
        if is_spelled and not any(item.is_exact for item in attributions):
            aggregates = [item.aggregate for item in attributions]
            if name in attributor.ambiguous_names or not self._has_measures(metric, aggregates):
                query.ignored_terms.append(name)
        # The question uses the term but no aggregate computes it, so the filter applies to the rows that are read.
        restricts_rows = is_spelled and not attributions and name not in attributor.ambiguous_names
        anchors = self._list_table_anchors(metric, attributor) if restricts_rows else []
        if not attributions and not anchors:
            return

        is_applied = metric.condition is None
        for condition in split_conjunction(metric.condition):
            if is_filter_named(metric, condition, self._usage.other_words, self._lineage, query.catalog.value_index):
                continue
            aggregates = [attribution.aggregate for attribution in attributions]
            for aggregate in self._drop_contrasted_aggregates(aggregates, condition):
                self._placer.restrict_aggregate(aggregate, metric, condition)
                is_applied |= not self._placer.is_overridden
            for anchor in anchors:
                self._placer.restrict_source(anchor, metric, condition)
                is_applied |= not self._placer.is_overridden
        if is_applied and (attributions or metric.condition):
            query.applied_terms.append(name)

    def _drop_contrasted_aggregates(self, aggregates: Collection[exp.Expr], condition: exp.Expr) -> list[exp.Expr]:
        """Beside `SUM(CASE WHEN condition THEN x END)`, a plain `SUM(x)` is meant to be the unfiltered total."""
        get_key = self._lineage.get_key
        filtered_keys = {
            (id(aggregate.parent_select), get_key(aggregate))
            for aggregate in aggregates
            if list(map(get_key, list_aggregate_conditions(aggregate))) == [get_key(condition)]
        }
        return [
            aggregate
            for aggregate in aggregates
            if list_aggregate_conditions(aggregate)
            or (id(aggregate.parent_select), get_key(aggregate)) not in filtered_keys
        ]

    def _has_measures(self, metric: CompiledTerm, aggregates: Collection[exp.Expr]) -> bool:
        """Return whether the query aggregates the metric's values in another way, or ranks rows by them."""
        values = [get_measure(aggregate) for aggregate in aggregates]
        metric_aggregates = list_row_aggregates(metric.select)
        if not metric_aggregates:  # A metric of one row may appear anywhere.
            values += self._query.tree.find_all(exp.Condition)
        for select in self._query.tree.find_all(exp.Select):
            if select.args.get("limit") and select.args.get("order"):
                values += (item.this for item in select.args["order"].expressions)
        if len(metric_aggregates) == 1 and isinstance(metric.expression, exp.Count):
            is_distinct = metric.expression.find(exp.Distinct) is not None
            if not is_distinct and any(isinstance(aggregate, exp.Count) for aggregate in aggregates):
                return True
        measures = [get_measure(aggregate) for aggregate in metric_aggregates] or metric.select.selects
        return set(map(self._lineage.get_key, measures)) <= set(map(self._lineage.get_key, values))

    def _list_table_anchors(self, metric: CompiledTerm, attributor: MetricAttributor) -> list[exp.Column]:
        """Return a column of each reference to the metric's table, unless another metric reads that table."""
        if any(item.metric.table.name == metric.table.name for item in attributor.attributions):
            return []
        return [
            create_column(table.columns[0].name, reference.alias_or_name, reference.parent_select)
            for reference in iter_table_references(self._query.tree)
            if (table := self._query.find_table(reference)) and table.name == metric.table.name
            if reference.parent_select
        ]

    def _get_keys(self, term: CompiledTerm) -> set[Key]:
        return {self._get_unsigned_key(condition) for condition in split_conjunction(term.condition)}

    def _get_unsigned_key(self, condition: exp.Expr) -> Key:
        """A question may negate a named filter, so a condition and its negation have the same key."""
        key = self._lineage.get_key(condition)
        return key[1] if key[0] is exp.Not and isinstance(key[1], tuple) else key

    def _find_written_filters(self) -> list[CompiledTerm]:
        nodes = self._query.tree.find_all(exp.Predicate, exp.Connector, exp.Column, exp.Func)
        written_keys = set(map(self._get_unsigned_key, nodes))
        return [term for term in self._terms if term.condition and self._get_keys(term) <= written_keys]

    def _expand_hidden_filter(self, term: CompiledTerm) -> bool:
        """The model writes a named filter that reads a hidden column as a boolean column. Return whether it did."""
        is_expanded = False
        for column in list(self._query.tree.find_all(exp.Column)) if term.has_hidden_filter else ():
            if column.name.lower() != term.column_name or self._lineage.find_origin(column):
                continue
            for source in (source for scope in iter_scopes(column) for source in scope):
                table = self._query.find_table(source)
                is_qualifier = column.table.lower() in ("", source.alias_or_name.lower())
                if table and table.name == term.table.name and is_qualifier and term.condition:
                    origin = BoundColumn(source, table, table.columns[0])
                    column.replace(self._placer.create_hidden_flag(origin, term.condition))
                    is_expanded = True
                    break
        return is_expanded
