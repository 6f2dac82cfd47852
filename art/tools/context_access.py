"""Finds the tools whose results can depend on the `context` of a run."""

import ast
import inspect
import textwrap
from collections.abc import Iterable
from functools import lru_cache

from art.core.tool import Tool

_CALLER_INDEPENDENT_ATTRIBUTES = frozenset({"input", "steps", "state", "bind", "call_id", "untimed"})
_CALL_ATTRIBUTES = frozenset({"call", "acall"})
_UNKNOWN_ACCESS = frozenset({"context"})


def find_context_tools(tools: Iterable[Tool]) -> frozenset[str]:
    """Return the names of the tools that may read `ToolContext.context`, directly or by calling another tool."""
    attributes = {tool.name: _find_accessed_attributes(tool) - _CALLER_INDEPENDENT_ATTRIBUTES for tool in tools}
    if all(names <= _CALL_ATTRIBUTES for names in attributes.values()):
        return frozenset()
    return frozenset(tool_name for tool_name, names in attributes.items() if names)


def find_delegating_tools(tools: Iterable[Tool]) -> frozenset[str]:
    """Return the names of the tools that call other tools with arguments that their step does not show."""
    return frozenset(
        tool.name for tool in tools if not tool.code and _find_accessed_attributes(tool) & _CALL_ATTRIBUTES
    )


@lru_cache(maxsize=4096)
def _find_accessed_attributes(tool: Tool) -> frozenset[str]:
    """Return the attributes of its ToolContext that `tool` uses. Any use other than `name.attribute` may read all."""
    if not tool.context_parameter:
        return frozenset()
    code = getattr(tool.function, "__code__", None)
    if code is None or tool.context_parameter not in code.co_varnames:  # A wrapper that forwards *args or **kwargs.
        return _UNKNOWN_ACCESS
    try:
        nodes = list(ast.walk(ast.parse(textwrap.dedent(inspect.getsource(code)))))
    except OSError, SyntaxError:
        return _UNKNOWN_ACCESS
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == tool.context_parameter]
    attributes = [node.attr for node in nodes if isinstance(node, ast.Attribute) and node.value in uses]
    return frozenset(attributes) if len(attributes) == len(uses) else _UNKNOWN_ACCESS
