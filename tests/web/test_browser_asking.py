"""The Ask page in real Chromium: runs, corrections and approvals."""

import asyncio
import re
import threading

import pytest
from browsing import ask_question, edit_step, expect, follow_links, get_button, save_demonstration
from servers import ChatServer, Reply

from art import Output, ScriptedModel, Solver, ToolContext, tool
from art.project import run_log


class StallingModel(ScriptedModel):
    """Blocks forever after a chunk that ends in an ellipsis."""

    async def stream(self, request):
        async for chunk in super().stream(request):
            yield chunk
            if isinstance(chunk, str) and chunk.endswith("…"):
                await asyncio.Future()


@pytest.fixture
def blocking_ship_tool():
    """A tool that needs approval and blocks until the test ends, and the list of its calls."""
    released = threading.Event()
    calls = []

    @tool(approval=True)
    def ship(order: int) -> str:
        calls.append(order)
        released.wait(60)
        return "shipped"

    yield ship, calls
    released.set()


def test_reasoning_is_edited_with_its_step(open_workbench, project):
    page = open_workbench("Add the rows and seats.\nQ1: [calc] 12 + 4", "That makes 16.\nAns: $16")
    ask_question(page, "What do 12 rows of 4 seats cost, at a dollar each?")
    expect(page.locator(".reasoning")).to_have_text(["Add the rows and seats.", "That makes 16."])
    edit_step(page, 1, "12 * 4", "Run and keep the rest")
    expect(page.locator("#answer")).to_have_text("$48")
    expect(page.locator("#notes")).to_contain_text(re.compile("its reasoning has not.*answer still holds the old #1"))

    for target, reasoning in (("step 1", "Multiply them."), ("the answer", "")):
        get_button(page, f"Edit {target}").click()
        page.get_by_label("Reasoning").fill(reasoning)
        get_button(page, "Run and keep the rest" if reasoning else "Use this answer").click()
    expect(page.locator(".reasoning")).to_have_text(["Multiply them."])
    expect(save_demonstration(page, "Seat costs")).to_contain_text("Saved in Seat_costs")
    saved_text = (project / "task_library/Seat_costs.art").read_text()
    assert saved_text.endswith("each?\nReasoning: Multiply them.\nQ1: [calc] 12 * 4\n#1: 48\nQ2: [EOQ]\nAns: $#1\n")


def test_stopped_run_has_url_and_is_editable(open_workbench):
    replies = ["Ans: 1", "Q1: [calc] 2 + 3", "Now double it.\nQ2: [calc] #1…", "Q2: [calc] #1 * 2", "Hm.\nAns…"]
    page = open_workbench(model=StallingModel(replies))
    ask_question(page, "One?")
    expect(page.locator("#answer")).to_have_text("1")
    first_url = page.url
    ask_question(page, "Twice 2 and 3?")
    expect(page.locator(".busy .reasoning")).to_have_text("Now double it.")
    get_button(page, "Stop").click()
    expect(page.locator("#notes")).to_have_text("Stopped.")
    assert page.url != first_url
    page.reload()
    expect(page.locator(".turn-text")).to_have_text("Twice 2 and 3?")

    edit_step(page, 1, "2 * 3", "Run and go on")
    expect(page.locator(".busy .reasoning")).to_have_text("Hm.")
    get_button(page, "Stop").click()
    get_button(page, "Answer with this").nth(1).click()
    expect(page.locator("#answer")).to_have_text("12")


@pytest.mark.parametrize("interrupt_run", [lambda page: get_button(page, "Stop").click(), lambda page: page.reload()])
def test_interrupted_approval_warns_and_is_not_offered_again(open_workbench, blocking_ship_tool, interrupt_run):
    ship, calls = blocking_ship_tool
    page = open_workbench("Q1: [ship] 7", tools=[ship])
    ask_question(page, "Ship order 7.")
    get_button(page, "Approve").dblclick()
    expect(page.get_by_text("ship is running")).to_be_visible()
    while not calls:
        page.wait_for_timeout(20)
    interrupt_run(page)
    expect(page.locator("#notes")).to_contain_text("ship had begun, and may still take effect")
    assert (get_button(page, "Approve").count(), calls) == (0, [7])


def test_pending_call_can_be_amended(open_workbench, pay_tool, payments):
    page = open_workbench("Q1: [calc] 2 + 3", "Q2: [pay] #1", "Ans: #2", tools=[pay_tool])
    ask_question(page, "Pay 2 and 3.")
    edit_step(page, 1, "2 * 3", "Run and keep the rest")
    get_button(page, "Drop my edits and decide").click()
    edit_step(page, 2, "lots", "Change the waiting call")
    expect(page.get_by_role("alert")).to_contain_text("Wrong value for 'amount'")
    page.get_by_label("Argument").fill("700")
    page.keyboard.press("Enter")
    expect(page.get_by_text("amount: 700")).to_be_visible()
    page.reload()
    assert payments == []
    get_button(page, "Approve").click()
    expect(page.locator("#answer")).to_have_text("paid 700")
    assert payments == [700]


