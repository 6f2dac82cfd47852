"""The text that the model sees of a search: the sentences and rows that best match the query."""

from collections.abc import Callable, Mapping, Sequence

from pydantic import BaseModel, Field

from art.core.tool import Output
from art.sources.documents.chunking import Passage
from art.sources.documents.segmentation import MAX_LABEL_LENGTH, MAX_SEGMENT_LENGTH, Segment, split_segments
from art.sources.documents.tokenization import extract_terms

_MIN_EXCERPT_LENGTH = 3
_TITLE_TERM_WEIGHT = 0.3
_PREVIOUS_SEGMENT_WEIGHT = 0.3


class ExcerptSettings(BaseModel, extra="forbid"):
    count: int = Field(3, ge=1, le=20)
    """The number of passages."""
    length: int = Field(900, ge=100, le=50_000)
    """The total length of their excerpts, in characters."""

    @property
    def max_result_length(self) -> int:
        """`length`, plus a source, a title and one complete table row for each passage."""
        return self.length + self.count * (2 * (MAX_LABEL_LENGTH + 10) + MAX_SEGMENT_LENGTH)


def create_search_output(
    query: str, passages: Sequence[Passage], length: int, get_term_weight: Callable[[str], float] = lambda term: 1
) -> Output:
    """Return the whole `passages` as the value, and about `length` characters of excerpts as the text."""
    if not passages:
        return Output([], "Nothing related was found.", computed=False)
    term_weights = {term: get_term_weight(term) for term in extract_terms(query)}
    lines: list[str] = []
    remaining_length = length
    # The best passage is processed last, so that it gets the length that the others did not use.
    for rank, passage in reversed(list(enumerate(passages))):
        max_length = remaining_length if rank == 0 else remaining_length // (rank + 2)
        excerpt = _create_excerpt(passage, term_weights, max(max_length, _MIN_EXCERPT_LENGTH))
        remaining_length -= len(excerpt)
        title = _truncate_label(passage.title)
        lines.insert(0, f"({_truncate_label(passage.source)}) {f'{title}: ' if title else ''}{excerpt}")
    return Output(
        value=[passage.titled_text for passage in passages],
        text="\n".join(lines),
        sources=tuple(passage.source for passage in passages),
    )


def _truncate_label(text: str) -> str:
    text = " ".join(text.split())
    return text if len(text) <= MAX_LABEL_LENGTH else f"…{text[-MAX_LABEL_LENGTH:]}"


def _create_excerpt(passage: Passage, term_weights: Mapping[str, float], max_length: int) -> str:
    """Return the segments with the highest scores that fit in `max_length`, in their original order."""
    segments = split_segments(passage.text) or [Segment(passage.text)]
    scores = _score_segments(segments, passage.title, term_weights)
    best_index, *other_indexes = sorted(range(len(segments)), key=lambda index: -scores[index])
    best_segment = segments[best_index]
    # A row is never truncated, because its cells would no longer align with the header.
    if not best_segment.header and len(best_segment.text) > max_length:
        return _truncate_sentence(best_segment.text, term_weights, max_length)
    selected_indexes = [best_index]
    for index in other_indexes:
        if len(segments[index].text) > max_length:
            continue
        if len(_format_segments(segments, [*selected_indexes, index])) <= max_length:
            selected_indexes.append(index)
    return _format_segments(segments, selected_indexes)


def _score_segments(segments: Sequence[Segment], title: str, term_weights: Mapping[str, float]) -> list[float]:
    """A segment scores for its own query terms and for those of the previous segment.

    Terms that occur in `title` count less, because they do not distinguish the segments.
    """
    title_terms = set(extract_terms(title))
    weights = {
        term: weight * (_TITLE_TERM_WEIGHT if term in title_terms else 1) for term, weight in term_weights.items()
    }
    # Terms are sorted so that the floating-point sums do not depend on the hash seed.
    scores = [sum(weights.get(term, 0) for term in sorted(set(extract_terms(segment.text)))) for segment in segments]
    return [
        score + _PREVIOUS_SEGMENT_WEIGHT * previous_score
        for score, previous_score in zip(scores, [0.0, *scores[:-1]], strict=True)
    ]


def _format_segments(segments: Sequence[Segment], indexes: Sequence[int]) -> str:
    """Join sentences on one line, with … at each omission. Put each row on its own line, under its header."""
    text = ""
    previous_index = None
    for index in sorted(indexes):
        segment = segments[index]
        previous_header = "" if previous_index is None else segments[previous_index].header
        if segment.header and segment.header != previous_header:
            text += f"\n{segment.header}"
        if segment.header or previous_header:
            text += "\n"
        elif previous_index is not None:
            text += " " if index == previous_index + 1 else " … "
        text += segment.text
        previous_index = index
    return text


def _truncate_sentence(sentence: str, term_weights: Mapping[str, float], max_length: int) -> str:
    """Return the start or the end of `sentence`, whichever has the greater weight of query terms."""
    length = max_length - len(" …")
    prefix = (sentence[:length].rpartition(" ")[0] or sentence[:length]) + " …"
    suffix = "… " + (sentence[-length:].partition(" ")[2] or sentence[-length:])
    return max(prefix, suffix, key=lambda text: sum(term_weights.get(term, 0) for term in extract_terms(text)))
