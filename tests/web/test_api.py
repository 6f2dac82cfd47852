import asyncio
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest

from art import ScriptedModel, ToolContext, tool
from art.project import approvals, run_log
from art.web.schemas import RunResponse

MULTIPLY_REPLIES = ["Q1: [calc] 317 * 41", "Ans: #1"]
PAY_REPLIES = ["Q1: [pay] 5", "Ans: #1"]


class BlockingModel(ScriptedModel):
    """Streams one chunk, and then blocks until `released` is set or the stream is closed."""

    def __init__(self):
        super().__init__(lambda _: "Ans: done")
        self.started = threading.Semaphore(0)
        self.closed = threading.Semaphore(0)
        self.released = False

    async def stream(self, request):
        try:
            self.started.release()
            yield "Q1: [think] hm"
            while not self.released:
                await asyncio.sleep(0.005)
            yield "\n"
            async for chunk in super().stream(request):
                yield chunk
        finally:
            self.closed.release()


def post_question(client, question="What is it?", **fields):
    return client.post("/v1/solve", json={"question": question, **fields})


def parse_events(response):
    return [(name, json.loads(data)) for name, data in re.findall(r"event: (\w+)\ndata: (.*)\n\n", response.text)]


def test_solve_returns_and_logs_result(start_server):
    run = post_question(start_server(*MULTIPLY_REPLIES), "What is 317 times 41?").json()
    assert (run["answer"], run["status"], run["answer_source"]) == ("12997", "answered", "tool")
    assert run["steps"] == [{"tool": "calc", "argument": "317 * 41", "result": "12997", "error": None}]
    assert RunResponse.model_validate(run).id == run_log.find_run(None)["id"]


def test_stream_sends_steps_then_result(start_server):
    response = post_question(start_server(*MULTIPLY_REPLIES), stream=True)
    assert response.headers["content-type"] == "text/event-stream"
    assert parse_events(response)[0][0] == "writing"
    started, finished, result = (data for name, data in parse_events(response) if name != "writing")
    assert (started["number"], started["result"], finished["result"]) == (1, None, "12997")
    assert result["answer"] == "12997"


def test_request_options_override_defaults(start_server):
    @tool(read_only=True)
    def get_user_name(context: ToolContext) -> str:
        return context.context["name"]

    client = start_server(
        "Q1: [get_user_name]",
        "Ans: #1",
        tools=[get_user_name],
        default_options={"describe": "Be brief.", "answer_type": int},
    )
    history = [{"role": "user", "content": "Good morning"}]
    assert (
        post_question(client, context={"name": "Ada"}, choices=["Ada", "Bo"], history=history).json()["answer"] == "Ada"
    )
    assert all(part in client.model.requests[0].text for part in ("Be brief.", "Good morning", "- Bo"))


def test_choices_require_text_answer_type(start_server):
    client = start_server("Ans: Bo")
    assert post_question(client, choices=["Ada", "Bo"], answer_type="text").json()["answer"] == "Bo"
    assert post_question(client, choices=["Ada", "Bo"], answer_type="int").status_code == 400


def test_request_cannot_include_excluded_task(start_server, write_file):
    write_file("task_library/secret.art", "Input: a\nAns: b\n----\nInput: c\nAns: d\n")
    client = start_server(default_options={"exclude_tasks": ["secret"]})
    assert "excluded" in post_question(client, task="secret", exclude_tasks=[]).json()["error"]["message"]


@pytest.mark.partial_script
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("fields", "status", "expected_message"),
    [
        ({"question": " "}, 400, "is empty"),
        ({"question": 5}, 400, "question: "),
        ({"task": "../x"}, 400, "no task named"),
        ({"samples": 0}, 400, "samples: "),
        *[({name: "x"}, 400, f"no field '{name}'") for name in ("model", "base_url", "tools", "library", "docs")],
        ({}, 502, "no reply"),
    ],
)
def test_early_failure_returns_status_code(start_server, stream, fields, status, expected_message):
    response = post_question(start_server(), stream=stream, **fields)
    assert (response.status_code, response.headers["x-should-retry"]) == (status, "false")
    assert expected_message in response.json()["error"]["message"]


