"""Infers a demonstration's parameters from the syntax of its steps."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from art.core.data_source import SourceKind
from art.core.tokenization import tokenize_text
from art.core.tool import Tool
from art.core.transcript import Step
from art.library.task import Demonstration
from art.notations.art_parser import PYTHON
from art.notations.references import find_references, mask_references, split_path
from art.retrieval.question_template import NUMBER_KIND, QuestionTemplate
from art.reuse.call_steps import CallStep
from art.reuse.literals import LiteralRole, NotReusableError, OpaqueStep, ParsedStep, StepLiteral, classify_field_name
from art.reuse.parameters import Parameter, ValueType, infer_value_type, resolve_stored_value
from art.reuse.python_steps import parse_python_step
from art.reuse.stored_program import StoredProgram

_YEAR = re.compile(r"(?<![\d.])((?:19|20)\d\d)(?:[01]\d(?:[0-3]\d)?)?(?![\d.])")
"""A year, also at the start of `202612` or `20261231`."""
_DATE_PART_NAME = re.compile(
    r"(?:year|quarter|month|week|day|period)(?:name)?(?![a-z])|\b(?:iso)?dow\b|strftime|time_to_str|to_char|date_format",
    re.IGNORECASE,
)
_COINCIDENTAL_NUMBERS = ("0", "1")
"""These occur in programs and questions for many reasons, so one never explains the other."""


class _Constant(NamedTuple):
    step_index: int
    literal: StepLiteral


def build_stored_program(
    demonstration: Demonstration, template: QuestionTemplate, tools: Mapping[str, Tool]
) -> StoredProgram:
    """Raises NotReusableError if the program may be wrong even for its own question, because the data has changed."""
    _validate_structure(demonstration, tools)
    parsed_steps = [_parse_step(step, index, tools[step.tool]) for index, step in enumerate(demonstration.steps)]
    candidates: list[Parameter] = []
    constants = list(_list_reference_fields(demonstration))
    for step_index, parsed_step in enumerate(parsed_steps):
        for literal_index, literal in enumerate(parsed_step.literals):
            if parameter := _match_literal(literal, step_index, literal_index, template):
                candidates.append(parameter)
            else:
                constants.append(_Constant(step_index, literal))
    unexplained = [constant for constant in constants if not _is_explained(constant.literal, template)]
    for constant in unexplained:
        _validate_constant(constant, demonstration)
    parameters = [] if unexplained else _select_independent(candidates, constants, demonstration, template)
    has_constants = any(constant.literal.role is not LiteralRole.STRUCTURAL for constant in constants)
    return StoredProgram(
        demonstration,
        template,
        parsed_steps,
        parameters,
        unexplained_constants=[constant.literal.text.strip() for constant in unexplained],
        is_case_sensitive=has_constants or len(parameters) < len(candidates),
    )


def _validate_structure(demonstration: Demonstration, tools: Mapping[str, Tool]) -> None:
    steps = demonstration.steps
    if demonstration.earlier_turns:
        raise NotReusableError("it has earlier turns")
    for step in steps:
        if step.tool not in tools:
            raise NotReusableError(f"[{step.tool}] is not an available tool")
        if not tools[step.tool].is_replayable:
            raise NotReusableError(f"[{step.tool}] has effects or needs approval")
        if step.error is not None:
            raise NotReusableError(f"its call to [{step.tool}] fails")
    answer = demonstration.answer or ""
    if [match[0] for match in find_references(answer, len(steps)) if match["name"] != "input"] != [answer]:
        raise NotReusableError("its answer is not a reference such as #1")
    referenced_names = {match["name"] for _, match in _list_references(demonstration)}
    for number in range(1, len(steps) + 1):
        if str(number) not in referenced_names:
            raise NotReusableError(f"nothing refers to #{number}, so later steps may have been chosen by reading it")


def _list_references(demonstration: Demonstration) -> Iterator[tuple[int, re.Match[str]]]:
    """Yield each reference with the index of its step. The index of the answer is the number of steps."""
    texts = [*(step.argument for step in demonstration.steps), demonstration.answer or ""]
    return ((index, match) for index, text in enumerate(texts) for match in find_references(text, index))


def _list_reference_fields(demonstration: Demonstration) -> Iterator[_Constant]:
    for step_index, match in _list_references(demonstration):
        for part in split_path(match["path"]):
            if isinstance(part, int):
                raise NotReusableError(f"the list index in {match[0]} may have been chosen by reading a result")
            yield _Constant(step_index, classify_field_name(part))


def _parse_step(step: Step, step_index: int, tool: Tool) -> ParsedStep:
    if not tool.code:
        return CallStep(tool, step.argument, step_index)
    if tool.source_kind is SourceKind.TABLES:
        from art.reuse.sql_steps import SqlStep

        return SqlStep(step.argument, step_index)
    if tool.name == PYTHON:
        return parse_python_step(step.argument, step_index)
    return OpaqueStep([StepLiteral(mask_references(step.argument, step_index, " "), LiteralRole.CONSTANT)])


def _match_literal(
    literal: StepLiteral, step_index: int, literal_index: int, template: QuestionTemplate
) -> Parameter | None:
    """Return a parameter if `literal` is bindable, and exactly one span of the question has its value."""
    if literal.role in (LiteralRole.STRUCTURAL, LiteralRole.CONSTANT) or literal.text in _COINCIDENTAL_NUMBERS:
        return None
    matches = [
        Parameter(slot_indexes, step_index, literal_index, literal.target, value_type, literal.text, locations, prefix)
        for slot_indexes, value_type, locations, prefix in _find_spans(literal, template)
    ]
    return matches[0] if len(matches) == 1 else None


def _find_spans(
    literal: StepLiteral, template: QuestionTemplate
) -> Iterator[tuple[range, ValueType, frozenset[str], str]]:
    """Yield the slot indexes, value type, storage locations and prefix of each span that has the literal's value."""
    question = template.text
    prefix = "#" if literal.text.startswith("#") else ""
    for index, slot in enumerate(template.slots):
        locations = _select_locations(literal, slot.kinds) if slot.is_stored else frozenset()
        if resolve_stored_value(question, slot, locations) == literal.text:
            yield range(index, index + 1), ValueType.STORED, locations, ""
            continue
        start = slot.start - len(prefix)
        if start < 0 or not question.startswith(literal.text, start):
            continue
        slot_ends = [other.end for other in template.slots]
        if (end := start + len(literal.text)) not in slot_ends[index:]:
            continue
        value_type = infer_value_type(question[slot.start : end])
        if value_type is ValueType.NUMBER and prefix:
            value_type = ValueType.ID
        # In SQL, only the stored values show that a text belongs to the column.
        is_unverifiable = value_type is ValueType.NAME and literal.role is not LiteralRole.ARGUMENT
        if value_type and not is_unverifiable:
            yield range(index, slot_ends.index(end) + 1), value_type, frozenset(), prefix


