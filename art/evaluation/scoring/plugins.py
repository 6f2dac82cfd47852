"""Loads a user-defined function from a reference of the form FILE.py:NAME."""

import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from art.batch.fingerprint import hash_file
from art.core.errors import SetupError, format_unknown_name


class UserFunction(NamedTuple):
    call: Callable[..., Any]
    digest: str
    """The hash of the function's source file."""


def is_function_reference(reference: str) -> bool:
    return reference.rpartition(":")[0].endswith(".py")


def load_function(reference: str) -> UserFunction:
    filename, _, name = reference.rpartition(":")
    try:
        functions = {name: value for name, value in runpy.run_path(filename).items() if callable(value)}
    except Exception as error:  # User code can raise any exception.
        raise SetupError(f"Cannot load {filename}: {type(error).__name__}: {error}") from error
    if name not in functions:
        raise SetupError(f"{filename}: {format_unknown_name('function', name, functions)}")
    return UserFunction(functions[name], hash_file(Path(filename)))