def test_non_json_body_is_rejected(start_server):
    client = start_server()
    json_headers = {"Content-Type": "application/json"}
    assert "not JSON" in client.post("/v1/solve", content="{", headers=json_headers).text
    assert "Content-Type" in client.post("/v1/solve", data={"question": "Hi"}).text
    assert client.post("/v1/solve", content=b'{"question": "\xff"}', headers=json_headers).status_code == 400


def test_lone_surrogate_is_replaced(start_server):
    body = json.dumps({"question": "a\ud800", "context": "\ud800"})
    response = start_server("Ans: b").post("/v1/solve", content=body, headers={"Content-Type": "application/json"})
    assert response.json()["question"] == "a?"


def test_broken_task_file_is_reported_until_fixed(start_server, write_file):
    client = start_server("Ans: 1")
    path = write_file("task_library/sums.art", "Input: a\nnonsense\n")
    response = post_question(client)
    assert (response.status_code, response.json()["error"]["task"], response.json()["error"]["line"]) == (
        500,
        "sums",
        2,
    )
    path.unlink()
    assert post_question(client).json()["answer"] == "1"


def test_approved_call_runs_once(start_server, pay_tool, payments):
    client = start_server(*PAY_REPLIES, tools=[pay_tool])
    run = post_question(client).json()
    assert (run["status"], run["pending"]["arguments"], payments) == ("needs_approval", {"amount": "5"}, [])
    assert "paused" not in run
    approval_url = f"/v1/approvals/{run['pending']['id']}"
    assert client.post(approval_url, json={"approved": "no"}).status_code == 400
    assert client.post(approval_url, json={"approved": True}).json()["answer"] == "paid 5"
    assert (client.post(approval_url, json={"approved": True}).status_code, payments) == (404, [5])


def test_approval_does_not_cover_next_call(start_server, pay_tool, payments):
    client = start_server("Q1: [pay] 5", "Q2: [pay] 500", "Q3: [decline] Not allowed.", tools=[pay_tool])
    first = f"/v1/approvals/{post_question(client).json()['pending']['id']}"
    second = client.post(first, json={"approved": True}).json()["pending"]["id"]
    assert client.post(first, json={"approved": True}).status_code == 404
    run = parse_events(client.post(f"/v1/approvals/{second}", json={"approved": False, "stream": True}))[-1][1]
    assert ("not approved" in run["steps"][1]["error"], payments) == (True, [5])


def test_oldest_paused_run_is_dropped(start_server, pay_tool, monkeypatch):
    monkeypatch.setattr(approvals, "MAX_PENDING_APPROVALS", 1)
    client = start_server(lambda _: PAY_REPLIES[0], tools=[pay_tool])
    approval_urls = [f"/v1/approvals/{post_question(client).json()['pending']['id']}" for _ in range(2)]
    assert [client.post(approval_url, json={"approved": False}).status_code for approval_url in approval_urls] == [
        404,
        200,
    ]


def test_concurrent_runs_are_isolated(start_server):
    def build_reply(request):
        return (
            "Ans: #1" if "#1:" in request.prompt[-1].text else f"Q1: [calc] {request.text.split('Double ')[-1][:3]} * 2"
        )

    client = start_server(build_reply, queue_size=100)
    with ThreadPoolExecutor(100) as pool:
        runs = list(pool.map(lambda number: post_question(client, f"Double {number}").json(), range(100, 300)))
    assert [(run["answer"], len(run["steps"])) for run in runs] == [(str(2 * number), 1) for number in range(100, 300)]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/solve", {"question": "Hi"}),
        ("/v1/solve", {"question": "Hi", "stream": True}),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}]}),
        ("/v1/chat/completions", {"messages": [{"role": "user", "content": "Hi"}], "stream": True}),
        ("/draft/go-on", {"text": "Input: Hi\n"}),
    ],
)
def test_disconnect_cancels_generation_and_frees_slot(start_server, path, body):
    client = start_server(model=(model := BlockingModel()), concurrency=1, queue_size=0)

    async def post_and_disconnect():
        async with httpx2.AsyncClient(headers=client.headers, timeout=60, trust_env=False) as async_client:
            request_task = asyncio.create_task(async_client.post(client.url + path, json=body))
            assert await asyncio.to_thread(model.started.acquire, timeout=30)
            request_task.cancel()

    asyncio.run(post_and_disconnect())
    assert model.closed.acquire(timeout=30)
    model.released = True
    assert post_question(client).json()["answer"] == "done"


