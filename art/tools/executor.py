"""Execution of a run's tool calls, with approval, timeouts and at-most-once side effects."""

import asyncio
import hashlib
import inspect
import json
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from art.core.concurrency import run_in_thread
from art.core.conversion import MAX_ITEMS, data_of, restore_original_types
from art.core.errors import ToolError, format_unknown_name
from art.core.events import EffectStarting, Listener, ignore_event
from art.core.serialization import decode_value, encode_value, replace_surrogates, text_of, truncate_text
from art.core.terms import TermUsage
from art.core.tool import Output, Tool, ToolCall
from art.core.tracing import start_span
from art.core.transcript import Call, Outcome, Segment, Transcript
from art.tools.arguments import bind_arguments, parse_arguments
from art.tools.context import ToolContext

Approver = Callable[[ToolCall], bool | Awaitable[bool]]

MAX_NESTING = 8
NOT_APPROVED = "was not approved, so it did not run."
_MAX_ERROR_LENGTH = 600


class ApprovalNeeded(Exception):
    """A call needs approval, and the run has no approver."""

    def __init__(self, call: ToolCall, key: str) -> None:
        super().__init__(f"{call.tool} needs approval")
        self.call = call
        self.key = key


class _NestedCallError(ToolError):
    """A nested call failed. Unlike a plain ToolError, the calling tool may already have had side effects."""


