"""`@tool` and `schema_tool`, which create a tool from a function's signature or from a JSON Schema."""

import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from types import SimpleNamespace
from typing import Annotated, Any, Literal, TypedDict, Unpack, get_args, get_origin, get_type_hints, overload

from pydantic import ConfigDict, PydanticUserError, TypeAdapter
from pydantic.fields import FieldInfo

from art.core.data_source import Mention
from art.core.errors import SetupError
from art.core.serialization import text_of
from art.core.tool import Output, Parameter, Tool
from art.core.transcript import DECLINE, END
from art.notations.signature import format_type, get_union_members
from art.tools.context import ToolContext
from art.tools.hook_source import HookSource
from art.tools.json_schema import accepts_additional_properties, get_properties, inline_definitions

_HOOK_NAMES = ("preferred", "hint", "mentions", "examples")
_JSON_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool, "object": dict, "null": None}


class Declarations(TypedDict, total=False):
    read_only: bool
    """The tool has no side effects, so it may run again. False by default."""
    deterministic: bool
    """The same arguments give the same result (the default), so `art check` compares it."""
    timeout: float
    """The timeout of a call in seconds; 30 by default."""
    approval: bool
    """Each call needs a person's approval."""
    repeatable: bool
    """Identical calls are intended, as in polling."""
    references: bool
    """References within its text argument are replaced by their text."""
    code: bool
    """Its argument is code: the tool resolves references itself, with `ToolContext.bind`."""
    multiline: bool
    """Its argument often spans lines, so a model's unindented lines count too, up to the next marker."""
    always_offered: bool
    """It is in every prompt, whatever the question."""
    preferred: bool
    """It reads the user's data, so its demonstrations are selected unless another task scores much higher."""
    final: bool
    """A successful result is the answer, without another model request. After an error, the run continues."""
    max_result: int
    """Characters of its result that the model sees; 1,000 by default."""
    describe: Callable[[], str]
    """Returns the current description. It is called before each run."""
    mentions: Callable[[Sequence[str]], Sequence[Sequence[Mention]]]
    """Returns the stored values in each question, so that questions are matched by template."""
    hint: Callable[[str], str]
    """Returns text to show below a question, such as the columns that store its values."""
    examples: Callable[[], str]
    """Returns demonstrations on the user's data, as the text of a task file."""


