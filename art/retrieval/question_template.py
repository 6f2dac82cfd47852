"""A question's template: its wording, with a slot for each value that it mentions."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from art.core.data_source import Mention
from art.core.tokenization import ID_PATTERN, NUMBER_PATTERN
from art.core.tool import Tool
from art.notations.signature import get_enum_values

NUMBER_KIND = "0"
ID_KIND = "id"

_MAX_SCANNED_CHARACTERS = 4000
_MAX_SLOT_CANDIDATES = 100
_MIN_ID_LENGTH = 4
_MIN_ENUM_VALUE_LENGTH = 3


@dataclass(frozen=True)
class Slot:
    start: int
    end: int
    kinds: tuple[str, ...]
    """Each `table.column` or `tool.parameter` that has the value, or else NUMBER_KIND or ID_KIND."""
    mentions: tuple[Mention, ...] = ()
    """The stored values that the slot may spell."""

    @property
    def is_stored(self) -> bool:
        """Whether the value is in a table or an enum."""
        return "." in self.kinds[0]


@dataclass(frozen=True)
class QuestionTemplate:
    text: str
    slots: Sequence[Slot]

    @property
    def masked_text(self) -> str:
        """The text with a column name in place of each value. Numbers are kept, because they indicate arithmetic."""
        masks = [*map(self._get_mask, self.slots), ""]
        return "".join(part + mask for part, mask in zip(self._split_at_slots(), masks, strict=True))

    @property
    def wording(self) -> tuple[str, ...]:
        """Equal for questions that differ only in their values, case, whitespace and final punctuation."""
        return tuple(part.casefold() for part in self.cased_wording)

    @property
    def cased_wording(self) -> tuple[str, ...]:
        """Like `wording`, but only the case of the first letter is ignored."""
        parts = [" ".join(part.split()) for part in self._split_at_slots()]
        parts[0] = parts[0][:1].lower() + parts[0][1:]
        parts[-1] = parts[-1].rstrip("?.？。 ")
        return tuple(parts)

    @property
    def slot_texts(self) -> list[str]:
        return [self.text[slot.start : slot.end] for slot in self.slots]

    def _get_mask(self, slot: Slot) -> str:
        [(column, _)] = Counter(kind.rpartition(".")[2] for kind in slot.kinds).most_common(1)
        return self.text[slot.start : slot.end] if column == NUMBER_KIND else column.replace("_", " ")

    def _split_at_slots(self) -> list[str]:
        offsets = [0, *(offset for slot in self.slots for offset in (slot.start, slot.end)), len(self.text)]
        return [self.text[start:end] for start, end in zip(offsets[::2], offsets[1::2], strict=True)]


def build_templates(questions: Sequence[str], tools: Iterable[Tool]) -> list[QuestionTemplate]:
    tools = list(tools)
    mention_lists = [tool.source.find_mentions(questions) for tool in tools if tool.source and questions]
    mention_lists.append(_find_enum_mentions(questions, tools))
    return [
        _build_template(question, [mention for mentions in mention_lists for mention in mentions[index]])
        for index, question in enumerate(questions)
    ]


def _find_enum_mentions(questions: Sequence[str], tools: Sequence[Tool]) -> list[list[Mention]]:
    """Return the values of the tools' enum parameters that occur in each question."""
    enum_values: dict[str, list[tuple[str, str]]] = {}
    for tool in tools:
        for parameter in tool.parameters:
            for value in get_enum_values(parameter.schema):
                if isinstance(value, str) and len(value) >= _MIN_ENUM_VALUE_LENGTH:
                    enum_values.setdefault(value.lower(), []).append((value, f"{tool.name}.{parameter.name}"))
    alternatives = "|".join(map(re.escape, sorted(enum_values, key=len, reverse=True))) or "(?!)"
    pattern = re.compile(rf"\b(?:{alternatives})\b", re.IGNORECASE)
    return [
        [
            Mention(match.start(), match.end(), value, kind)
            for match in pattern.finditer(question)
            for value, kind in enum_values.get(match[0].lower(), ())
        ]
        for question in questions
    ]


def _build_template(text: str, mentions: Sequence[Mention]) -> QuestionTemplate:
    """Where candidate slots overlap, the longest wins."""
    mentions_by_span: dict[tuple[int, int], list[Mention]] = {}
    for mention in mentions:
        mentions_by_span.setdefault((mention.start, mention.end), []).append(mention)
    candidates = [
        Slot(start, end, tuple(mention.kind for mention in span_mentions), tuple(span_mentions))
        for (start, end), span_mentions in mentions_by_span.items()
    ]
    scanned_text = text[:_MAX_SCANNED_CHARACTERS]
    ids = (match for match in ID_PATTERN.finditer(scanned_text) if len(match[0]) >= _MIN_ID_LENGTH)
    candidates += [Slot(*match.span(), (ID_KIND,)) for match in ids]
    candidates += [Slot(*match.span(), (NUMBER_KIND,)) for match in NUMBER_PATTERN.finditer(scanned_text)]
    slots: list[Slot] = []
    for slot in sorted(candidates, key=lambda slot: slot.start - slot.end)[:_MAX_SLOT_CANDIDATES]:
        if all(slot.end <= other.start or other.end <= slot.start for other in slots):
            slots.append(slot)
    return QuestionTemplate(text, sorted(slots, key=lambda slot: slot.start))
