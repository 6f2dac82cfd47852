"""The registry, which merges the user's tasks and tools over the shipped ones and reloads them when files change."""

import gc
import hashlib
import threading
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from art.core.errors import ArtError, SetupError, require_known_names
from art.core.filesystem import get_shipped_directory
from art.core.model import Embedder
from art.core.terms import Term
from art.core.tool import Tool
from art.library.directory import TaskDirectory
from art.library.task import Task
from art.project.migrations import drop_retired_tasks, is_retired_tool
from art.project.settings import Settings, locate_setting_error
from art.project.trust import TASK_DIRECTORY, TOOL_DIRECTORY
from art.retrieval import base
from art.retrieval.selector import DemonstrationSelector
from art.retrieval.snapshot import Snapshot
from art.sources.builtin import SOURCE_FACTORIES
from art.tools.context_access import find_context_tools
from art.tools.directory import Definition, ToolDirectory
from art.tools.factory import ToolFactory, ToolSetup, validate_table
from art.tools.provider import ToolProvider

if TYPE_CHECKING:
    from art.tools.mcp import McpConnection

_SOURCES = {name: ToolFactory(name, create) for name, create in SOURCE_FACTORIES.items()}
_LAST_TOOL_BEFORE_SOURCES = "python"
"""Prompts list the tools in order. Data sources follow the computing tools and precede the text tools."""


