"""Demonstrations of how to use the user's data and tools, for users who have written none."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from art.core.filesystem import read_text
from art.core.tool import Tool
from art.library.parser import parse_task
from art.library.task import Demonstration, Task

DATA_TASK_NAME = "your_data"
_TOOL_CHAINING_FILE = Path(__file__).with_name("chains.art")

DemonstrationFilter = Callable[[Task, Demonstration], bool]


class DefaultDemonstrations:
    def __init__(self, tasks: Mapping[str, Task], tools: Mapping[str, Tool]) -> None:
        self._tools = tools
        self.data_task = tasks.get(DATA_TASK_NAME)
        """None if shipped tasks are disabled, which disables all default demonstrations."""

    def list_for_data_sources(self, is_eligible: DemonstrationFilter) -> list[tuple[Task, Demonstration]]:
        """Return the demonstrations of `data_task`, and those that data sources generate from their content."""
        tasks = [self.data_task, *self._generated_tasks] if self.data_task else []
        entries = [(task, item) for task in tasks for item in task.demonstrations if is_eligible(task, item)]
        return entries if any(uses_data_source(demonstration, self._tools) for _, demonstration in entries) else []

    def list_for_user_tools(self, is_eligible: DemonstrationFilter) -> list[tuple[Task, Demonstration]]:
        """Return chains of calls to fictional tools. `is_eligible` is applied to their `python` steps only."""
        if not self.data_task:
            return []
        task = self._tool_chaining_task
        return [(task, item) for item in task.demonstrations if is_eligible(task, _remove_fictional_steps(item))]

    @cached_property
    def _generated_tasks(self) -> list[Task]:
        sources = {tool.name: tool.source for tool in self._tools.values() if tool.source}
        return [parse_task(source.get_demonstrations(), Path(name), shipped=True) for name, source in sources.items()]

    @cached_property
    def _tool_chaining_task(self) -> Task:
        return parse_task(read_text(_TOOL_CHAINING_FILE), _TOOL_CHAINING_FILE, shipped=True)


def _remove_fictional_steps(demonstration: Demonstration) -> Demonstration:
    return replace(demonstration, steps=tuple(step for step in demonstration.steps if step.tool == "python"))


def uses_data_source(demonstration: Demonstration, tools: Mapping[str, Tool]) -> bool:
    return any(tools[name].reads_data for name in demonstration.tool_names & tools.keys())
