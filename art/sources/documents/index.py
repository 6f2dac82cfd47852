"""Hybrid ranking of passages by BM25 and embedding similarity."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence

import bm25s
import numpy as np
from numpy.typing import NDArray

from art.core.model import Embedder
from art.retrieval.embedders import OnnxEmbedder
from art.retrieval.embedding_cache import embed_with_cache
from art.retrieval.vector_index import VectorIndex
from art.sources.documents.chunking import Passage
from art.sources.documents.progress import IndexingProgress, ProgressEmbedder
from art.sources.documents.static_embedder import StaticEmbedder
from art.sources.documents.tokenization import compile_pattern, extract_terms

type Scores = NDArray[np.float64]

_NEIGHBOR_COUNT = 100
_SEARCH_RERANK_COUNT = 20
_TOPIC_RERANK_COUNT = 5
_SIMILARITY_WEIGHT = 1.5
# A passage is relevant if it has this similarity to the query, or this fraction of the query's term weights.
_MIN_SIMILARITY = 0.33
_MIN_COVERAGE = 0.4
_MIN_COVERAGE_WITHOUT_EMBEDDINGS = 0.05
_MIN_TOPIC_SIMILARITY = 0.5
_LINKED_TITLE_BONUS = 0.7
"""Added to a passage whose title occurs in the query or in the best passage, as if that were a link to it."""
_MAX_TITLE_TERMS = 8
_MIN_TITLE_IDF = 3.0


class PassageIndex:
    """An immutable index of `passages`.

    If their total length exceeds `full_embedding_limit` and `embedder` is the default, they are indexed with static
    embeddings, and `embedder` only reranks the best candidates of each query.
    """

    def __init__(
        self, passages: Sequence[Passage], embedder: Embedder, full_embedding_limit: int, progress: IndexingProgress
    ) -> None:
        passages_by_text = {passage.titled_text: passage for passage in reversed(passages)}  # The first copy is kept.
        self._passages = list(reversed(passages_by_text.values()))
        self._texts = [_replace_surrogates(passage.titled_text) for passage in self._passages]
        self._indexes_by_title: dict[tuple[str, ...], list[int]] = {}
        passage_terms = []
        for index, passage in enumerate(self._passages):
            title_terms = tuple(extract_terms(passage.title.partition(" (")[0]))
            self._indexes_by_title.setdefault(title_terms, []).append(index)
            passage_terms.append(extract_terms(self._texts[index]) or ["-"])
            progress.report_count(index + 1, f"of {len(self._passages):,} passages tokenized")
        self._document_frequencies = Counter(term for terms in passage_terms for term in set(terms))
        self._bm25 = bm25s.BM25(k1=0.9, b=0.4)
        if passage_terms:
            self._bm25.index(passage_terms, show_progress=False)

        self._embedder = embedder
        is_large = sum(map(len, self._texts)) > full_embedding_limit
        self._uses_reranking = is_large and embedder.identity == OnnxEmbedder.identity
        index_embedder = StaticEmbedder() if self._uses_reranking else embedder
        self._vector_index = VectorIndex(ProgressEmbedder(index_embedder, progress, len(self._texts)), self._texts)

    def compute_idf(self, term: str) -> float:
        """Return the inverse document frequency of `term`."""
        return math.log((len(self._passages) + 1) / (self._document_frequencies[term] + 0.5))

    def has_topic(self, question: str) -> bool:
        """Return whether some passage is clearly on the topic of `question`."""
        similarities = self._compute_similarities(question, _TOPIC_RERANK_COUNT)
        return any(similarity >= _MIN_TOPIC_SIMILARITY for similarity in similarities.values())

    def search_passages(self, query: str, count: int) -> list[Passage]:
        """Return up to `count` relevant passages, best first."""
        if not self._passages:
            return []
        similarities = self._compute_similarities(query, _SEARCH_RERANK_COUNT)
        scores = self._compute_scores(query, similarities)
        best_index = int(scores.argmax())
        linked_indexes = [
            max(indexes, key=scores.__getitem__)
            for indexes in self._find_mentioned_titles(f"{query} {self._passages[best_index].text}")
            if best_index not in indexes
        ]
        scores[linked_indexes] += _LINKED_TITLE_BONUS
        scores[best_index] = np.inf
        top_indexes = _find_top_indexes(scores, count)
        relevant_indexes = self._select_relevant(query, top_indexes, similarities)
        if best_index in relevant_indexes:
            relevant_indexes.update(linked_indexes)
        return [self._passages[index] for index in top_indexes if index in relevant_indexes]

    def _compute_similarities(self, query: str, rerank_count: int) -> dict[int, float]:
        """Return the cosine similarities to `query` of its nearest passages, by index."""
        # An English embedder maps all texts in another script to similar vectors, so only BM25 can rank them.
        if not self._passages or (getattr(self._embedder, "latin_only", False) and not _is_mostly_latin(query)):
            return {}
        query = _replace_surrogates(query)
        similarities = dict(self._vector_index.search(query, _NEIGHBOR_COUNT))
        if not self._uses_reranking:
            return similarities
        candidates = _find_top_indexes(self._compute_scores(query, similarities), rerank_count)
        vectors = embed_with_cache(self._embedder, [self._texts[index] for index in candidates])
        return dict(zip(candidates, (vectors @ self._embedder.embed([query])[0]).tolist(), strict=True))

    def _compute_scores(self, query: str, similarities: Mapping[int, float]) -> Scores:
        """Return the hybrid score of each passage. One that is absent from `similarities` gets their minimum."""
        scores = np.full(len(self._passages), min(similarities.values(), default=0.0))
        scores[list(similarities)] = list(similarities.values())
        scores *= _SIMILARITY_WEIGHT
        term_weights = self._compute_term_weights(query)
        if indexed_terms := [term for term in term_weights if term in self._document_frequencies]:
            scores += self._bm25.get_scores(indexed_terms) / sum(term_weights.values())
        return scores

    def _compute_term_weights(self, query: str) -> dict[str, float]:
        return {term: self.compute_idf(term) for term in extract_terms(query)}

    def _find_mentioned_titles(self, text: str) -> list[list[int]]:
        """Return the passage indexes of each title that occurs in `text`. A title of common terms does not count."""
        terms = extract_terms(text)
        sizes = range(1, _MAX_TITLE_TERMS + 1)
        phrases = {tuple(terms[start : start + size]) for size in sizes for start in range(len(terms))}
        return [
            self._indexes_by_title[title]
            for title in phrases & self._indexes_by_title.keys()
            if sum(map(self.compute_idf, title)) >= _MIN_TITLE_IDF
        ]

    def _select_relevant(self, query: str, indexes: Sequence[int], similarities: Mapping[int, float]) -> set[int]:
        term_weights = self._compute_term_weights(query)
        matched_weights = {}
        for index in indexes:
            matched_terms = term_weights.keys() & extract_terms(self._passages[index].titled_text)
            matched_weights[index] = sum(term_weights[term] for term in sorted(matched_terms))
        similar_indexes = {index for index in indexes if similarities.get(index, 0) >= _MIN_SIMILARITY}
        min_coverage = _MIN_COVERAGE if similarities else _MIN_COVERAGE_WITHOUT_EMBEDDINGS
        # Matching more of the query than a similar passage does is also enough, as for one row of a long table.
        threshold = min(
            [sum(term_weights.values()) * min_coverage, *(matched_weights[index] for index in similar_indexes)]
        )
        return similar_indexes | {index for index in indexes if matched_weights[index] > threshold}


def _find_top_indexes(scores: Scores, count: int) -> list[int]:
    return list(map(int, np.argsort(-scores, kind="stable")[:count]))


def _is_mostly_latin(text: str) -> bool:
    return 2 * len(compile_pattern(r"\p{Latin}").findall(text)) >= len(compile_pattern(r"\p{L}").findall(text))


def _replace_surrogates(text: str) -> str:
    """JSON can contain lone surrogates, which the embedder's tokenizer rejects."""
    return text.encode(errors="replace").decode()
