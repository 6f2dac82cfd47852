import json

import pytest
from request_helpers import extract_question

from art import Draft, SetupError, tool
from art.core.filesystem import get_data_directory
from art.evaluation.labelled import read_labelled
from art.improve.review_queue import get_review_reason, group_similar_runs, list_labelled_runs, list_runs_to_review
from art.project import run_log
from art.project.trust import initialize_project
from art.runtime.request import parse_history

REPLIES = {"Who": "Q1: [decline] No idea.", "Pay": "Q1: [pay] 5"}


@pytest.fixture
def solver(script_solver, tmp_path):
    initialize_project(tmp_path)
    pay = tool(lambda amount: "paid", name="pay", approval=True)
    return script_solver(
        lambda r: REPLIES.get(extract_question(r)[:3], "Ans: yes"), project=tmp_path, log=True, tools=[pay]
    )


def list_queue(solver):
    return [(run["question"], get_review_reason(run)) for run in list_runs_to_review(solver)]


def test_queue_lists_wrong_and_unanswered_runs(solver, script_solver):
    wrong, right, _, _, declined = map(solver.solve, ["Wrong?", "Right?", "Unmarked?", "Who else?", "Who knows?"])
    script_solver(REPLIES["Who"], log=True).solve("Who, in no project?")
    solver.feedback(wrong, correct=True)
    solver.feedback(wrong.id, correct=False)
    solver.feedback(right, correct=True)
    solver.feedback(declined, correct=True)
    assert list_queue(solver) == [("Wrong?", "marked wrong"), ("Who else?", "declined")]


def test_correction_clears_runs_of_same_question(solver):
    first, second, _ = map(solver.solve, ["Who is it?", "who is it", "Who else?"])
    Draft.of(solver, second).with_answer("Ada").save("people")
    assert list_queue(solver) == [("Who else?", "declined")]
    assert [row for _, row in list_labelled_runs(solver)] == [
        {"id": second.id, "question": "who is it", "answer": "Ada"}
    ]
    solver.feedback(first, correct=False)
    assert list_queue(solver)[0] == ("Who is it?", "marked wrong")


def test_marked_runs_survive_log_rotation(solver, run_art, write_file, monkeypatch):
    solver.feedback(solver.solve("Is it?", choices=["yes", "no"]), correct=False, answer="no", note="It is not.")
    solver.feedback(unknown := solver.solve("Really?"), correct=False)
    for question in ("Sure?", "Who?", "Pay 5."):
        solver.feedback(solver.solve(question), correct=True)
    monkeypatch.setattr(run_log, "MAX_BYTES", 1)
    solver.solve("Newer"), solver.solve("Newest")
    assert [run["question"] for run in run_log.read_records()] == ["Newest", "Newer"]
    assert Draft.of(solver, unknown.id).program.input == "Really?"
    assert (get_data_directory() / "marked" / f"{unknown.id}.json").stat().st_mode & 0o077 == 0

    rows, invalid_rows = read_labelled(
        write_file("rows.jsonl", run_art("review", "--export", "--project", solver.project).stdout)
    )
    assert [row.targets[0] for row in rows] == ['pauses on pay {"amount": "5"}', "declined", "yes", "no"]
    assert (rows[-1].choices, rows[-1].fields["note"], invalid_rows) == (("yes", "no"), "It is not.", [])


def test_follow_ups_are_keyed_by_conversation(solver, write_file):
    for opening in ("Sales in May?", "Refunds in May?"):
        run = solver.solve("And in June?", history=[solver.solve(opening)])
        solver.feedback(run, correct=False, answer="no")
    Draft.of(solver, run).with_answer("no").save("months")
    assert list_queue(solver) == [("And in June?", "marked wrong")]
    rows, _ = read_labelled(
        write_file("rows.jsonl", "\n".join(json.dumps(row) for _, row in list_labelled_runs(solver)))
    )
    assert [parse_history({"history": row.history})[0].input for row in rows] == ["Refunds in May?", "Sales in May?"]


def test_unlogged_result_can_be_marked(script_solver):
    solver = script_solver("Ans: 41")
    result = solver.solve("How many?")
    with pytest.raises(SetupError, match="mark it as wrong"):
        solver.feedback(result, correct=True, answer="42")
    solver.feedback(result, correct=False, answer=42)
    assert list_labelled_runs(solver)[0][1]["answer"] == "42"


def test_corrupt_mark_file_is_skipped(solver):
    solver.feedback(solver.solve("Wrong?"), correct=False)
    (get_data_directory() / "marked/damaged.json").write_text("{")
    assert list_queue(solver) == [("Wrong?", "marked wrong")]


def test_similar_questions_are_grouped(solver):
    groups = [
        [
            "How many orders came in January?",
            "How many orders came in March 2024?",
            "how many orders did we get in May",
        ],
        ["What does delivery to Spain cost?", "How much does delivery to Norway cost?"],
        ["退款需要多长时间？"],
        ["北京今天的天气怎么样？"],
        ["What is 15% of 80?"],
    ]
    runs = [
        {"question": group_questions[index], "program": ""}
        for index in range(3)
        for group_questions in groups
        if group_questions[index:]
    ]
    assert [[run["question"] for run in group] for group in group_similar_runs(runs, solver.embedder)] == groups


def test_feedback_and_review_commands(solver, run_art):
    run = solver.solve("Is it?")
    assert run_art("feedback", "--wrong", "--answer", "no").returncode == 0
    [[listed]] = json.loads(run_art("review", "--json", "--project", solver.project).stdout)
    assert (listed["id"], listed["feedback"]["correct"], listed["feedback"]["answer"]) == (run.id, False, "no")
