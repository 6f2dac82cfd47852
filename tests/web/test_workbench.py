"""The endpoints that the pages' scripts call. test_browser*.py tests the pages."""

import html
import json
import re

import pytest

from art import ToolContext, tool
from art.core.filesystem import get_shipped_directory

SUMS_TASK = "Input: Two and two?\nQ1: [calc] 2 + 2\n#1: 4\nAns: #1\n"
BUS_PROGRAM = (
    "Input: Riders?\n# rows times seats\nQ1: [calc] 12 + 4\n#1: 16\nQ2: [calc] #1 - 7\n#2: 9\nQ3: [EOQ]\nAns: #2\n"
)


def read_task(client, name):
    return client.get("/task/file", params={"name": name}).json()


def save_task(client, file, text):
    return client.post("/task/file", json={"name": file["name"], "version": file["version"], "text": text})


def edit_draft(client, text=BUS_PROGRAM, **change):
    return client.post("/draft/edit", json={"text": text, **change}).json()


def build_step(number, tool, argument, **extra_fields):
    return {"number": number, "tool": tool, "argument": argument, **extra_fields}


def test_edit_reruns_dependent_steps(start_server):
    draft = edit_draft(start_server(), step=build_step(1, "calc", "12 * 4"))
    assert draft["text"] == BUS_PROGRAM.replace("12 + 4", "12 * 4").replace("16", "48").replace("#2: 9", "#2: 41")
    assert (draft["raw_answer"], draft["answer"], draft["problem"]) == ("#2", "41", None)


def test_edit_truncates_appends_and_answers(start_server):
    client = start_server()
    assert edit_draft(client, keep=1, answer="#1")["answer"] == "16"
    assert edit_draft(client, keep=0)["text"] == "Input: Riders?\n"
    longer = edit_draft(client, step=build_step(3, "python", "x = #2\nx * 2"))
    assert (longer["steps"][2]["result"], longer["finished"]) == ("18", False)
    assert edit_draft(client, "Input: Who?\nQ1: [decline] No idea.\n", answer="Ada")["answer"] == "Ada"


def test_argument_text_is_not_parsed_as_markers(start_server):
    draft = edit_draft(start_server(), keep=1, step=build_step(1, "think", "first\nAns: 5\nInput: more"))
    assert (draft["steps"][0]["argument"], draft["finished"]) == ("first\nAns: 5\nInput: more", False)


def test_edit_never_runs_side_effects(start_server, pay_tool, payments):
    client = start_server("Q2: [pay] 7", tools=[pay_tool])
    assert "write its '#1:' line" in edit_draft(client, keep=1, step=build_step(1, "pay", "5"))["problem"]
    text = edit_draft(client, keep=1, step=build_step(1, "pay", "5", result="paid 5"))["text"]
    assert "needs approval" in client.post("/draft/go-on", json={"text": text}).text
    assert payments == []


def test_draft_error_has_line_number(start_server):
    error = edit_draft(start_server(), new_text=BUS_PROGRAM.replace("Q2: [calc]", "Q2: [calcc]"))["error"]
    assert (error["code"], error["line"]) == ("invalid_text", 5)


def test_save_rejects_unknown_tool(start_server):
    response = start_server().post("/draft/save", json={"text": SUMS_TASK.replace("[calc]", "[calcc]"), "task": "sums"})
    assert response.json()["error"]["line"] == 2


def test_duplicate_question_requires_replace(start_server, write_file):
    client = start_server()
    path = write_file("task_library/sums.art", SUMS_TASK)
    other = {"text": SUMS_TASK.replace("2 + 2", "2 * 2"), "task": "sums"}
    assert (client.post("/draft/save", json=other).json()["error"]["code"], path.read_text()) == (
        "same_input",
        SUMS_TASK,
    )
    client.post("/draft/save", json=other | {"replace": True})
    assert path.read_text() == other["text"]


@pytest.mark.parametrize("name", ["../outside", "/absolute", "a/b", ".hidden", "a\0b"])
def test_task_name_cannot_be_a_path(start_server, project, name):
    client = start_server()
    assert client.get("/task/file", params={"name": name}).status_code == 400
    assert save_task(client, {"name": name, "version": ""}, SUMS_TASK).status_code == 400
    assert client.post("/draft/save", json={"text": SUMS_TASK, "task": name}).status_code == 400
    assert list(project.rglob("*.art")) == []


def test_stale_version_cannot_overwrite_file(start_server, write_file):
    client = start_server()
    new = read_task(client, "sums")
    path = write_file("task_library/sums.art", SUMS_TASK)
    assert save_task(client, new, "").status_code == 409
    old = read_task(client, "sums")
    path.write_text(SUMS_TASK + "# from an editor\n")
    assert (save_task(client, old, SUMS_TASK).status_code, path.read_text()) == (409, SUMS_TASK + "# from an editor\n")
    assert save_task(client, read_task(client, "sums"), SUMS_TASK).status_code == 200
    assert path.read_text() == SUMS_TASK


