"""The validators that compare a query with the question's terms and values. `validators.py` lists them."""

from collections.abc import Sequence
from datetime import date

from art.core.correction import Correction
from art.core.term_spelling import find_phrase, list_words
from art.core.terms import QueryConstant, QueryReview
from art.core.transcript import DECLINE, Call, Step
from art.prompt.demonstrations import render_answer
from art.runtime.query_constants import ConstantChecker
from art.runtime.run_state import RunState
from art.runtime.termination import Termination
from art.runtime.validation import StepProposed

_DEFINE_ADVICE = "Add it to definitions.toml as a term, or state it in the question."


def reject_ignored_term(event: StepProposed, state: RunState) -> Correction | None:
    """Send back the first query that neither computes a metric of the question nor has one of its named filters."""
    if state.get_corrections("ignored_term"):
        return None
    applied_names = {name for step in state.transcript.steps if step.outcome for name in step.outcome.definitions}
    ignored_names = [name for name in _review_call(event.call, state).ignored_terms if name not in applied_names]
    if not ignored_names:
        return None
    terms = [state.plan.terms.terms[name] for name in ignored_names]
    sentences = [
        f"{term.name} means {'SELECT' if term.expression else 'the condition'} {term.prompt_sql}" for term in terms
    ]
    message = "\n".join(["Not run. The query must use this:", *sentences, "Write the query again."])
    return Correction(message, required_steps=(event.call.tool,), counts_toward_limit=False)


def reject_invented_constant(event: StepProposed, state: RunState) -> Correction | Termination | None:
    """Send back the first query with a filter value, a rate or an abbreviation that nothing explains.

    If a later query has the same rate, the run is declined. Other constants are then listed in `Result.assumed`.
    """
    constants = find_invented_constants(event.call, state.transcript.steps, state)
    if corrections := state.get_corrections("invented_constant"):
        for constant in constants:
            if constant.kind == "rate" and constant.text == corrections[0].subject:
                return Termination("declined", f"Nothing defines the rate that the query needs. {_DEFINE_ADVICE}")
        return None
    if not constants:
        return None
    if undefined := next((constant for constant in constants if constant.kind in ("rate", "alias")), None):
        subject = f"the rate {undefined.text}" if undefined.kind == "rate" else undefined.text
        return Correction(
            f"Not run. Nothing defines {subject}. Unless the tables have it, [{DECLINE}] and say what must be defined.",
            required_steps=(event.call.tool, DECLINE),
            counts_toward_limit=False,
            subject=undefined.text,
        )
    conditions = ", ".join(f"'{constant.text}' ({constant.column})" for constant in constants)
    return Correction(
        f"Not run. The question does not mention {conditions}. Write the query with only the question's conditions.",
        required_steps=(event.call.tool, DECLINE),
        counts_toward_limit=False,
    )


def list_assumed_constants(state: RunState) -> list[str]:
    """Return the unexplained constants of the queries that ran."""
    steps = state.transcript.steps
    return [
        constant.text
        for index, step in enumerate(steps)
        if step.result is not None
        for constant in find_invented_constants(step, steps[:index], state)
    ]


def find_invented_constants(call: Call | Step, earlier_steps: Sequence[Step], state: RunState) -> list[QueryConstant]:
    review = _review_call(call, state)
    if not review.constants:
        return []
    plan = state.plan
    request = state.request
    statements = [
        request.question,
        *(turn.input for turn in reversed(request.history)),
        request.description,
        *(term.description for term in plan.terms.terms.values()),
        request.settings.instructions,
    ]
    results = [
        date.today().isoformat(),
        *review.applied_filters,
        *plan.terms.hints,
        *(selected.task.description for selected in plan.demonstrations),
        *map(render_answer, request.history),
        *(f"{step.argument} {step.result}" for turn in request.history for step in turn.steps),
        *(step.outcome.text for step in earlier_steps if step.outcome),
    ]
    checker = ConstantChecker(statements, results, plan.embedder)
    schema_words = list_words(plan.tools[call.tool].description)
    return [
        constant
        for constant in review.constants
        if not checker.is_explained(constant)
        and not (
            constant.kind == "alias"
            and find_phrase(constant.text.lower(), [*schema_words, *list_words(" ".join(results))])
        )
        and not _is_taught_constant(constant, state)
    ]


def _is_taught_constant(constant: QueryConstant, state: RunState) -> bool:
    """A constant of the user's demonstration that its own question does not explain is a correction by the user."""
    for selected in state.plan.demonstrations:
        demonstration = selected.demonstration
        for step in () if selected.task.shipped else demonstration.steps:
            review = _review_call(step, state)
            if constant.kind == "alias" and constant.text in list_words(demonstration.input):
                return True
            if constant not in review.constants or any(constant.text in text for text in review.unrelated_filters):
                continue
            if not ConstantChecker(demonstration.questions[::-1], (), state.plan.embedder).is_explained(constant):
                return True
    return False


def _review_call(call: Call | Step, state: RunState) -> QueryReview:
    tool = state.plan.tools.get(call.tool)
    return tool.source.review_query(call.argument, state.plan.terms.usage) if tool and tool.source else QueryReview()
