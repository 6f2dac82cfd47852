"""Finds the stored program for a question."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

from art.core.tokenization import tokenize_text
from art.core.tool import Tool
from art.core.transcript import Step
from art.library.task import Demonstration, Task
from art.retrieval.default_demonstrations import DemonstrationFilter
from art.retrieval.question_template import QuestionTemplate
from art.retrieval.selector import DemonstrationSelector
from art.retrieval.snapshot import Snapshot
from art.reuse.inference import build_stored_program
from art.reuse.literals import NotReusableError
from art.reuse.parameters import NAME_KIND, Parameter, add_name_slots
from art.reuse.stored_program import StoredProgram


class BoundProgram(NamedTuple):
    task: Task
    program: StoredProgram
    steps: tuple[Step, ...]


@dataclass
class _Entry:
    task: Task
    demonstration: Demonstration
    template: QuestionTemplate
    tools: Mapping[str, Tool]

    @cached_property
    def program(self) -> StoredProgram | None:
        try:
            return build_stored_program(self.demonstration, self.template, self.tools)
        except NotReusableError:
            return None


_EntriesByWording = dict[tuple[str, ...], list[_Entry]]
_indexes: WeakKeyDictionary[DemonstrationSelector, _EntriesByWording] = WeakKeyDictionary()
"""One index for each snapshot's selector. It is freed with the snapshot."""


def find_program(
    snapshot: Snapshot, template: QuestionTemplate, is_eligible: DemonstrationFilter, instructions: str
) -> BoundProgram | None:
    """Return the program for the question, if all applicable demonstrations with its wording give the same one.

    A demonstration of the very same question takes precedence over those with other values.
    """
    question = add_name_slots(template)
    entries = _get_index(snapshot).get(question.wording, [])
    entries = [entry for entry in entries if is_eligible(entry.task, entry.demonstration)]
    entries = [entry for entry in entries if entry.template.slot_texts == question.slot_texts] or entries
    matches = []
    for entry in entries:
        program = entry.program
        if program is None or program.find_changed_constant_slots(question):
            if _has_same_slot_kinds(entry.template, question):
                return None  # This wording needs a different program for some values of these kinds.
        elif (values := program.match_question(question)) is not None:
            rules = f"{instructions}\n{entry.task.description}".strip()
            if rules and _may_restrict_values(snapshot.retriever.get_template(rules), program.parameters, values):
                return None
            if (steps := program.bind_values(values)) is None:
                return None
            matches.append(BoundProgram(entry.task, program, steps))
    distinct_programs = {(match.steps, match.program.demonstration.answer) for match in matches}
    return matches[0] if len(distinct_programs) == 1 else None


def _get_index(snapshot: Snapshot) -> _EntriesByWording:
    if (index := _indexes.get(snapshot.retriever)) is None:
        index = {}
        for task in snapshot.tasks.values():
            for demonstration in () if task.shipped else task.demonstrations:
                if not demonstration.earlier_turns:
                    template = add_name_slots(snapshot.retriever.user_templates[demonstration])
                    index.setdefault(template.wording, []).append(_Entry(task, demonstration, template, snapshot.tools))
        _indexes[snapshot.retriever] = index
    return index


def _has_same_slot_kinds(first: QuestionTemplate, second: QuestionTemplate) -> bool:
    """Two different capitalized words are not known to be of the same kind."""
    slot_pairs = zip(first.slots, second.slots, first.slot_texts, second.slot_texts, strict=True)
    return all(
        first_text == second_text or (set(first_slot.kinds) & set(second_slot.kinds)) - {NAME_KIND}
        for first_slot, second_slot, first_text, second_text in slot_pairs
    )


def _may_restrict_values(rules: QuestionTemplate, parameters: Sequence[Parameter], values: Sequence[str]) -> bool:
    """Whether `rules` mention a changed parameter's old or new value, another value of its column, or a threshold."""
    rule_tokens = set(tokenize_text(rules.text))
    rule_locations = {kind for slot in rules.slots for kind in slot.kinds}
    has_number = any(map(str.isdigit, rules.text))
    for parameter, value in zip(parameters, values, strict=True):
        if value == parameter.default:
            continue
        names_value = any(rule_tokens.issuperset(tokenize_text(text)) for text in (value, parameter.default))
        if names_value or parameter.locations & rule_locations or (has_number and parameter.value_type.is_ordered):
            return True
    return False
