"""An embedder that averages precomputed token vectors, which is about a hundred times faster than a transformer."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from art.core.hub import fetch_hub_file

_REPOSITORY = "minishlab/potion-base-8M"


class StaticEmbedder:
    """A Model2Vec model for English. It is downloaded and loaded on first use."""

    identity = f"static:{_REPOSITORY}"

    @cached_property
    def _tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_file(str(fetch_hub_file(_REPOSITORY, "tokenizer.json")))
        tokenizer.no_padding()
        return tokenizer

    @cached_property
    def _token_vectors(self) -> NDArray[np.float32]:
        from safetensors.numpy import load_file

        return np.asarray(load_file(fetch_hub_file(_REPOSITORY, "model.safetensors"))["embeddings"], np.float32)

    def embed(self, texts: Sequence[str]) -> NDArray[np.float32]:
        encodings = self._tokenizer.encode_batch_fast(list(texts), add_special_tokens=False)
        sums = np.stack([self._token_vectors.take(encoding.ids, axis=0).sum(axis=0) for encoding in encodings])
        norms = np.linalg.norm(sums, axis=1, keepdims=True)
        return np.asarray(sums / np.where(norms > 0, norms, 1), np.float32)
