"""Calls that wait for approval across servers and processes."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from browsing import run_server
from servers import ChatServer

from art import ToolContext, tool
from art.core.filesystem import get_data_directory
from art.project import approvals, run_log

REFUND_TOOL = '''
from pathlib import Path
from art import ToolContext, tool

@tool(approval=True)
def refund(context: ToolContext, amount: int) -> int:
    """Refund an amount."""
    with Path(__file__).with_name("refunds.txt").open("a") as file:
        print(amount, context.context, file=file)
    return amount
'''


def pause_run(client, **fields):
    return client.post("/v1/solve", json={"question": "Pay 5.", **fields}).json()


def approve_call(client, run):
    return client.post(f"/v1/approvals/{run['pending']['id']}", json={"approved": True})


def test_approval_survives_restart_with_its_options(start_server):
    @tool(approval=True)
    def pay(context: ToolContext, amount: int) -> int:
        return amount * context.context["rate"]

    first_server = start_server("Q1: [pay] 5", tools=[pay])
    run = pause_run(first_server, context={"rate": 3}, answer_type="int")
    first_server.stop_server()

    client = start_server("Ans: #1", tools=[pay])
    [listing] = client.get("/v1/approvals").json()
    assert (listing["id"], listing["arguments"]) == (run["pending"]["id"], {"amount": "5"})
    assert approve_call(client, run).json()["answer"] == "15"
    assert run_log.find_run(run["id"])["asked"] == {"answer_type": "int"}
    assert list((get_data_directory() / "paused").iterdir()) == []


def test_concurrent_approvals_on_two_servers_run_once(start_server, pay_tool, payments):
    def build_reply(request):
        return "Ans: #1" if "paid" in request.text else "Q1: [pay] 5"

    clients = [start_server(build_reply, tools=[pay_tool]) for _ in range(2)]
    run = pause_run(clients[0])
    with ThreadPoolExecutor(8) as pool:
        responses = list(pool.map(lambda client: approve_call(client, run), clients * 4))
    assert (sorted(response.status_code for response in responses), payments) == ([200] + [404] * 7, [5])


def test_call_is_not_offered_again_after_a_crash_during_it(start_server, pay_tool, payments):
    client = start_server("Q1: [pay] 5", "Ans: #1", tools=[pay_tool])
    run = pause_run(client)
    approval = approvals.load_approval(run["id"])
    approve_call(client, run)
    approvals.save_approval(approval)  # A killed process would not have deleted the file.
    amend_response = client.post("/draft/amend", json={"approval": approval.id, "argument": "6"})
    assert (approve_call(client, run).status_code, amend_response.status_code) == (404, 404)
    assert (client.get("/v1/approvals").json(), payments) == ([], [5])


def test_failed_resume_leaves_call_waiting(start_server, pay_tool):
    client = start_server("Q1: [pay] 5", "Ans: #1", tools=[pay_tool])
    run = pause_run(client)
    assert "needs the tool 'pay'" in approve_call(start_server(), run).text
    assert approve_call(client, run).json()["answer"] == "paid 5"


def test_other_project_cannot_decide(start_server, pay_tool, payments, write_file):
    run = pause_run(start_server("Q1: [pay] 5", tools=[pay_tool]))
    other_client = start_server(tools=[pay_tool], project=write_file("shop/art.toml", "").parent)
    assert f"art resume {run['id']}" in approve_call(other_client, run).text
    assert (other_client.get("/v1/approvals").json(), payments) == ([], [])


@pytest.mark.parametrize("approval_id", ["..", "a" * 300, "abc-def", "%00"])
def test_malformed_approval_id_is_not_found(start_server, approval_id):
    assert start_server().post(f"/v1/approvals/{approval_id}-", json={"approved": True}).status_code == 404


def test_server_and_command_line_decide_each_others_calls(run_art, write_file, project):
    refunds_path = write_file("tool_library/refund.py", REFUND_TOOL).with_name("refunds.txt")
    replies = ["Q1: [refund] 5", "Ans: #1", "Q1: [refund] 7", "Ans: #1"]
    with ChatServer(replies) as model, run_server(model.url, "--project", project, "--api-key", "a-secret") as url:
        client = httpx2.Client(base_url=url, headers={"Authorization": "Bearer a-secret"}, timeout=60, trust_env=False)
        run = pause_run(client, context="ann")
        assert "a-secret" not in (get_data_directory() / f"paused/{run['id']}.json").read_text()
        result = json.loads(run_art("resume", run["id"], "--approve", "--json").stdout)
        assert (result["answer"], approve_call(client, run).status_code) == ("5", 404)

        run_art("solve", "Refund 7.", "--project", project, "--model", "openai:scripted", "--base-url", model.url)
        [listing] = client.get("/v1/approvals").json()
        assert approve_call(client, {"pending": listing}).json()["answer"] == "7"
    assert refunds_path.read_text() == "5 ann\n7 None\n"
