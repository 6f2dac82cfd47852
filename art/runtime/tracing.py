"""The span attributes of a run and of its retrieval."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

from art.core.model import Message, Model
from art.core.result import Result
from art.core.tracing import Span, start_span
from art.models.tracing import build_model_attributes, build_usage_attributes, format_message_content
from art.retrieval.selection import SelectedDemonstration

_AGENT_NAME = "art"
RETRIEVAL_SOURCE_ID = "task_library"
_SUCCESS_STATUSES = ("answered", "guessed", "declined", "needs_approval")

_is_inside_run = ContextVar("is_inside_run", default=False)


@contextmanager
def start_run_span(model: Model) -> Iterator[Span | None]:
    """Start the span of a run. It is a root invocation unless a tool of another run started it."""
    attributes = {"gen_ai.agent.name": _AGENT_NAME, "gen_ai.agent.invocation.root": not _is_inside_run.get()}
    with (
        start_span("invoke_agent", _AGENT_NAME, attributes | build_model_attributes(model)) as span,
        _is_inside_run.set(True),
    ):
        yield span


def record_run(span: Span, result: Result) -> None:
    run_attributes = {
        "art.run.id": result.id,
        "art.run.status": result.status,
        "art.run.answer_source": result.answer_source,
    }
    span.set_attributes(run_attributes | build_usage_attributes(result.usage))
    span.set_content("gen_ai.input.messages", [format_message_content(Message("user", result.question))])
    span.set_content("gen_ai.output.messages", [format_message_content(Message("assistant", result.answer or ""))])
    if result.status not in _SUCCESS_STATUSES:
        span.record_failure(result.status)


def record_retrieval(span: Span, question: str, demonstrations: Sequence[SelectedDemonstration]) -> None:
    locations = [f"{selected.task.name}:{selected.demonstration.line}" for selected in demonstrations]
    span.set_attributes({"gen_ai.data_source.id": RETRIEVAL_SOURCE_ID, "art.demonstrations": locations})
    span.set_content("gen_ai.retrieval.query.text", question)