class Registry:
    """Produces snapshots of the tasks and tools. It is available as `Solver.libraries`."""

    def __init__(
        self,
        settings: Settings,
        project: Path | None,
        tools: Sequence[Tool],
        embedder: Embedder,
        ask: Callable[[str, str], Awaitable[str]],
        retriever: base.Retriever | None = None,
    ) -> None:
        self._settings = settings
        self._project = project
        self._argument_tools = tools
        self._embedder = embedder
        self._ask = ask
        self._create_selector = (
            DemonstrationSelector if retriever is None else partial(base.CustomSelector, retriever=retriever)
        )
        self.watch = True
        """Set this to False to ignore changes to files after the first snapshot, as a batch must."""
        self._shipped_tasks = TaskDirectory(get_shipped_directory(TASK_DIRECTORY), shipped=True)
        self._shipped_tools = ToolDirectory(get_shipped_directory(TOOL_DIRECTORY), shipped=True)
        self._factory_tools: dict[ToolFactory, Sequence[Tool]] = {}
        self._mcp_connections: dict[str, McpConnection] = {}
        self._apis: dict[str, ToolProvider] = {}
        self._task_directories: dict[Path, TaskDirectory] = {}
        self._tool_directories: dict[Path, ToolDirectory] = {}
        self._sources: list[ToolProvider] = []
        self._snapshot: Snapshot | None = None
        self._lock = threading.RLock()
        self._is_outdated = False

    def get_task_directories(self) -> list[TaskDirectory]:
        """Return the task directories in ascending order of precedence."""
        paths = self._list_directories(TASK_DIRECTORY, self._settings.library)
        self._task_directories = {path: self._task_directories.get(path) or TaskDirectory(path) for path in paths}
        shipped = [self._shipped_tasks] if self._settings.shipped_tasks else []
        return [*shipped, *self._task_directories.values()]

    def get_tool_directories(self) -> list[ToolDirectory]:
        """Return the user's tool directories in ascending order of precedence."""
        paths = self._list_directories(TOOL_DIRECTORY, self._settings.tool_folders)
        self._tool_directories = {path: self._tool_directories.get(path) or ToolDirectory(path) for path in paths}
        return list(self._tool_directories.values())

    def load_tasks(self) -> dict[str, Task]:
        """Return the tasks that the files currently define. No user code runs."""
        tasks: dict[str, Task] = {}
        for directory in self.get_task_directories():
            self._refresh_provider(directory)
            tasks |= directory.load_tasks()
        return tasks

    def get_snapshot(self) -> Snapshot:
        with self._lock:
            previous = self._snapshot
            self._snapshot = None  # So that an invalid file raises on every call until it is fixed.
            is_current = previous and not (
                self.watch and (self._has_changed() or self._is_outdated or _update_descriptions(previous.tools))
            )
            self._snapshot = previous if previous and is_current else self._load_snapshot()
            return self._snapshot

    def _load_snapshot(self) -> Snapshot:
        """Build a snapshot with garbage collection paused: loading allocates many objects and frees few."""
        was_collecting = gc.isenabled()
        gc.disable()
        try:
            return self.build_snapshot(self.load_tasks())
        finally:
            self._is_outdated = False
            if was_collecting:
                gc.enable()

    def build_snapshot(self, tasks: Mapping[str, Task]) -> Snapshot:
        """Return a snapshot of `tasks` and the current tools."""
        try:
            return self._create_snapshot(tasks)
        except SetupError as error:
            raise locate_setting_error(error, self._settings, self._project) from error.__cause__

    def _create_snapshot(self, tasks: Mapping[str, Task]) -> Snapshot:
        settings = self._settings
        directories = self.get_tool_directories()
        user_tools = {definition.name: definition for definition in self._get_remote_tools()}
        for directory in directories:
            self._refresh_provider(directory)
            user_tools |= {definition.name: definition for definition in directory.get_tools()}
        user_tools |= {tool.name: tool for tool in self._argument_tools}
        self._shipped_tools.refresh()
        shipped = self._get_shipped_definitions()
        known_names = shipped.keys() | user_tools.keys()
        configured_names = [*(settings.allow_tools or ()), *settings.exclude_tools, *settings.tools]
        require_known_names(
            "tool", [name for name in configured_names if not is_retired_tool(name, known_names)], known_names
        )
        if reserved_names := user_tools.keys() & settings.model_steps.keys():
            raise SetupError(
                f"'{min(reserved_names)}' is a step that the model answers itself, so no tool can have that name."
            )
        enabled = self._select_enabled(shipped, user_tools).values()
        tools = {tool.name: tool for definition in enabled for tool in self._build_tools(definition)}
        tools |= _update_descriptions(tools)
        context_tools = find_context_tools(tools[name] for name in user_tools.keys() & tools.keys())
        return Snapshot(
            tasks,
            tools,
            user_tools.keys() & tools.keys(),
            known_names,
            self._create_selector(tasks, tools, self._embedder, context_tools),
            self._embedder,
            self._load_terms,
        )

    def _load_terms(self) -> list[Term]:
        path = self._settings.get_definitions_path(self._project)
        if not (path and path.exists()):
            return []
        from art.sources.definitions import load_definitions

        return list(load_definitions(path).terms.values())

    def load_partial_snapshot(self) -> tuple[Snapshot, list[SetupError]]:
        """Return the snapshot and no errors or, for display only, one with just the valid tools and the errors."""
        try:
            return self.get_snapshot(), []
        except SetupError as error:
            errors = [error]
        user_tools = {
            name: definition
            for directory in self.get_tool_directories()
            for name, definition in directory.load_partial_definitions(errors).items()
        }
        user_tools |= {tool.name: tool for tool in self._argument_tools}
        self._shipped_tools.refresh()
        tools: dict[str, Tool] = {}
        for definition in self._select_enabled(self._get_shipped_definitions(), user_tools).values():
            try:
                tools |= {tool.name: tool for tool in self._build_tools(definition)}
            except SetupError as error:
                errors.append(error)
        snapshot = Snapshot(
            {}, tools, user_tools.keys() & tools.keys(), tools.keys(), DemonstrationSelector({}, tools, self._embedder)
        )
        return snapshot, list({str(error): error for error in errors}.values())

    def _get_shipped_definitions(self) -> dict[str, Definition]:
        definitions: dict[str, Definition] = {}
        for name, definition in self._shipped_tools.get_definitions().items():
            definitions[name] = definition
            if name == _LAST_TOOL_BEFORE_SOURCES:
                definitions |= _SOURCES
        return definitions

    def _select_enabled(
        self, shipped: dict[str, Definition], user_tools: dict[str, Definition]
    ) -> dict[str, Definition]:
        settings = self._settings
        return {
            name: definition
            for name, definition in ((shipped if settings.shipped_tools else {}) | user_tools).items()
            if name not in settings.exclude_tools and (settings.allow_tools is None or name in settings.allow_tools)
        }

    def reload_source(self, name: str, settings: Settings, validate: Callable[[Tool], None]) -> None:
        """Rebuild the built-in source `name` with `settings`, and pass its tools to `validate`.

        If either raises, the previous source stays in use.
        """
        factory = _SOURCES[name]
        with self._lock:
            previous_settings = self._settings
            previous_tools = self._factory_tools
            self._settings = settings
            self._factory_tools = {key: tools for key, tools in previous_tools.items() if key is not factory}
            try:
                for tool in self._build_tools(factory):
                    validate(tool)
            except BaseException:
                self._settings = previous_settings
                self._factory_tools = previous_tools
                raise
            self._is_outdated = True
            # A run in progress may still use a replaced source, which acquires its resources again.
            for source in {tool.source for tool in previous_tools.get(factory, ()) if tool.source}:
                self._sources.remove(source)
                source.close()

    def compute_fingerprint(self) -> str:
        """Return a hash of the task and tool files."""
        self.get_snapshot()
        directories: list[TaskDirectory | ToolDirectory] = [
            *self.get_task_directories(),
            self._shipped_tools,
            *self.get_tool_directories(),
        ]
        texts = [(path.name, text) for directory in directories for path, text in directory.get_texts().items()]
        return hashlib.sha256(repr(texts).encode(errors="replace")).hexdigest()

    def close(self) -> None:
        for provider in (*self._mcp_connections.values(), *self._apis.values(), *self._sources):
            provider.close()

    def migrate_options(self, options: Mapping[str, Any]) -> dict[str, Any]:
        """Return the stored options of a run without the tasks and tools that are no longer shipped."""
        snapshot = self.get_snapshot()
        migrated = drop_retired_tasks(options, snapshot.tasks.values, self._settings.tasks)
        if isinstance(names := migrated.get("allow_tools"), list):
            migrated["allow_tools"] = [name for name in names if not is_retired_tool(name, snapshot.known_tools)]
        return migrated

    def _list_directories(self, name: str, paths: Sequence[Path]) -> list[Path]:
        return [self._project / name, *paths] if self._project and (self._project / name).is_dir() else list(paths)

    def _refresh_provider(self, provider: TaskDirectory | ToolDirectory | McpConnection) -> None:
        """`refresh()` returns True once for each change, so store that for the next call of `get_snapshot`."""
        with self._lock:
            self._is_outdated |= provider.refresh()

    def _has_changed(self) -> bool:
        previous_counts = (len(self._task_directories), len(self._tool_directories))
        directories: list[TaskDirectory | ToolDirectory] = [
            *(directory for directory in self.get_task_directories() if not directory.shipped),
            *self.get_tool_directories(),
        ]
        counts = (len(self._task_directories), len(self._tool_directories))
        providers: list[TaskDirectory | ToolDirectory | McpConnection] = [*directories, *self._mcp_connections.values()]
        return any(provider.refresh() for provider in providers) or counts != previous_counts

    def _build_tools(self, definition: Definition) -> Sequence[Tool]:
        if isinstance(definition, Tool):
            if definition.unbound:
                raise SetupError(f"Tool '{definition.name}' is a method: take it from an object, not from its class.")
            return [definition]
        if definition not in self._factory_tools:
            name = definition.name
            settings = self._settings
            setup = ToolSetup(
                name=name,
                table=settings.tools.get(name, {}),
                docs=settings.docs,
                tables=settings.tables,
                embedder=self._embedder,
                ask=self._ask,
                folder=self._project or Path.cwd(),
                encoding=settings.encoding,
                databases=settings.databases,
                definitions=settings.get_definitions_path(self._project),
                requires_definitions=settings.definitions is not None,
            )
            product = definition.build(setup)
            if isinstance(product, Tool | None):
                self._factory_tools[definition] = self._build_tools(product) if product else []
            else:
                self._sources.append(product)
                self._factory_tools[definition] = [
                    tool for item in product.get_tools() for tool in self._build_tools(item)
                ]
        return self._factory_tools[definition]

    def _get_remote_tools(self) -> Sequence[Definition]:
        """Return the tools of all MCP servers and HTTP APIs, connecting on first use."""
        providers: dict[str, ToolProvider] = {f"mcp.{name}": self._get_mcp_server(name) for name in self._settings.mcp}
        providers |= {f"openapi.{name}": self._get_api(name) for name in self._settings.openapi}
        tools: dict[str, Definition] = {}
        for setting, provider in providers.items():
            for tool in provider.get_tools():
                if tools.setdefault(tool.name, tool) is not tool:
                    raise SetupError(f"Two servers have a tool named '{tool.name}': set a prefix in [{setting}].")
        return list(tools.values())

    def _get_mcp_server(self, name: str) -> ToolProvider:
        if name not in self._mcp_connections:
            from art.tools.mcp import McpConnection, McpServer

            server = validate_table(McpServer, self._settings.mcp[name], ("mcp", name))
            self._mcp_connections[name] = McpConnection(name, server, self._settings.model_steps.keys())
        self._refresh_provider(self._mcp_connections[name])
        return self._mcp_connections[name]

    def _get_api(self, name: str) -> ToolProvider:
        if name not in self._apis:
            from art.tools.openapi.provider import OpenApiProvider, OpenApiSettings

            settings = validate_table(OpenApiSettings, self._settings.openapi[name], ("openapi", name))
            self._apis[name] = OpenApiProvider(name, settings)
        return self._apis[name]


def _update_descriptions(tools: Mapping[str, Tool]) -> dict[str, Tool]:
    """Return the tools whose `describe` gives a new description, with that description."""
    descriptions = {}
    for name, tool in tools.items():
        try:
            descriptions[name] = tool.describe() if tool.describe else tool.description
        except ArtError:
            raise
        except Exception as error:
            raise SetupError(f"Tool '{name}': describe raised {type(error).__name__}: {error}") from error
    return {
        name: replace(tools[name], description=text)
        for name, text in descriptions.items()
        if text != tools[name].description
    }