def test_save_preserves_line_endings(start_server, write_file):
    client = start_server()
    path = write_file("task_library/Sums & more.art", SUMS_TASK.replace("\n", "\r\n"))
    assert 'href="task?name=Sums+%26+more"' in client.get("/tasks").text
    save_task(client, read_task(client, "Sums & more"), SUMS_TASK.replace("Two", "Zwei"))
    assert path.read_bytes() == SUMS_TASK.replace("Two", "Zwei").replace("\n", "\r\n").encode()


def test_editing_shipped_task_creates_copy(start_server, project):
    client = start_server(shipped_tasks=True)
    shipped = get_shipped_directory("task_library") / "computing/quick_sums.art"
    file = read_task(client, "quick_sums")
    assert (file["state"], save_task(client, file, SUMS_TASK).json()["state"]) == ("shipped", "yours")
    assert (project / "task_library/computing/quick_sums.art").read_text() == SUMS_TASK
    assert shipped.read_text() == file["text"]


def test_missing_project_suggests_init(start_server):
    client = start_server(project=None)
    assert "art init" in client.get("/").text
    assert "art init" in save_task(client, read_task(client, "sums"), SUMS_TASK).json()["error"]["message"]


def test_invalid_text_is_not_saved(start_server, write_file):
    client = start_server()
    path = write_file("task_library/sums.art", SUMS_TASK)
    assert (
        save_task(client, read_task(client, "sums"), SUMS_TASK.replace("#1: 4", "#2: 4")).json()["error"]["line"] == 3
    )
    assert path.read_text() == SUMS_TASK


def test_broken_task_file_can_be_fixed(start_server, write_file):
    client = start_server()
    write_file("task_library/sums.art", SUMS_TASK + "oops\n")
    write_file("task_library/other.art", b"Input: \xe9\n")
    assert "Line 5: expected" in client.get("/tasks").text
    assert "not UTF-8" in client.get("/tasks").text
    assert save_task(client, read_task(client, "sums"), SUMS_TASK).status_code == 200


def test_check_reports_lines_and_fills_results(start_server):
    client = start_server()
    text = "Input: a\nQ1: [calc] 2 + 2\nQ2: [calcc] 1\nAns: #1\n"
    assert [item["line"] for item in client.post("/task/check", json={"text": text}).json()["problems"]] == [2, 3]
    report = client.post("/task/check", json={"text": text, "fix": True}).json()
    assert report["text"] == text.replace("Q2", "#1: 4\nQ2")
    assert [(item["line"], item["message"][:24]) for item in report["problems"]] == [(4, "Line 4: There is no tool")]


def test_task_search_links_to_line(start_server, write_file):
    write_file("task_library/sums.art", SUMS_TASK)
    write_file("task_library/buses.art", BUS_PROGRAM)
    page = start_server().get("/tasks", params={"q": "ROWS TIMES"}).text
    assert re.findall(r'href="task\?name=([^"]*)', page) == ["buses#L2"]


def test_tool_approval_does_not_cover_nested_calls(start_server, pay_tool, payments):
    @tool(approval=True)
    def settle_invoice(context: ToolContext) -> str:
        return context.call("pay", 9)

    client = start_server(tools=[pay_tool, settle_invoice])

    def run(name, argument, **extra_fields):
        return client.post("/tools/run", json={"name": name, "argument": argument, **extra_fields}).json()

    assert (run("calc", "2^10")["text"], run("calc", "1/0")["failed"]) == ("1024", True)
    assert (run("pay", "5")["failed"], run("settle_invoice", "", approved=True)["failed"], payments) == (True, True, [])
    assert run("pay", "5", approved=True)["text"] == "paid 5"


def test_runs_are_deduplicated_and_searchable(start_server, pay_tool):
    client = start_server("Q1: [pay] 5", "Ans: #1", "Q1: [decline] No.", tools=[pay_tool])
    paused_run = client.post("/v1/solve", json={"question": "Pay Ada"}).json()
    assert paused_run["pending"]["id"] in client.get(f"/run/record?id={paused_run['id']}").text
    client.post(f"/v1/approvals/{paused_run['pending']['id']}", json={"approved": True})
    declined = client.post("/v1/solve", json={"question": "Who?"}).json()

    def list_run_ids(**query):
        return re.findall(r'href="run\?id=(\w+)', client.get("/runs", params=query).text)

    assert list_run_ids() == [declined["id"], paused_run["id"]]
    assert (list_run_ids(q="ada"), list_run_ids(only="unanswered")) == ([paused_run["id"]], [declined["id"]])
    assert client.get("/run?id=none").status_code == 404


def test_prompt_endpoint_matches_model_request(start_server, write_file):
    write_file("task_library/sums.art", f"{SUMS_TASK}----\n{BUS_PROGRAM}")
    client = start_server("Ans: 6")
    request = {"question": "Three and three?", "task": "sums"}
    client.post("/v1/solve", json=request)
    sent_messages = [[message.role, message.text] for message in client.model.requests[0].prompt]
    assert client.post("/prompt", json=request).json()["parts"] == sent_messages


