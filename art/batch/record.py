"""The stored result of one row, and the strategies that run a row through a Solver."""

import json
from collections.abc import Awaitable, Callable, Container, Coroutine, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from art.batch.rows import Row, apply_row_context
from art.core.errors import AccessError, ModelError
from art.core.events import EffectStarting, Event
from art.core.result import Result, get_failure_status
from art.runtime.request import Options
from art.solver import Solver

BAD_ROW = "bad_row"
INTERRUPTED = "interrupted"
MODEL_ERROR = "model_error"
NEEDS_APPROVAL = "needs_approval"


@dataclass(frozen=True)
class Record:
    status: str
    """A run's status, or `bad_row` or `interrupted`."""
    answer: str | None = None
    answer_source: str | None = None
    sources: list[str] = field(default_factory=list)
    reason: str | None = None
    program: str = ""
    steps: int = 0
    tool_calls: int = 0
    tool_failures: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0
    effects: list[str] = field(default_factory=list)
    """The tools with effects that may have run."""
    paused: dict[str, Any] | None = None
    """For `Solver.resume`, while the row waits for approval."""
    pending_call: str | None = None
    """The tool call that is pending approval."""
    table: dict[str, Any] | None = None
    """The `columns` and `rows` of the result set behind the answer, as JSON data."""
    warnings: list[str] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    @classmethod
    def from_result(cls, result: Result, model_steps: Container[str]) -> Self:
        calls = [step for step in result.steps if step.outcome and step.tool not in model_steps]
        pending = result.to_dict()["pending"] if result.pending else None
        return cls(
            status=result.status,
            answer=result.answer,
            answer_source=result.answer_source,
            sources=list(result.sources),
            reason=f"{result.reason} Its arguments: {pending['arguments']}" if pending else result.reason,
            program=result.program,
            steps=len(result.steps),
            tool_calls=len(calls),
            tool_failures=sum(step.error is not None for step in calls),
            prompt_tokens=result.usage.prompt_tokens,
            completion_tokens=result.usage.completion_tokens,
            seconds=result.seconds,
            paused=result.paused,
            table=result.table.to_dict() if result.table else None,
            warnings=list(result.warnings),
            pending_call=pending and format_pending_call(pending),
        )


def format_pending_call(pending: Mapping[str, Any]) -> str:
    """Format a result's `pending` call, for example: refund {"order": "A17"}."""
    return f"{pending['tool']} {json.dumps(pending['arguments'], ensure_ascii=False)}"


BeforeEffect = Callable[[str], None]
"""Called with a tool's name, before a call that may have side effects."""
Strategy = Callable[[Row, BeforeEffect], Coroutine[Any, Any, Record]]


def create_solve_strategy(solver: Solver, options: Options) -> Strategy:
    async def solve_row(row: Row, before_effect: BeforeEffect) -> Record:
        return await _run_and_record(
            solver, partial(solver.asolve, row.question), _get_row_options(row, options), before_effect
        )

    return solve_row


def create_resume_strategy(
    solver: Solver, options: Options, decisions: Mapping[str, tuple[Mapping[str, Any], bool]]
) -> Strategy:
    """`decisions` maps a row id to its paused run and whether the pending call is approved."""

    async def resume_row(row: Row, before_effect: BeforeEffect) -> Record:
        paused, approved = decisions[row.id]
        run = partial(solver.aresume, paused, approved=approved)
        return await _run_and_record(solver, run, _get_row_options(row, options), before_effect)

    return resume_row


def _get_row_options(row: Row, options: Options) -> Options:
    options = apply_row_context(row, options)
    options = options | {"history": row.history} if row.history else options
    return options | {"choices": row.choices, "answer_type": None} if row.choices else options


async def _run_and_record(
    solver: Solver, run: Callable[..., Awaitable[Result]], options: Options, before_effect: BeforeEffect
) -> Record:
    effects: dict[str, None] = {}

    def handle_event(event: Event) -> None:
        if isinstance(event, EffectStarting):
            before_effect(event.call.tool)
            effects[event.call.tool] = None

    result = await run(**options | {"on_event": handle_event})
    return replace(Record.from_result(result, solver.settings.model_steps), effects=list(effects))


async def run_row(strategy: Strategy, row: Row, before_effect: BeforeEffect) -> Record:
    """Run `row`. An error specific to the row becomes its record; one that would affect every row is raised."""
    if row.problem:
        return Record(BAD_ROW, reason=f"Line {row.line}: {row.problem}")
    try:
        return await strategy(row, before_effect)
    except AccessError:
        raise
    except ModelError as error:
        return Record(get_failure_status(error), reason=str(error))


def list_tools_with_effects(solver: Solver) -> list[str]:
    return sorted(name for name, tool in solver.libraries.get_snapshot().tools.items() if not tool.read_only)
