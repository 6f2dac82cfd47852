"""The host side of one `python` step, for either sandbox runtime."""

import re
import time
from fractions import Fraction
from typing import Any, NamedTuple

from art import Output, ToolContext, ToolError, text_of

from ._code_block import extract_code
from ._sandbox import CRASH_MESSAGE, Sandbox
from ._serialization import convert_to_builtin, decode_value
from ._static_analysis import is_pure_code

MAX_CODE_LENGTH = 50_000
MAX_TOOL_CALLS = 10_000

_MAX_RESULT_PREVIEWS = 3
_PREVIEW_LENGTH = 240
_VARIABLES_KEY = "python.variables"
_LEGACY_SNAPSHOT_KEY = "python"
"""Where a run that version 0.1 paused stores its variables, in a format that only that version's interpreter reads."""
_RECURSION_MESSAGE = "RecursionError: the code or a value is nested too deeply. Use a loop, or simpler statements."


class _StepResult(NamedTuple):
    encoded_value: Any
    is_constant: bool
    pickled_variables: str


async def run_step(code: str, context: ToolContext, sandbox: Sandbox) -> Output:
    if context.state.pop(_LEGACY_SNAPSHOT_KEY, None) is not None:
        await _replay_earlier_steps(context)
    code, references = _bind_references(code, context)
    if len(code) > MAX_CODE_LENGTH:
        raise ToolError(f"The code is longer than {MAX_CODE_LENGTH:,} characters.")
    if code.lstrip().startswith("```"):
        code = extract_code(code)
    tool_names_by_identifier = {re.sub(r"\W", "_", name): name for name in context.tools if name != "python"}
    # Unpickling the variables can run code, so a step is pure only if every earlier step was.
    pickled_variables, is_pure = context.state.get(_VARIABLES_KEY, ("", True))
    is_pure = is_pure and is_pure_code(code, tool_names_by_identifier)
    try:
        job = {
            "code": code,
            "references": convert_to_builtin(references),
            "literals": [name for name in references if _is_literal_reference(name, context)],
            "tools": {} if is_pure else tool_names_by_identifier,
            "variables": pickled_variables,
            "time_zone": {name: getattr(time, name) for name in ("timezone", "altzone", "daylight", "tzname")},
        }
        result = _parse_result(await _execute_job(job, is_pure, context, sandbox), sandbox)
        value = decode_value(result.encoded_value)
    except RecursionError:
        raise ToolError(_RECURSION_MESSAGE) from None
    context.state[_VARIABLES_KEY] = (result.pickled_variables, is_pure)
    text = str(value) if isinstance(value, Fraction) else None
    return Output(value, text, computed=not result.is_constant and value is not None)


async def _execute_job(job: object, is_pure: bool, context: ToolContext, sandbox: Sandbox) -> Any:
    """Send `job` to an interpreter, serve the code's tool calls, and return its final message."""
    previews: dict[str, str] = {}
    async with sandbox.acquire_interpreter(context) as interpreter:
        message = await interpreter.exchange_message(job, is_pure)
        for _ in range(MAX_TOOL_CALLS + 1):
            if previews and interpreter.is_step_finished and "error" in message:
                # The model wrote the code without seeing the structure of the tools' results.
                raise ToolError("\n".join([*previews.values(), str(message["error"])]))
            if interpreter.is_step_finished or "call" not in message:
                return message
            name, args, kwargs = decode_value(message["call"])
            try:
                value = await context.acall(name, *args, **kwargs)
                response = {"value": convert_to_builtin(value)}
                if name not in previews and len(previews) < _MAX_RESULT_PREVIEWS:
                    previews[name] = f"{name}(...) gave {text_of(value)[:_PREVIEW_LENGTH]}"
            except ToolError as error:
                response = {"error": str(error)}
            message = await interpreter.exchange_message(response)
    raise ToolError(f"The code called tools more than {MAX_TOOL_CALLS:,} times.")


def _parse_result(message: Any, sandbox: Sandbox) -> _StepResult:
    """Validate the guest's final message. Raises ToolError if it reports a failure or is malformed."""
    match message:
        case {"value": encoded_value, "is_constant": bool(is_constant), "variables": str(pickled_variables)}:
            return _StepResult(encoded_value, is_constant, pickled_variables)
        case {"error": str(error)}:
            raise ToolError(error)
        case {"aborted": "out_of_memory"}:
            raise ToolError(f"The code needed more than {sandbox.memory_mb} MB of memory. Build smaller values.")
        case {"aborted": "stack_overflow"}:
            raise ToolError(_RECURSION_MESSAGE)
    raise ToolError(CRASH_MESSAGE)


async def _replay_earlier_steps(context: ToolContext) -> None:
    """Rebuild the run's variables by replaying its successful `python` steps, without repeating side effects."""
    for number, step in enumerate(context.steps[:-1], 1):
        if step.tool == "python" and step.result is not None and not await context.replay(number):
            context.state.pop(_VARIABLES_KEY, None)  # A NameError is safer than a stale value.


def _bind_references(code: str, context: ToolContext) -> tuple[str, dict[str, Any]]:
    """Replace references with variables. If `code` is only a reference to a `code` step, return that step's code."""
    sole_reference = re.fullmatch(r"\s*(?:exec\(#(\d{1,4})\)|#(\d{1,4}))\s*", code)
    if sole_reference and 0 < (number := int(sole_reference[1] or sole_reference[2])) < len(context.steps):
        step = context.steps[number - 1]
        if step.tool == "code" and isinstance(step.value, str):
            return step.value, {}
    code, references = context.bind(code)
    # Python would parse a reference to a missing step as a comment.
    if unresolved_reference := re.match(r"\s*#\d+\b(?=[^\n]*\s*\Z)", code):
        raise ToolError(f"There is no result {unresolved_reference[0].strip()} yet.")
    return code, references


def _is_literal_reference(variable: str, context: ToolContext) -> bool:
    """Whether the reference `variable` holds a value that no tool computed."""
    number = variable.split("_")[1]
    outcome = context.steps[int(number) - 1].outcome if number.isdigit() else None
    return not (outcome and outcome.computed)
