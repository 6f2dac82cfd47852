"""Tool directories as Python packages, so that their files can import each other, in worker processes too."""

import sys
from types import ModuleType

PACKAGE_DIRECTORIES: dict[str, str] = {}


def register_package(name: str, directory: str) -> str:
    """Make `directory` importable as the package `name`, and return `name`."""
    if name not in PACKAGE_DIRECTORIES:
        package = ModuleType(name)
        package.__path__ = [directory]
        sys.modules[name] = package
        PACKAGE_DIRECTORIES[name] = directory
    return name
