"""Compares the short word spans of a question with terms and values, by meaning."""

from collections.abc import Collection, Sequence

from art.core.model import Embedder
from art.core.term_spelling import list_words
from art.core.terms import Term

_MIN_TERM_SIMILARITY = 0.48
_MAX_SIMILAR_TERMS = 2
_MAX_WORDS = 40
_MAX_SPAN_WORDS = 2


def find_similar_terms(words: Sequence[str], terms: Collection[Term], embedder: Embedder) -> tuple[str, ...]:
    """Return the names of the `terms` that a span of `words` resembles, best first."""
    from art.retrieval.embedding_cache import embed_with_cache

    spans = _list_spans(words)
    if not spans or not terms:
        return ()
    spellings = [(term.name, spelling.replace("_", " ")) for term in terms for spelling in term.spellings]
    texts = list(dict.fromkeys(text for _, spelling in spellings for text in (spelling, *list_words(spelling))))
    similarities = dict(zip(texts, embed_with_cache(embedder, texts) @ embedder.embed(spans).T, strict=True))
    scores: dict[str, float] = {}
    for name, spelling in spellings:
        span_scores = similarities[spelling]
        # "customers" resembles "active customer", but resembles its word "customer" more, so it is not the term.
        for word in list_words(spelling) if " " in spelling else ():
            span_scores = span_scores * (span_scores >= similarities[word])
        scores[name] = max(scores.get(name, 0), float(span_scores.max()))
    names = [name for name, score in scores.items() if score >= _MIN_TERM_SIMILARITY]
    return tuple(sorted(names, key=lambda name: -scores[name])[:_MAX_SIMILAR_TERMS])


def compute_span_similarity(words: Sequence[str], text: str, embedder: Embedder) -> float:
    """Return the highest similarity of `text` to a span of `words`."""
    vectors = embedder.embed([text, *_list_spans(words)])
    return float((vectors[1:] @ vectors[0]).max(initial=0))


def _list_spans(words: Sequence[str]) -> list[str]:
    words = [word for word in words if not word.isdigit()][:_MAX_WORDS]
    spans = (
        " ".join(words[start : start + length])
        for length in range(1, _MAX_SPAN_WORDS + 1)
        for start in range(len(words) - length + 1)
    )
    return list(dict.fromkeys(spans))
