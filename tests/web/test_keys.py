"""Named keys, their roles and their contexts."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from browsing import ask_question, expect, follow_links, get_button

from art import SetupError, ToolContext, tool
from art.project import run_log
from art.web import api, app, chat

KEY_SETTINGS = """
[serve.keys.ann]
key_env = "ANN_KEY"
role = "ask"
context = { user = "ann" }

[serve.keys.bob]
key_env = "BOB_KEY"
role = "ask"
context = { user = "bob" }

[serve.keys.rita]
key_env = "RITA_KEY"
role = "review"
context = { user = "rita" }
"""
ASK_ROUTES = {
    "/",
    "/docs",
    "/draft/parse",
    "/health",
    "/run",
    "/run/record",
    "/run/table",
    "/runs",
    "/v1/chat/completions",
    "/v1/models",
    "/v1/runs/{id}/feedback",
    "/v1/solve",
}
ADMIN_ROUTES = {
    "/data/database",
    "/data/upload",
    "/draft/amend",
    "/tools",
    "/tools/run",
    "/v1/approvals",
    "/v1/approvals/{id}",
}


@tool(read_only=True)
def get_user(context: ToolContext) -> str:
    return context.context["user"]


def reply_with_user(request):
    return "Ans: #1" if "#1:" in request.prompt[-1].text else "Q1: [get_user]"


def build_headers(name):
    return {"Authorization": f"Bearer secret-{name}"}


def post_question(client, name, question="Who am I?", **fields):
    return client.post("/v1/solve", json={"question": question, **fields}, headers=build_headers(name))


@pytest.fixture(autouse=True)
def named_keys(project, monkeypatch):
    (project / "art.toml").write_text(KEY_SETTINGS)
    for name in ("ann", "bob", "rita"):
        monkeypatch.setenv(f"{name.upper()}_KEY", f"secret-{name}")


@pytest.fixture
def client(start_server):
    return start_server(reply_with_user, tools=[get_user], queue_size=50)


def test_every_route_requires_its_role(client):
    routers = [api.router, chat.router, *(router for router, _ in app._WORKBENCH_ROUTERS)]
    routes = [(method, route.path) for router in routers for route in router.routes for method in route.methods]

    def list_allowed_paths(name):
        headers = build_headers(name)
        return {path for method, path in routes if client.request(method, path, headers=headers).status_code != 403}

    assert list_allowed_paths("ann") == ASK_ROUTES
    assert {path for _, path in routes} - list_allowed_paths("rita") == ADMIN_ROUTES


def test_request_cannot_override_key_context(client):
    assert post_question(client, "ann").json()["answer"] == "ann"
    assert post_question(client, "ann", context={"user": "ann"}).json()["answer"] == "ann"
    for context in ({"user": "bob"}, {"user": "ann", "is_manager": True}, {}):
        assert post_question(client, "ann", context=context).json()["error"]["code"] == "fixed_context"


def test_key_context_applies_to_chat_and_corrections(client):
    chat_body = {"messages": [{"role": "user", "content": "Who am I?"}]}
    completion = client.post("/v1/chat/completions", json=chat_body, headers=build_headers("bob")).json()
    assert completion["choices"][0]["message"]["content"] == "bob"
    edit_body = {"text": "Input: Who?\n", "step": {"number": 1, "tool": "get_user", "argument": ""}}
    draft = client.post("/draft/edit", json=edit_body, headers=build_headers("rita")).json()
    assert draft["steps"][0]["result"] == "rita"


def test_concurrent_requests_keep_their_own_key(client):
    names = ["ann", "bob", "rita"] * 16
    with ThreadPoolExecutor(16) as pool:
        runs = list(pool.map(lambda name: post_question(client, name).json(), names))
    assert [(run["answer"], run["user"]) for run in runs] == [(name, name) for name in names]


def test_ask_key_sees_only_its_own_runs(client, script_solver):
    ann_run_id, bob_run_id = (post_question(client, name).json()["id"] for name in ("ann", "bob"))
    other_project_run_id = script_solver("Ans: 1", log=True).solve("Elsewhere?").id

    def list_run_ids(name, only):
        response = client.get("/runs", params={"only": only}, headers=build_headers(name))
        return re.findall(r'href="run\?id=(\w+)', response.text)

    assert list_run_ids("ann", "") == list_run_ids("ann", "everywhere") == [ann_run_id]
    assert list_run_ids("rita", "everywhere") == [bob_run_id, ann_run_id]
    for name, run_id in (("ann", bob_run_id), ("rita", other_project_run_id)):
        headers = build_headers(name)
        responses = [client.get(f"{path}?id={run_id}", headers=headers) for path in ("/run", "/run/record")]
        responses.append(client.get(f"/run/table?id={run_id}&format=csv", headers=headers))
        responses.append(client.post(f"/v1/runs/{run_id}/feedback", json={"correct": True}, headers=headers))
        assert [response.status_code for response in responses] == [404] * 4


def test_run_records_who_asked_approved_marked_and_corrected(start_server, pay_tool):
    client = start_server("Q1: [pay] 5", "Ans: #1", tools=[pay_tool])
    run = post_question(client, "ann", "Pay 5.").json()
    amended_run = client.post("/draft/amend", json={"approval": run["pending"]["id"], "argument": "6"}).json()
    client.post(f"/v1/approvals/{amended_run['pending']['id']}", json={"approved": True})
    client.post(f"/v1/runs/{run['id']}/feedback", json={"correct": False}, headers=build_headers("ann"))
    correction = {"text": "Input: Pay 5.\nAns: No.\n", "task": "payments", "run": run["id"]}
    client.post("/draft/save", json=correction, headers=build_headers("rita"))

    record = run_log.find_run(run["id"])
    assert (record["user"], record["answer"], record["feedback"]["user"]) == ("ann", "paid 6", "ann")
    decisions = [(entry["user"], entry["decision"]) for entry in record["approvals"]]
    assert decisions == [("admin", "amended"), ("admin", "approved")]
    assert record["feedback"]["correction"] == {"task": "payments", "user": "rita"}


@pytest.mark.parametrize(
    ("secret", "expected_message"),
    [("", "BOB_KEY is not set"), ("secret-ann", "same value as the key 'ann'"), ("two words", "only ASCII")],
)
def test_invalid_key_stops_the_server(start_server, monkeypatch, secret, expected_message):
    monkeypatch.setenv("BOB_KEY", secret)
    with pytest.raises(SetupError, match=f"serve.keys.bob.*{expected_message}"):
        start_server()


def test_ask_key_gets_a_page_without_editing(start_server, page, pay_tool, payments):
    client = start_server("Q1: [get_user]", "Ans: #1", "Q1: [pay] 5", "Ans: #1", tools=[get_user, pay_tool])
    page.goto(f"{client.url}/?key=secret-ann")
    expect(page.get_by_role("navigation").get_by_role("link")).to_have_text(["Ask", "Runs", "API"])
    ask_question(page, "Who am I?")
    expect(page.locator("#answer")).to_have_text("ann")
    expect(page.get_by_role("button")).to_have_text(["Follow up", "Ask", "Right", "Wrong"])
    ask_question(page, "Pay 5.")
    expect(page.get_by_text("pay waits for an admin's approval")).to_be_visible()

    page.goto(f"{client.url}/?key={client.key}")
    follow_links(page, "Runs", "Waiting for approval", "Pay 5.")
    get_button(page, "Approve").click()
    expect(page.locator("#notes")).to_contain_text("Asked by ann. admin approved the call to pay.")
    assert payments == [5]


def test_only_admin_can_save_a_term_that_reads_a_hidden_column(start_server, write_file):
    write_file("definitions.toml", '[tables.staff]\nhidden_columns = ["salary"]\n')
    client = start_server(tables=write_file("staff.csv", "name,salary\nAda,10\nBo,20\n"))
    term = {"name": "senior", "table": "staff", "filter": "salary > 15"}
    assert "only an admin" in client.post("/data/term", json=term, headers=build_headers("rita")).text
    assert client.post("/data/term", json=term).status_code == 200