def _select_locations(literal: StepLiteral, kinds: Sequence[str]) -> frozenset[str]:
    """Return those of a slot's `kinds` in which another value for `literal` must be stored."""
    if literal.role is LiteralRole.ARGUMENT:
        return frozenset([literal.target] if literal.target in kinds else kinds)
    if literal.role is LiteralRole.COLUMN_OPERAND:
        return frozenset(kind for kind in kinds if kind.rpartition(".")[2].lower() == literal.target)
    return frozenset()


def _is_explained(literal: StepLiteral, template: QuestionTemplate) -> bool:
    if literal.role is LiteralRole.STRUCTURAL:
        return True
    question_tokens = set(tokenize_text(template.text)).difference(_COINCIDENTAL_NUMBERS)
    return question_tokens.issuperset(tokenize_text(literal.text))


def _validate_constant(constant: _Constant, demonstration: Demonstration) -> None:
    """Reject an unexplained constant that can become wrong for the same question."""
    text = constant.literal.text.strip()
    has_unexplained_year = any(year not in demonstration.input for year in _YEAR.findall(text))
    if has_unexplained_year or _is_date_part(constant.literal):
        raise NotReusableError(f"the constant {text!r} may be a date that was computed from the current date")
    tokens = set(tokenize_text(text)).difference(tokenize_text(demonstration.input), _COINCIDENTAL_NUMBERS)
    for number, step in enumerate(demonstration.steps[: constant.step_index], 1):
        if not tokens.isdisjoint(tokenize_text(step.result or "")):
            raise NotReusableError(f"the constant {text!r} may have been copied from #{number}")


def _is_date_part(literal: StepLiteral) -> bool:
    """Whether `literal` is the value of a column, function or parameter such as `month`, as in `month = 12`."""
    name = literal.compared_expression or literal.target.rpartition(".")[2]
    return bool(_DATE_PART_NAME.search(name))


def _select_independent(
    candidates: Sequence[Parameter],
    constants: Sequence[_Constant],
    demonstration: Demonstration,
    template: QuestionTemplate,
) -> list[Parameter]:
    """Return the `candidates` whose values nothing else in the demonstration can depend on."""
    fixed_slots = {
        index
        for index, slot_text in enumerate(template.slot_texts)
        if any(_may_depend_on(constant.literal, slot_text) for constant in constants)
    }
    for candidate in candidates:
        overlapping = [other for other in candidates if set(other.slot_indexes) & set(candidate.slot_indexes)]
        has_other_span = any(other.slot_indexes != candidate.slot_indexes for other in overlapping)
        # In `floor = 3 AND grade = 3`, only one of the literals may come from the question.
        has_other_target = any(other.target != candidate.target for other in overlapping)
        is_ambiguous = has_other_span or (has_other_target and candidate.value_type is ValueType.NUMBER)
        if is_ambiguous or not fixed_slots.isdisjoint(candidate.slot_indexes):
            fixed_slots.update(candidate.slot_indexes)
    parameters = [candidate for candidate in candidates if fixed_slots.isdisjoint(candidate.slot_indexes)]
    threshold_types = _find_threshold_types(parameters, demonstration, template)
    return [parameter for parameter in parameters if parameter.value_type not in threshold_types]


def _may_depend_on(literal: StepLiteral, slot_text: str) -> bool:
    """A name such as `sales_2023` must contain all words of `slot_text`. Any other constant needs only one."""
    slot_words = set(re.findall(r"[^\W_]+", slot_text.casefold()))
    literal_words = set(re.findall(r"[^\W_]+", literal.text.casefold()))
    if literal.role is LiteralRole.STRUCTURAL:
        return slot_words <= literal_words
    return not slot_words.isdisjoint(literal_words)


def _find_threshold_types(
    parameters: Sequence[Parameter], demonstration: Demonstration, template: QuestionTemplate
) -> set[ValueType | None]:
    """Return the ordered types for which the steps may have been chosen by comparing a value with a threshold.

    The threshold can be in the reasoning, or be a value of the question that is not a parameter.
    """
    if demonstration.reasoning or any(step.reasoning for step in demonstration.steps):
        return {value_type for value_type in ValueType if value_type.is_ordered}
    parameter_slots = {index for parameter in parameters for index in parameter.slot_indexes}
    other_types = {
        ValueType.NUMBER if NUMBER_KIND in slot.kinds else infer_value_type(text)
        for index, (slot, text) in enumerate(zip(template.slots, template.slot_texts, strict=True))
        if index not in parameter_slots
    }
    return {value_type for value_type in other_types if value_type and value_type.is_ordered}
