"""Checks the available disk space and memory before a model is downloaded."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from art.core.errors import SetupError

_SMALLER_MODEL_ADVICE = "choose a smaller model, such as --model local:HuggingFaceTB/SmolLM2-360M-Instruct"
OUT_OF_MEMORY_MESSAGE = (
    f"There is too little memory: close other programs, lower the 'context' setting, or {_SMALLER_MODEL_ADVICE}."
)

_MEMORY_TO_FILE_SIZE_RATIO = 1.5
_CGROUP_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def format_gigabytes(byte_count: int) -> str:
    return f"{byte_count / 1e9:.1f} GB"


def require_disk_space(directory: Path, required_bytes: int, model: str, variable: str) -> None:
    """Raises SetupError if there is too little. `variable` is the environment variable that sets `directory`."""
    existing_directory = next(path for path in (directory, *directory.parents) if path.exists())
    free_bytes = shutil.disk_usage(existing_directory).free
    if free_bytes < required_bytes:
        raise SetupError(
            f"Preparing {model} needs {format_gigabytes(required_bytes)} of disk space, and {existing_directory} has "
            f"{format_gigabytes(free_bytes)}: free some, set {variable} to a directory on another disk, or "
            f"{_SMALLER_MODEL_ADVICE}."
        )


def require_memory(file_size: int, model: str) -> None:
    """Raises SetupError if a model file of `file_size` bytes exceeds the physical memory or the cgroup limit."""
    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")]
    for path in _CGROUP_LIMIT_FILES:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    required_bytes = int(file_size * _MEMORY_TO_FILE_SIZE_RATIO)
    if min(limits) < required_bytes:
        raise SetupError(
            f"{model} needs about {format_gigabytes(required_bytes)} of memory, and this machine has "
            f"{format_gigabytes(min(limits))}: {_SMALLER_MODEL_ADVICE}."
        )
