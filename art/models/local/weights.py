"""Resolves the name of a local model to a GGUF file, which is downloaded and converted on first use."""

import hashlib
import logging
import re
import shutil
from collections.abc import Mapping
from fnmatch import fnmatch
from pathlib import Path

from art.core.errors import SetupError
from art.core.filesystem import cache_folder, write_atomically
from art.core.hub import fetch_hub_file, find_cached_file, list_hub_files
from art.models.local.resource_checks import format_gigabytes, require_disk_space, require_memory

_HUB_SOURCE_PATTERN = re.compile(r"(?P<repository>\w[\w.-]*/[\w.-]+)(?:/(?P<filename>.+\.gguf))?")
_PREFERRED_QUANTIZATIONS = ("q8_0", "q4_k_m", "q5_k_m", "q4_0")
_WEIGHTS_GLOB = "model*.safetensors"
_CHECKPOINT_GLOBS = (_WEIGHTS_GLOB, "config.json", "tokenizer*", "special_tokens*", "chat_template*")
_SHARD_SUFFIX_PATTERN = re.compile(r"-\d{5}-of-\d{5}\.gguf$")
_SIZE_RATIO_BY_BITS = {4: 0.31, 8: 0.54}
"""The size of a quantized GGUF file relative to the 16-bit weights."""

_logger = logging.getLogger("art")


def resolve_gguf_file(source: str, bits: int = 8) -> Path:
    """`source` is a GGUF file, a checkpoint directory, a hub repository, or `owner/repository/file.gguf`.

    A checkpoint is converted and quantized to `bits`.
    """
    path = Path(source).expanduser()
    if path.is_file():
        return path.resolve()
    if path.is_dir():
        stamps = get_file_stamps(source)
        file_sizes = {name: size for name, size, _ in stamps}
        output_path = _get_cache_path(f"{path.resolve()} {stamps}", bits)
        return _convert_with_lock(source, file_sizes, output_path, bits, checkpoint_directory=path)
    match = _HUB_SOURCE_PATTERN.fullmatch(source)
    if not match or match["repository"].endswith(".gguf"):
        raise SetupError(f"There is no model file at '{source}': give a .gguf path or a hub id such as owner/name.")
    return _resolve_hub_model(source, match["repository"], match["filename"], bits)


def get_file_stamps(source: str) -> list[tuple[str, int, int]]:
    """Return the name, size and mtime of each model file, which is too large to hash. A hub id has no stamps."""
    path = Path(source).expanduser()
    files = [path] if path.is_file() else sorted(file for pattern in _CHECKPOINT_GLOBS for file in path.glob(pattern))
    return [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in files if file.is_file()]


def _resolve_hub_model(source: str, repository: str, filename: str | None, bits: int) -> Path:
    output_path = _get_cache_path(source, bits)
    if output_path.exists():
        return output_path
    # The manifest records the selected files, because listing a repository needs the network.
    manifest_path = output_path.with_suffix(".txt")
    if not manifest_path.exists():
        file_sizes = list_hub_files(repository)
        if not (filename or any(name.endswith(".gguf") for name in file_sizes)):
            return _convert_with_lock(source, file_sizes, output_path, bits, checkpoint_directory=None)
        shards = _select_gguf_shards(repository, filename, file_sizes)
        if download_size := sum(file_sizes[name] for name in shards if not find_cached_file(repository, name)):
            from huggingface_hub.constants import HF_HUB_CACHE

            require_disk_space(Path(HF_HUB_CACHE), download_size, source, "HF_HOME")
            _logger.info("Downloading %s (%s). This happens once.", source, format_gigabytes(download_size))
        write_atomically(manifest_path, "\n".join(shards))
    shard_paths = [fetch_hub_file(repository, name) for name in manifest_path.read_text(encoding="utf-8").split("\n")]
    return shard_paths[0]


