import re

import pytest

from art import Draft, SetupError, Step, tool
from art.core.errors import FileError
from art.improve.checker import check_tasks
from art.library.editor import DuplicateInputError
from art.project import run_log

REPLIES = ["Q1: [calc] 12 + 4", "Q2: [calc] #1 - 7", "Ans: #2"]


@pytest.fixture
def calls():
    return []


@pytest.fixture
def create_draft(script_solver, tmp_path, calls):
    @tool(read_only=True)
    def double(n: int) -> int:
        calls.append(("double", n))
        return 2 * n

    @tool
    def pay(amount: int) -> str:
        calls.append(("pay", amount))
        return f"receipt {len(calls)}"

    def create_draft(*replies, question="Riders?", **settings):
        solver = script_solver(*replies, tools=[double, pay], library=tmp_path, **settings)
        draft = Draft.of(solver, solver.solve(question))
        calls.clear()
        return draft

    return create_draft


def test_edit_is_run_and_saved_verbatim(create_draft, tmp_path):
    draft = create_draft(*REPLIES)
    draft = draft.edit(draft.text.replace("Q1: [calc] 12 + 4", "# rows times seats\nq1: [calc]  12 * 4"))
    assert draft.answer() == "41"
    assert draft.save("buses").read_text() == (
        "Input: Riders?\n# rows times seats\nq1: [calc]  12 * 4\n#1: 48\n"
        "Q2: [calc] #1 - 7\n#2: 41\nQ3: [EOQ]\nAns: #2\n"
    )
    assert check_tasks(draft.solver).problems == []


def test_only_changed_steps_and_dependants_run(create_draft, calls):
    draft = create_draft("Q1: [double] 1", "Q2: [double] 5", "Q3: [double] #2", "Q4: [double] 7", "Ans: #3")
    assert draft.edit(draft.text.replace("[double] 5", "[double] 6")).answer() == "24"
    assert calls == [("double", 6), ("double", 12)]


@pytest.mark.parametrize(
    ("steps", "old", "new", "answer"),
    [
        (["Q1: [calc] 1/3", "Q2: [calc] #1 * 2"], "* 2", "* 3", "1"),
        (["Q1: [python] x = 2 + 3", "Q2: [python] x * 2"], "* 2", "* 3", "15"),
        (["Q1: [python] x = 2 + 3", "Q2: [python] x * 2"], "+ 3", "+ 4", "12"),
        (["Q1: [calc] 2 + 3", "Q2: [calc] #1 * 2"], "#1: 5", "#1: 6", "10"),
    ],
)
def test_values_are_recomputed_by_tools(create_draft, steps, old, new, answer):
    draft = create_draft(*steps, "Ans: #2")
    assert draft.edit(draft.text.replace(old, new)).answer() == answer


def test_stale_literals_are_reported(create_draft):
    draft = create_draft("Q1: [calc] 12 + 4", "Q2: [calc] 16 - 7", "Ans: 9")
    assert "still holds 16" in draft.edit(draft.text.replace("12 + 4", "12 * 4")).notes[0]
    assert draft.edit(draft.text.replace("16 - 7", "16 + 7")).answer() == "23"


def test_side_effect_tool_is_not_run(create_draft, calls):
    draft = create_draft("Q1: [calc] 2 + 3", "Q2: [pay] #1", "Ans: #2", "Q3: [pay] 9")
    edited = draft.edit(draft.text.replace("2 + 3", "2 * 3").replace("#2: receipt 1\n", ""))
    assert (edited.answer(), "step 2 was not run" in edited.notes[0]) == ("receipt 1", True)
    with pytest.raises(SetupError, match="write its '#3:' line"):
        edited.go_on().save("payments")
    assert calls == []


@pytest.mark.parametrize(
    ("text", "reply", "end"),
    [
        ("Input: a\nQ1: [calc] 1/3\n# mine\n", ["Q2: [calc] #1 * 3", "Ans: #2"], "# mine\nQ2: [calc] #1 * 3\n#2: 1\n"),
        (
            "Input: a\n  b\n\n  c\nQ1: [EOQ]\nAns: 5\n",
            ["Q1: [calc] 3 - 2", "Ans: #1"],
            "  c\nQ1: [calc] 3 - 2\n#1: 1\n",
        ),
        ("Input: a\nQ1: [subquestion] How many?", ["#1: one\nAns: 1"], "many?\n#1: one\n"),
    ],
)
def test_model_continues_from_last_step(create_draft, text, reply, end):
    draft = create_draft(*REPLIES, *reply).edit(text).go_on()
    assert (draft.answer(), draft.text.count("[EOQ]")) == ("1", 1)
    assert end in draft.text


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [("Q2:", "Q7:", 4), ("[calc] #1", "[calk] #1", 4), ("Ans: #2", "Ans: 1\nInput: b\nAns: 2", 1)],
)
def test_syntax_error_names_line(create_draft, old, new, line):
    draft = create_draft(*REPLIES)
    with pytest.raises(FileError) as raised:
        draft.edit(draft.text.replace(old, new))
    assert raised.value.line == line


