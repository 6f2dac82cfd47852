"""Loads an ONNX model from an optimised copy in the cache, which takes a third of the time of the original."""

import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnxruntime
from tokenizers import Tokenizer

from art.core.filesystem import cache_folder
from art.core.hub import fetch_hub_file

_TOKENIZER_FILE = "tokenizer.json"
_MODEL_FILE = "model.onnx"
_WEIGHTS_FILE = "weights.bin"


def load_model(repository: str, threads: int) -> tuple[Any, Any]:
    """Return the tokenizer and an inference session for a hub `repository`."""
    directory = cache_folder() / "embedders" / f"{repository.replace('/', '--')}-{onnxruntime.__version__}"
    try:
        return _open_session(
            directory / _TOKENIZER_FILE, directory / _MODEL_FILE, _build_session_options(threads, "ORT_DISABLE_ALL")
        )
    except Exception:  # The copy is missing or corrupt. Both libraries raise plain Exception.
        shutil.rmtree(directory, ignore_errors=True)
    tokenizer = fetch_hub_file(repository, _TOKENIZER_FILE)
    model_path = fetch_hub_file(repository, f"onnx/{_MODEL_FILE}")
    with suppress(Exception):  # The cache is full or read-only, or another process saved the copy first.
        _save_optimized_copy(tokenizer, model_path, directory)
    return _open_session(tokenizer, model_path, _build_session_options(threads, "ORT_ENABLE_EXTENDED"))


def _save_optimized_copy(tokenizer: Path, model_path: Path, directory: Path) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
        (staging_directory := Path(temporary_directory, "model")).mkdir()
        options = _build_session_options(
            1, "ORT_ENABLE_EXTENDED"
        )  # The level above this would tie the copy to one kind of CPU.
        options.optimized_model_filepath = str(staging_directory / _MODEL_FILE)
        # Weights in a separate file are memory-mapped instead of being parsed.
        options.add_session_config_entry("session.optimized_model_external_initializers_file_name", _WEIGHTS_FILE)
        _open_session(shutil.copyfile(tokenizer, staging_directory / _TOKENIZER_FILE), model_path, options)
        staging_directory.rename(directory)


def _build_session_options(threads: int, optimisation: str) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.graph_optimization_level = getattr(onnxruntime.GraphOptimizationLevel, optimisation)
    # Spinning threads would take the cores from the embedded model.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _open_session(tokenizer: Path, model_path: Path, options: Any) -> tuple[Any, Any]:
    return Tokenizer.from_file(str(tokenizer)), onnxruntime.InferenceSession(
        model_path, options, ["CPUExecutionProvider"]
    )
