"""The `Tool` type, and the values that a call takes and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from art.core.data_source import DataSource, SourceKind
from art.core.table import ResultTable


@dataclass(frozen=True)
class Parameter:
    name: str
    schema: Mapping[str, Any]
    required: bool
    convert: Callable[[Any], Any]
    """Checks a value and returns it in the tool's own type, or raises ValueError."""
    make_default: Callable[[], Any] | None = None
    """Returns a default value that the function's signature does not supply."""


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a program can call. Make one with `@tool`, which explains the fields."""

    name: str
    description: str
    function: Callable[..., Any]
    parameters: tuple[Parameter, ...]
    context_parameter: str | None = None
    read_only: bool = False
    deterministic: bool = True
    timeout: float = 30
    approval: bool = False
    repeatable: bool = False
    references: bool = False
    code: bool = False
    multiline: bool = False
    always_offered: bool = False
    final: bool = False
    max_result: int = 1000
    describe: Callable[[], str] | None = None
    source: DataSource | None = None
    """The data source that the tool reads."""
    returns: str = ""
    """The return type as the prompt shows it, if the function is annotated."""
    unbound: bool = False
    """`function` is a method that is not yet bound to an instance."""

    def __get__(self, instance: object, owner: type | None = None) -> Self:
        bound = self.function.__get__(instance, owner) if self.unbound else self.function
        return self if bound is self.function else replace(self, function=bound, unbound=False)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    @property
    def source_kind(self) -> SourceKind | None:
        return self.source.kind if self.source else None

    @property
    def reads_data(self) -> bool:
        """Whether the tool reads a data source, which gives it priority over other tools."""
        return self.source_kind not in (None, SourceKind.AUXILIARY)

    @property
    def is_replayable(self) -> bool:
        """Whether the tool can run again without side effects and without approval."""
        return self.read_only and not self.approval

    @property
    def takes_text(self) -> bool:
        """Whether the only parameter is free text, which receives the rest of the step unparsed."""
        schemas = [parameter.schema for parameter in self.parameters]
        return len(schemas) == 1 and schemas[0].get("type") == "string" and not {"enum", "const"} & schemas[0].keys()


@dataclass(frozen=True)
class Output:
    """A tool's return value with metadata."""

    value: Any
    text: str | None = None
    """What the model sees, where that should differ from `text_of(value)`."""
    sources: tuple[str, ...] = ()
    """Where retrieved text came from. If `value` is a list, one source for each item."""
    computed: bool = True
    """False when the tool only echoed something that the model wrote."""
    shortened: bool = False
    """Whether `text` shows only a part of the value, so that an answer which refers to it takes the value."""
    warnings: tuple[str, ...] = ()
    """Problems that the user should know about, such as a row that was excluded. The model does not see them."""
    table: ResultTable | None = None
    """The full result set, if the value comes from a query."""
    definitions: tuple[str, ...] = ()
    """The names of the terms that were applied to the query."""
    executed_query: str | None = None
    """The query that ran, if a term changed it."""


@dataclass(frozen=True)
class ToolCall:
    """A call with validated arguments and resolved references, as it is shown for approval."""

    tool: str
    arguments: Mapping[str, Any]
