"""Removes from a demonstration the results that depend on the caller's `context`, and the values copied from them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from art.core.errors import SetupError
from art.core.serialization import text_of
from art.core.tokenization import NUMBER_PATTERN, tokenize_text
from art.core.transcript import Outcome, Step
from art.library.task import Demonstration
from art.notations.references import find_references, mask_references, split_path

PLACEHOLDER = "(private)"

_JSON_FIELD_NAME = re.compile(r'"[A-Za-z_]+"\s*:')
_MAX_PLACEHOLDER_ITEMS = 20


class PrivateValueError(SetupError):
    """An argument or the answer contains a value from a private result, and cannot be rewritten as a reference."""


@dataclass(frozen=True)
class ContextTools:
    """Identifies the calls whose results can depend on the caller's `context`."""

    names: Collection[str]
    """The tools that may read the context in every call."""
    private_data_names: Collection[str]
    """Such as the tables that have a row filter."""
    code_tool_names: Collection[str]
    """The tools whose argument is code, which can name one of `names` or `private_data_names`."""

    def __bool__(self) -> bool:
        return bool(self.names or self.private_data_names)

    def __contains__(self, tool_name: object) -> bool:
        return tool_name in self.names

    def is_private_step(self, step: Step) -> bool:
        if step.tool not in self.code_tool_names or step.tool in self.names:
            return step.tool in self.names
        words = _join_words(step.argument)
        return any(_join_words(name) in words for name in (*self.names, *self.private_data_names))


def _join_words(text: str) -> str:
    """Normalize case and separators, so that `get-user` matches `get_user`, and `orders` matches `"Orders"`."""
    return f" {' '.join(re.findall(r'[^\W_]+', text.casefold()))} "


def find_first_private_step(steps: Sequence[Step], context_tools: ContextTools) -> int:
    """Return the index of the first step whose result can depend on the context, or `len(steps)`."""
    return next((index for index, step in enumerate(steps) if context_tools.is_private_step(step)), len(steps))


def redact_private_results(demonstration: Demonstration, context_tools: ContextTools) -> Demonstration:
    """Return `demonstration` with a placeholder for each result from the first call to one of `context_tools` on.

    The reasoning after that call is removed, and a value that was copied whole becomes a reference. If nothing is
    private, the same object is returned. Raises PrivateValueError for any other copied value.
    """
    turns = (*demonstration.earlier_turns, demonstration)
    has_private_step = any(find_first_private_step(turn.steps, context_tools) < len(turn.steps) for turn in turns)
    if not context_tools or not (has_private_step or any(map(_has_untraced_answer, demonstration.earlier_turns))):
        return demonstration
    redactor = _Redactor(demonstration.questions, context_tools)
    earlier_turns = tuple(
        replace(turn, answer=PLACEHOLDER, reasoning="") if _has_untraced_answer(turn) else redactor.redact_turn(turn)
        for turn in demonstration.earlier_turns
    )
    return replace(redactor.redact_turn(demonstration), earlier_turns=earlier_turns)


def _has_untraced_answer(turn: Demonstration) -> bool:
    """A turn from chat messages has no steps, so its answer may come from any tool."""
    return not turn.steps and turn.answer not in (None, PLACEHOLDER)


class _Redactor:
    """Redacts the turns of one conversation, in order."""

    def __init__(self, questions: Sequence[str], context_tools: ContextTools) -> None:
        self._context_tools = context_tools
        self._public_tokens = {*tokenize_text(" ".join([*questions, PLACEHOLDER])), "0", "1"}
        self._private_tokens: set[str] = set()
        self._reference_by_value: dict[str, str] = {}
        self._private_tool: str | None = None
        """The first tool whose result was private. Everything after its call may depend on that result."""

    def redact_turn(self, turn: Demonstration) -> Demonstration:
        first_private_index = find_first_private_step(turn.steps, self._context_tools)
        self._reference_by_value = {}
        steps = []
        private_indexes = []
        for index, step in enumerate(turn.steps):
            if self._private_tool:
                step = replace(
                    step, argument=self._redact_text(step.argument, index, f"Step {index + 1}"), reasoning=""
                )
            elif index == first_private_index:
                self._private_tool = step.tool
            if self._private_tool and step.outcome:
                self._record_private_result(index + 1, step.outcome)
                private_indexes.append(index)
            steps.append(step)
        if not self._private_tool:
            return turn
        answer = turn.answer and self._redact_text(turn.answer, len(steps), "The answer", allows_new_numbers=False)
        program_text = "\n".join([*(step.argument for step in steps), answer or ""])
        for index in private_indexes:
            text = text_of(_build_placeholder(index + 1, program_text))
            steps[index] = replace(steps[index], outcome=Outcome(text, text, failed=steps[index].error is not None))
        return replace(turn, steps=tuple(steps), answer=answer, reasoning="")

    def _record_private_result(self, step_number: int, outcome: Outcome) -> None:
        self._private_tokens |= set(tokenize_text(_JSON_FIELD_NAME.sub(" ", outcome.text))) - self._public_tokens
        if outcome.failed:
            return
        with suppress(ValueError, RecursionError):
            for path, value in _iter_leaves(json.loads(outcome.text), f"#{step_number}"):
                self._reference_by_value[text_of(value)] = path
        self._reference_by_value[outcome.text] = f"#{step_number}"

    def _redact_text(self, text: str, step_count: int, subject: str, allows_new_numbers: bool = True) -> str:
        """In the answer, a number that is not in the question may have been computed from a private result."""
        tokens = [
            token for token in tokenize_text(mask_references(text, step_count, " ")) if token not in self._public_tokens
        ]
        private_tokens = [
            token
            for token in tokens
            if token in self._private_tokens or (not allows_new_numbers and NUMBER_PATTERN.fullmatch(token))
        ]
        if not private_tokens:
            return text
        if reference := self._reference_by_value.get(text.strip().strip("\"'")):
            return reference
        raise PrivateValueError(
            f"{subject} contains '{private_tokens[0]}', which comes from a result of [{self._private_tool}]. That "
            "result depends on the caller's context, so it must not be stored: use a reference such as #1.name."
        )


def _iter_leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yield a reference and the value for each scalar in the JSON `value` whose keys are plain field names."""
    if isinstance(value, dict):
        for key, item in value.items():
            if re.fullmatch(r"[A-Za-z_]+", key):
                yield from _iter_leaves(item, f"{path}.{key}")
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _iter_leaves(item, f"{path}[{index}]")
    else:
        yield path, value


def _build_placeholder(step_number: int, program_text: str) -> Any:
    """Return a value in which every reference to the step in `program_text` resolves to PLACEHOLDER."""
    matches = find_references(program_text, step_number)
    return _build_structure([split_path(match["path"]) for match in matches if match["name"] == str(step_number)])


def _build_structure(paths: Sequence[Sequence[str | int]]) -> Any:
    paths = [path for path in paths if path]
    if indexes := [path[0] for path in paths if isinstance(path[0], int)]:
        item_count = min(max(map(abs, indexes)) + 1, _MAX_PLACEHOLDER_ITEMS)
        return [_build_structure([path[1:] for path in paths])] * item_count
    fields = {path[0]: _build_structure([other[1:] for other in paths if other[0] == path[0]]) for path in paths}
    return fields or PLACEHOLDER