@pytest.mark.parametrize("resumed", [False, True])
def test_cancelled_run_is_logged_with_finished_steps(start_server, pay_tool, resumed):
    ship_started = threading.Event()

    @tool
    async def ship(order: int) -> str:
        ship_started.set()
        return await asyncio.Future()

    client = start_server("Q1: [pay] 5" if resumed else "Q1: [calc] 2 + 3", "Q2: [ship] 7", tools=[pay_tool, ship])
    path = "/v1/solve"
    body = {"question": "Ship it."}
    if resumed:
        path = f"/v1/approvals/{post_question(client).json()['pending']['id']}"
        body = {"approved": True}
    with client.stream("POST", path, json=body | {"stream": True}):
        assert ship_started.wait(30)
    deadline = time.monotonic() + 30
    while len(records := list(run_log.read_records())) <= resumed and time.monotonic() < deadline:
        time.sleep(0.01)
    assert (records[0]["status"], records[0]["pending"]) == ("cancelled", None)
    assert [step["result"] for step in records[0]["steps"]] == ["paid 5" if resumed else "5", None]


def test_full_queue_returns_429(start_server):
    client = start_server(model=(model := BlockingModel()), concurrency=1, queue_size=2)
    with ThreadPoolExecutor(5) as pool:
        futures = [pool.submit(post_question, client, stream=bool(number % 2)) for number in range(5)]
        deadline = time.monotonic() + 30
        while sum(future.done() for future in futures) < 2 and time.monotonic() < deadline:
            time.sleep(0.01)
        assert client.get("/health").json() == {"status": "ok"}
        model.released = True
    responses = sorted((future.result() for future in futures), key=lambda response: response.status_code)
    assert [response.status_code for response in responses] == [200, 200, 200, 429, 429]
    assert responses[-1].headers["retry-after"] == "1"


def test_openapi_document_lists_endpoints(start_server):
    client = start_server()
    paths = [
        "/v1/solve",
        "/v1/approvals",
        "/v1/approvals/{id}",
        "/v1/runs/{id}/feedback",
        "/health",
        "/v1/chat/completions",
        "/v1/models",
    ]
    assert list(client.get("/openapi.json").json()["paths"]) == paths
    page = client.get("/docs").text
    assert all(f"<code>{path}</code>" in page for path in paths)
    assert "The allowed answers." in page


def test_feedback_requires_full_id_and_boolean(start_server):
    client = start_server("Ans: 41")
    run = post_question(client).json()["id"]

    def post_feedback(run, **body):
        return client.post(f"/v1/runs/{run}/feedback", json=body)

    assert [post_feedback(name, correct=True).status_code for name in (run[:4], "*", "%2e%2e")] == [404] * 3
    assert [
        post_feedback(run, **body).status_code for body in ({}, {"correct": "no"}, {"correct": True, "answer": "1"})
    ] == [400] * 3
    assert post_feedback(run, correct=False, answer="42", note="One short.").json()["id"] == run
    assert run_log.find_run(run)["feedback"]["answer"] == "42"


def test_answer_schema_is_validated(start_server):
    client = start_server('Ans: {"n": "x"}', 'Ans: {"n": 1}')
    schema = {"properties": {"n": {"type": "integer"}}}
    assert post_question(client, answer_schema=schema).json()["answer"] == '{"n": 1}'
    invalid_bodies = [{"answer_schema": {"type": "text"}}, {"answer_schema": schema, "answer_type": "int"}]
    assert [post_question(client, **body).status_code for body in invalid_bodies] == [400, 400]


def test_amended_follow_up_keeps_history(start_server, pay_tool, payments):
    client = start_server(*MULTIPLY_REPLIES, *PAY_REPLIES, tools=[pay_tool])
    first = post_question(client, "What is 317 times 41?").json()
    paused_run = post_question(client, "Pay 5 of that.", history=[{"program": first["program"]}]).json()
    amended_run = client.post("/draft/amend", json={"approval": paused_run["pending"]["id"], "argument": "6"}).json()
    final_run = client.post(f"/v1/approvals/{amended_run['pending']['id']}", json={"approved": True}).json()
    assert [run["program"].split("\n")[0] for run in (amended_run, final_run)] == ["Earlier: What is 317 times 41?"] * 2
    assert payments == [6]
