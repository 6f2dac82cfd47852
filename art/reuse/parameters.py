"""The parameters of a stored program, and how a question's values are read for them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import islice

from art.core.data_source import Mention
from art.retrieval.question_template import QuestionTemplate, Slot

NAME_KIND = "name"

_WORD = re.compile(r"(?<!\w)[^\W\d_]{2,}(?!\w)")
_MAX_NAME_SLOTS = 100
_UNAMBIGUOUS_NUMBER = re.compile(r"(?:0|[1-9][0-9]{0,30})(?:\.[0-9]{1,2}|\.[0-9]{4,30})?")
"""Excludes `1.250`, in which the point may be a thousands separator."""
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}(?:-[0-9]{2})?")
_EMAIL_ADDRESS = re.compile(r"[\w.+-]+@[\w.-]+")


class ValueType(Enum):
    STORED = auto()
    """A value of a table's column or of a tool's enum."""
    NUMBER = auto()
    DATE = auto()
    EMAIL_ADDRESS = auto()
    ID = auto()
    NAME = auto()
    """Capitalized words."""

    @property
    def is_ordered(self) -> bool:
        """Whether the right program may depend on which side of a threshold a value is."""
        return self in (ValueType.NUMBER, ValueType.DATE)


@dataclass(frozen=True)
class Parameter:
    """Binds the value in some consecutive slots of a question to one literal of a step."""

    slot_indexes: range
    step_index: int
    literal_index: int
    target: str
    value_type: ValueType
    default: str
    """The value in the demonstration."""
    locations: frozenset[str] = frozenset()
    """For a STORED value, each `table.column` or `tool.parameter` in which a new value may be stored."""
    prefix: str = ""
    """Punctuation before the first slot that is part of the value, such as the `#` of an order number."""

    def read_value(self, question: QuestionTemplate) -> str | None:
        """Return the value from a `question` with the demonstration's wording, or None if it has the wrong type."""
        slots = question.slots[self.slot_indexes.start : self.slot_indexes.stop]
        if self.value_type is ValueType.STORED:
            return resolve_stored_value(question.text, slots[0], self.locations)
        text = question.text[slots[0].start : slots[-1].end]
        default_text = self.default.removeprefix(self.prefix)
        if self.value_type in (ValueType.ID, ValueType.DATE):
            is_valid = re.sub("[0-9]", "0", text) == re.sub("[0-9]", "0", default_text)
        else:
            is_valid = infer_value_type(text) is self.value_type
        return self.prefix + text if is_valid else None


def infer_value_type(text: str) -> ValueType | None:
    """Return the type of a slot's `text` that is not a stored value."""
    if _UNAMBIGUOUS_NUMBER.fullmatch(text):
        return ValueType.NUMBER
    if _ISO_DATE.fullmatch(text):
        return ValueType.DATE
    if _EMAIL_ADDRESS.fullmatch(text):
        return ValueType.EMAIL_ADDRESS
    if all(word.isalpha() and word.istitle() for word in text.split(" ")):
        return ValueType.NAME
    return ValueType.ID if text[0].isalpha() and any(map(str.isdigit, text)) else None


def resolve_stored_value(question: str, slot: Slot, locations: Collection[str]) -> str | None:
    """Return the value in `locations` that `slot` spells, or None if there is none or more than one.

    Mentions are found without regard to accents and punctuation, but here only the case may differ. It must not differ
    if the question uses mixed case, as in `mW`.
    """
    mentions = [mention for mention in slot.mentions if mention.kind in locations]
    text = question[slot.start : slot.end]
    values = _list_spelled_values(question, mentions, ignore_case=False)
    if not values and (text.islower() or text.isupper() or text.istitle()):
        values = _list_spelled_values(question, mentions, ignore_case=True)
    longest_values = {value for value in values if len(value) == max(map(len, values))}
    return longest_values.pop() if len(longest_values) == 1 else None


def _list_spelled_values(question: str, mentions: Sequence[Mention], ignore_case: bool) -> list[str]:
    """A value can extend beyond its mention by punctuation, as `C++` does."""
    values = []
    for mention in mentions:
        window = question[max(0, mention.end - len(mention.value)) : mention.start + len(mention.value)]
        if mention.value in window or (ignore_case and mention.value.lower() in window.lower()):
            values.append(mention.value)
    return values


def add_name_slots(template: QuestionTemplate) -> QuestionTemplate:
    """Return `template` with a slot for each capitalized word, except the question's first word."""
    words = (match for match in _WORD.finditer(template.text) if match.start() and match[0].istitle())
    name_slots = [
        Slot(match.start(), match.end(), (NAME_KIND,))
        for match in islice(words, _MAX_NAME_SLOTS)
        if all(match.end() <= slot.start or slot.end <= match.start() for slot in template.slots)
    ]
    return QuestionTemplate(template.text, sorted([*template.slots, *name_slots], key=lambda slot: slot.start))
