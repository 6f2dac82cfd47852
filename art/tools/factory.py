"""Tools that are built from the user's settings."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from art.core.errors import SetupError
from art.core.model import Embedder
from art.core.tool import Tool
from art.tools.provider import ToolProvider


@dataclass(frozen=True)
class ToolSetup:
    """The settings and services that a tool factory receives."""

    name: str
    table: Mapping[str, Any]
    """The `[tools.NAME]` table of art.toml, not yet validated."""
    docs: tuple[Path, ...]
    tables: tuple[Path, ...]
    embedder: Embedder
    """Loaded on first use."""
    ask: Callable[[str, str], Awaitable[str]]
    """`await ask(model, prompt)` returns the reply of `model`, which is named as for `--model`."""
    folder: Path = field(default_factory=Path.cwd)
    """The project directory, or else the working directory. Relative paths in `table` start from it."""
    encoding: str = "utf-8"
    """The encoding of the text files in `docs` and `tables`. Open them with `open_text`."""
    databases: tuple[str, ...] = field(default=(), repr=False)
    """Database URLs, in which `${VARIABLE}` is not yet expanded."""
    definitions: Path | None = None
    """The path of definitions.toml."""
    requires_definitions: bool = False
    """Whether `definitions` was set explicitly, so that a missing file is an error."""

    def options[T](self, shape: type[T]) -> T:
        """Return the `[tools.NAME]` table as an instance of the pydantic model `shape`, or raise SetupError."""
        return validate_table(shape, self.table, ("tools", self.name))


def validate_table[T](model_type: type[T], table: Mapping[str, Any], keys: tuple[str, ...]) -> T:
    """Validate the art.toml table at the dotted key `keys`. Raises SetupError with the invalid setting's name."""
    try:
        return TypeAdapter(model_type).validate_python(table)
    except ValidationError as error:
        first_error = error.errors()[0]
        setting = ".".join(map(str, (*keys, *first_error["loc"])))
        raise SetupError(f"Setting {setting}: {first_error['msg']}.") from None


@dataclass(frozen=True)
class ToolFactory:
    name: str
    build: Callable[[ToolSetup], Tool | ToolProvider | None]


def tool_factory(name: str) -> Callable[[Callable[[ToolSetup], Tool | None]], ToolFactory]:
    """Decorate a function in a tool file that builds the tool `name`, or returns None if it is not configured."""
    return lambda build: ToolFactory(name, build)
