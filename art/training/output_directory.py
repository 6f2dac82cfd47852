"""The output directory: its lock, its setup record and its checkpoints."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path

from filelock import FileLock, Timeout

from art.batch.fingerprint import find_changed_keys
from art.core.errors import SetupError
from art.core.filesystem import read_json, write_atomically
from art.models.factory import TRAINING_MARKER_FILE

ADAPTER_DIRECTORY = "adapter"
CHECKPOINTS_DIRECTORY = "checkpoints"

_NEW_DIRECTORY_ADVICE = "name a new directory with -o"


def find_last_checkpoint(directory: Path) -> tuple[int, Path | None]:
    """Return the step and path of the last complete checkpoint. The trainer writes trainer_state.json last."""
    state_files = directory.glob(f"{CHECKPOINTS_DIRECTORY}/checkpoint-*/trainer_state.json")
    checkpoints = [state_file.parent for state_file in state_files]
    return max(((int(path.name.rpartition("-")[2]), path) for path in checkpoints), default=(0, None))


def validate_output_directory(directory: Path) -> None:
    """Raise SetupError if `directory` contains files that `art train` did not write, such as the original model."""
    if not directory.exists() or (directory / TRAINING_MARKER_FILE).exists():
        return
    if not directory.is_dir() or any(directory.glob("[!.]*")):
        raise SetupError(f"{directory} contains files that 'art train' did not write: {_NEW_DIRECTORY_ADVICE}.")


@contextmanager
def lock_output_directory(directory: Path, setup: Mapping[str, str], step_count: int) -> Iterator[None]:
    """Exclude other training runs from `directory`. Under accelerate, only the main process holds the lock."""
    is_main_process = os.environ.get("RANK", "0") == "0"
    try:
        with FileLock(directory / ".lock", blocking=False) if is_main_process else nullcontext():
            _record_or_verify_setup(directory, setup, step_count)
            yield
    except Timeout:
        raise SetupError(f"Another run is training in {directory}: stop it, or {_NEW_DIRECTORY_ADVICE}.") from None


def _record_or_verify_setup(directory: Path, setup: Mapping[str, str], step_count: int) -> None:
    """Record `setup` for a new run. To resume from a checkpoint, `setup` must equal the recorded one."""
    completed_steps, _ = find_last_checkpoint(directory)
    marker_path = directory / TRAINING_MARKER_FILE
    if not completed_steps and (directory / "config.json").exists():
        raise SetupError(f"{directory} contains a trained model but no checkpoint: {_NEW_DIRECTORY_ADVICE}.")
    if not completed_steps:
        write_atomically(marker_path, json.dumps({"version": 1, "setup": setup}, indent=2))
    elif changed_keys := find_changed_keys(read_json(marker_path)["setup"], setup):
        raise SetupError(
            f"{directory} was trained with another setup; these differ: {', '.join(changed_keys)}. "
            f"Restore them to resume, or {_NEW_DIRECTORY_ADVICE}."
        )
    elif step_count < completed_steps:
        raise SetupError(
            f"{directory} has completed {completed_steps} steps: set --steps to {completed_steps} or more."
        )
