"""Answers a question without the model, by running a stored program with the question's values.

Reuse is enabled by default, so every case that is not provably safe falls through to the model.
"""

from collections.abc import Sequence
from dataclasses import replace

from art.core.concurrency import run_in_thread
from art.core.events import StepFinished, StepStarted
from art.core.result import Result
from art.core.transcript import Step
from art.library.task import Demonstration, Task
from art.retrieval.selection import SelectedDemonstration, SelectionReason
from art.reuse.program_index import BoundProgram, find_program
from art.runtime.analysis import QuestionAnalysis
from art.runtime.answer_resolution import resolve_answer
from art.runtime.answer_spec import AnswerValidationError
from art.runtime.run_state import generate_run_id
from art.tools.program_executor import execute_program, select_rerunnable_tools


async def reuse_stored_program(analysis: QuestionAnalysis) -> Result | None:
    """Return the result of a stored program that matches the question, or None if the model must be asked."""
    request = analysis.request
    has_user_tasks = any(not task.shipped for task in analysis.snapshot.tasks.values())
    # Only the model can follow the run's own instruction.
    if request.description or not (has_user_tasks and request.settings.demonstrations):
        return None
    if (match := await run_in_thread(lambda: _match_program(analysis))) is None:
        return None
    task, program, steps = match
    tools = select_rerunnable_tools(analysis.tools)
    if not program.demonstration.tool_names <= tools.keys():
        return None
    if request.context is not None and program.unexplained_constants:  # A constant may identify another caller.
        return None
    if await run_in_thread(lambda: _ignores_term(analysis, steps)):
        return None
    transcript = await execute_program(
        request.question, steps, tools, (), lambda *_: True, request.context, term_usage=analysis.terms.usage
    )
    # An empty result or a zero may mean that the program does not apply to these values.
    if any(not step.result or step.value in (None, [], {}, 0) for step in transcript.steps):
        return None
    answer_text = program.demonstration.answer or ""
    try:
        termination = resolve_answer(answer_text, transcript, request.answer_spec, tools)
    except AnswerValidationError:
        return None
    if not (termination.answer and termination.provenance and termination.provenance.source == "tool"):
        return None
    for number, step in enumerate(transcript.steps, 1):
        request.listener(StepStarted(number, replace(step, outcome=None)))
        request.listener(StepFinished(number, step))
    return Result(
        id=generate_run_id(),
        question=request.question,
        status="answered",
        answer=termination.answer,
        value=termination.value,
        answer_source="tool",
        table=termination.table,
        definitions=analysis.terms.list_applied_names(transcript.steps),
        reused=f"{task.name}:{program.demonstration.line}",
        steps=tuple(transcript.steps),
        program=Demonstration(request.question, tuple(transcript.steps), answer_text).text,
        demonstrations=(SelectedDemonstration(task, program.demonstration, None, SelectionReason.REUSED).to_dict(),),
    )


def _ignores_term(analysis: QuestionAnalysis, steps: Sequence[Step]) -> bool:
    """Return whether no query of `steps` uses some term of the question, which may be newer than the program."""
    reviews = analysis.review_queries(steps) if analysis.terms.usage.spelled else []
    return bool(reviews and set.intersection(*(set(review.ignored_terms) for review in reviews)))


def _match_program(analysis: QuestionAnalysis) -> BoundProgram | None:
    def is_eligible(task: Task, demonstration: Demonstration) -> bool:
        return analysis.named_task in (None, task) and analysis.is_eligible(task, demonstration)

    return find_program(analysis.snapshot, analysis.template, is_eligible, analysis.request.settings.instructions)
