"""Every setting, and their precedence: arguments, then ART_* environment variables, then art.toml."""

import os
import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, JsonValue, PlainSerializer, ValidationError

from art.core.errors import FileError, SetupError, format_unknown_name
from art.core.filesystem import get_shipped_directory, read_text
from art.core.toml_files import find_key_line, parse_toml
from art.library.directory import TaskDirectory
from art.library.task import Task
from art.models.factory import resolve_model_path
from art.models.settings import ModelSettings
from art.project.migrations import drop_retired_tasks
from art.retrieval.embedders import DEFAULT_EMBEDDER
from art.runtime.settings import Names, RunSettings, ensure_list
from art.sources.encoding import validate_encoding
from art.sources.sql.urls import anchor_database_url, mask_password

FILE_NAME = "art.toml"
DEFINITIONS_FILE = "definitions.toml"
TASK_DIRECTORY = "task_library"

PATH_SETTINGS = ("library", "tool_folders", "docs", "tables")
_CREDENTIAL_SETTINGS = ("api_key_env", "headers")


AbsolutePath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
Paths = Annotated[tuple[AbsolutePath, ...], BeforeValidator(ensure_list)]


def _convert_database_url(value: Any) -> Any:
    return anchor_database_url(os.fspath(value), Path.cwd()) if isinstance(value, str | Path) else value


DatabaseUrl = Annotated[str, BeforeValidator(_convert_database_url), PlainSerializer(mask_password, when_used="json")]


Role = Literal["ask", "review", "admin"]


class KeySettings(BaseModel, extra="forbid", frozen=True):
    """One `[serve.keys.NAME]` table. docs/serve.md explains each field."""

    key_env: str
    role: Role
    context: dict[str, JsonValue] | None = None


class ServeSettings(BaseModel, extra="forbid", frozen=True):
    keys: dict[str, KeySettings] = Field(default_factory=dict)


class Settings(RunSettings):
    """The merged settings. docs/settings.md explains each field."""

    version: Literal[1] = 1
    models: dict[str, ModelSettings] = Field(default_factory=dict)
    strategies: dict[str, dict[str, Any]] = Field(default_factory=dict)

    library: Paths = ()
    shipped_tasks: bool = True
    embedder: str = DEFAULT_EMBEDDER

    tool_folders: Paths = ()
    shipped_tools: bool = True
    allow_tools: Names | None = None
    exclude_tools: Names = ()
    docs: Paths = ()
    tables: Paths = ()
    databases: Annotated[tuple[DatabaseUrl, ...], BeforeValidator(ensure_list)] = Field(default=(), repr=False)
    definitions: AbsolutePath | None = None
    encoding: Annotated[str, AfterValidator(validate_encoding)] = "utf-8"
    tools: dict[str, dict[str, Any]] = Field(default_factory=dict)
    mcp: dict[str, dict[str, Any]] = Field(default_factory=dict)
    openapi: dict[str, dict[str, Any]] = Field(default_factory=dict)
    serve: ServeSettings = ServeSettings()

    def get_definitions_path(self, project: Path | None) -> Path | None:
        """Return the `definitions` setting, or else the path of the project's definitions.toml, which may not exist."""
        return self.definitions or (project / DEFINITIONS_FILE if project else None)

    def get_model_settings(self, name: str) -> ModelSettings:
        """Return the settings of the model `name`: a key of `[models]`, or a name in the syntax of `--model`."""
        return self.models.get(name) or (self if name == self.model else ModelSettings(model=name))


class _InvalidSetting(NamedTuple):
    location: tuple[int | str, ...]
    message: str


def load_settings(project: Path | None, arguments: Mapping[str, Any]) -> Settings:
    """Merge art.toml, the environment and `arguments`. An argument whose value is None is ignored."""
    file_layer = _read_file(project / FILE_NAME) if project and (project / FILE_NAME).exists() else {}
    environment_layer = _read_environment()
    argument_layer = {name: value for name, value in arguments.items() if value is not None}
    if invalid := _find_invalid_setting(environment_layer):
        raise SetupError(f"Setting ART_{str(invalid.location[0]).upper()}: {invalid.message}")
    if invalid := _find_invalid_setting(argument_layer):
        raise SetupError(f"Setting {invalid.location[0]}: {invalid.message}")
    layers = (file_layer, environment_layer, argument_layer)
    file_layer = drop_retired_tasks(file_layer, partial(_load_tasks, project, layers))
    return Settings.model_validate(_merge_layers(file_layer, environment_layer, argument_layer))


def _load_tasks(project: Path | None, layers: Sequence[Mapping[str, Any]]) -> list[Task]:
    """Return the tasks in the shipped library and in the libraries that `layers` name."""
    paths = [get_shipped_directory(TASK_DIRECTORY), *([project / TASK_DIRECTORY] if project else [])]
    paths += [Path(path).expanduser() for layer in layers for path in ensure_list(layer.get("library", ()))]
    tasks: list[Task] = []
    for directory in (TaskDirectory(path) for path in paths if path.is_dir()):
        directory.refresh()
        tasks += directory.load_tasks().values()
    return tasks