def test_refusal_is_not_shown_as_failure(open_workbench, pay_tool):
    page = open_workbench("Q1: [pay] 5", "Ans: Not paid.", tools=[pay_tool])
    ask_question(page, "Pay 5.")
    get_button(page, "Refuse").click()
    expect(page.locator("#program")).to_contain_text("No answer: call refused")
    assert "failed" not in page.locator("#program").inner_text()
    follow_links(page, "Runs")
    expect(page.locator(".row .tag")).to_have_text("call refused")


def test_model_retries_are_shown(open_workbench):
    with ChatServer(lambda body: Reply(status=503)) as unavailable_server:
        page = open_workbench(model="openai:x", base_url=unavailable_server.url)
        ask_question(page, "Anyone there?")
        expect(page.locator(".busy")).to_contain_text(re.compile(r"The model does not answer.*127\.0\.0\.1"))
        get_button(page, "Stop").click()


def test_context_rows_and_sources_are_rendered(open_workbench, write_file):
    @tool(read_only=True)
    def get_policy(context: ToolContext, topic: str) -> Output:
        return Output(f"{context.context['user']} may return {topic} within 30 days.", sources=("returns.md",))

    table = write_file("orders.csv", "region,total\nNorth,5\nSouth,12\n")
    page = open_workbench(
        "Q1: [sql] FROM orders",
        "Q2: [get_policy] shoes",
        "Ans: within 30 days",
        tools=[get_policy],
        tables=table,
        shipped_tasks=True,
    )
    get_button(page, "Context").click()
    page.get_by_label("Context, as JSON").fill('{"user": "Ada"}')
    ask_question(page, "When can I return shoes?")
    expect(page.get_by_role("list", name="Sources")).to_have_text("returns.md")
    expect(page.get_by_role("cell")).to_have_text(["North", "5", "South", "12"])
    expect(page.get_by_label("Save under the task")).to_have_value("")
    expect(page.locator(".list-item:not([href])").first).to_be_visible()  # Generated demonstrations have no file.
    edit_step(page, 2, "hats", "Run and keep the rest")
    expect(page.locator(".by-tool pre")).to_have_text("Ada may return hats within 30 days.")
    assert "Ada" not in page.client.model.requests[0].text


@pytest.mark.parametrize("month", ["feb", None])
def test_run_with_other_data_opens_read_only(open_workbench, write_file, project, month):
    tables = {name: write_file(f"{name}/orders.csv", f"total\n{total}\n") for total, name in enumerate(["jan", "feb"])}
    model = ScriptedModel(["Q1: [sql] SELECT sum(total) FROM orders", "Ans: #1"])
    Solver(model, log=True, project=project, shipped_tasks=False, tables=tables["jan"]).solve("Sales?")
    page = open_workbench(tables=tables.get(month))
    follow_links(page, "Runs", "Sales?")
    expect(page.locator("#origin")).to_contain_text(f"{tables['jan']}. This server has {tables.get(month, 'none')}.")
    expect(get_button(page, "Save as a demonstration")).to_be_disabled()
    assert get_button(page, "Edit step 1").count() == 0
    get_button(page, "Correct it with this server's data and tools").click()
    get_button(page, "Edit step 1").click()
    expect(page.get_by_role("combobox", name="Tool")).to_have_value("sql")


def test_follow_up_keeps_history(open_workbench, project):
    def double_previous_answer(request):
        prompt_prefix, _, program_text = request.text.rpartition("And doubled?")
        if not prompt_prefix:
            return "Ans: #1" if "#1: 42" in program_text else "Q1: [calc] 6 * 7"
        return "Ans: #1" if "#1:" in program_text else f"Q1: [calc] 42 {'*' if '42 * 2' in prompt_prefix else '+'} 2"

    page = open_workbench(double_previous_answer, reuse=False)
    ask_question(page, "What is 6 times 7?")
    expect(page.locator("#answer")).to_have_text("42")
    page.get_by_label("Question", exact=True).fill("And doubled?")
    get_button(page, "Follow up").click()
    expect(page.locator("#answer")).to_have_text("44")
    assert "[calc] 6 * 7" in page.client.model.requests[-1].text
    page.client.post(f"/v1/runs/{page.url.rpartition('=')[2]}/feedback", json={"correct": False, "answer": "84"})

    follow_links(page, "Runs", "To review", "What is 6 times 7? › And doubled?")
    expect(page.locator(".turn-text")).to_have_text(["What is 6 times 7?", "42", "And doubled?"])
    get_button(page, "Prompt").click()
    expect(page.get_by_role("dialog")).to_contain_text("[calc] 6 * 7")
    page.keyboard.press("Escape")
    edit_step(page, 1, "42 * 2", "Run and go on")
    expect(page.locator("#answer")).to_have_text("84")
    page.get_by_label("Save under the task").fill("doubles")
    get_button(page, "See what it fixes and breaks").click()
    expect(page.locator("#tried")).to_contain_text("1 fixed and 0 broken")
    assert "What is 6 times 7?" in page.client.model.requests[-1].text
    expect(save_demonstration(page, "doubles")).to_contain_text("Saved in doubles")
    saved_text = (project / "task_library/doubles.art").read_text()
    assert re.match(r"Earlier: What is 6 times 7\?\nQ1: \[calc\] 6 \* 7\n.*Input: And doubled\?\n", saved_text, re.S)


