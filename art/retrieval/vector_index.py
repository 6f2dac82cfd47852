"""Nearest-neighbour search over texts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from art.core.model import Embedder

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class VectorIndex:
    """An exact FAISS index of `texts`. Their vectors are cached on disk, so a rebuild embeds only new texts.

    [(index, similarity)] = VectorIndex(embedder, ["apples", "trains"]).search("fruit", count=1)
    """

    def __init__(self, embedder: Embedder, texts: Sequence[str]) -> None:
        import faiss

        from art.retrieval.embedding_cache import embed_with_cache

        self._embedder = embedder
        self._size = len(texts)
        if texts:
            vectors = embed_with_cache(embedder, texts)
            self._index = faiss.IndexFlatIP(vectors.shape[1])
            self._index.add(vectors)

    def search(self, query: str, count: int) -> list[tuple[int, float]]:
        """Return (index, cosine similarity) pairs of the `count` nearest texts, nearest first."""
        indexes, scores = self.find_nearest(self._embedder.embed([query]), count)
        return list(zip(indexes.tolist(), scores.tolist(), strict=True))

    def find_nearest(self, vector: NDArray[np.float32], count: int) -> tuple[NDArray[np.int64], NDArray[np.float32]]:
        """Return the indexes and similarities of the `count` texts nearest to `vector`."""
        import faiss
        import numpy as np

        if min(count, self._size) < 1:
            return np.empty(0, np.int64), np.empty(0, np.float32)
        # On a busy machine, a multi-threaded search is ten times slower. The thread count is thread-local.
        thread_count = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1)
        scores, indexes = self._index.search(vector, min(count, self._size))
        faiss.omp_set_num_threads(thread_count)
        return indexes[0], scores[0]

    def compute_similarities(self, vector: NDArray[np.float32], indexes: NDArray[np.int64]) -> NDArray[np.float32]:
        """Return the similarity of `vector` to the texts at `indexes`."""
        scores: NDArray[np.float32] = self._index.reconstruct_batch(indexes) @ vector[0]
        return scores