@dataclass
class Ledger:
    """The tool state, side effects and approval decisions of a run. It is saved with a paused run."""

    state: dict[str, Any] = field(default_factory=dict)
    effects: dict[str, Outcome] = field(default_factory=dict)
    decisions: dict[str, bool] = field(default_factory=dict)
    made_in: dict[str, int] = field(default_factory=dict)
    """The number of the step that requested each side effect."""

    def can_retry_step(self, number: int) -> bool:
        """Whether step `number` had no side effects and no call of the run was denied approval."""
        return all(self.decisions.values()) and all(self.made_in[key] != number for key in self.effects)

    def to_dict(self) -> dict[str, Any]:
        effects = {key: outcome.to_dict() for key, outcome in self.effects.items()}
        return {
            "state": encode_value(self.state),
            "effects": effects,
            "decisions": dict(self.decisions),
            "made_in": dict(self.made_in),
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        effects = {key: Outcome.from_dict(outcome) for key, outcome in data["effects"].items()}
        return cls(decode_value(data["state"]), effects, dict(data["decisions"]), dict(data["made_in"]))


@dataclass
class _StepCalls:
    """The state of one step's call and of its nested calls."""

    number: int
    counts: Counter[str] = field(default_factory=Counter)
    pending_approval: ApprovalNeeded | None = None
    is_finished: bool = False


@dataclass
class ToolExecutor:
    tools: Mapping[str, Tool]
    transcript: Transcript
    run_id: str = ""
    context: Any = None
    approve: Approver | None = None
    listener: Listener = ignore_event
    ledger: Ledger = field(default_factory=Ledger)
    validate_call: Callable[[ToolCall], str | None] = lambda call: None
    """Returns an error message for the model if the call must not run yet."""
    term_usage: TermUsage | None = None
    is_duplicate_call: bool = False
    """Whether the last step repeated an earlier call and received its recorded outcome."""
    _timeouts: list[asyncio.Timeout] = field(default_factory=list)
    _is_replaying: bool = False

    async def run_open_step(self) -> Outcome:
        """Run the transcript's last step. A failure is an outcome; only ApprovalNeeded is raised."""
        step = self.transcript.steps[-1]
        calls = _StepCalls(len(self.transcript.steps))
        state = dict(self.ledger.state)
        self.is_duplicate_call = False
        try:
            tool = self._get_tool(step.tool)
            outcome = await self._execute_call(tool, parse_arguments(tool, step.argument, self.transcript), calls, ())
        except ToolError as error:
            outcome = _create_failure(str(error))
        finally:
            calls.is_finished = True
        # Checked here, not left to an exception, because model-written code could catch that.
        if calls.pending_approval:
            self.ledger.state.clear()
            self.ledger.state.update(state)
            raise calls.pending_approval
        return outcome

    @asynccontextmanager
    async def limit_time(self, seconds: float) -> AsyncIterator[asyncio.Timeout]:
        """Apply a timeout that is suspended while the run waits for approval."""
        async with asyncio.timeout(seconds) as timeout:
            self._timeouts.append(timeout)
            try:
                yield timeout
            finally:
                self._timeouts.remove(timeout)

    @contextmanager
    def _suspend_timeouts(self) -> Iterator[None]:
        clock = asyncio.get_running_loop().time
        remaining_seconds = {
            timeout: deadline - clock()
            for timeout in self._timeouts
            if (deadline := timeout.when()) and not timeout.expired()
        }
        for timeout in remaining_seconds:
            timeout.reschedule(None)
        try:
            yield
        finally:
            for timeout in remaining_seconds.keys() & self._timeouts:
                timeout.reschedule(clock() + remaining_seconds[timeout])

    async def _replay_step(self, number: int) -> bool:
        executor = replace(self, transcript=self.transcript.view_until_step(number), approve=None, _is_replaying=True)
        with suppress(ApprovalNeeded):
            return not (await executor.run_open_step()).failed
        return False

    def _get_tool(self, name: str) -> Tool:
        if name not in self.tools:
            raise ToolError(format_unknown_name("tool", name, self.tools))
        return self.tools[name]

    async def _execute_call(
        self, tool: Tool, arguments: dict[str, Any], calls: _StepCalls, callers: tuple[Tool, ...]
    ) -> Outcome:
        call = ToolCall(tool.name, arguments)
        key = _compute_call_key(tool, arguments, calls) if not tool.is_replayable or tool.context_parameter else ""
        if key in self.ledger.effects:
            return self._get_recorded_outcome(key, tool, calls, nested=bool(callers))
        if self._is_replaying and not tool.read_only:
            raise ToolError(f"This call to {tool.name} was not made before, and a replay changes nothing.")
        if key not in self.ledger.decisions and (error_message := self.validate_call(call)):
            raise ToolError(error_message)
        if tool.approval and not await self._is_approved(call, key, calls, callers):
            raise ToolError(f"The call to {tool.name} {NOT_APPROVED}")
        if tool.context_parameter:
            context = ToolContext(
                context=self.context,
                state=self.ledger.state,
                tools=self.tools,
                call_id=f"{self.run_id}-{key}",
                _transcript=self.transcript,
                _call=partial(self._execute_nested_call, calls, (*callers, tool)),
                _loop=asyncio.get_running_loop(),
                untimed=self._suspend_timeouts,
                replay=self._replay_step,
                term_usage=self.term_usage,
            )
            arguments = arguments | {tool.context_parameter: context}
        if not tool.read_only:
            self.listener(EffectStarting(call))
            self.ledger.made_in[key] = calls.number
            self.ledger.effects[key] = _create_failure(f"{tool.name} was interrupted and may have taken effect.")
        try:
            outcome = await self._invoke_with_span(tool, arguments)
        except ToolError as error:
            if tool.read_only or not isinstance(error, _NestedCallError):
                self.ledger.effects.pop(key, None)
                raise
            outcome = _create_failure(f"{error} {tool.name} got part of the way, so it will not be run again.")
        if not tool.read_only:
            self.ledger.effects[key] = outcome
        return outcome

    def _get_recorded_outcome(self, key: str, tool: Tool, calls: _StepCalls, nested: bool) -> Outcome:
        """Return the recorded outcome of a repeated call. A nested call gets it only when its step is retried."""
        number = self.ledger.made_in[key]
        if nested and number < calls.number and self.transcript.steps[number - 1].error is None:
            raise ToolError(f"Step {number} made this same call to {tool.name}, so it was not made again.")
        self.is_duplicate_call = not nested and number < calls.number
        return self.ledger.effects[key]

    async def _invoke_with_span(self, tool: Tool, arguments: dict[str, Any]) -> Outcome:
        with start_span("execute_tool", tool.name) as span:
            if span:
                span.set_attributes({"gen_ai.tool.name": tool.name, "gen_ai.tool.type": "function"})
                traced_arguments = {name: value for name, value in arguments.items() if name != tool.context_parameter}
                span.set_content("gen_ai.tool.call.arguments", traced_arguments)
            outcome = await self._invoke_tool(tool, arguments)
            if span:
                span.set_content("gen_ai.tool.call.result", outcome.text)
                if outcome.failed:
                    span.record_failure("tool_failed")
            return outcome

    async def _invoke_tool(self, tool: Tool, arguments: dict[str, Any]) -> Outcome:
        try:
            async with self.limit_time(tool.timeout) as timeout:
                omitted = [parameter for parameter in tool.parameters if parameter.name not in arguments]
                defaults = {parameter.name: parameter.make_default() for parameter in omitted if parameter.make_default}
                return _create_outcome(
                    tool, await _call_function(partial(tool.function, **arguments, **defaults), _convert_to_output)
                )
        except ToolError:
            raise
        except (Exception, SystemExit, asyncio.CancelledError) as error:
            if isinstance(error, asyncio.CancelledError) and (task := asyncio.current_task()) and task.cancelling():
                raise
            cause = f"it did not finish within {tool.timeout:g} s" if timeout.expired() else _format_exception(error)
            if tool.context_parameter and self.context is None and "'NoneType'" in cause:
                cause = "it needs the run's context, and there is none (context= in Python, or --user-context)"
            effect_warning = "" if tool.read_only else " It may have taken effect, so it will not be run again."
            return _create_failure(f"{tool.name} failed: {cause.rstrip('.')}.{effect_warning}")

    async def _execute_nested_call(
        self, calls: _StepCalls, callers: tuple[Tool, ...], name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Any:
        if calls.is_finished or calls.pending_approval:
            raise ToolError("This step has ended, so it cannot call tools.")
        if len(callers) > MAX_NESTING:
            raise ToolError(f"Tools call each other more than {MAX_NESTING} deep.")
        try:
            tool = self._get_tool(name)
            outcome = await self._execute_call(tool, bind_arguments(tool, args, kwargs), calls, callers)
        except ToolError as error:
            raise _NestedCallError(str(error)) from None
        if outcome.failed:
            raise _NestedCallError(outcome.text)
        return restore_original_types(outcome.value)

    async def _is_approved(self, call: ToolCall, key: str, calls: _StepCalls, callers: tuple[Tool, ...]) -> bool:
        if key not in self.ledger.decisions:
            if self.approve is None:
                # Resuming restarts the step's tool, which is safe only if all callers are read-only.
                if all(caller.read_only for caller in callers):
                    calls.pending_approval = ApprovalNeeded(call, key)
                raise ToolError(f"{call.tool} needs approval, and there is nobody to ask.")
            self.ledger.decisions[key] = await self._request_approval(self.approve, call)
        return self.ledger.decisions[key]

    async def _request_approval(self, approve: Approver, call: ToolCall) -> bool:
        try:
            with self._suspend_timeouts():
                return await _call_function(partial(approve, call)) is True
        except Exception as error:
            raise ToolError(
                f"Asking for approval failed ({_format_exception(error)}), so {call.tool} did not run."
            ) from error


async def run_single_tool(
    tools: Mapping[str, Tool], name: str, argument: str, approve: Approver | None = None, context: Any = None
) -> Outcome:
    """Run the tool `name` as the only step of a program without a question."""
    transcript = Transcript("")
    transcript.append(Segment("user", argument, Call(name, argument)))
    return await ToolExecutor(tools, transcript, context=context, approve=approve).run_open_step()


async def _call_function(function: Callable[[], Any], convert: Callable[[Any], Any] = lambda result: result) -> Any:
    """Call a sync or async `function` without blocking the event loop, and apply `convert` to its result."""

    def call_and_convert() -> Any:  # Convert on the same thread, to which a database cursor may be bound.
        result = function()
        return result if inspect.isawaitable(result) or isinstance(result, AsyncIterator) else convert(result)

    result = call_and_convert() if inspect.iscoroutinefunction(function) else await run_in_thread(call_and_convert)
    if inspect.isawaitable(result):
        result = await result
    elif not isinstance(result, AsyncIterator):
        return result
    if inspect.isgenerator(result):
        return await run_in_thread(partial(convert, result))
    return convert(await _collect_items(result) if isinstance(result, AsyncIterator) else result)


async def _collect_items(items: AsyncIterator[Any]) -> Iterator[Any]:
    """Collect at most MAX_ITEMS + 1 items, so that `data_of` rejects an endless stream."""
    collected = []
    async for item in items:
        collected.append(item)
        if len(collected) > MAX_ITEMS:
            break
    return iter(collected)


def _compute_call_key(tool: Tool, arguments: dict[str, Any], calls: _StepCalls) -> str:
    """Return a key that is equal when a later step, or the same step after a pause, repeats the call.

    Identical nested calls within one step are intentional, so each gets its own key.
    """
    defaults = {
        parameter.name: parameter.schema["default"] for parameter in tool.parameters if "default" in parameter.schema
    }
    call = json.dumps([tool.name, _sort_dictionaries(encode_value(defaults | arguments))])
    calls.counts[call] += 1
    identity = f"{call} {calls.counts[call]} {calls.number if tool.repeatable else ''}"
    return hashlib.sha256(identity.encode()).hexdigest()[:16]


def _sort_dictionaries(data: Any) -> Any:
    """Return encoded `data` with dictionary items sorted, so that their order does not affect a key."""
    if isinstance(data, dict):
        return {
            tag: sorted(_sort_dictionaries(part), key=repr) if tag == "$dict" else _sort_dictionaries(part)
            for tag, part in data.items()
        }
    return list(map(_sort_dictionaries, data)) if isinstance(data, list) else data


def _convert_to_output(result: Any) -> Output:
    output = result if isinstance(result, Output) else Output(result)
    return replace(output, value=data_of(output.value))


def _create_outcome(tool: Tool, output: Output) -> Outcome:
    text = text_of(output.value) if output.text is None else output.text
    preview = replace_surrogates(truncate_text(text, tool.max_result))
    shortened = output.shortened or len(text) > tool.max_result
    return Outcome(
        preview,
        output.value,
        shortened=shortened,
        computed=output.computed,
        sources=tuple(output.sources),
        warnings=tuple(output.warnings),
        table=output.table,
        definitions=output.definitions,
        executed_query=output.executed_query,
    )


def _create_failure(message: str) -> Outcome:
    return Outcome(replace_surrogates(truncate_text(message, _MAX_ERROR_LENGTH)), failed=True)


def _format_exception(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")
