import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import Decision, StaticSampler
from servers import ChatServer, Reply

from art import ModelError, Solver, ToolError, tool
from art.core.tracing import CAPTURE_CONTENT_VARIABLE

REPLIES = ["Q1: [find] private-a", "Q2: [find] private-b", "Ans: #2"]


@tool(read_only=True)
def find(name: str) -> str:
    if name.endswith("a"):
        raise ToolError(f"No {name}.")
    return f"{name}-result"


@pytest.fixture
def spans(monkeypatch):
    """A provider for this test alone, since the global one can be set only once."""
    exporter = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    monkeypatch.delenv(CAPTURE_CONTENT_VARIABLE, raising=False)
    return lambda: sorted(exporter.get_finished_spans(), key=lambda span: span.start_time)


def test_spans_nest_under_caller_without_content(script_solver, spans):
    with trace.get_tracer("test").start_as_current_span("caller"):
        result = script_solver(*REPLIES, tools=[find]).solve("private-question")
    caller, run, *children = spans()
    assert (run.name, run.parent.span_id) == ("invoke_agent art", caller.context.span_id)
    assert [(span.name, span.attributes.get("error.type")) for span in children] == [
        ("retrieval task_library", None),
        ("chat scripted", None),
        ("execute_tool find", "ToolError"),
        ("chat scripted", None),
        ("execute_tool find", None),
        ("chat scripted", None),
    ]
    assert {span.parent.span_id for span in children} == {run.context.span_id}
    tokens = [span.attributes.get("gen_ai.usage.input_tokens", 0) for span in children]
    assert run.attributes["gen_ai.usage.input_tokens"] == sum(tokens) == result.usage.prompt_tokens
    assert not [span.name for span in spans() if "private" in span.to_json()]


def test_content_is_recorded_on_request(script_solver, spans, monkeypatch):
    monkeypatch.setenv(CAPTURE_CONTENT_VARIABLE, "true")
    script_solver(*REPLIES, tools=[find]).solve("private-question")
    run, *_, call, last = (span.attributes for span in spans())
    assert json.loads(run["gen_ai.output.messages"])[0]["parts"] == [{"type": "text", "content": "private-b-result"}]
    assert (call["gen_ai.tool.call.arguments"], call["gen_ai.tool.call.result"]) == (
        '{"name": "private-b"}',
        "private-b-result",
    )
    assert "private-question" in last["gen_ai.input.messages"]


def test_failure_records_only_error_type(script_solver, spans):
    def raise_model_error(request):
        raise ModelError("It choked on private-question.")

    with pytest.raises(ModelError):
        script_solver(raise_model_error).solve("private-question")
    assert [span.attributes.get("error.type") for span in spans()] == ["ModelError", None, "ModelError"]
    assert not [span.name for span in spans() if "private" in span.to_json()]


def test_retries_share_one_successful_span(spans):
    with ChatServer([Reply(status=502), Reply(status=502), "Ans: 1"]) as server:
        Solver("openai:m", base_url=server.url, shipped_tasks=False).solve("q")
    [span] = [span for span in spans() if span.name == "chat m"]
    assert span.status.is_ok
    assert (span.attributes["server.address"], span.attributes["server.port"]) == ("127.0.0.1", server.server_port)
    assert span.attributes["gen_ai.request.stream"] is True


@pytest.mark.parametrize(("provider", "expected"), [("mistral", "mistral"), ("xai", "x_ai")])
def test_sampler_sees_provider_and_model(script_solver, monkeypatch, provider, expected):
    sampled_attributes = {}

    class RecordingSampler(StaticSampler):
        def should_sample(self, parent_context, trace_id, name, kind=None, attributes=None, *args, **kwargs):
            sampled_attributes[name] = attributes
            return super().should_sample(parent_context, trace_id, name, kind, attributes, *args, **kwargs)

    tracer_provider = TracerProvider(sampler=RecordingSampler(Decision.DROP))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: tracer_provider)
    solver = script_solver("Ans: 1")
    solver.model.name = f"{provider}:m"
    solver.solve("q")
    for name in ("invoke_agent art", "chat m"):
        assert (
            sampled_attributes[name].items() >= {"gen_ai.provider.name": expected, "gen_ai.request.model": "m"}.items()
        )


def test_only_outermost_run_is_root(script_solver, spans, monkeypatch):
    monkeypatch.setenv(CAPTURE_CONTENT_VARIABLE, "true")
    delegate = tool(lambda: script_solver("Ans: 1").solve("q").answer, name="delegate", read_only=True)
    script_solver("Q1: [delegate]", "Ans: #1", tools=[delegate]).solve("q")
    runs = [span for span in spans() if span.name == "invoke_agent art"]
    assert [run.attributes["gen_ai.agent.invocation.root"] for run in runs] == [True, False]
    assert not any("finish_reason" in span.attributes.get("gen_ai.output.messages", "") for span in spans())
