"""The Tasks, Tools and Reports pages in real Chromium."""

import json
import re
from contextlib import nullcontext

import pytest
from browsing import expect, follow_links, get_button, save_demonstration

from art import tool
from art.evaluation.experiment import Experiment

SUMS_TASK = "Input: Six sevens?\nQ1: [calc] 6 * 7\n#1: 42\nAns: 42\n"


def accept_next_dialog(page, text=None):
    page.once("dialog", lambda dialog: dialog.accept(text))


def test_task_create_search_rename_delete(open_workbench, project):
    page = open_workbench()
    directory = project / "task_library"
    follow_links(page, "Tasks")
    for name in ("Q&A", "Delivery costs"):
        page.get_by_label("A new task's name").fill(name)
        get_button(page, "New task").click()
        expect(page.locator("main")).to_contain_text("cannot name a task" if "&" in name else "Delivery_costs")
    get_button(page, "Save").click()
    expect(page.locator("#problems")).to_contain_text("Saved.")
    follow_links(page, "Tasks")
    page.get_by_role("searchbox").fill("cost delivery")
    page.keyboard.press("Enter")
    page.wait_for_url("**/tasks?q=*")
    follow_links(page, "Delivery_costs")

    accept_next_dialog(page, "Postage")
    get_button(page, "Rename").click()
    expect(page.locator("#name")).to_have_text("Postage")
    assert ([path.name for path in directory.iterdir()], page.url.endswith("=Postage")) == (["Postage.art"], True)
    accept_next_dialog(page)
    get_button(page, "Delete").click()
    expect(page.locator("#file-notices")).to_contain_text("Deleted.")
    assert list(directory.iterdir()) == []


def test_editor_findings_match_current_text(open_workbench, write_file):
    path = write_file("task_library/sums.art", SUMS_TASK)
    page = open_workbench()
    follow_links(page, "Tasks", "sums")
    text = page.get_by_label("The task's file")
    findings = page.locator("#problems")
    get_button(page, "Save").click()
    expect(findings).to_contain_text("Saved.")
    text.fill(edited := SUMS_TASK.replace("6 * 7", "6 * 8"))
    expect(findings).to_be_empty()
    expect(page.locator("#state")).to_have_text("not saved")
    for action, finding in (("Fill in results", "holds the old result of #1"), ("Check", "42 is in no result")):
        get_button(page, action).click()
        expect(findings).to_contain_text(finding)
        expect(page.locator(".problem-line")).to_have_text("Ans: 42")
    text.press("Control+z")
    expect(text).to_have_value(edited)

    text.fill(SUMS_TASK)
    path.write_text("# Overwritten\n")
    expect(text).to_have_value("# Overwritten\n")
    get_button(page, "Undo").click()
    expect(text).to_have_value(SUMS_TASK)
    path.rename(path.with_stem("other"))
    expect(page.locator("#file-notices")).to_contain_text("renamed or deleted elsewhere")
    expect(text).to_have_value(SUMS_TASK)


@pytest.mark.parametrize("approval", [False, True])
def test_double_click_calls_tool_once_despite_broken_files(open_workbench, write_file, approval):
    calls = []
    page = open_workbench(tools=[tool(lambda: calls.append(1) or "rang", name="ring", approval=approval)])
    write_file("tool_library/broken.py", "import missing_package\n")
    write_file("task_library/broken.art", "oops\n")
    follow_links(page, "Tools", "ring")
    expect(page.get_by_role("alert")).to_contain_text(["broken.art:1", "broken.py:1"])
    run_button = get_button(page, "Approve and run" if approval else "Run")
    run_button.click()
    expect(page.locator("#outcome pre")).to_have_text("rang")
    run_button.dispatch_event(
        "click", {"detail": 2}
    )  # The second half of a double click, after a quick tool has ended.
    follow_links(page, "calc")
    page.get_by_label("The argument").fill("2^10")
    page.keyboard.press("Enter")
    expect(page.locator("#outcome pre")).to_have_text("1024")
    assert calls == [1]