def test_report_rows_link_to_programs(start_server, run_art, write_file, project):
    rows = write_file("rows.csv", "question,answer\nTwo and two?,4\nRiders?,41\nWho?,Ada\n")
    prediction_rows = [
        {"answer": "4", "program": SUMS_TASK},
        {"answer": "9", "program": BUS_PROGRAM},
        {"answer": "Bo", "program": "It is Bo."},
    ]
    predictions = write_file("made.jsonl", "\n".join(map(json.dumps, prediction_rows)))
    assert run_art("eval", rows, "--predictions", predictions, "-o", project / "evals/first").returncode == 0
    write_file("other/results.json", '{"version": 1, "files": [{}]}')
    write_file("other/report.html", "")
    client = start_server()
    listing = client.get("/reports").text
    assert "other/results.json is not as" in listing
    [link] = re.findall(r'href="(report\?id=\w+)"', listing)
    row_pages = [
        client.get(html.unescape(item)).text for item in re.findall(r'href="(wrong-row\S*)"', client.get(link).text)
    ]
    initial_rows = [json.loads(re.search(r'id="data">(.*)</script>', page)[1])["row"] for page in row_pages]
    assert [row["text"] for row in initial_rows] == [BUS_PROGRAM.replace("# rows times seats\n", ""), "Input: Who?\n"]
    assert "ART evaluation" in client.get(f"whole-{link}").text
    assert client.get("/report?id=evals").status_code == 404


def test_task_search_ignores_word_order(start_server, write_file):
    write_file("task_library/word_problems/discounts_and_tax.art", SUMS_TASK)
    write_file("task_library/buses.art", BUS_PROGRAM)
    client = start_server()
    for query in ("word problems", "discount tax", "Tax  two"):
        assert re.findall(r'href="task\?name=(\w+)', client.get("/tasks", params={"q": query}).text) == [
            "discounts_and_tax"
        ]


def test_only_unreferenced_user_tasks_can_be_removed(start_server, write_file, project):
    paths = [write_file(f"task_library/{name}.art", SUMS_TASK) for name in ("sums", "named")]
    client = start_server(shipped_tasks=True, exclude_tasks=["named"])

    def get_error_message(action, name, **extra_fields):
        body = {"name": name, "version": read_task(client, name)["version"]} | extra_fields
        return client.post(f"/task/{action}", json=body).json()["error"]["message"]

    assert "You have no file" in get_error_message("delete", "quick_sums")
    assert "names 'named'" in get_error_message("delete", "named")
    assert "has changed" in get_error_message("delete", "sums", version="old")
    assert "already" in get_error_message("rename", "sums", new_name="named")
    assert "cannot name" in get_error_message("rename", "sums", new_name="../sums")
    assert set(project.rglob("*.art")) == set(paths)


def test_other_projects_runs_are_separated(start_server, script_solver, write_file):
    other = write_file("shop/art.toml", "").parent
    run = script_solver("Ans: 1", log=True, project=other).solve("Elsewhere?")
    client = start_server()
    assert "Elsewhere?" not in client.get("/runs").text
    assert "shop</span> Elsewhere?" in client.get("/runs?only=everywhere").text
    assert f"another project, {other}" in client.get(f"/run/record?id={run.id}").json()["environment_mismatch"]


def test_amended_call_needs_new_approval(start_server, pay_tool, payments):
    client = start_server("Q1: [pay] 5", "Q2: [pay] 6", "Ans: #2", tools=[pay_tool])

    def approve_call(run):
        return client.post(f"/v1/approvals/{run['pending']['id']}", json={"approved": True}).json()

    def amend_call(run, argument):
        return client.post("/draft/amend", json={"approval": run["pending"]["id"], "argument": argument}).json()

    second = approve_call(client.post("/v1/solve", json={"question": "Pay 5 and 6."}).json())
    assert "made that call already" in amend_call(second, "5")["error"]["message"]
    changed = amend_call(second, "7")
    assert (approve_call(second)["error"]["code"], payments) == ("no_such_call", [5])
    assert (approve_call(changed)["answer"], payments) == ("paid 7", [5, 7])


def test_comparison_skips_side_effects_and_unaffected_runs(start_server, write_file):
    calls = []
    write_file("task_library/other.art", BUS_PROGRAM)
    client = start_server(
        lambda request: "Ans: #1" if "rang" in request.text else "Q1: [ring]",
        tools=[tool(lambda: calls.append(1) or "rang", name="ring")],
    )
    for request in ({"question": "Two and three?"}, {"question": "Ring the bell.", "task": "other"}):
        client.post(f"/v1/runs/{client.post('/v1/solve', json=request).json()['id']}/feedback", json={"correct": True})
    comparison = json.loads(
        client.post("/draft/try", json={"text": SUMS_TASK, "task": "sums"}).text.rpartition("data: ")[2]
    )
    assert ([row["after"] for row in comparison["rows"]], comparison["marked_count"], calls) == (
        ["pauses on ring {}"],
        2,
        [1, 1],
    )
