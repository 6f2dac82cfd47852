"""The named strategies that `art eval` compares."""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from art.batch.record import BeforeEffect, Record, Strategy, create_solve_strategy
from art.batch.rows import Row
from art.core.concurrency import run_in_thread
from art.core.errors import ModelError, SetupError, format_unknown_name
from art.core.serialization import replace_surrogates, text_of
from art.evaluation import few_shot
from art.evaluation.baselines import PromptingBaseline, build_instruction, format_question
from art.evaluation.scoring.approval import get_expected_calls
from art.evaluation.scoring.plugins import is_function_reference
from art.retrieval.snapshot import Snapshot
from art.runtime.request import Options
from art.solver import Solver

BASELINES = ("direct", "few-shot", "cot", "auto-cot", "art-no-tools")
BUILTIN_STRATEGIES = (*BASELINES, "art")
DEFAULT_SHOT_COUNT = 3


@dataclass(frozen=True)
class Variant:
    """A named strategy: a built-in one or a function, with the overrides of its table in art.toml."""

    name: str
    base: str
    settings: Mapping[str, Any]
    options: Options
    shots: int | None = None


def resolve_variant(name: str, tables: Mapping[str, Mapping[str, Any]]) -> Variant:
    is_base_strategy = name in BUILTIN_STRATEGIES or is_function_reference(name)
    if name not in tables and not is_base_strategy:
        message = format_unknown_name("strategy", name, [*BUILTIN_STRATEGIES, *tables])
        raise SetupError(f"{message} A function is named as FILE.py:NAME.")
    settings = dict(tables.get(name, {}))
    base = settings.pop("strategy", name if is_base_strategy else "art")
    if name in tables and base not in BUILTIN_STRATEGIES:
        message = format_unknown_name("strategy", str(base), BUILTIN_STRATEGIES)
        raise SetupError(f"Setting strategies.{name}.strategy: {message}")
    shots = settings.pop("shots", None)
    if shots is not None and not (isinstance(shots, int) and shots > 0):
        raise SetupError(f"Setting strategies.{name}.shots: it must be an integer above 0, not {shots!r}.")
    options: Any = {key: settings.pop(key) for key in ("task", "describe") if key in settings}
    return Variant(name, base, settings, options, shots)


class ToollessSolver(Solver):
    """ART's prompt and loop, in which the model writes the result of each tool call itself."""

    simulates_tools = True


def art(solver: Solver, options: Options | None = None) -> Strategy:
    """Return the strategy that runs `solver`. A demonstration whose input equals the row's question is hidden.

    On a row that expects an approval request, no tool with side effects runs.
    """

    async def solve_row(row: Row, before_effect: BeforeEffect) -> Record:
        row_solver = await run_in_thread(solver.create_dry_run_solver) if get_expected_calls(row) else solver
        strategy = create_solve_strategy(row_solver, (options or {}) | few_shot.build_hide_option(row))
        record = await strategy(row, before_effect)
        return replace(record, tool_calls=0, tool_failures=0) if solver.simulates_tools else record

    return solve_row


def create_builtin_strategy(
    name: str, solver: Solver, options: Options, shots: int, training_rows: Sequence[Row], rows: Sequence[Row]
) -> Strategy:
    if name.startswith("art"):
        return art(solver, options)
    seed = options.get("seed")
    baseline = PromptingBaseline(solver, name.endswith("cot"), build_instruction(options), seed)
    if name == "auto-cot":
        examples = few_shot.create_auto_cot_examples(baseline, training_rows or rows, shots, solver.embedder)
    elif name == "few-shot" and training_rows:
        examples = few_shot.create_training_examples(training_rows, shots, seed)
    elif name == "few-shot":
        examples = few_shot.create_library_examples(solver, shots, options)
    else:
        return baseline
    return replace(baseline, examples=examples)


def calling(function: Callable[[str], Any]) -> Strategy:
    """Return the strategy that calls `function(question)`, which may be sync or async and may return a Result."""

    async def call_function(row: Row, before_effect: BeforeEffect) -> Record:
        start_time = time.perf_counter()
        try:
            answer = await run_in_thread(lambda: function(format_question(row)))
            answer = await answer if inspect.isawaitable(answer) else answer
        except ModelError:
            raise
        except Exception as error:
            return Record("crashed", reason=replace_surrogates(f"{type(error).__name__}: {error}"))
        answer = getattr(answer, "answer", answer)
        text = "" if answer is None else replace_surrogates(text_of(answer)).strip()
        seconds = round(time.perf_counter() - start_time, 3)
        return Record("answered" if text else "empty", text or None, seconds=seconds)

    return call_function


def flag_demonstrated_rows(snapshot: Snapshot, rows: Sequence[Row]) -> list[bool]:
    """Return, for each row, whether its question is the input of a demonstration in `snapshot`."""
    inputs = {
        few_shot.normalize_question(demonstration.input)
        for task in snapshot.tasks.values()
        for demonstration in task.demonstrations
    }
    return [not inputs.isdisjoint(few_shot.get_question_keys(row)) for row in rows]