def test_report_row_is_not_saved_while_wrong(open_workbench, write_file, project):
    rows = write_file("rows.csv", "question,answer\nWho?,Ada\nTwo and two?,4\n")

    def run_evaluation(directory, first_answer):
        prediction_rows = [{"answer": first_answer}, {"answer": "5", "program": "Input: Two and two?\nAns: 5"}]
        predictions = write_file("made.jsonl", "\n".join(map(json.dumps, prediction_rows)))
        Experiment([rows], [], [predictions]).run(project / directory, nullcontext)

    run_evaluation("may/report", "Bo")
    run_evaluation("june/report", "Bo")
    page = open_workbench("Ans: #1")
    follow_links(page, "Reports")
    assert sorted(page.locator(".row b").all_inner_texts()) == ["june/report", "may/report"]
    follow_links(page, "may/report")
    follow_links(page, "The whole report", "Back to the workbench")
    expect(page.locator(".wrong-row")).to_have_count(2)
    run_evaluation("may/report", "Ada")
    follow_links(page, "Two and two?")
    expect(page.locator("#origin")).to_have_text("The report expects 4.")
    expect(save_demonstration(page, "sums")).to_contain_text(re.compile("^Not saved: the answer should be 4"))
    assert list((project / "task_library").iterdir()) == []

    get_button(page, "Add a step").click()
    page.keyboard.type("2 + 2\n")
    expect(page.locator("#answer")).to_have_text("4")
    expect(save_demonstration(page, "sums")).to_contain_text("Saved")
    assert (project / "task_library/sums.art").read_text().endswith("Q1: [calc] 2 + 2\n#1: 4\nQ2: [EOQ]\nAns: #1\n")


def test_fill_marks_answer_that_is_in_no_result(open_workbench, write_file):
    write_file("task_library/sums.art", "Input: Twice 6 times 7?\nQ1: [calc] 6 * 7\nQ2: [calc] #1 * 2\nAns: 50\n")
    page = open_workbench()
    follow_links(page, "Tasks", "sums")
    get_button(page, "Fill in results").click()
    expect(page.locator("#problems")).to_contain_text("50 is in no result")
    expect(page.locator(".problem-line")).to_have_text("Ans: 50")


def test_save_after_undoing_external_change_asks_first(open_workbench, write_file):
    path = write_file("task_library/sums.art", SUMS_TASK)
    page = open_workbench()
    follow_links(page, "Tasks", "sums")
    edited_text = SUMS_TASK + "# Mine\n"
    external_text = SUMS_TASK + "# Theirs\n"
    page.get_by_label("The task's file").fill(edited_text)
    path.write_text(external_text)
    get_button(page, "Drop my edits and load it").click()
    get_button(page, "Undo").click()
    dialog_messages = []
    page.once("dialog", lambda dialog: dialog_messages.append(dialog.message) or dialog.dismiss())
    get_button(page, "Save").click()
    assert ("Overwrite that change?" in dialog_messages[0], path.read_text()) == (True, external_text)
    accept_next_dialog(page)
    get_button(page, "Save").click()
    expect(page.locator("#problems")).to_contain_text("Saved.")
    assert path.read_text() == edited_text


def test_second_enter_does_not_repeat_side_effect(open_workbench):
    calls = []
    page = open_workbench(tools=[tool(lambda: calls.append(1) or "rang", name="ring")])
    page.clock.install(time=0)
    follow_links(page, "Tools", "ring")
    page.clock.pause_at(3600)
    get_button(page, "Run").press("Enter")
    expect(page.locator("#outcome pre")).to_have_text("rang")
    page.clock.run_for(120)
    get_button(page, "Run").press("Enter")
    page.clock.run_for(1000)
    expect(page.locator("#outcome pre")).to_have_text("rang")
    assert calls == [1]


def test_broken_tool_file_affects_only_its_own_tool(open_workbench, write_file):
    write_file("task_library/sums.art", SUMS_TASK.replace("#1: 42\n", ""))
    tool_path = write_file(
        "tool_library/greet.py", "from art import tool\n\n@tool\ndef greet() -> str:\n    return 'Hi'\n"
    )
    page = open_workbench()
    follow_links(page, "Tools", "greet")
    tool_path.write_text("import missing_package\n")
    get_button(page, "Run").click()
    expect(page.locator("#outcome")).to_contain_text(re.compile(r"'greet' is not loaded.*greet\.py:1"))
    follow_links(page, "Tasks", "sums")
    get_button(page, "Fill in results").click()
    expect(page.get_by_label("The task's file")).to_have_value(SUMS_TASK)
