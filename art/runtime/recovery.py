"""Decides whether a failed step was recovered. Only a successful retry of the same operation recovers it."""

import re
from collections.abc import Container, Mapping
from contextlib import suppress

from art.core.errors import ToolError
from art.core.serialization import get_fields, text_of
from art.core.tokenization import ID_PATTERN, tokenize_text
from art.core.tool import Tool
from art.core.transcript import Step, Transcript
from art.notations.references import resolve_reference
from art.runtime.provenance import Provenance, has_computed
from art.tools.arguments import parse_arguments

_PARAMETER_NAME = re.compile(r"""\w+\s*=(?!=)|"\w+"\s*:""")
_FIRST_LITERAL_ARGUMENT = re.compile(
    r"""(?P<function>\w*)\(\s*(?:\w+\s*=\s*)?(?:['"]#?(?P<text>[\w.@-]+)['"]|(?P<number>\d+))"""
)
_REFERENCE = re.compile(r"#\d+[\w.\[\]-]*")


def find_unrecovered_failure(
    transcript: Transcript,
    provenance: Provenance,
    tools: Mapping[str, Tool],
    user_tool_names: Container[str] = (),
    history_text: str = "",
) -> Step | None:
    """Return the last failed step that no later step recovered."""
    steps = transcript.steps
    for number, step in reversed(list(enumerate(steps, 1))):
        if step.error is None:
            continue
        tool = tools.get(step.tool)
        later_steps = [later_step for later_step in steps[number:] if has_computed(later_step)]
        is_retried = any(tool is None or later_step.tool == step.tool for later_step in later_steps)
        is_replaced = number < provenance.step_number and (tool is None or tool.is_replayable)
        if not (is_replaced or (is_retried and not provenance.has_unsupported_values)):
            return step
        if tool is None or tool.reads_data:  # A rewritten query is the same operation.
            continue
        earlier_results = (earlier_step.result or "" for earlier_step in steps[: number - 1])
        known_tokens = set(tokenize_text(" ".join([history_text, transcript.question, *earlier_results])))
        if tool.code or (tool.is_replayable and tool.name not in user_tool_names):
            is_recovered = _is_computation_retried(step, later_steps, known_tokens, transcript, user_tool_names)
        else:
            is_recovered = _is_call_retried(step, tool, later_steps, known_tokens, transcript)
        if not is_recovered:
            return step
    return None


def _is_computation_retried(
    step: Step, later_steps: list[Step], known_tokens: set[str], transcript: Transcript, user_tool_names: Container[str]
) -> bool:
    """Any rewrite of a computation is a retry, provided that it keeps the ids that its code passes to functions.

    A number counts as an id if it is passed to one of `user_tool_names`.
    """
    ids = set()
    for match in _FIRST_LITERAL_ARGUMENT.finditer(step.argument):
        token = (match["text"] or match["number"]).casefold()
        is_named_id = token[0].isalpha() and ID_PATTERN.fullmatch(token)
        is_numeric_id = token[0].isdigit() and match["function"] in user_tool_names
        if token in known_tokens and (is_named_id or is_numeric_id):
            ids.add(token)
    return ids <= set().union(*(_extract_tokens(later_step, transcript) for later_step in later_steps))


def _is_call_retried(
    step: Step, tool: Tool, later_steps: list[Step], known_tokens: set[str], transcript: Transcript
) -> bool:
    """Return whether a later call has the same operands as `step`.

    An operand is a token of the argument that the user or an earlier result supplied. Other tokens were invented or
    mistyped, and a retry may replace them.
    """
    operands = _extract_tokens(step, transcript) & known_tokens
    later_operands = []
    for later_step in later_steps:
        tokens = _extract_tokens(later_step, transcript)
        # A retry may put a number into the format that the tool requires, as in SKU-7731 for 7731.
        embedded_numbers = set(re.findall(r"\d+", " ".join(tokens - known_tokens)))
        later_operands.append(tokens & known_tokens | embedded_numbers & operands)
    ids_and_numbers = {token for token in operands if any(map(str.isdigit, token))}
    if not ids_and_numbers <= set().union(*later_operands):
        return False
    for later_step, retry_operands in zip(later_steps, later_operands, strict=True):
        is_same_tool = later_step.tool == step.tool
        if is_same_tool and _has_swapped_operands(step, later_step, tool, operands, transcript):
            continue
        # Another tool can replace a read-only call, but nothing replaces an action that did not happen.
        if retry_operands >= operands and (is_same_tool or tool.is_replayable):
            return True
        # The retry drops surplus words, or passes an id that was looked up in place of a name.
        if retry_operands < operands and is_same_tool:
            return True
    return False


def _has_swapped_operands(step: Step, retry: Step, tool: Tool, operands: set[str], transcript: Transcript) -> bool:
    """Whether `retry` moves one of `operands` to a parameter that had another, as in a transfer from B to A."""

    def map_operands_by_parameter(call: Step) -> dict[str, set[str]]:
        arguments = parse_arguments(tool, call.argument, transcript)
        return {name: operands.intersection(tokenize_text(text_of(value))) for name, value in arguments.items()}

    try:
        old_operands = map_operands_by_parameter(step)
        new_operands = map_operands_by_parameter(retry)
    except ToolError:  # The arguments did not match the parameters, so a retry may reorder them.
        return False
    return any(
        tokens - old_operands[name] and old_operands[name] - tokens
        for name, tokens in new_operands.items()
        if name in old_operands
    )


def _extract_tokens(step: Step, transcript: Transcript) -> set[str]:
    """Return the tokens of the argument values of `step`. A reference to a scalar counts as that scalar."""

    def resolve_scalar(match: re.Match[str]) -> str:
        with suppress(ToolError):
            if (reference := resolve_reference(match[0], transcript)) is None:
                return match[0]
            if get_fields(reference.value) is None and not isinstance(reference.value, list | tuple):
                return reference.text
        return ""

    return set(tokenize_text(_REFERENCE.sub(resolve_scalar, _PARAMETER_NAME.sub(" ", step.argument))))