def _select_gguf_shards(repository: str, filename: str | None, file_sizes: Mapping[str, int]) -> list[str]:
    """Return the files of one model. Projectors and draft heads, which are much smaller, are excluded."""
    shards_by_model: dict[str, list[str]] = {}
    for name in sorted(name for name in file_sizes if name.endswith(".gguf")):
        shards_by_model.setdefault(_SHARD_SUFFIX_PATTERN.sub("", name), []).append(name)
    if filename:
        if filename not in file_sizes:
            available = ", ".join(shards_by_model) or "none"
            raise SetupError(f"'{repository}' has no {filename}; its GGUF files are: {available}.")
        return shards_by_model[_SHARD_SUFFIX_PATTERN.sub("", filename)]
    model_sizes = {model: sum(file_sizes[name] for name in shards) for model, shards in shards_by_model.items()}
    min_size = max(model_sizes.values()) / 8
    candidates = [model for model, size in model_sizes.items() if "mmproj" not in model and size > min_size]

    def rank_model(model: str) -> tuple[list[bool], int]:
        return [quantization in model.lower() for quantization in _PREFERRED_QUANTIZATIONS], model_sizes[model]

    return shards_by_model[max(candidates, key=rank_model)]


def _get_cache_path(identity: str, bits: int) -> Path:
    return cache_folder() / "models" / f"{hashlib.sha256(identity.encode()).hexdigest()[:16]}-q{bits}_0.gguf"


def _convert_with_lock(
    source: str, file_sizes: Mapping[str, int], output_path: Path, bits: int, checkpoint_directory: Path | None
) -> Path:
    """Create `output_path` unless it exists. Partial files go in one directory, which the next attempt clears."""
    from filelock import FileLock

    work_directory = output_path.with_suffix(".partial")
    try:
        with FileLock(output_path.with_suffix(".lock")):
            if not output_path.exists():
                shutil.rmtree(work_directory, ignore_errors=True)
                work_directory.mkdir()
                try:
                    path = _fetch_and_convert(source, file_sizes, work_directory, bits, checkpoint_directory)
                    path.replace(output_path)
                finally:
                    shutil.rmtree(work_directory, ignore_errors=True)
    except OSError as error:
        raise SetupError(
            f"Cannot write {source} to {output_path.parent} ({error.strerror or error}): free some disk space or set "
            "ART_CACHE_DIR to another directory, and run the same command again."
        ) from error
    return output_path


def _fetch_and_convert(
    source: str, file_sizes: Mapping[str, int], work_directory: Path, bits: int, checkpoint_directory: Path | None
) -> Path:
    """Convert `checkpoint_directory`, or the hub repository `source` if that is None. Returns the GGUF file."""
    from art.models.local.gguf_conversion import convert_checkpoint, validate_checkpoint

    def fetch_file(name: str) -> Path:
        return checkpoint_directory / name if checkpoint_directory else fetch_hub_file(source, name, work_directory)

    validate_checkpoint(source, fetch_file)
    if not (shards := sorted(name for name in file_sizes if fnmatch(name, _WEIGHTS_GLOB))):
        raise SetupError(f"'{source}' has no model.safetensors.")
    missing_shards = [] if checkpoint_directory else [name for name in shards if not find_cached_file(source, name)]
    download_size = sum(file_sizes[name] for name in missing_shards)
    output_size = int(sum(file_sizes[name] for name in shards) * _SIZE_RATIO_BY_BITS[bits])
    require_memory(output_size, source)
    require_disk_space(work_directory, download_size + output_size, source, "ART_CACHE_DIR")
    if download_size:
        action = f"Downloading {source} ({format_gigabytes(download_size)}) and converting it"
    else:
        action = f"Converting {source}"
    _logger.info(
        "%s to %d bits. This happens once, and keeps %s in %s.",
        action,
        bits,
        format_gigabytes(output_size),
        work_directory.parent,
    )
    for name in file_sizes.keys() - shards:
        is_checkpoint_file = any(fnmatch(name, pattern) for pattern in _CHECKPOINT_GLOBS)
        if is_checkpoint_file and (path := fetch_file(name)) != work_directory / name:
            shutil.copyfile(path, work_directory / name)
    output_path = work_directory / "model.gguf"
    convert_checkpoint(source, work_directory, [fetch_file(name) for name in shards], output_path, bits)
    return output_path
