"""The workbench in real Chromium."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browsing import ask_question, edit_step, expect, follow_links, get_button, save_demonstration
from request_helpers import extract_question

SUMS_TASK = "Input: Two and two?\nQ1: [calc] 2 + 2\n#1: 4\nAns: #1\n"
MARKUP = '<img src=x onerror="window.ran = true"></script></textarea><b id="injected">'


def imitate_demonstration(request):
    """Like a small model: it multiplies rows by seats only if a demonstration does, and otherwise adds."""
    prompt_prefix, question, suffix = request.text.rpartition(extract_question(request))
    program = question + suffix
    rows, seats, empty = re.findall(r"\d+", program)[:3]
    if "#1:" not in program:
        return f"Q1: [calc] {rows} {'*' if '[calc] 12 * 4' in prompt_prefix else '+'} {seats}"
    return "Ans: #2" if "#2:" in program else f"Q2: [calc] #1 - {empty}"


def test_saved_correction_applies_to_similar_question(open_workbench, project):
    page = open_workbench(imitate_demonstration, shipped_tasks=True)
    ask_question(page, "A bus has 12 rows of 4 seats. 7 seats are empty. How many people ride it?")
    expect(page.locator("#answer")).to_have_text("9")
    expect(page.locator(".by-tool pre")).to_have_text(["16", "9"])

    get_button(page, "Edit step 1").press("Enter")
    page.keyboard.press("Control+a")
    page.keyboard.type("12 * 4\n")
    expect(page.locator("#answer")).to_have_text("41")
    expect(page.locator(".by-user pre")).to_have_text(["[calc] 12 * 4"])
    expect(page.locator(".by-model pre")).to_have_text(["[calc] #1 - 7"])

    page.get_by_label("Save under the task").fill("buses")
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_contain_text("Saved in buses")
    assert "Q1: [calc] 12 * 4\n#1: 48\nQ2: [calc] #1 - 7\n#2: 41\n" in (project / "task_library/buses.art").read_text()

    ask_question(page, "A tram has 15 rows of 3 seats. 6 seats are empty. How many people ride it?")
    expect(page.locator("#answer")).to_have_text("39")
    expect(page.locator(".list-item").first).to_have_text(re.compile(r"A bus has 12 rows.*0\.\d\d"))
    get_button(page, "Prompt").click()
    expect(page.get_by_role("dialog")).to_contain_text("Q1: [calc] 12 * 4")


def test_failed_edit_stays_open_and_edits_can_be_undone(open_workbench):
    page = open_workbench("Q1: [calc] 2 + 2", "Q2: [calc] #1 * 10", "Ans: #2")
    ask_question(page, "Two and two?")
    get_button(page, "Edit as text").click()
    text = page.get_by_label("The program")
    text.fill(text.input_value().replace("Q2: [calc]", "Q2: [calk]"))
    get_button(page, "Run the changes").click()
    expect(page.locator(".problem-line")).to_have_text("Q2: [calk] #1 * 10")
    page.keyboard.press("Escape")
    expect(get_button(page, "Edit as text")).to_be_focused()
    get_button(page, "Answer with this").first.click()
    expect(page.locator("#answer")).to_have_text("4")
    get_button(page, "Undo").click()
    expect(page.locator("#answer")).to_have_text("40")


@pytest.mark.parametrize(
    ("choice", "expected_payments", "expected_text"), [("Approve", [5], "paid 5"), ("Refuse", [], "No answer")]
)
def test_pending_call_survives_reload(open_workbench, pay_tool, payments, choice, expected_payments, expected_text):
    page = open_workbench("Q1: [pay] 5", "Ans: #1", tools=[pay_tool])
    ask_question(page, "Pay five.")
    expect(page.get_by_text("amount: 5")).to_be_visible()
    page.reload()
    get_button(page, choice).click()
    expect(page.locator(".step").last).to_contain_text(re.compile(f"^Ans.*{expected_text}"))
    assert payments == expected_payments


def test_cookie_is_not_sent_to_other_ports(open_workbench):
    page = open_workbench()
    received_cookies = []

    class OtherHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            received_cookies.append(self.headers["Cookie"])
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), OtherHandler) as other_server, page.context.new_page() as other_page:
        threading.Thread(target=other_server.serve_forever, daemon=True).start()
        other_page.goto(f"http://127.0.0.1:{other_server.server_port}/runs")
        other_server.shutdown()
    assert set(received_cookies) == {None}


def test_plain_url_redirects_after_sign_in(open_workbench):
    page = open_workbench()
    page.context.clear_cookies()
    page.reload()
    page.get_by_label("Key").fill(page.client.key)
    page.keyboard.press("Enter")
    expect(page.get_by_text("Watch", exact=True)).to_be_visible()
    page.goto(f"{page.client.url}/docs", wait_until="commit")
    expect(page.locator("main")).to_contain_text(f"{page.client.url}/v1 as their base URL")


def test_unsaved_correction_survives_new_question_and_restart(open_workbench, start_server):
    page = open_workbench("Q1: [calc] 2 + 2", "Ans: 5", "Ans: 5")
    ask_question(page, "Two and two?")
    get_button(page, "Answer with this").click()
    expect(page.locator("#answer")).to_have_text("4")
    dialog_messages = []
    page.once("dialog", lambda dialog: dialog_messages.append(dialog.message) or dialog.dismiss())
    ask_question(page, "Another?")
    assert "not saved" in dialog_messages[0]

    page.client.stop_server()
    client = start_server(port=page.client.port)
    page.get_by_label("Save under the task").fill("sums")
    get_button(page, "Save as a demonstration").click()
    expect(page.locator("#saved")).to_contain_text("The server has restarted")
    with page.context.new_page() as other_page:
        other_page.goto(f"{client.url}/?key={client.key}")
    get_button(page, "Save as a demonstration").click()
    expect(page.locator("#saved")).to_contain_text("Saved in sums")


def test_demonstrations_are_grouped_by_reason(open_workbench, write_file):
    for task, numbers in (("sums", (2, 3)), ("others", (4, 5))):
        write_file(
            f"task_library/{task}.art",
            "".join(f"Input: Add {number} and 1.\nAns: {number + 1}\n" for number in numbers),
        )
    page = open_workbench("Ans: 7")
    ask_question(page, "Add 6 and 1.")
    expect(page.locator(".list-item")).to_have_count(3)
    expect(page.locator("#demonstrations h3")).to_have_text([re.compile("nearest task"), re.compile("a related task")])


def test_markup_is_escaped_on_every_page(open_workbench):
    page = open_workbench(f"Q1: [python] print('{MARKUP}')", "Ans: #1")
    ask_question(page, MARKUP)
    expect(page.locator("#answer")).to_have_text(MARKUP)
    page.get_by_label("Save under the task").fill("markup")
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_contain_text("Saved")
    for links in ([], ["Runs"], [MARKUP], ["Tasks"], ["markup"], ["Tools", "python"]):
        follow_links(page, *links)
        expect(page.locator("main")).to_contain_text("python" if "Tools" in links else MARKUP)
        assert (page.locator("#injected, img").count(), page.evaluate("window.ran")) == (0, None)


def test_editor_reloads_and_never_overwrites_external_changes(open_workbench, write_file):
    path = write_file("task_library/sums.art", SUMS_TASK)
    page = open_workbench()
    follow_links(page, "Tasks", "sums")
    text = page.get_by_label("The task's file")
    expect(text).to_have_value(SUMS_TASK)
    path.write_text(external_text := SUMS_TASK.replace("Two", "2"))
    expect(text).to_have_value(external_text)

    text.fill(SUMS_TASK.replace("#1: 4", "four"))
    page.keyboard.press("Control+s")
    expect(page.locator(".problem-line")).to_have_text("four")
    text.fill(SUMS_TASK.replace("#1: 4\n", ""))
    get_button(page, "Fill in results").click()
    expect(text).to_have_value(SUMS_TASK)

    path.write_text(second_external_text := external_text + "# from an editor\n")
    get_button(page, "Save").click()
    expect(page.locator("#problems")).to_contain_text("has changed since it was opened")
    assert (text.input_value(), path.read_text()) == (SUMS_TASK, second_external_text)
    get_button(page, "Drop my edits and load it").click()
    expect(text).to_have_value(second_external_text)


def test_review_workflow_from_feedback_to_demonstration(open_workbench, write_file, project):
    page = open_workbench(imitate_demonstration)
    api = page.client
    run_ids = {}
    for vehicle, numbers, answer in [("bus", (12, 4, 7), "41"), ("tram", (15, 3, 6), "39"), ("van", (2, 3, 1), None)]:
        question = "A {} has {} rows of {} seats. {} seats are empty. How many people ride it?".format(
            vehicle, *numbers
        )
        run_ids[vehicle] = api.post("/v1/solve", json={"question": question}).json()["id"]
        api.post(f"/v1/runs/{run_ids[vehicle]}/feedback", json={"correct": False, "answer": answer})
    ask_question(
        page, "A ferry has 10 seats at the front and 5 seats at the back. 2 seats are empty. How many people ride it?"
    )
    get_button(page, "Right").click()
    expect(page.locator("#marked")).to_have_text("Marked right.")

    follow_links(page, "Runs", "To review")
    expect(page.locator(".group")).to_have_text("3 like questions")
    follow_links(page, "A van has")
    page.get_by_label("The right answer").fill("5")
    page.keyboard.press("Enter")
    expect(page.locator("#marked")).to_contain_text("It should be 5.")
    follow_links(page, "Runs", "To review", "A bus has")
    expect(save_demonstration(page, "buses")).to_contain_text("Not saved: the answer should be 41.")
    edit_step(page, 1, "12 * 4", "Run and keep the rest")
    get_button(page, "See what it fixes and breaks").click()
    expect(page.locator("#tried")).to_contain_text("3 fixed and 1 broken: too few rows to be sure.")
    expect(page.locator("#tried .list-item").first).to_have_text(re.compile("A ferry.*broken13 → 48, not 13"))
    assert list((project / "task_library").iterdir()) == []

    expect(save_demonstration(page, "buses")).to_contain_text("Saved in buses")
    expect(page.locator("#marked")).to_contain_text("It needs no more review.")
    follow_links(page, "Runs", "To review", "A van has")
    get_button(page, "Take it off").click()
    expect(page.locator("#marked")).to_contain_text("It needs no more review.")
    follow_links(page, "Runs", "To review")
    expect(page.locator(".row")).to_have_text(re.compile("A tram.*should be 39", re.S))
    with page.expect_download() as download:
        follow_links(page, "Export marked runs")
    assert len(download.value.path().read_text().splitlines()) == 4


def test_deep_link_is_kept_through_sign_in(start_server, page, write_file):
    write_file("task_library/sums.art", SUMS_TASK)
    client = start_server()
    page.goto(f"{client.url}/task?name=sums#L2")
    for key in ("mistyped", client.key):
        page.get_by_label("Key").fill(key)
        with page.expect_navigation():
            page.keyboard.press("Enter")
    expect(page.locator(".current-line")).to_have_text("Q1: [calc] 2 + 2")
