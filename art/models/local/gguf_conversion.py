"""Converts a SmolLM2 or SmolLM3 checkpoint to a GGUF file, without torch."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  The import registers bfloat16 with NumPy.
import numpy as np
from gguf import GGMLQuantizationType, TokenType
from numpy.typing import NDArray
from rich.console import Console
from rich.progress import track
from safetensors import SafetensorError, safe_open

from art.core.errors import SetupError
from art.core.filesystem import read_json

_QUANTIZATION_BATCH_ROWS = 1024
_LLAMA_3_SPLIT_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)


@dataclass(frozen=True)
class _ModelFamily:
    architecture: gguf.MODEL_ARCH
    config: Mapping[str, Any]
    pre_tokenizer_name: str
    """llama.cpp's name for the sequence in `pre_tokenizers`."""
    pre_tokenizers: Sequence[Mapping[str, Any]]


# An incorrect conversion degrades the model without an error, so any untested configuration is rejected.
_FAMILIES = {
    "llama": _ModelFamily(
        gguf.MODEL_ARCH.LLAMA,
        {"hidden_act": "silu", "vocab_size": 49152},
        "smollm",
        [{"type": "Digits", "individual_digits": True}, {"type": "ByteLevel", "use_regex": True}],
    ),
    "smollm3": _ModelFamily(
        gguf.MODEL_ARCH.SMOLLM3,
        {"hidden_act": "silu", "vocab_size": 128256, "no_rope_layer_interval": 4},
        "llama-bpe",
        [{"type": "Split", "pattern": {"Regex": _LLAMA_3_SPLIT_PATTERN}}, {"type": "ByteLevel", "use_regex": False}],
    ),
}
_UNSUPPORTED_CONFIG_KEYS = (
    "rope_scaling",
    "rope_interleaved",
    "attention_bias",
    "mlp_bias",
    "quantization_config",
    "use_sliding_window",
)


def validate_checkpoint(name: str, fetch_file: Callable[[str], Path]) -> tuple[dict[str, Any], list[tuple[str, int]]]:
    """Return the configuration, and each token with its type. Raises SetupError if the checkpoint is unsupported.

    `fetch_file` returns the path of a checkpoint file, given its name.
    """
    config = read_json(fetch_file("config.json"))
    family = _FAMILIES.get(config.get("model_type"))
    head_size = _get_head_size(config)
    if (
        family is None
        or any(config.get(key) != value for key, value in family.config.items())
        or any(config.get(key) for key in _UNSUPPORTED_CONFIG_KEYS)
        or _get_rope_parameters(config).get("rope_type", "default") != "default"
        or config.get("head_dim", head_size) != head_size
    ):
        raise _create_unsupported_error(name, "architecture")
    tokenizer = read_json(fetch_file("tokenizer.json"))
    pre_tokenizers = (tokenizer.get("pre_tokenizer") or {}).get("pretokenizers", [])
    if len(pre_tokenizers) != len(family.pre_tokenizers) or tokenizer["normalizer"]:
        raise _create_unsupported_error(name, "tokenizer")
    tokens = {token_id: (token, TokenType.NORMAL) for token, token_id in tokenizer["model"]["vocab"].items()}
    for added_token in tokenizer["added_tokens"]:
        token_type = TokenType.CONTROL if added_token["special"] else TokenType.USER_DEFINED
        tokens[added_token["id"]] = (added_token["content"], token_type)
    pairs = zip(family.pre_tokenizers, pre_tokenizers, strict=True)
    has_expected_pre_tokenizers = all(expected.items() <= actual.items() for expected, actual in pairs)
    if not has_expected_pre_tokenizers or len(tokens) != config["vocab_size"]:
        raise _create_unsupported_error(name, "tokenizer")
    return config, [tokens[token_id] for token_id in range(len(tokens))]


