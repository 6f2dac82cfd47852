"""A demonstration's program, with parameters in place of the values that come from its question."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import combinations

from art.core.transcript import Step
from art.library.task import Demonstration
from art.retrieval.question_template import QuestionTemplate
from art.reuse.literals import ParsedStep
from art.reuse.parameters import Parameter, ValueType


@dataclass(frozen=True)
class StoredProgram:
    """`match_question` decides whether the program applies. `bind_values` is independent of a question's wording.

    if (values := program.match_question(template)) is not None:
        steps = program.bind_values(values)
    """

    demonstration: Demonstration
    template: QuestionTemplate
    parsed_steps: Sequence[ParsedStep]
    parameters: Sequence[Parameter]
    unexplained_constants: Sequence[str]
    """Constants that are not in the question. They may depend on its values or on the caller, so `parameters` is []."""
    is_case_sensitive: bool
    """Whether the program has constants, which may depend on the case of a word such as `MW`."""

    def match_question(self, question: QuestionTemplate) -> list[str] | None:
        """Return a value for each of `parameters`, if `question` differs from the demonstration's in nothing else."""
        if question.wording != self.template.wording or self.find_changed_constant_slots(question):
            return None
        if self.is_case_sensitive and question.cased_wording != self.template.cased_wording:
            return None
        values = [parameter.read_value(question) for parameter in self.parameters]
        return None if None in values else [value for value in values if value is not None]

    def find_changed_constant_slots(self, question: QuestionTemplate) -> list[int]:
        """Return the indexes of the slots that are not parameters, and whose text is different in `question`."""
        parameter_slots = {index for parameter in self.parameters for index in parameter.slot_indexes}
        text_pairs = enumerate(zip(self.template.slot_texts, question.slot_texts, strict=True))
        return [
            index
            for index, (old, new) in text_pairs
            if index not in parameter_slots and (old != new if self.is_case_sensitive else old.lower() != new.lower())
        ]

    def bind_values(self, values: Sequence[str]) -> tuple[Step, ...] | None:
        """Return the steps for `values`, or None if they cannot be bound safely."""
        if not self._preserves_order(values):
            return None
        steps = []
        for step_index, step in enumerate(self.demonstration.steps):
            changed_values = {
                parameter.literal_index: value
                for parameter, value in zip(self.parameters, values, strict=True)
                if parameter.step_index == step_index and value != parameter.default
            }
            argument = (
                self.parsed_steps[step_index].render_argument(changed_values) if changed_values else step.argument
            )
            if argument is None:
                return None
            steps.append(Step(step.tool, argument))
        return tuple(steps)

    def _preserves_order(self, values: Sequence[str]) -> bool:
        """A range such as "from 22 to 6" needs a different program than "from 9 to 17"."""
        for (first, first_value), (second, second_value) in combinations(zip(self.parameters, values, strict=True), 2):
            if first.value_type is second.value_type and first.value_type.is_ordered:
                old_order = _is_ascending(first.default, second.default, first.value_type)
                if old_order != _is_ascending(first_value, second_value, first.value_type):
                    return False
        return True


def _is_ascending(first: str, second: str, value_type: ValueType) -> bool:
    return Decimal(first) <= Decimal(second) if value_type is ValueType.NUMBER else first <= second
