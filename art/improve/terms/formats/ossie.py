"""Reads Apache Ossie (Open Semantic Interchange) semantic models."""

from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field
from sqlglot import exp

from art.improve.terms.formats.semantic_model import (
    ImportedMetric,
    SemanticModel,
    UnsupportedError,
    parse_expression,
    parse_table_expression,
)

_SQLGLOT_DIALECTS = {"ANSI_SQL": "", "SNOWFLAKE": "snowflake", "DATABRICKS": "databricks", "BIGQUERY": "bigquery"}
"""In order of preference."""


class _AiContext(BaseModel):
    instructions: str = ""
    synonyms: tuple[str, ...] = ()


class _DialectExpression(BaseModel):
    dialect: str = "ANSI_SQL"
    expression: str


class _Expression(BaseModel):
    dialects: list[_DialectExpression]


class _Element(BaseModel):
    name: str
    description: str | None = None
    ai_context: _AiContext | str | None = None

    @property
    def synonyms(self) -> tuple[str, ...]:
        return self.ai_context.synonyms if isinstance(self.ai_context, _AiContext) else ()

    @property
    def instructions(self) -> str:
        return self.ai_context.instructions if isinstance(self.ai_context, _AiContext) else self.ai_context or ""

    def format_description(self, *, with_synonyms: bool) -> str:
        synonyms = f"(also: {', '.join(self.synonyms)})" if with_synonyms and self.synonyms else ""
        return " ".join(f"{self.description or ''} {self.instructions} {synonyms}".split())


class _Calculation(_Element):
    """A field or a metric."""

    expression: _Expression | str

    def select_sql(self) -> tuple[str, str]:
        """Return the SQL and its sqlglot dialect."""
        if isinstance(self.expression, str):
            return self.expression, ""
        sql_by_dialect = {item.dialect: item.expression for item in self.expression.dialects}
        for name, dialect in _SQLGLOT_DIALECTS.items():
            if name in sql_by_dialect:
                return sql_by_dialect[name], dialect
        raise UnsupportedError(f"it has no expression in {', '.join(_SQLGLOT_DIALECTS)}")


class _Dataset(_Element):
    source: str
    fields: list[_Calculation] = Field(default_factory=list)
    metrics: list[_Calculation] = Field(default_factory=list)

    @property
    def table_name(self) -> str:
        if len(self.source.split()) > 1 and self.source.lstrip("( \n").lower().startswith(("select", "with")):
            raise UnsupportedError(f"the source of {self.name} is a query, not a table")
        return self.source.strip().replace('"', "").replace("`", "")

    def find_field(self, name: str) -> _Calculation | None:
        return next((field for field in self.fields if field.name.lower() == name.lower()), None)

    def resolve_field(self, name: str) -> exp.Expr:
        """Return the expression of the field `name`, or else the source's column of that name."""
        if field := self.find_field(name):
            sql, dialect = field.select_sql()
            return parse_table_expression(sql, self.table_name, dialect)
        return exp.column(name, self.table_name)


class _Relationship(BaseModel):
    name: str
    from_dataset: str = Field(alias="from")
    to_dataset: str = Field(alias="to")
    from_columns: list[str]
    to_columns: list[str]


class _Model(_Element):
    datasets: list[_Dataset]
    relationships: list[_Relationship] = Field(default_factory=list)
    metrics: list[_Calculation] = Field(default_factory=list)

    def get_dataset(self, name: str) -> _Dataset:
        for dataset in self.datasets:
            if dataset.name.lower() == name.lower():
                return dataset
        raise UnsupportedError(f"there is no dataset named {name!r}")


class OssieDocument(BaseModel):
    semantic_model: list[_Model] | _Model


def is_ossie_document(data: dict[str, Any]) -> bool:
    return "semantic_model" in data


def convert_ossie(documents: Sequence[OssieDocument], output: SemanticModel) -> None:
    """Add the datasets, relationships and metrics of `documents` to `output`."""
    for document in documents:
        models = document.semantic_model
        for model in models if isinstance(models, list) else [models]:
            _convert_model(model, output)


def _convert_model(model: _Model, output: SemanticModel) -> None:
    if model.instructions:
        output.skipped.append(f"ai_context of {model.name}: copy it to the `instructions` setting if you need it.")
    for dataset in model.datasets:
        with output.report_unsupported(f"dataset {dataset.name}"):
            _convert_dataset(dataset, output)
        for metric in dataset.metrics:
            with output.report_unsupported(f"metric {metric.name}"):
                output.metrics.append(_convert_metric(metric, model, dataset))
    for relationship in model.relationships:
        with output.report_unsupported(f"relationship {relationship.name}"):
            if len(relationship.from_columns) != 1 or len(relationship.to_columns) != 1:
                raise UnsupportedError("its key has several columns")
            target = (model.get_dataset(relationship.to_dataset).table_name, relationship.to_columns[0])
            table = output.get_table(model.get_dataset(relationship.from_dataset).table_name)
            table.references[relationship.from_columns[0]] = target
    for metric in model.metrics:
        with output.report_unsupported(f"metric {metric.name}"):
            output.metrics.append(_convert_metric(metric, model, None))


def _convert_dataset(dataset: _Dataset, output: SemanticModel) -> None:
    table = output.get_table(dataset.table_name)
    table.description = dataset.format_description(with_synonyms=True)
    for field in dataset.fields:
        with output.report_unsupported(f"field {dataset.name}.{field.name}"):
            expression = dataset.resolve_field(field.name)
            if not isinstance(expression, exp.Column):
                raise UnsupportedError("it is computed, so it is imported only as part of a metric")
            if description := field.format_description(with_synonyms=True):
                table.columns[expression.name] = description


def _convert_metric(metric: _Calculation, model: _Model, owner: _Dataset | None) -> ImportedMetric:
    """`owner` is the dataset that declares `metric`, whose source supplies the unqualified columns."""

    def resolve_column(column: exp.Column) -> exp.Expr:
        if column.table:
            return model.get_dataset(column.table).resolve_field(column.name)
        if owner:
            return exp.column(column.name, owner.table_name)
        datasets = [dataset for dataset in model.datasets if dataset.find_field(column.name)] or model.datasets
        if len(datasets) != 1:
            raise UnsupportedError(f"{column.name} is not a field of exactly one dataset")
        return datasets[0].resolve_field(column.name)

    sql, dialect = metric.select_sql()
    expression = parse_expression(sql, resolve_column, dialect)
    table_names = {column.table for column in expression.find_all(exp.Column)}
    table_names = table_names or {dataset.table_name for dataset in ([owner] if owner else model.datasets)}
    if len(table_names) != 1:
        raise UnsupportedError("it does not aggregate exactly one dataset")
    return ImportedMetric(
        name=metric.name,
        table=table_names.pop(),
        expression=expression,
        description=metric.format_description(with_synonyms=False),
        synonyms=metric.synonyms,
    )
