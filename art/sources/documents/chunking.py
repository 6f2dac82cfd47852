"""Sections and passages: the units in which documents are extracted and indexed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from art.sources.documents.segmentation import join_segments, split_segments

_MAX_PASSAGE_LENGTH = 1200
"""In characters. This is about the input limit of the default embedder."""


class Section(NamedTuple):
    level: int
    """The heading's level from 1 to 6, or 0 for the text before any heading."""
    heading: str
    body: str


@dataclass(frozen=True)
class Passage:
    source: str
    title: str
    text: str

    @property
    def titled_text(self) -> str:
        return f"{self.title}: {self.text}" if self.title else self.text


def convert_sections(sections: Sequence[Section]) -> Iterator[Passage]:
    """Yield each of `sections` as a passage whose title is the path of headings above it."""
    headings: dict[int, str] = {}
    for section, next_section in zip(sections, [*sections[1:], Section(0, "", "")], strict=True):
        headings = {level: heading for level, heading in headings.items() if level < section.level}
        headings[section.level] = " ".join(section.heading.split())
        titles = list(dict.fromkeys(filter(None, headings.values())))
        body = section.body
        if titles and not body.strip() and next_section.level <= section.level:
            body = titles.pop()  # A heading without a body or subsections would otherwise be lost.
        yield Passage(source="", title=", ".join(titles), text=body)


def split_passage(passage: Passage) -> Iterator[Passage]:
    """Split `passage` into parts of about equal length, each of which ends with a sentence or a row."""
    if len(passage.text) <= _MAX_PASSAGE_LENGTH:
        if passage.text.strip():
            yield replace(passage, text=passage.text.strip())
        return
    segments = split_segments(passage.text)
    total_length = sum(len(segment.text) for segment in segments)
    target_length = total_length / (total_length // _MAX_PASSAGE_LENGTH + 1)
    start = 0
    length = 0
    for end, segment in enumerate(segments, 1):
        length += len(segment.text)
        if length >= target_length or end == len(segments):
            yield replace(passage, text=join_segments(segments[start:end]))
            start = end
            length = 0
