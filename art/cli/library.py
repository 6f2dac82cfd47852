"""`art tasks`, `art tools` and `art check`."""

import shlex
from argparse import Namespace
from typing import Any

from art.cli.arguments import create_solver
from art.cli.console import Console, align_columns
from art.cli.table_output import print_table, should_print_table
from art.core.concurrency import run_sync
from art.core.errors import SetupError, require_known_names
from art.core.filesystem import read_text
from art.core.serialization import text_of
from art.core.tool import Tool
from art.improve.checker import check_tasks
from art.library.task import Task
from art.notations.signature import format_signature
from art.project.trust import find_nearest_project
from art.retrieval.snapshot import Snapshot
from art.tools.executor import ApprovalNeeded, run_single_tool


def show_tasks(arguments: Namespace, console: Console) -> int:
    tasks_by_name = create_solver(arguments).libraries.load_tasks()
    if name := _parse_requested_name(arguments.words):
        require_known_names("task", [name], tasks_by_name)
        tasks = [tasks_by_name[name]]
    else:
        tasks = sorted(tasks_by_name.values(), key=lambda task: (task.cluster, task.name))
    if arguments.json:
        console.print_json([_serialize_task(task) for task in tasks])
    elif name and (path := tasks[0].path):
        console.print_message(str(path), "dim")
        console.print_result(read_text(path).rstrip("\n"))
    else:
        header = ("TASK", "CLUSTER", "DEMOS", "FROM", "DESCRIPTION")
        console.print_result(align_columns([header, *map(_build_task_row, tasks)]))
    return 0


def show_or_run_tools(arguments: Namespace, console: Console) -> int:
    with create_solver(arguments) as solver:
        snapshot = solver.libraries.build_snapshot({})
        if arguments.words[:1] == ["run"]:
            return _run_tool(arguments, snapshot, console)
    name = _parse_requested_name(arguments.words)
    tools = [_get_enabled_tool(snapshot, name)] if name else sorted(snapshot.tools.values(), key=lambda tool: tool.name)
    if arguments.json:
        console.print_json([_serialize_tool(tool) for tool in tools])
    elif name:
        [tool] = tools
        properties = f"{_format_effects(tool)}; {tool.timeout:g} s timeout"
        console.print_result(f"{format_signature(tool)}\n\n{tool.description}\n\n{properties}")
    else:
        rows = [(tool.name, _format_effects(tool), tool.description.partition("\n")[0]) for tool in tools]
        console.print_result(align_columns([("TOOL", "EFFECTS", "DESCRIPTION"), *rows]))
        if unavailable_names := sorted(set(snapshot.known_tools) - snapshot.tools.keys()):
            console.print_message(f"Not configured, or disabled: {', '.join(unavailable_names)}.", "dim")
    return 0


def check_library(arguments: Namespace, console: Console) -> int:
    with create_solver(arguments) as solver:
        if solver.project is None and (untrusted_project := find_nearest_project()):
            # Without the project's tasks and tools, the check would pass without testing anything.
            raise SetupError(
                f"Nothing was checked, because the project in {untrusted_project} is not trusted. "
                f"Run 'art trust', or pass --project {shlex.quote(str(untrusted_project))}."
            )
        report = check_tasks(solver, arguments.paths, arguments.fix, context=arguments.user_context)
    for line in [
        *report.reusability,
        *(f"{fixed} Fixed." for fixed in report.fixed),
        *report.warnings,
        *report.problems,
    ]:
        console.print_result(line)
    if report.skipped:
        skipped = ", ".join(f"{name} ({count})" for name, count in report.skipped.most_common())
        console.print_result(f"Not run, as the tool is not configured, has effects or is not deterministic: {skipped}.")
    console.print_result(
        f"Tasks: {report.tasks}, demonstrations: {report.demonstrations}, steps run: {report.steps_run}, "
        f"steps skipped: {report.steps_skipped}, problems: {len(report.problems)}."
    )
    return 1 if report.problems else 0


def _parse_requested_name(words: list[str]) -> str | None:
    names = words[1:] if words[:1] in (["show"], ["list"]) else words
    if len(names) > 1:
        raise SetupError(f"Expected one name, not: {' '.join(names)}")
    return names[0] if names else None


def _get_enabled_tool(snapshot: Snapshot, name: str) -> Tool:
    require_known_names("tool", [name], snapshot.known_tools)
    if name not in snapshot.tools:
        raise SetupError(f"The tool '{name}' is not configured, or is disabled: docs/tools.md says what it needs.")
    return snapshot.tools[name]


def _run_tool(arguments: Namespace, snapshot: Snapshot, console: Console) -> int:
    if len(arguments.words) < 2:
        raise SetupError("Name the tool to run, as in: art tools run calc '2 + 2'")
    _, name, *argument_words = arguments.words
    tool = _get_enabled_tool(snapshot, name)
    argument = " ".join(argument_words)
    try:
        outcome = run_sync(
            run_single_tool(snapshot.tools, tool.name, argument, console.approver, arguments.user_context)
        )
    except ApprovalNeeded as error:
        console.print_message(f"{error.call.tool} needs approval: run this in a terminal.", "warning")
        return 1
    console.print_warnings(outcome.warnings)
    if outcome.failed:
        console.print_message(outcome.text, "warning")
        return 1
    if outcome.table and should_print_table(outcome.table, console):
        print_table(outcome.table, console)
    elif outcome.shortened and outcome.table and len(outcome.table.rows) > 1:
        console.print_result(outcome.table.format_text())
    else:
        console.print_result(text_of(outcome.value) if outcome.shortened else outcome.text)
    return 0


def _format_effects(tool: Tool) -> str:
    effects = "read-only" if tool.read_only else "has effects"
    return f"{effects}, needs approval" if tool.approval else effects


def _build_task_row(task: Task) -> tuple[str, ...]:
    origin = "shipped" if task.shipped else "yours"
    return task.name, task.cluster, str(len(task.demonstrations)), origin, " ".join(task.description.split())


def _serialize_task(task: Task) -> dict[str, Any]:
    return {
        "name": task.name,
        "cluster": task.cluster,
        "description": task.description,
        "demonstrations": len(task.demonstrations),
        "path": str(task.path),
        "shipped": task.shipped,
    }


def _serialize_tool(tool: Tool) -> dict[str, Any]:
    field_names = ("name", "description", "read_only", "deterministic", "approval", "timeout")
    parameters = {parameter.name: parameter.schema for parameter in tool.parameters}
    return {name: getattr(tool, name) for name in field_names} | {"parameters": parameters}
