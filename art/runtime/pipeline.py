"""The path of one question: analyze, reuse, plan, run each sample, vote, and fall back to a direct answer."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from art.core.concurrency import run_in_thread
from art.core.errors import ModelError
from art.core.model import Model
from art.core.result import Result
from art.core.tool import Tool
from art.core.transcript import Transcript
from art.prompt.builder import PromptBuilder
from art.retrieval.snapshot import Snapshot
from art.runtime.analysis import QuestionAnalysis, analyze_question, list_data_sources
from art.runtime.loop import RunLoop
from art.runtime.notation_selection import select_run_notation
from art.runtime.paused_run import PausedRun
from art.runtime.planner import Plan, create_direct_plan, create_plan, simulate_tools
from art.runtime.request import SolveRequest, create_sample_request
from art.runtime.request_builder import RequestBuilder
from art.runtime.result_builder import build_result
from art.runtime.reuse import reuse_stored_program
from art.runtime.run_state import RunState, generate_run_id
from art.runtime.termination import Termination
from art.runtime.validation import Validator
from art.runtime.voting import reject_side_effects, select_by_vote

_STATUSES_WITHOUT_FALLBACK = ("answered", "declined", "needs_approval", "model_error")


@dataclass(frozen=True)
class Dependencies:
    model: Model
    prompt_builder: PromptBuilder
    validators: Sequence[Validator]
    snapshot: Snapshot | None
    """The tasks and tools. If it is None, the model answers directly."""
    simulates_tools: bool = False


class RunCancelledError(asyncio.CancelledError):
    """A run was cancelled after its first step. `result` has the steps so far."""

    def __init__(self, result: Result) -> None:
        super().__init__()
        self.result = result


async def answer_question(
    request: SolveRequest, dependencies: Dependencies, transcript: Transcript, paused_run: PausedRun | None = None
) -> Result:
    """Answer `request`, continuing from the end of `transcript`, which is empty for a new question."""
    if dependencies.snapshot is None:
        await dependencies.model.prepare()
        plan = create_direct_plan(request, dependencies.model)
    else:
        analysis = analyze_question(request, dependencies.snapshot)
        if term_error := (await run_in_thread(lambda: analysis.terms)).error:
            reason = f"The question uses an invalid term. {term_error}"
            return Result(generate_run_id(), request.question, "declined", reason=reason)
        if _can_reuse(request, transcript) and (result := await reuse_stored_program(analysis)):
            return await _add_data_warnings(result, analysis.tools)
        plan = await _plan_while_model_loads(analysis, dependencies, transcript)

    states = [_create_initial_state(request, plan, transcript, paused_run)]
    sample_count = 1 if transcript.segments else request.settings.samples
    if sample_count > 1 and not request.settings.allow_effects:
        reject_side_effects(plan.tools)
    try:
        result = await select_by_vote(partial(_run_sample, request, dependencies, states), sample_count)
        if _needs_fallback(result, states[0]):
            result = await _apply_fallback(result, request, dependencies)
        return await _add_data_warnings(result, plan.tools)
    except asyncio.CancelledError as error:
        if started_states := [state for state in states if state.transcript.steps]:
            raise RunCancelledError(_build_cancelled_result(started_states[-1], dependencies.model)) from error
        raise


def plan_run(analysis: QuestionAnalysis, dependencies: Dependencies, notation_name: str) -> Plan:
    plan = create_plan(analysis, dependencies.model, notation_name)
    return simulate_tools(plan) if dependencies.simulates_tools else plan


def _can_reuse(request: SolveRequest, transcript: Transcript) -> bool:
    return request.settings.reuse and not (transcript.segments or request.history)


async def _plan_while_model_loads(
    analysis: QuestionAnalysis, dependencies: Dependencies, transcript: Transcript
) -> Plan:
    """Overlap retrieval with `model.prepare()`. The plan is rebuilt if the server reports other capabilities."""
    model = dependencies.model
    settings = analysis.request.settings
    notation_name = select_run_notation(settings, model, transcript)
    resume_by = model.resume_by
    planning = run_in_thread(partial(plan_run, analysis, dependencies, notation_name))
    plan, _ = await asyncio.gather(planning, model.prepare())
    actual_notation_name = select_run_notation(settings, model, transcript)
    if actual_notation_name == notation_name and model.resume_by == resume_by:
        return plan
    return await run_in_thread(partial(plan_run, analysis, dependencies, actual_notation_name))


def _create_initial_state(
    request: SolveRequest, plan: Plan, transcript: Transcript, paused_run: PausedRun | None
) -> RunState:
    request = create_sample_request(request, 0)
    if paused_run is None:
        return RunState(request, plan, transcript)
    paused_run.claim_resumption(plan.tools)
    return RunState(request, plan, transcript, paused_run.id, paused_run.ledger, paused_run.usage)


async def _run_sample(
    request: SolveRequest, dependencies: Dependencies, states: list[RunState], sample_index: int
) -> Result:
    """Run one sample. `states` starts with the state of sample 0, and receives that of each later sample."""
    if sample_index > 0:
        first_state = states[0]
        # Samples share effects and approvals, so a call that several samples make takes effect once.
        ledger = replace(first_state.ledger, state={})
        sample_request = create_sample_request(request, sample_index)
        transcript = Transcript(request.question)
        states.append(RunState(sample_request, first_state.plan, transcript, first_state.run_id, ledger))
    termination = await _run_loop(states[-1], dependencies)
    return build_result(states[-1], termination, dependencies.model.name)


async def _run_loop(state: RunState, dependencies: Dependencies) -> Termination:
    model = dependencies.model
    request_builder = RequestBuilder(dependencies.prompt_builder, model.context, model.count)
    return await RunLoop(state, model, request_builder, dependencies.validators).run_to_termination()


async def _add_data_warnings(result: Result, tools: Mapping[str, Tool]) -> Result:
    """Add the warnings of the steps, and those of every data source, since an unread file may hold the answer."""
    warnings = [*result.warnings]
    warnings += (warning for step in result.steps if step.outcome for warning in step.outcome.warnings)
    for source in list_data_sources(tools):
        warnings += await run_in_thread(source.get_warnings)
    return replace(result, warnings=tuple(dict.fromkeys(warnings)))


def _build_cancelled_result(state: RunState, model: Model) -> Result:
    reason = "The run was stopped."
    if state.ledger.effects:
        reason += " A tool that had begun may still have taken effect."
    return build_result(state, Termination("cancelled", reason), model.name)


def _needs_fallback(result: Result, state: RunState) -> bool:
    settings = state.request.settings
    has_refused_call = not all(state.ledger.decisions.values())
    if not settings.fallback or settings.direct or has_refused_call:
        return False
    return result.status not in _STATUSES_WITHOUT_FALLBACK


async def _apply_fallback(result: Result, request: SolveRequest, dependencies: Dependencies) -> Result:
    """Add a direct answer to the failed `result`. The model does not see the failed program."""
    state = RunState(request, create_direct_plan(request, dependencies.model), Transcript(result.question), result.id)
    try:
        guess = await _run_loop(state, dependencies)
    except ModelError as error:
        guess = Termination("model_error", str(error))
    result = replace(result, usage=result.usage + state.usage)
    if guess.answer is None:
        return replace(result, warnings=(*result.warnings, f"No guess is available: {guess.reason}"))
    return replace(result, status="guessed", answer=guess.answer, value=guess.value, answer_source="model")
