"""Embedders. Each loads its model on first use."""

import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from art.core.errors import SetupError, create_missing_extra_error
from art.core.hub import clamp_hub_timeouts
from art.core.model import Embedder

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

DEFAULT_EMBEDDER = "default"


def open_embedder(name: str) -> Embedder:
    """Return the default, or a sentence-transformers model: a hub id or a directory, optionally after `st:`."""
    return OnnxEmbedder() if name == DEFAULT_EMBEDDER else SentenceTransformerEmbedder(name.removeprefix("st:"))


class OnnxEmbedder:
    """all-MiniLM-L6-v2 on onnxruntime: the same vectors as sentence-transformers, without torch."""

    _REPOSITORY = "Xenova/all-MiniLM-L6-v2"
    _MAX_TOKENS = 256
    _BATCH_SIZE = 16
    _MAX_SINGLE_THREAD_CHARACTERS = 500
    """For input up to this length, more threads add CPU time and save little wall time."""
    identity = f"onnx:{_REPOSITORY}:mean:{_MAX_TOKENS}"
    latin_only = True  # The search tool uses only BM25 for a query in another script.

    def __init__(self) -> None:
        self._load_lock = threading.Lock()
        self._sessions: dict[int, tuple[Any, Any]] = {}

    def _get_session(self, threads: int) -> tuple[Any, Any]:
        """Return the tokenizer and the inference session. `threads=0` uses all cores."""
        with self._load_lock:
            if threads not in self._sessions:
                from art.retrieval.onnx_model import load_model

                tokenizer, session = load_model(self._REPOSITORY, threads)
                tokenizer.no_padding()
                tokenizer.enable_truncation(self._MAX_TOKENS)
                self._sessions[threads] = tokenizer, session
            return self._sessions[threads]

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        import numpy as np

        tokenizer, session = self._get_session(
            threads=1 if sum(map(len, texts)) <= self._MAX_SINGLE_THREAD_CHARACTERS else 0
        )
        tokens = [tokenizer.encode(text[: self._MAX_TOKENS * 32]).ids for text in texts]
        rows_by_length = sorted(range(len(texts)), key=lambda row: len(tokens[row]))
        vectors = np.empty((len(texts), 384), np.float32)
        for start in range(0, len(texts), self._BATCH_SIZE):
            rows = rows_by_length[start : start + self._BATCH_SIZE]
            ids = np.zeros((len(rows), len(tokens[rows[-1]])), np.int64)
            mask = np.zeros_like(ids)
            for batch_index, row in enumerate(rows):
                ids[batch_index, : len(tokens[row])] = tokens[row]
                mask[batch_index, : len(tokens[row])] = 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums = (session.run(None, inputs)[0] * mask[:, :, None]).sum(axis=1)
            vectors[rows] = sums / np.linalg.norm(sums, axis=1, keepdims=True)
        return vectors


class SentenceTransformerEmbedder:
    def __init__(self, name: str) -> None:
        self._name = name
        self._lock = threading.Lock()

    @cached_property
    def identity(self) -> str:
        """The name and a probe's vector, because the weights in a directory or under a hub id can change."""
        return f"st:{self._name}:{self.embed(['Which model is this?'])[0][:8].round(3).tolist()}"

    @cached_property
    def _model(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise create_missing_extra_error(f"The embedder '{self._name}'", "st") from None
        clamp_hub_timeouts()
        try:
            return SentenceTransformer(str(Path(self._name).expanduser()))
        except (OSError, ValueError) as error:
            raise SetupError(f"Cannot load the embedder '{self._name}': {str(error).splitlines()[0]}") from error

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        import numpy as np

        with self._lock:
            vectors = self._model.encode(list(texts), normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32)
