"""Ranks texts by a weighted mean of embedding and TF-IDF similarity."""

import threading
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from art.core.model import Embedder
from art.retrieval.vector_index import VectorIndex

if TYPE_CHECKING:
    from art.retrieval.tfidf import TfidfIndex

CANDIDATE_COUNT = 400
"""The number of nearest texts by embedding that are reranked with TF-IDF."""


class HybridIndex:
    """Text `i` is `embedded_texts[i]` in the vector index and `tfidf_texts[i]` in the other. Both are built lazily."""

    def __init__(self, embedder: Embedder, embedded_texts: Sequence[str], tfidf_texts: Sequence[str]) -> None:
        self._embedder = embedder
        self._embedded_texts = embedded_texts
        self._tfidf_texts = tfidf_texts
        self._build_lock = threading.Lock()
        self._indexes: tuple[VectorIndex, TfidfIndex] | None = None

    def rank_texts(
        self,
        query: str,
        query_vector: Any,
        tfidf_weight: float,
        is_eligible: Callable[[int], bool],
        candidate_indexes: Sequence[int] = (),
    ) -> list[tuple[int, float]]:
        """Return (index, score) pairs of eligible texts, best first. `candidate_indexes` replaces the vector search."""
        import numpy as np

        vector_index, tfidf_index = self._get_indexes()
        tfidf_scores = tfidf_index.compute_similarities(query)
        search_count = CANDIDATE_COUNT
        while True:  # Widen the search until it finds enough eligible texts.
            if candidate_indexes:
                indexes = np.array(candidate_indexes)
                vector_scores = vector_index.compute_similarities(query_vector, indexes)
            else:
                indexes, vector_scores = vector_index.find_nearest(query_vector, search_count)
            scores = (1 - tfidf_weight) * vector_scores.astype(float) + tfidf_weight * tfidf_scores[indexes]
            order = (-scores).argsort(kind="stable")
            ranked = zip(indexes[order].tolist(), scores[order].tolist(), strict=True)
            eligible = [(index, score) for index, score in ranked if is_eligible(index)]
            if candidate_indexes or len(indexes) < search_count or len(eligible) >= CANDIDATE_COUNT // 2:
                return eligible
            search_count *= 8

    def _get_indexes(self) -> tuple[VectorIndex, TfidfIndex]:
        from art.retrieval.tfidf import TfidfIndex

        with self._build_lock:
            if self._indexes is None:
                self._indexes = (VectorIndex(self._embedder, self._embedded_texts), TfidfIndex(self._tfidf_texts))
            return self._indexes
