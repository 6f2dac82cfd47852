"""The constraint on an answer: any text, one of several choices, or a value of a type."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Number
from typing import Any

from pydantic import PydanticUserError, TypeAdapter, ValidationError

from art.core.code_fences import strip_code_fence
from art.core.errors import SetupError
from art.core.normalization import is_same_answer
from art.core.serialization import text_of
from art.notations.grammar import build_answer_rule
from art.notations.signature import format_type, get_enum_values
from art.runtime.answer_schema import create_schema_type
from art.tools.arguments import parse_recorded_value
from art.tools.json_schema import inline_definitions


class AnswerValidationError(Exception):
    """The answer does not satisfy its AnswerSpec. The message is shown to the model."""


@dataclass(frozen=True)
class AnswerSpec:
    question: str
    """The question as the model sees it, with the caller's choices listed."""
    choices: Mapping[str, Any] = field(default_factory=dict)
    """The value of each allowed answer text."""
    adapter: TypeAdapter[Any] | None = None
    schema: Mapping[str, Any] | None = None

    @property
    def format(self) -> str:
        """The description of `schema` for the prompt, with the descriptions of its properties."""
        if not self.schema:
            return ""
        property_lines = [
            f"- {name}: {property_schema['description']}"
            for name, property_schema in self.schema.get("properties", {}).items()
            if isinstance(property_schema, Mapping) and "description" in property_schema
        ]
        return "\n".join([format_type(self.schema), *property_lines])

    def build_grammar_rule(self, strict: bool) -> str:
        """Return the grammar rule of the answer. If `strict`, it excludes references, whose values may be invalid."""
        return build_answer_rule(list(self.choices), self.schema, references=not strict)

    def parse_answer(self, text: str, value: Any) -> tuple[str, Any]:
        """Return the final text and the typed value of an answer. `value` is that of its reference, or `text`."""
        if self.choices:
            return self._match_choice(text)
        if self.adapter is None or self.schema is None:
            return text, text
        # pydantic would parse a number as a timestamp.
        if self.schema.get("format") in ("date", "date-time") and isinstance(parse_recorded_value(text), Number):
            raise AnswerValidationError(f"The answer must be a {self.format}, not a number.")
        is_numeric = self.schema.get("type") in ("integer", "number")
        errors = []
        for candidate in (value, parse_recorded_value(strip_code_fence(text).strip()), text):
            if is_numeric and isinstance(candidate, bool):
                candidate = str(candidate)  # pydantic would accept True as 1.
            try:
                typed_value = self.adapter.validate_python(candidate)
                return text_of(typed_value), typed_value
            except ValidationError as error:
                details = error.errors()[0]
                # An error with a location is more specific, so it sorts first.
                errors.append((not details["loc"], ": ".join([*map(str, details["loc"]), details["msg"]])))
        raise AnswerValidationError(
            f"The answer must be {format_type(self.schema)} ({min(errors)[1]}). Write it alone, as in JSON."
        )

    def _match_choice(self, text: str) -> tuple[str, Any]:
        if text in self.choices:
            return text, self.choices[text]
        matches = [choice for choice in self.choices if is_same_answer(choice, text)]
        if len(matches) != 1:
            raise AnswerValidationError(f"The answer must be exactly one of: {' | '.join(self.choices)}")
        return matches[0], self.choices[matches[0]]


def create_answer_spec(question: str, answer_type: Any = None, choices: Sequence[str] = ()) -> AnswerSpec:
    if isinstance(choices, str) or (choices and answer_type not in (None, str)):
        raise SetupError("Give either answer_type, or choices as a list of strings.")
    values: list[Any] = list(choices)
    if isinstance(answer_type, Mapping):
        answer_type = create_schema_type(answer_type)
    if answer_type not in (None, str):
        try:
            adapter: TypeAdapter[Any] = TypeAdapter(answer_type)
            schema = inline_definitions(adapter.json_schema())
        except PydanticUserError:
            raise SetupError(f"answer_type must be a type that pydantic can validate, not {answer_type!r}.") from None
        values = [adapter.validate_python(member) for member in get_enum_values(schema)]
        if not values:
            return AnswerSpec(question, adapter=adapter, schema=schema)
    choice_lines = "".join(f"\n- {text_of(value)}" for value in values)
    if not question.endswith(choice_lines):
        question += f"\nOptions:{choice_lines}"
    return AnswerSpec(question, {text_of(value): value for value in values})
