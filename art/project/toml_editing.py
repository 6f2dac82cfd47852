"""Editing a TOML file without losing its comments and layout."""

import tomllib
from collections.abc import Callable
from pathlib import Path

import tomlkit

from art.core.errors import SetupError
from art.core.filesystem import read_text, write_provisionally
from art.core.toml_files import parse_toml
from art.library.editor import lock_file


def update_toml(
    path: Path, edit: Callable[[tomlkit.TOMLDocument], None], reload: Callable[[], object] = lambda: None
) -> None:
    """Apply `edit` to the file at `path`, and then call `reload`. If that raises, the file is restored."""
    with lock_file(path):
        text = read_text(path) if path.exists() else "version = 1\n"
        parse_toml(path, text)  # Reports a syntax error with its line.
        document = tomlkit.parse(text)
        edit(document)
        new_text = tomlkit.dumps(document)
        if tomllib.loads(new_text) != document.unwrap():  # tomlkit misplaces keys in some layouts of dotted keys.
            raise SetupError(f"{path} was not modified, because its layout is not supported. Use an editor.")
        if path.exists() and b"\r\n" in path.read_bytes():
            new_text = new_text.replace("\n", "\r\n")
        with write_provisionally(path, new_text):
            reload()
