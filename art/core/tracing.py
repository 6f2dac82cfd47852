"""OpenTelemetry spans that follow the semantic conventions for generative AI. The application configures export."""

import json
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

from art.core.serialization import replace_surrogates, text_of

if TYPE_CHECKING:
    from opentelemetry import trace

CAPTURE_CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"


class Span:
    def __init__(self, span: trace.Span) -> None:
        self._span = span

    def set_attributes(self, attributes: dict[str, Any]) -> None:
        self._span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def set_content(self, name: str, content: object) -> None:
        """Record text from users, models or tools, but only if `CAPTURE_CONTENT_VARIABLE` enables it."""
        if os.environ.get(CAPTURE_CONTENT_VARIABLE, "").lower() in ("true", "span_only", "span_and_event"):
            text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False, default=text_of)
            self._span.set_attribute(name, replace_surrogates(text))

    def record_failure(self, error_type: str) -> None:
        """Record `error_type` without the error's message, which may quote the question."""
        from opentelemetry.trace import StatusCode

        self._span.set_attribute("error.type", error_type)
        self._span.set_status(StatusCode.ERROR)


def start_span(
    operation: str, subject: str, attributes: Mapping[str, Any] | None = None, *, client: bool = False
) -> AbstractContextManager[Span | None]:
    """Return a context manager that yields a `Span`, or None if no span is recording.

    `attributes` are set when the span is created, so a sampler can read them.
    OpenTelemetry is used only if the application has imported it, which saves other applications the import time.
    """
    if "opentelemetry.trace" not in sys.modules:
        return nullcontext()
    return _start_opentelemetry_span(operation, subject, attributes or {}, client)


@contextmanager
def _start_opentelemetry_span(
    operation: str, subject: str, attributes: Mapping[str, Any], client: bool
) -> Iterator[Span | None]:
    from opentelemetry import trace

    with trace.get_tracer("art").start_as_current_span(
        f"{operation} {subject}",
        kind=trace.SpanKind.CLIENT if client else trace.SpanKind.INTERNAL,
        attributes={"gen_ai.operation.name": operation, **attributes},
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield Span(span) if span.is_recording() else None
        except Exception as error:
            Span(span).record_failure(type(error).__name__)
            raise