@pytest.mark.parametrize(("old", "new"), [("12 + 4", "1/0"), ("Ans: #2", "Ans: #5"), ("Ans: #2", "")])
def test_invalid_answer_is_not_saved(create_draft, tmp_path, old, new):
    draft = create_draft(*REPLIES)
    with pytest.raises(SetupError):
        draft.edit(draft.text.replace(old, new)).save("buses")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("name", ["../out", "/tmp/out", "a/b", "a\\b", ".hidden", "..", "__x", "a\n", "x" * 300])
def test_unsafe_task_name_is_rejected(create_draft, name):
    with pytest.raises(SetupError, match="cannot name a task"):
        create_draft(*REPLIES).save(name)


def test_duplicate_input_requires_replace(create_draft, write_file):
    head = "Description: Mine.\r\n\r\n"
    tail = "\r\n----\r\ninput:  other\r\nans: 2"
    path = write_file("buses.art", before := f"{head}Input: Riders?\r\n# note\r\nAns: two\r\n\r\n  lines{tail}")
    draft = create_draft(*REPLIES, exclude_tasks="buses")
    with pytest.raises(DuplicateInputError, match=r"buses\.art:3"):
        draft.save("buses")
    assert path.read_bytes() == before.encode()
    draft.save("buses", replace=True)
    draft.save("buses")
    assert path.read_bytes().decode() == head + f"# note\n{draft.text.strip()}".replace("\n", "\r\n") + tail


def test_shipped_task_is_copied_on_save(create_draft, tmp_path):
    draft = create_draft(*REPLIES, question="What is (12 + 4) - 7?", shipped_tasks=True)
    shipped = draft.solver.libraries.load_tasks()[draft.task]
    before = shipped.path.read_bytes()
    path = draft.save()
    assert path == tmp_path / shipped.cluster / shipped.path.name
    assert (path.read_bytes(), shipped.path.read_bytes()) == (before + b"----\n" + draft.text.encode(), before)


@pytest.mark.parametrize(
    ("answer", "after"),
    [
        ("$1200", "$#1"),
        ("1200%", "#1%"),
        ("$1,200.00", None),
        ("It is 1200 kg.", None),
        ("一共1200个", None),
        ('{"total": 1200}', None),
        ("yes", "yes"),
        ("Yes, with 3 boxes", "Yes, with 3 boxes"),
    ],
)
def test_copied_answer_is_updated_with_result(script_solver, answer, after):
    draft = Draft(script_solver(), f"Input: 3 boxes of 400?\nQ1: [calc] 3 * 400\n#1: 1200\nAns: {answer}\n")
    assert draft.edit(draft.text.replace("3 * 400", "3 + 400")).program.answer == after


def test_with_step_replaces_reasoning_and_keeps_comments(script_solver):
    draft = Draft(script_solver(), "Input: a\n# mine\nReasoning: Add.\n  Twice.\nQ1: [calc] 1 + 2\n#1: 3\nAns: #1\n")
    changed = draft.with_step(1, Step("calc", "1 * 2", reasoning="Multiply."))
    assert (changed.text, changed.notes) == (
        "Input: a\n# mine\nReasoning: Multiply.\nQ1: [calc] 1 * 2\n#1: 2\nAns: #1\n",
        (),
    )


@pytest.mark.partial_script
def test_default_demonstrations_do_not_name_task(script_solver, write_file):
    solver = script_solver("Ans: 5", shipped_tasks=True, tables=write_file("orders.csv", "region,total\nNorth,5\n"))
    result = solver.solve("What is the total of the orders?")
    assert result.demonstrations
    assert Draft.of(solver, result).task is None


SKUS = [f"sku{number}" for number in range(200)]
ALL_SKUS_QUERY = "SELECT sku FROM parts"


@pytest.fixture
def create_parts_solver(script_solver, write_file):
    settings = {
        "tables": write_file("parts.csv", "\n".join(["sku", *SKUS])),
        "library": write_file("library/.keep", "").parent,
    }
    return lambda *replies: script_solver(*replies, log=True, **settings)


def test_saving_long_result_marks_run_correct(create_parts_solver):
    solver = create_parts_solver(f"Q1: [sql] {ALL_SKUS_QUERY}", "Ans: #1")
    result = solver.solve("Which parts exist?")
    draft = Draft.of(solver, result)
    assert draft.answer() == result.answer
    assert re.findall(r"sku\d+", result.answer) == SKUS
    draft.save("parts")
    assert run_log.find_run(result.id)["feedback"]["correct"] is True


def test_edited_steps_use_full_result(create_parts_solver):
    draft = Draft(create_parts_solver(), f"Input: Parts?\nQ1: [sql] {ALL_SKUS_QUERY} LIMIT 1\n#1: sku0\nAns: #1\n")
    draft = draft.with_step(1, Step("sql", ALL_SKUS_QUERY))
    assert re.findall(r"sku\d+", draft.answer()) == SKUS
    assert draft.with_step(2, Step("python", "len(#1)")).with_answer("#2").answer() == "200"
