"""The provider that imports the tool files of a directory."""

import hashlib
import sys
import traceback
from collections.abc import Iterable, Mapping
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType

from art.core.errors import FileError, SetupError
from art.core.filesystem import WatchedDirectory, read_text
from art.core.tool import Tool
from art.tools.factory import ToolFactory
from art.tools.packages import register_package

Definition = Tool | ToolFactory

_imported_helpers: dict[Path, dict[Path, str]] = {}


class ToolDirectory(WatchedDirectory[list[Definition]]):
    """A directory of tool files. A file or subdirectory whose name starts with `_` holds helper modules."""

    def __init__(self, root: Path, shipped: bool = False) -> None:
        super().__init__(
            root, ".py", lambda path, source: [] if self._is_helper(path) else _import_tool_file(path, source, shipped)
        )
        self._helpers: dict[Path, str] = {}

    def _is_helper(self, path: Path) -> bool:
        return any(part.startswith("_") for part in path.parts[len(self.root.parts) :])

    def _reload_files(self, stamps: Mapping[Path, object]) -> bool:
        texts = {path: read_text(path) for path in stamps if self._is_helper(path)}
        if texts != self._helpers:  # Reload all tool files, since any may import the changed helper.
            self._helpers = texts
            self._files = {}
            if _imported_helpers.setdefault(self.root, texts) != texts:
                _imported_helpers[self.root] = texts
                _unload_modules({str(path.resolve()) for path in texts})
        return super()._reload_files(stamps)

    def get_tools(self) -> list[Definition]:
        """Return the tools and tool factories as of the last `refresh`."""
        return list(self.get_definitions().values())

    def close(self) -> None:
        """A directory holds no resources."""

    def get_definitions(self) -> dict[str, Definition]:
        definitions: dict[str, Definition] = {}
        for definition in (definition for file in self.get_items() for definition in file):
            if _get_source_location(definitions.setdefault(definition.name, definition)) != _get_source_location(
                definition
            ):
                locations = (
                    f"{_get_source_location(definitions[definition.name])} and {_get_source_location(definition)}"
                )
                raise SetupError(f"Two tools are named '{definition.name}': {locations}. Rename one.")
        return definitions

    def load_partial_definitions(self, errors: list[SetupError]) -> dict[str, Definition]:
        """Return the definitions of the files that load, and append the errors of the others to `errors`."""
        definitions: dict[str, Definition] = {}
        for path in self.list_paths():
            try:
                definitions |= {definition.name: definition for definition in self._load(path, read_text(path))}
            except SetupError as error:
                errors.append(error)
        return definitions


def _unload_modules(paths: set[str]) -> None:
    for name, module in list(sys.modules.items()):
        if getattr(module, "__dict__", {}).get("__file__") in paths:
            package, _, module_name = name.rpartition(".")
            del sys.modules[name]
            getattr(sys.modules.get(package), "__dict__", {}).pop(module_name, None)


def _get_source_location(definition: Definition) -> str:
    """Return the file and line of `definition`, which do not change when another file imports it."""
    code = getattr(definition.function if isinstance(definition, Tool) else definition.build, "__code__", None)
    return f"{code.co_filename}:{code.co_firstlineno}" if code else repr(definition)


def _import_tool_file(path: Path, source: str, shipped: bool) -> list[Definition]:
    directory = str(path.parent.resolve())
    package = register_package(
        f"art_tools_{hashlib.sha256(directory.encode(errors='replace')).hexdigest()[:12]}", directory
    )
    module = ModuleType(f"{package}.{path.stem}")
    module.__file__ = str(path)
    module.__package__ = package
    sys.modules[module.__name__] = module
    # Appended, so that `import _helper` works but a file named json.py does not shadow the standard library.
    sys.path.append(directory)
    try:
        if shipped:
            SourceFileLoader(module.__name__, str(path)).exec_module(module)
        else:  # Cached bytecode would miss a same-size edit within one second.
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _locate_error(path, error) from error
    finally:
        sys.path.remove(directory)
    return [item for value in vars(module).values() for item in _list_items(value) if isinstance(item, Definition)]


def _list_items(value: object) -> Iterable[object]:
    """Return the elements of a list, tuple or dictionary, which may be tools that a loop created, or else `value`."""
    if isinstance(value, dict):
        return value.values()
    return value if isinstance(value, list | tuple) else [value]


def _locate_error(path: Path, error: BaseException) -> FileError:
    if isinstance(error, SyntaxError):
        return FileError(error.filename or path, error.lineno or 1, f"SyntaxError: {error.msg}")
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    message = str(error) if isinstance(error, SetupError) else f"{type(error).__name__}: {error}"
    return FileError(path, (lines[-1] if lines else None) or 1, message)
