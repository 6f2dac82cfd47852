"""The parts of dbt's YAML that ART reads: the specification of dbt 1.6 to 1.11, and that of 1.12 and Fusion."""

from typing import Any

from pydantic import BaseModel, Field, model_validator


class _Node(BaseModel, coerce_numbers_to_str=True):
    @model_validator(mode="before")
    @classmethod
    def normalize_input(cls, data: Any) -> Any:
        """A string stands for `{name: ...}`, and a key without a value is absent."""
        if isinstance(data, str):
            return {"name": data}
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


class Attribute(_Node):
    """A dimension or an entity."""

    name: str = ""
    type: str = ""
    expr: str = ""


class MetricInput(_Node):
    name: str
    alias: str = ""
    filter: str | list[str] = ""
    offset_window: str = ""
    offset_to_grain: str = ""
    fill_nulls_with: str = ""


class Metric(_Node):
    """A metric, or a measure. The keys of the older `type_params` are read as keys of the metric itself."""

    name: str
    type: str = "simple"
    label: str = ""
    description: str = ""
    filter: str | list[str] = ""
    agg: str = ""
    expr: str = ""
    fill_nulls_with: str = ""
    non_additive_dimension: Any = None
    measure: MetricInput | None = None
    numerator: MetricInput | None = None
    denominator: MetricInput | None = None
    input_metrics: list[MetricInput] = Field(default_factory=list)
    metrics: list[MetricInput] = Field(default_factory=list)

    @model_validator(mode="before")
    @classmethod
    def flatten_type_params(cls, data: Any) -> Any:
        has_parameters = isinstance(data, dict) and isinstance(data.get("type_params"), dict)
        return data | data["type_params"] if has_parameters else data


class SemanticModelSpec(_Node):
    name: str
    model: str
    description: str = ""
    primary_entity: str = ""
    entities: list[Attribute] = Field(default_factory=list)
    dimensions: list[Attribute] = Field(default_factory=list)
    measures: list[Metric] = Field(default_factory=list)


class Column(_Node):
    name: str
    description: str = ""
    entity: Attribute | str | None = None
    dimension: Attribute | str | None = None


class DerivedSemantics(_Node):
    entities: list[Attribute] = Field(default_factory=list)
    dimensions: list[Attribute] = Field(default_factory=list)


class Config(_Node):
    alias: str = ""


class Model(_Node):
    """A model, a seed, a snapshot or a table of a source."""

    name: str
    identifier: str = ""
    config: Config = Config()
    description: str = ""
    columns: list[Column] = Field(default_factory=list)
    primary_entity: str = ""
    derived_semantics: DerivedSemantics = DerivedSemantics()
    metrics: list[Metric] = Field(default_factory=list)

    @property
    def table_name(self) -> str:
        return self.identifier or self.config.alias or self.name


class Source(_Node):
    tables: list[Model] = Field(default_factory=list)


class DbtDocument(_Node):
    models: list[Model] = Field(default_factory=list)
    seeds: list[Model] = Field(default_factory=list)
    snapshots: list[Model] = Field(default_factory=list)
    sources: list[Source] = Field(default_factory=list)
    semantic_models: list[SemanticModelSpec] = Field(default_factory=list)
    metrics: list[Metric] = Field(default_factory=list)


def is_dbt_document(data: dict[str, Any]) -> bool:
    """dbt_project.yml has some of the same keys, but their values are mappings."""
    return any(isinstance(data.get(key), list) for key in DbtDocument.model_fields)