def _merge_layers(file_layer: Mapping[str, Any], *overrides: Mapping[str, Any]) -> dict[str, Any]:
    models = {name: table for layer in (file_layer, *overrides) for name, table in layer.get("models", {}).items()}
    merged: dict[str, Any] = {}
    selected_model_table: Mapping[str, Any] = {}
    for layer in (file_layer, *overrides):
        if "tasks" in merged:  # An override takes precedence over `[tasks.NAME]` as over the rest of the file.
            merged["tasks"] = {name: _omit_keys(table, layer) for name, table in merged["tasks"].items()}
        model_table = models.get(layer.get("model"), {})
        if "model" in layer:
            merged = _omit_keys(merged, selected_model_table)
            selected_model_table = model_table
            # `base_url` belongs to one model and credentials to one URL: another model must not inherit them.
            if layer["model"] in models or not _is_same_provider(layer["model"], merged.get("model")):
                merged = _omit_keys(merged, ("base_url", *_CREDENTIAL_SETTINGS))
        for values in (model_table, _omit_keys(layer, ("model",)) if model_table else layer):
            changes_url = values.get("base_url", merged.get("base_url")) != merged.get("base_url")
            if changes_url and layer is not file_layer:
                merged = _omit_keys(merged, _CREDENTIAL_SETTINGS)
            merged |= {key: _merge_value(key, merged.get(key), value) for key, value in values.items()}
    return merged


def _omit_keys(values: Mapping[str, Any], keys: Mapping[str, Any] | Sequence[str]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if key not in keys}


def _merge_value(name: str, base: Any, override: Any) -> Any:
    """Concatenate lists of paths or URLs, and merge tables by key. Any other `override` replaces `base`."""
    if name in (*PATH_SETTINGS, "databases"):
        return [*(base or ()), *ensure_list(override)]
    if not (isinstance(base, Mapping) and isinstance(override, Mapping)):
        return override
    if name == "tools":
        return {**base, **{key: {**base.get(key, {}), **table} for key, table in override.items()}}
    return {**base, **override}


def _is_same_provider(model: str, previous_model: str | None) -> bool:
    if previous_model is None:
        return not model.startswith("local:")
    return model.partition(":")[0] == previous_model.partition(":")[0]


def _find_invalid_setting(layer: Mapping[str, Any]) -> _InvalidSetting | None:
    try:
        Settings.model_validate(layer)
    except ValidationError as error:
        first_error = error.errors()[0]
        location = first_error["loc"]
        if first_error["type"] == "extra_forbidden":
            model = KeySettings if location[:2] == ("serve", "keys") else Settings
            return _InvalidSetting(location, format_unknown_name("setting", str(location[-1]), model.model_fields))
        return _InvalidSetting(location, f"{first_error['msg']}.")
    return None


def _read_environment() -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, field in Settings.model_fields.items():
        text = os.environ.get(f"ART_{name.upper()}")
        if not text or get_origin(field.annotation) is dict:
            continue
        if name in PATH_SETTINGS:
            values[name] = text.split(os.pathsep)
        elif name.startswith(("allow_", "exclude_", "omit_")) and field.annotation is not bool:
            values[name] = text.split(",")
        else:
            values[name] = text
    return values


def _read_file(path: Path) -> dict[str, Any]:
    text = read_text(path)
    data = parse_toml(path, text)
    if invalid := _find_invalid_setting(data):
        keys = [key for key in invalid.location if isinstance(key, str)]
        raise FileError(path, find_key_line(keys, text), f"{'.'.join(keys)}: {invalid.message}")
    for table in (data, *data.get("models", {}).values(), *data.get("strategies", {}).values()):
        _resolve_paths(table, path.parent)
    for api in data.get("openapi", {}).values():
        if isinstance(api.get("spec"), str) and "://" not in api["spec"]:
            api["spec"] = str(path.parent / Path(api["spec"]).expanduser())
    for server in data.get("mcp", {}).values():
        if "command" in server:
            server["cwd"] = str(path.parent / Path(str(server.get("cwd", ""))).expanduser())
    return data


def locate_setting_error(error: SetupError, settings: Settings, project: Path | None) -> SetupError:
    """Add the line number to an error about `[tools]`, `[mcp]` or `[openapi]`, if the value comes from art.toml."""
    match = re.fullmatch(r"Setting ((tools|mcp|openapi)\.([^.:]+)(?:\.([^.:]+))?[^:]*): (.*)", str(error), re.DOTALL)
    if not (match and project and (path := project / FILE_NAME).exists()):
        return error
    setting, section, name, key, message = match.groups()
    file_table = _read_file(path).get(section, {}).get(name)
    effective_table = getattr(settings, section).get(name, {})
    if file_table is None or file_table.get(key) != effective_table.get(key):
        return error
    return FileError(path, find_key_line(setting.split("."), read_text(path)), f"{setting}: {message}")


def _resolve_paths(table: dict[str, Any], directory: Path) -> None:
    """Make the paths in `table` relative to `directory` instead of the working directory."""
    for name in table.keys() & PATH_SETTINGS:
        table[name] = [directory / Path(entry).expanduser() for entry in ensure_list(table[name])]
    if "databases" in table:
        table["databases"] = [anchor_database_url(url, directory) for url in ensure_list(table["databases"])]
    if isinstance(table.get("definitions"), str):
        table["definitions"] = directory / Path(table["definitions"]).expanduser()
    if isinstance(table.get("model"), str):
        table["model"] = resolve_model_path(table["model"], directory)
    if isinstance(table.get("engine"), str) and (directory / table["engine"]).is_file():
        table["engine"] = str(directory / table["engine"])
    if isinstance(table.get("embedder"), str) and (directory / table["embedder"]).is_dir():
        table["embedder"] = str(directory / table["embedder"])