@overload
def tool(
    function: Callable[..., Any], /, *, name: str = "", description: str = "", **declarations: Unpack[Declarations]
) -> Tool: ...
@overload
def tool(
    *, name: str = "", description: str = "", **declarations: Unpack[Declarations]
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str = "",
    description: str = "",
    **declarations: Unpack[Declarations],
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Make a sync or async function, method or partial a tool. The model sees its name, parameters and docstring."""
    if function is None:
        return lambda function: tool(function, name=name, description=description, **declarations)
    inner, args, keywords = _unwrap_partials(function)
    if isinstance(inner, Tool):  # A partial of a tool keeps the tool's declarations, such as `approval`.
        merged_declarations: Any = _get_declarations(inner) | declarations
        function = partial(inner.function, *args, **keywords)
        return tool(
            function, name=name or inner.name, description=description or inner.description, **merged_declarations
        )
    name = _validate_name(name or getattr(function, "__name__", "") or getattr(inner, "__name__", ""))
    partial_docstring = vars(function).get("__doc__") if isinstance(function, partial) else None
    description = description or inspect.cleandoc(partial_docstring or "") or inspect.getdoc(inner) or ""
    signature = inspect.signature(partial(inner, *args, **keywords), annotation_format=Format.FORWARDREF)
    free_parameters = [parameter for parameter in signature.parameters.values() if parameter.name not in keywords]
    unbound = (
        bool(free_parameters) and free_parameters[0].name in ("self", "cls") and inspect.isfunction(inner) and not args
    )
    if unbound:
        free_parameters = free_parameters[1:]
    hints = _resolve_type_hints(inner, free_parameters)
    parameters = []
    context = None
    for parameter in free_parameters:
        annotation = hints.get(parameter.name, Any)
        if annotation is ToolContext or ToolContext in get_args(annotation):
            context = parameter.name
        elif parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            parameters.append(_create_parameter(parameter, annotation))
        else:
            raise SetupError(f"Tool '{name}': every parameter must have a name to call it by, unlike '{parameter}'.")
    returns = _format_return_type(inner, signature)
    return _create_tool(
        name,
        description,
        function,
        tuple(parameters),
        context_parameter=context,
        returns=returns,
        unbound=unbound,
        **declarations,
    )


def _format_return_type(function: Any, signature: inspect.Signature) -> str:
    """Format the return annotation for the prompt. A type that is unresolvable or has no schema is omitted."""
    with suppress(Exception):
        result = inspect.Parameter("result", inspect.Parameter.POSITIONAL_ONLY, annotation=signature.return_annotation)
        if (annotation := _resolve_type_hints(function, [result])["result"]) not in (Output, Any, object):
            return format_type(
                (_create_cached_adapter if annotation in _SCALAR_TYPES else _create_adapter)(annotation)[1]
            )
    return ""


def _unwrap_partials(function: Any) -> tuple[Any, tuple[Any, ...], dict[str, Any]]:
    """Return the function inside any nested partials, and the arguments that they bind."""
    if not isinstance(function, partial):
        return function.__func__ if isinstance(function, classmethod) else function, (), {}
    inner, args, keywords = _unwrap_partials(function.func)
    return inner, args + function.args, keywords | function.keywords


def _resolve_type_hints(function: Any, parameters: list[inspect.Parameter]) -> dict[str, Any]:
    """Resolve the annotations of `parameters` only: others may name a class that is not importable."""
    annotations = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    function = inspect.unwrap(function)
    scope = getattr(function, "__globals__", None) or getattr(inspect.getmodule(function), "__dict__", {})
    return get_type_hints(SimpleNamespace(__annotations__=annotations), scope, include_extras=True)


def schema_tool(
    function: Callable[..., Any],
    /,
    *,
    name: str,
    description: str,
    schema: Mapping[str, Any],
    **declarations: Unpack[Declarations],
) -> Tool:
    """Make a tool from a JSON Schema of its arguments, which `function` receives as keywords.

    As with `@tool`, a parameter of `function` that is annotated with `ToolContext` receives the context.
    """
    context_parameter = _find_context_parameter(function)
    schema = inline_definitions(schema)
    properties, required = get_properties(schema)
    if accepts_additional_properties(schema, properties):  # They are passed as one extra object parameter.
        extra_name = "other_arguments" if properties else "arguments"
        properties = {**properties, extra_name: {"type": "object"}}
        function = _wrap_with_extra_arguments(function, extra_name)
    parameters = tuple(
        Parameter(key, subschema, key in required, TypeAdapter(_convert_schema_to_type(subschema)).validate_python)
        for key, subschema in properties.items()
    )
    return _create_tool(
        _validate_name(name), description, function, parameters, context_parameter=context_parameter, **declarations
    )


def _find_context_parameter(function: Callable[..., Any]) -> str | None:
    """Return the name of the parameter of `function` that is annotated with `ToolContext`, if there is one."""
    try:
        parameters = inspect.signature(function, annotation_format=Format.STRING).parameters.values()
    except ValueError:  # Some built-in types have no signature.
        return None
    names = (parameter.name for parameter in parameters if re.search(r"\bToolContext\b", str(parameter.annotation)))
    return next(names, None)


def _create_tool(
    name: str, description: str, function: Callable[..., Any], parameters: tuple[Parameter, ...], **fields: Any
) -> Tool:
    """Create a tool, with the data hooks among `fields` wrapped in a data source."""
    hooks = {key: fields.pop(key) for key in _HOOK_NAMES if key in fields}
    if not any(hooks.values()):
        return Tool(name, description, function, parameters, **fields)
    source = HookSource(name, **hooks)
    source.tools.append(Tool(name, description, function, parameters, source=source, **fields))
    return source.tools[0]


def _get_declarations(declared_tool: Tool) -> dict[str, Any]:
    """Return the keywords of `@tool` that would declare `declared_tool` again."""
    names = Declarations.__annotations__.keys() - _HOOK_NAMES
    declarations = {name: getattr(declared_tool, name) for name in names}
    if isinstance(declared_tool.source, HookSource):
        declarations |= {name: getattr(declared_tool.source, name) for name in _HOOK_NAMES}
    return declarations


def _wrap_with_extra_arguments(function: Callable[..., Any], extra_name: str) -> Callable[..., Any]:
    return lambda **arguments: function(**arguments.pop(extra_name, {}) | arguments)


def is_valid_tool_name(name: str) -> bool:
    return bool(re.fullmatch(r"\w[\w.-]*", name)) and name.lower() not in (END.lower(), DECLINE)


def _validate_name(name: str) -> str:
    if not is_valid_tool_name(name):
        raise SetupError(f"'{name}' cannot be a tool's name. Use letters, digits, '_', '.' and '-', with name=...")
    return name


def _create_parameter(parameter: inspect.Parameter, annotation: Any) -> Parameter:
    default = parameter.default
    make_default = None
    if isinstance(default, FieldInfo):
        annotation = Annotated[annotation, default]
        default = parameter.empty
    adapter, schema = _create_cached_adapter(annotation) if annotation in _SCALAR_TYPES else _create_adapter(annotation)
    if default is parameter.empty and get_origin(annotation) is Annotated:
        field = FieldInfo.from_annotation(annotation)
        if not field.is_required():
            make_default = partial(field.get_default, call_default_factory=True)
            default = parameter.empty if field.default_factory else field.default
    if default is not parameter.empty:
        schema = schema | {"default": default if isinstance(default, int | float | None) else text_of(default)}
    # pydantic would silently drop a misspelt field of a record, and use that field's default.
    extra: Literal["forbid"] | None = None if "'additionalProperties': True" in repr(schema) else "forbid"
    required = default is parameter.empty and not make_default
    return Parameter(parameter.name, schema, required, partial(adapter.validate_python, extra=extra), make_default)


def _create_adapter(annotation: Any) -> tuple[TypeAdapter[Any], dict[str, Any]]:
    """Return the validator and JSON Schema of `annotation`."""
    try:
        adapter: TypeAdapter[Any] = TypeAdapter(annotation)
        return adapter, inline_definitions(adapter.json_schema())
    except PydanticUserError:
        # A type that JSON cannot express, such as a data frame, can still arrive by reference.
        return TypeAdapter(annotation, config=ConfigDict(arbitrary_types_allowed=True)), {}


# Only these common types are cached: other equal types may list their members in different orders.
_SCALAR_TYPES = (str, int, float, bool, Any)
_create_cached_adapter = cache(_create_adapter)


def _convert_schema_to_type(schema: Any) -> Any:
    if not isinstance(schema, Mapping):
        return Any
    if (members := schema.get("enum")) and not any(isinstance(member, list | dict) for member in members):
        return Literal[tuple(members)]
    json_type = schema.get("type")
    if alternatives := get_union_members(schema):
        first, *others = map(_convert_schema_to_type, alternatives)
        for other in others:
            first = first | other if first is not other else first
        return first
    if json_type == "array":
        return list[_convert_schema_to_type(schema.get("items"))]  # type: ignore[misc]
    return _JSON_TYPES.get(str(json_type), Any)
