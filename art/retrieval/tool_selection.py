"""Finds the tools that supply another tool's arguments."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from art.core.tool import Tool
from art.core.transcript import Step

_MAX_SUPPLIERS = 3


def split_identifier(name: str) -> str:
    """Return `name` with spaces between its words: `orderId` and `order_id` have two each."""
    return re.sub(r"[_.-]+|(?<=[a-z])(?=[A-Z])", " ", name)


def find_suppliers(parameter_name: str, tools: Iterable[Tool]) -> list[str]:
    """Return the read-only tools whose name, description or return type has every word of `parameter_name`.

    A one-word name is too ambiguous, and has no suppliers.
    """
    required_words = set(split_identifier(parameter_name).lower().split())
    if len(required_words) < 2:
        return []

    def is_supplier(tool: Tool) -> bool:
        if not tool.read_only or any(parameter.name == parameter_name for parameter in tool.parameters):
            return False
        words = set(re.findall(r"\w+", split_identifier(f"{tool.name} {tool.description} {tool.returns}").lower()))
        return required_words <= words | {word.removesuffix("s") for word in words}

    names = [tool.name for tool in tools if is_supplier(tool)]
    names.sort(key=lambda name: not required_words <= set(split_identifier(name).lower().split()))
    return names[:_MAX_SUPPLIERS]


class ToolSuggestion(NamedTuple):
    message: str
    tools: Sequence[str] = ()
    """The tools that the next step is restricted to. Empty if the kind of the argument is unknown."""


def suggest_alternative_tool(steps: Sequence[Step], tools: Mapping[str, Tool]) -> ToolSuggestion | None:
    """The last of `steps` failed. Suggest a tool that accepts its argument, or else one that supplies a valid one."""
    *previous_steps, failed_step = steps
    failed_tool = tools.get(failed_step.tool)
    if not failed_tool or failed_tool.code or len(failed_tool.parameters) != 1:
        return None
    value = failed_step.argument.strip("\"' ")
    failed_parameter = failed_tool.parameters[0].name
    tools_by_parameter: dict[str, list[str]] = {}
    for tool in tools.values():
        if tool.read_only and len(tool.parameters) == 1:
            tools_by_parameter.setdefault(tool.parameters[0].name, []).append(tool.name)
    for step in reversed(previous_steps):
        value_names = re.findall(rf'"(\w+)": "?{re.escape(value)}[",}}]', step.result or "")
        if step.result == value:
            value_names += [name for name in tools_by_parameter if step.tool in find_suppliers(name, tools.values())]
        for name in value_names:
            if name != failed_parameter and (tool_names := tools_by_parameter.get(name)):
                return ToolSuggestion(f"{value} is a {name}, which is for {_join_tool_names(tool_names)}.", tool_names)
    if suppliers := find_suppliers(failed_parameter, tools.values()):
        return ToolSuggestion(f"To find a {failed_parameter}, use {_join_tool_names(suppliers)}.")
    return None


def _join_tool_names(names: Iterable[str]) -> str:
    return " or ".join(f"[{name}]" for name in names)