def convert_checkpoint(name: str, config_directory: Path, shards: Sequence[Path], output_path: Path, bits: int) -> None:
    """`config_directory` contains the configuration and the tokenizer, and `shards` are the safetensors files."""
    config, tokens = validate_checkpoint(name, config_directory.joinpath)
    family = _FAMILIES[config["model_type"]]
    head_size = _get_head_size(config)
    writer = gguf.GGUFWriter(output_path, config["model_type"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(_get_rope_parameters(config)["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer_name)
    writer.add_token_list([token for token, _ in tokens])
    writer.add_token_types([token_type for _, token_type in tokens])
    special_vocabulary = gguf.SpecialVocab(config_directory, load_merges=True)
    special_vocabulary.add_special_token["bos"] = False
    special_vocabulary.add_to_gguf(writer, quiet=True)
    tensor_names = gguf.get_tensor_name_map(family.architecture, config["num_hidden_layers"])
    try:
        _write_tensors(writer, name, shards, tensor_names, head_size, bits)
    except SafetensorError as error:
        raise SetupError(f"The weights of '{name}' are corrupt ({error}): download or save them again.") from None
    finally:
        writer.close()


def _write_tensors(
    writer: gguf.GGUFWriter,
    model: str,
    shards: Sequence[Path],
    tensor_names: gguf.TensorNameMap,
    head_size: int,
    bits: int,
) -> None:
    """Write the header for all tensors, then each tensor in turn, so that only one is in memory at a time."""
    tensors = []
    for shard in shards:
        with safe_open(shard, framework="numpy") as checkpoint:
            shapes = {key: checkpoint.get_slice(key).get_shape() for key in checkpoint.keys()}  # noqa: SIM118
        for key, shape in shapes.items():
            if (gguf_name := tensor_names.get_name(key, try_suffixes=(".weight",))) is None:
                raise _create_unsupported_error(model, "architecture")
            quantization = _select_quantization(key, shape, bits)
            byte_count = int(np.prod(gguf.quant_shape_to_byte_shape(shape, quantization)))
            writer.add_tensor_info(gguf_name, shape, np.dtype(np.float32), byte_count, quantization)
            tensors.append((shard, key, quantization))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        for shard, key, quantization in track(tensors, "Converting", console=Console(stderr=True), transient=True):
            with safe_open(shard, framework="numpy") as checkpoint:
                weight = checkpoint.get_tensor(key)
            if key.endswith(("q_proj.weight", "k_proj.weight")):
                # For RoPE, Transformers pairs a head's row i with row i + head_size/2. llama.cpp pairs adjacent rows.
                permutation = np.arange(head_size).reshape(2, -1).T.ravel()
                weight = weight.reshape(-1, head_size, weight.shape[1])[:, permutation].reshape(weight.shape)
            starts = range(0, len(weight), _QUANTIZATION_BATCH_ROWS)
            batches = [weight[start : start + _QUANTIZATION_BATCH_ROWS] for start in starts]
            quantized_batches = pool.map(_quantize_rows, batches, [quantization] * len(batches))
            writer.write_tensor_data(np.concatenate(list(quantized_batches)))


def _select_quantization(key: str, shape: Sequence[int], bits: int) -> GGMLQuantizationType:
    if len(shape) == 1:
        return GGMLQuantizationType.F32
    # The embedding stays at 8 bits: it is also the output layer, which 4-bit quantization degrades most.
    return GGMLQuantizationType.Q4_0 if bits == 4 and ".layers." in key else GGMLQuantizationType.Q8_0


def _quantize_rows(rows: NDArray[Any], quantization: GGMLQuantizationType) -> NDArray[Any]:
    return gguf.quantize(rows.astype(np.float32), quantization)


def _get_rope_parameters(config: dict[str, Any]) -> dict[str, Any]:
    return config.get("rope_parameters") or config


def _get_head_size(config: dict[str, Any]) -> int:
    return int(config.get("hidden_size", 0) // config.get("num_attention_heads", 1))


def _create_unsupported_error(name: str, component: str) -> SetupError:
    return SetupError(
        f"'{name}' has no GGUF file, and its {component} is not that of SmolLM2 or SmolLM3, which ART converts: "
        "name a GGUF repository of this model, or convert it with llama.cpp's convert_hf_to_gguf.py."
    )
