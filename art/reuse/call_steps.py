"""Finds and binds the arguments of a call to an ordinary tool."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from art.core.errors import ToolError
from art.core.serialization import text_of
from art.core.tool import Tool
from art.core.transcript import Transcript
from art.notations.references import find_references, mask_references
from art.reuse.literals import LiteralRole, NotReusableError, StepLiteral
from art.tools.arguments import parse_arguments, parse_recorded_value

_UNQUOTED_TEXT = re.compile(r"\w[\w@. -]*")


class CallStep:
    def __init__(self, tool: Tool, argument: str, previous_step_count: int) -> None:
        # Without type conversion and reference resolution, each value stays as it was written.
        parameters = tuple(replace(parameter, convert=lambda value: value) for parameter in tool.parameters)
        self._tool = replace(tool, parameters=parameters)
        self._previous_step_count = previous_step_count
        try:
            self._arguments = self._parse_arguments(argument)
        except ToolError:
            raise NotReusableError(f"its arguments do not match the parameters of [{tool.name}]") from None
        self._references = {name for name, value in self._arguments.items() if self._is_reference(value)}
        # A reference inside a list or a text would be lost when the call is rendered again.
        self._is_renderable = len(self._references) == len(find_references(argument, previous_step_count))
        self._literal_names = [name for name in self._arguments if name not in self._references]
        self.literals = [self._classify_argument(name) for name in self._literal_names]

    def render_argument(self, values: Mapping[int, str]) -> str | None:
        arguments = dict(self._arguments)
        for index, text in values.items():
            name = self._literal_names[index]
            arguments[name] = text if isinstance(arguments[name], str) else parse_recorded_value(text)
        first_value = next(iter(arguments.values()))
        if self._tool.takes_text and _UNQUOTED_TEXT.fullmatch(first_value):
            argument: str = first_value
        else:
            argument = ", ".join(f"{name}={self._format_value(name, value)}" for name, value in arguments.items())
        try:
            return argument if self._parse_arguments(argument) == arguments else None
        except ToolError:
            return None

    def _parse_arguments(self, argument: str) -> dict[str, Any]:
        return parse_arguments(self._tool, argument, Transcript("", literal=True))

    def _is_reference(self, value: Any) -> bool:
        if not isinstance(value, str):
            return False
        return [match[0] for match in find_references(value, self._previous_step_count)] == [value]

    def _classify_argument(self, name: str) -> StepLiteral:
        value = self._arguments[name]
        if value is None or isinstance(value, bool):
            return StepLiteral(text_of(value), LiteralRole.STRUCTURAL)
        if self._is_renderable and not isinstance(value, list | dict):
            return StepLiteral(text_of(value), LiteralRole.ARGUMENT, f"{self._tool.name}.{name}")
        text = text_of(value).replace('"', " ")
        return StepLiteral(mask_references(text, self._previous_step_count, " "), LiteralRole.CONSTANT)

    def _format_value(self, name: str, value: Any) -> str:
        if name in self._references:
            return str(value)
        return json.dumps(value, ensure_ascii=False) if value is None or isinstance(value, str) else text_of(value)
