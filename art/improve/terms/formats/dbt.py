"""Converts dbt's descriptions, entities, measures and metrics."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from sqlglot import exp

from art.improve.terms.formats.dbt_schema import Attribute, DbtDocument, Metric, MetricInput, Model, SemanticModelSpec
from art.improve.terms.formats.semantic_model import (
    ImportedMetric,
    SemanticModel,
    UnsupportedError,
    parse_expression,
    parse_table_expression,
)

_MODEL_REFERENCE = re.compile(r"""ref\((?:\s*['"][^'"]+['"]\s*,)?\s*['"]([^'"]+)['"]""")
_ATTRIBUTE_REFERENCE = re.compile(r"""\{\{\s*(?:Dimension|Entity)\(\s*['"](\w+)['"]\s*\)\s*\}\}""")
_AGGREGATES = {
    "sum": "SUM({})",
    "min": "MIN({})",
    "max": "MAX({})",
    "average": "AVG({})",
    "median": "MEDIAN({})",
    "count": "COUNT({})",
    "count_distinct": "COUNT(DISTINCT {})",
    "sum_boolean": "SUM(CASE WHEN {} THEN 1 ELSE 0 END)",
}


@dataclass
class _TableSemantics:
    attributes: dict[str, str] = field(default_factory=dict)
    """The SQL of each dimension and entity."""
    key_entities: set[str] = field(default_factory=set)
    foreign_entities: list[str] = field(default_factory=list)


def convert_dbt(documents: Sequence[DbtDocument], output: SemanticModel) -> None:
    """Add the content of `documents`, which may refer to each other, to `output`."""
    _Converter(output).convert_documents(documents)


class _Converter:
    def __init__(self, output: SemanticModel) -> None:
        self._output = output
        self._table_names: dict[str, str] = {}
        self._semantics: dict[str, _TableSemantics] = {}
        self._measures: dict[str, tuple[Metric, str]] = {}
        self._metrics: dict[str, tuple[Metric, str]] = {}
        """Each metric with its table, which is empty for a top-level metric."""

    def convert_documents(self, documents: Sequence[DbtDocument]) -> None:
        for document in documents:
            source_tables = [table for source in document.sources for table in source.tables]
            for model in (*source_tables, *document.seeds, *document.snapshots, *document.models):
                self._add_model(model)
        for document in documents:
            for semantic_model in document.semantic_models:
                with self._output.report_unsupported(f"semantic model {semantic_model.name}"):
                    self._add_semantic_model(semantic_model)
            self._metrics |= {metric.name: (metric, "") for metric in document.metrics}
        self._add_references()

        # A measure that a simple metric exposes would be a second name for that metric, but without its filter.
        exposed_names = {metric.measure.name for metric, _ in self._metrics.values() if metric.measure}
        measures = {name: entry for name, entry in self._measures.items() if name not in exposed_names}
        self._metrics = measures | self._metrics
        for name, (metric, _) in self._metrics.items():
            with self._output.report_unsupported(f"metric {name}"):
                converted = self._convert_metric(name, frozenset())
                description = self._read_description(metric.description, f"metric {name}")
                synonyms = (metric.label,) if metric.label else ()
                self._output.metrics.append(replace(converted, name=name, description=description, synonyms=synonyms))

    def _add_model(self, model: Model) -> None:
        table_name = model.table_name
        self._table_names[model.name] = table_name
        table = self._output.get_table(table_name)
        table.description = self._read_description(model.description, model.name) or table.description
        entities = list(model.derived_semantics.entities)
        dimensions = list(model.derived_semantics.dimensions)
        for column in model.columns:
            if description := self._read_description(column.description, f"{model.name}.{column.name}"):
                table.columns[column.name] = description
            for value, attributes in ((column.entity, entities), (column.dimension, dimensions)):
                if value:
                    attribute = Attribute(type=value) if isinstance(value, str) else value
                    attributes.append(
                        Attribute(name=attribute.name or column.name, type=attribute.type, expr=column.name)
                    )
        self._add_semantics(table_name, model.primary_entity, entities, dimensions)
        self._metrics |= {metric.name: (metric, table_name) for metric in model.metrics}

    def _add_semantic_model(self, spec: SemanticModelSpec) -> None:
        if not (match := _MODEL_REFERENCE.search(spec.model)):
            raise UnsupportedError("its model is not a ref()")
        table_name = self._table_names.get(match[1], match[1])
        table = self._output.get_table(table_name)
        table.description = table.description or self._read_description(spec.description, spec.name)
        self._add_semantics(table_name, spec.primary_entity, spec.entities, spec.dimensions)
        self._measures |= {measure.name: (measure, table_name) for measure in spec.measures}

    def _add_semantics(
        self, table_name: str, primary_entity: str, entities: Sequence[Attribute], dimensions: Sequence[Attribute]
    ) -> None:
        semantics = self._semantics.setdefault(table_name, _TableSemantics())
        semantics.attributes |= {item.name: item.expr or item.name for item in (*dimensions, *entities)}
        semantics.key_entities |= {entity.name for entity in entities if entity.type.lower() != "foreign"}
        semantics.key_entities |= {primary_entity} if primary_entity else set()
        semantics.foreign_entities += [entity.name for entity in entities if entity.type.lower() == "foreign"]

    def _add_references(self) -> None:
        for table_name, semantics in self._semantics.items():
            for entity in semantics.foreign_entities:
                column_name = semantics.attributes[entity]
                with self._output.report_unsupported(f"entity {table_name}.{entity}"):
                    target_name, target_column = self._find_attribute(entity, entity)
                    if not (column_name.isidentifier() and target_column.isidentifier()):
                        raise UnsupportedError("its key is computed")
                    self._output.get_table(table_name).references[column_name] = (target_name, target_column)

    def _find_attribute(self, entity: str, name: str) -> tuple[str, str]:
        """Return the table whose key is `entity` and that has the attribute `name`, and the attribute's SQL."""
        matches = [
            (table_name, semantics.attributes[name])
            for table_name, semantics in self._semantics.items()
            if entity in semantics.key_entities and name in semantics.attributes
        ]
        if len(matches) != 1:
            raise UnsupportedError(f"{len(matches)} of these models have the key entity {entity} and define {name}")
        return matches[0]

    def _read_description(self, text: str, label: str) -> str:
        if "{{" in text or "{%" in text:
            self._output.skipped.append(f"description of {label}: it is a Jinja expression, such as doc().")
            return ""
        return " ".join(text.split())

    def _convert_metric(self, name: str, ancestor_names: frozenset[str]) -> ImportedMetric:
        if name in ancestor_names:
            raise UnsupportedError(f"{name} depends on itself")
        if name not in self._metrics:
            raise UnsupportedError(f"these files define no metric {name}")
        metric, table_name = self._metrics[name]
        metric_type = metric.type.lower()
        if metric_type == "simple" and metric.measure:
            if metric.measure.name not in self._measures:
                raise UnsupportedError(f"these files define no measure {metric.measure.name}")
            converted = self._apply_input(_convert_aggregation(*self._measures[metric.measure.name]), metric.measure)
        elif metric_type == "simple":
            converted = _convert_aggregation(metric, table_name)
        elif metric_type == "ratio" and metric.numerator and metric.denominator:
            operands = {"numerator": metric.numerator, "denominator": metric.denominator}
            converted = self._combine_inputs("numerator / NULLIF(denominator, 0)", operands, ancestor_names | {name})
        elif metric_type == "derived":
            operands = {item.alias or item.name: item for item in (*metric.input_metrics, *metric.metrics)}
            converted = self._combine_inputs(metric.expr, operands, ancestor_names | {name})
        else:
            raise UnsupportedError(f"a {metric_type} metric is not a single SQL expression")
        return self._add_filter(converted, metric.filter)

    def _combine_inputs(
        self, formula: str, inputs: dict[str, MetricInput], ancestor_names: frozenset[str]
    ) -> ImportedMetric:
        operands = {
            alias: self._apply_input(self._convert_metric(item.name, ancestor_names), item)
            for alias, item in inputs.items()
        }
        table_names = {operand.table for operand in operands.values()}
        if len(table_names) != 1:
            raise UnsupportedError("its inputs do not aggregate exactly one model")
        filters = {operand.filter for operand in operands.values()}
        shared_filter = filters.pop() if len(filters) == 1 else None

        def resolve_operand(column: exp.Column) -> exp.Expr:
            if (operand := operands.get(column.name)) is None:
                raise UnsupportedError(f"{column.name} is not one of its inputs")
            return operand.expression.copy() if shared_filter else operand.inline_filter()

        return ImportedMetric("", table_names.pop(), parse_expression(formula, resolve_operand), shared_filter)

    def _apply_input(self, metric: ImportedMetric, options: MetricInput) -> ImportedMetric:
        if options.offset_window or options.offset_to_grain:
            raise UnsupportedError("it compares periods with an offset")
        return self._add_filter(_fill_nulls(metric, options.fill_nulls_with), options.filter)

    def _add_filter(self, metric: ImportedMetric, filters: str | list[str]) -> ImportedMetric:
        texts = [filters] if isinstance(filters, str) else filters
        conditions = [self._parse_filter(text, metric.table) for text in texts if text.strip()]
        return replace(metric, filter=exp.and_(metric.filter, *conditions)) if conditions else metric

    def _parse_filter(self, text: str, table_name: str) -> exp.Expr:
        own_semantics = self._semantics[table_name]

        def resolve_attribute(column: exp.Column) -> exp.Expr:
            *entities, name = column.name.split("__")
            if entities and not (entities[-1] in own_semantics.key_entities and name in own_semantics.attributes):
                other_table_name, sql = self._find_attribute(entities[-1], name)
                return parse_table_expression(sql, other_table_name)
            return parse_table_expression(own_semantics.attributes.get(name, name), table_name)

        return parse_expression(_ATTRIBUTE_REFERENCE.sub(r'"\1"', text), resolve_attribute)


def _convert_aggregation(measure: Metric, table_name: str) -> ImportedMetric:
    aggregation = measure.agg.lower()
    if not table_name:
        raise UnsupportedError("it has neither a measure nor a model")
    if aggregation not in _AGGREGATES:
        raise UnsupportedError(f"the aggregation {aggregation!r} is not supported")
    if measure.non_additive_dimension:
        raise UnsupportedError("it has a non_additive_dimension")
    operand = (measure.expr or measure.name).strip()
    is_row_count = operand == "1" and aggregation in ("sum", "count")
    sql = "COUNT(*)" if is_row_count else _AGGREGATES[aggregation].format(f"{operand}\n")
    metric = ImportedMetric("", table_name, parse_table_expression(sql, table_name))
    return _fill_nulls(metric, measure.fill_nulls_with)


def _fill_nulls(metric: ImportedMetric, default: str) -> ImportedMetric:
    if not default:
        return metric
    expression = exp.Coalesce(this=metric.expression, expressions=[parse_table_expression(default, metric.table)])
    return replace(metric, expression=expression)
