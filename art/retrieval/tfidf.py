"""TF-IDF similarity. Embeddings capture a question's topic, but its type shows in function words and symbols."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from art.core.tokenization import UNSPACED_SCRIPTS

_NUMBER = re.compile(r"\d[\d,]*(?:\.\d+)?")
_TOKEN = re.compile(rf"[^\W\d_{UNSPACED_SCRIPTS}]+|[^\s_]")
_STEM_LENGTH = 6
_MAX_CHARACTERS = 4000
_EPSILON = 1e-9


def _extract_terms(text: str) -> set[str]:
    """Return the word stems, the symbols and their bigrams. Every number becomes "0"."""
    tokens = _TOKEN.findall(_NUMBER.sub("0", text[:_MAX_CHARACTERS].casefold()))
    stems = [token[:_STEM_LENGTH] for token in tokens]
    return {*stems, *map(" ".join, pairwise(stems))}


class TfidfIndex:
    """Cosine similarity of TF-IDF vectors with binary term frequencies."""

    def __init__(self, texts: Sequence[str]) -> None:
        text_indexes_by_term = defaultdict(list)
        for index, text in enumerate(texts):
            for term in _extract_terms(text):
                text_indexes_by_term[term].append(index)
        self._postings = {
            term: (np.array(indexes), math.log(1 + len(texts) / len(indexes)) ** 2)
            for term, indexes in text_indexes_by_term.items()
        }
        squared_norms = np.zeros(len(texts))
        for text_indexes, squared_weight in self._postings.values():
            squared_norms[text_indexes] += squared_weight
        self._norms = np.sqrt(np.maximum(squared_norms, _EPSILON))

    def compute_similarities(self, query: str) -> NDArray[np.float64]:
        """Return a similarity between 0 and 1 for each text."""
        dot_products = np.zeros(len(self._norms))
        squared_query_norm = _EPSILON
        for term in sorted(_extract_terms(query) & self._postings.keys()):
            text_indexes, squared_weight = self._postings[term]
            dot_products[text_indexes] += squared_weight
            squared_query_norm += squared_weight
        return dot_products / (self._norms * math.sqrt(squared_query_norm))