def test_assumed_values_and_reuse_are_shown(open_workbench, write_file):
    write_file(
        "task_library/seats.art", "Input: How many seats are 12 rows of 4?\nQ1: [calc] 12 * 4\n#1: 48\nAns: #1\n"
    )
    page = open_workbench("Q1: [calc] 100 * 0.9", "Ans: #1")
    ask_question(page, "How many seats are 12 rows of 4?")
    expect(page.locator("#answer")).to_have_text("48")
    expect(page.locator(".answer-details .tag")).to_have_text("Approved program")
    expect(page.locator("#notes")).to_contain_text("The model was not asked. This is the program of seats:1")
    ask_question(page, "What are 100 dollars in euros?")
    expect(page.locator("#notes")).to_contain_text("The model assumed 0.9.")
    expect(page.locator(".answer-details .tag")).to_have_text("Generated program")
    follow_links(page, "Runs", "To review")
    expect(page.locator(".row")).to_have_text(re.compile("100 dollars.*assumed values", re.S))


def test_right_confirms_the_corrected_answer(open_workbench):
    page = open_workbench("Q1: [calc] 12 + 4", "Ans: #1")
    ask_question(page, "How many seats are 12 rows of 4?")
    edit_step(page, 1, "12 * 4", "Run and keep the rest")
    expect(page.locator("#answer")).to_have_text("48")
    expect(get_button(page, "Wrong")).to_be_hidden()
    get_button(page, "Right").click()
    expect(get_button(page, "Right")).to_have_attribute("aria-pressed", "true")
    feedback = run_log.find_run(None)["feedback"]
    assert (feedback["correct"], feedback["answer"]) == (False, "48")
    get_button(page, "Undo").click()
    expect(get_button(page, "Wrong")).to_have_attribute("aria-pressed", "true")


def test_corrected_run_links_to_its_demonstration(open_workbench, write_file):
    write_file("task_library/percent_sums.art", "Input: Who wrote Emma?\nAns: Austen\n")
    page = open_workbench("Q1: [calc] 12 + 4", "Ans: #1")
    ask_question(page, "How many seats are 12 rows of 4?")
    edit_step(page, 1, "12 * 4", "Run and keep the rest")
    expect(page.locator("#answer")).to_have_text("48")
    task_field = page.get_by_label("Save under the task")
    expect(task_field).to_have_value("")
    task_field.fill("Percent sums")
    expect(page.locator("#save-hint")).to_have_text("It is added to the task percent_sums.")
    expect(save_demonstration(page, "Percent sums")).to_contain_text("Saved in percent_sums")
    follow_links(page, "Runs", "How many seats")
    page.locator("#marked").get_by_role("link", name="percent_sums").click()
    expect(page.get_by_label("The task's file")).to_have_value(re.compile(r"12 \* 4"))


@pytest.mark.parametrize("interrupt_run", [lambda page: get_button(page, "Stop").click(), lambda page: page.reload()])
def test_follow_up_stopped_before_first_step_keeps_history(open_workbench, interrupt_run):
    page = open_workbench(model=StallingModel(["Q1: [calc] 6 * 7", "Ans: #1", "Thinking…", "Ans: 84"]))
    ask_question(page, "What is 6 times 7?")
    expect(page.locator("#answer")).to_have_text("42")
    question_field = page.get_by_label("Question", exact=True)
    question_field.fill("And doubled?")
    get_button(page, "Follow up").click()
    expect(page.get_by_text("The model is writing")).to_be_visible()
    interrupt_run(page)
    expect(page.locator("#notes")).to_contain_text(re.compile("stopped", re.IGNORECASE))
    expect(question_field).to_have_value("And doubled?")
    question_field.press("Enter")
    expect(page.locator("#answer")).to_have_text("84")
    assert "[calc] 6 * 7" in page.client.model.requests[-1].text


def test_reload_shows_finished_steps_without_side_effect_warning(open_workbench):
    page = open_workbench(model=StallingModel(["Q1: [calc] 2 + 3", "Doubling…"]))
    ask_question(page, "Twice 2 and 3?")
    expect(page.locator("#program")).to_contain_text("Doubling")
    page.reload()
    expect(page.locator(".by-tool pre")).to_have_text("5")
    expect(page.locator("#program")).to_contain_text("The run was stopped.")
    assert "effect" not in page.locator("main").inner_text()
