import csv
import json
import stat
from dataclasses import replace

import openpyxl
import pytest
from request_helpers import extract_question

from art import UserFiles, data_files, tool
from art.batch.job import Batch
from art.batch.journal import Journal
from art.core.errors import AccessError, ModelError, SetupError


class EchoModel:
    """Answers with the question. `errors` maps a question to the exception to raise instead."""

    def __init__(self):
        self.questions = []
        self.errors = {}

    def __call__(self, request):
        question = extract_question(request)
        if question.startswith("send") and "#1: sent" not in request.text and "not approved" not in request.text:
            return f"Q1: [send] {question}\n"
        self.questions.append(question)
        if question in self.errors:
            raise self.errors[question]
        return f"Ans: {question}"


@pytest.fixture
def model():
    return EchoModel()


@pytest.fixture
def create_batch(script_solver, model, write_file, tmp_path):
    def create_batch(text="a\nb\nc\n", name="in.txt", output="out.jsonl", settings=None, **options):
        return Batch(script_solver(model, **settings or {}), write_file(name, text), tmp_path / output, **options)

    return create_batch


def read_output_rows(batch):
    return [json.loads(line) for line in batch.output.read_text(encoding="utf-8").splitlines()]


def read_outcomes(batch):
    return [row["answer"] or row["status"] for row in read_output_rows(batch)]


def test_input_columns_are_kept(create_batch):
    (batch := create_batch("id,question,answer,Status,original_answer\n007,hi,old,open,older\n", "in.csv")).run()
    [row] = read_output_rows(batch)
    assert (row["id"], row["answer"], row["status"], row["answer_source"]) == ("007", "hi", "answered", "model")
    assert (row["original_original_answer"], row["original_answer"], row["original_Status"]) == ("old", "older", "open")
    assert row["program"].endswith("Ans: hi")


def test_limited_run_resumes_with_duplicate_rows(create_batch, model):
    create_batch("a\na\nb\n", limit=1).run()
    (batch := create_batch("a\na\nb\n")).run()
    assert (sorted(model.questions), read_outcomes(batch)) == (["a", "a", "b"], ["a", "a", "b"])


def test_only_added_and_fixed_rows_run(create_batch, model):
    (batch := create_batch('"a"\n{oops\n', "in.jsonl")).run()
    assert read_output_rows(batch)[1]["reason"].startswith("Line 2: the line is not JSON")
    create_batch('"new"\n"a"\n"mended"\n', "in.jsonl").run()
    assert (sorted(model.questions), read_outcomes(batch)) == (["a", "mended", "new"], ["new", "a", "mended"])


@pytest.mark.parametrize(
    ("change", "expected_name"),
    [
        ({"text": "a\nB!\nc\n"}, "the input"),
        ({"settings": {"max_steps": 3}}, "max_steps"),
        ({"options": {"describe": "Be brief."}}, "--describe"),
    ],
)
def test_change_requires_restart_or_acceptance(create_batch, model, change, expected_name):
    create_batch().run()
    with pytest.raises(SetupError, match=f"Changed since .*{expected_name}"):
        create_batch(**change).run()
    create_batch(**change, accept_changes=True).run()
    create_batch(**change).run()
    assert len(model.questions) == (4 if "text" in change else 3)
    create_batch(**change, restart=True).run()
    assert len(model.questions) == (7 if "text" in change else 6)


@pytest.mark.parametrize(
    ("name", "expected_name"),
    [("tool_library/_helper.py", "library"), ("templates/question.jinja", "templates"), ("docs/a.txt", "docs")],
)
def test_edited_project_file_is_detected(create_batch, write_file, tmp_path, name, expected_name):
    write_file("p/art.toml", 'docs = ["docs"]\nexclude_tools = ["search"]')
    write_file("p/docs/a.txt", "Text.")
    write_file(f"p/{name}", "{{ question }}" if "jinja" in name else "#")
    create_batch(settings={"project": tmp_path / "p"}).run()
    write_file(f"p/{name}", "{{ question }}!" if "jinja" in name else "##")
    with pytest.raises(SetupError, match=f"started: {expected_name}"):
        create_batch(settings={"project": tmp_path / "p"}).run()


def test_redo_reruns_only_failed_rows(create_batch, model):
    model.errors = {"b": ModelError("Overloaded.")}
    (batch := create_batch()).run()
    model.errors = {}
    model.questions = []
    batch.run()
    assert (model.questions, read_outcomes(batch)) == ([], ["a", "model_error", "c"])
    replace(batch, redo="failed").run()
    assert (model.questions, read_outcomes(batch)) == (["b"], ["a", "b", "c"])


def test_access_error_stops_job_and_saves_rows(create_batch, model):
    model.errors = {"b": AccessError("Wrong key.")}
    with pytest.raises(AccessError):
        (batch := create_batch(output="out.csv")).run()
    assert [row["answer"] for row in csv.DictReader(batch.output.read_text().splitlines())] == ["a"]


def test_consecutive_model_errors_stop_job(create_batch, model):
    model.errors = {"x": ModelError("Gone.")}
    with pytest.raises(ModelError, match="20 consecutive rows"):
        create_batch("x\n" * 100).run()
    assert len(model.questions) == 20


def test_token_budget_stops_new_rows(create_batch):
    assert create_batch(token_budget=1).run().finished_count == 1
    assert create_batch(token_budget=1).run().finished_count == 1
    assert create_batch().run().finished_count == 3


@pytest.mark.parametrize("output", ["out.jsonl", "out.csv", "out.xlsx"])
def test_external_output_is_not_overwritten(create_batch, write_file, output):
    path = write_file(output, "mine")
    with pytest.raises(SetupError, match="not overwritten"):
        create_batch(output=output).run()
    path.unlink()
    create_batch(output=output).run()
    path.write_bytes(edited := path.read_bytes() + b"my note")
    with pytest.raises(SetupError, match="not overwritten"):
        create_batch(output=output, restart=True).run()
    assert path.read_bytes() == edited


def test_damaged_output_is_rebuilt_from_journal(create_batch, model):
    (batch := create_batch()).run()
    batch.output.write_bytes(batch.output.read_bytes()[:-30])
    batch.run()
    assert read_outcomes(batch) == ["a", "b", "c"]
    batch.output.unlink()
    batch.run()
    assert (read_outcomes(batch), len(model.questions)) == (["a", "b", "c"], 3)


def test_records_survive_deleted_output_and_edited_input(create_batch, model):
    (batch := create_batch()).run()
    batch.output.unlink()
    with pytest.raises(SetupError, match=r"--restart .* or --accept-changes"):
        create_batch("a\nb\nC!\n", limit=1).run()
    create_batch("a\nb\nC!\n", limit=1, accept_changes=True).run()
    assert (read_outcomes(batch), len(model.questions)) == (["a", "b"], 3)


def test_journal_permissions_match_output(create_batch, tmp_path):
    (batch := create_batch()).run()
    journal = tmp_path / "out.jsonl.journal"
    assert stat.S_IMODE(journal.stat().st_mode) == 0o600
    journal.chmod(0o644)
    batch.output.chmod(0o600)
    batch.run()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (journal, batch.output)] == [0o600, 0o600]


@pytest.mark.parametrize(("setting", "name"), [("tables", "prices.csv"), ("docs", "prices.txt")])
def test_data_change_stops_job(script_solver, write_file, tmp_path, setting, name):
    before = "price\n1\n"
    edits = {"two": "price\n1\n", "three": "price\n2\n"}

    def edit_data_and_reply(request):
        write_file("data/run.log", request.text)
        for text in [edits.pop(question) for question in list(edits) if question == extract_question(request)]:
            write_file(f"data/{name}", text)
        return "Ans: done"

    solver = script_solver(edit_data_and_reply, **{setting: write_file(f"data/{name}", before).parent})
    batch = Batch(solver, write_file("in.txt", "one\ntwo\nthree\nfour\n"), tmp_path / "out.jsonl", concurrency=1)
    with pytest.raises(SetupError, match=f"{name} changed while the job ran"):
        batch.run()
    assert read_outcomes(batch) == ["done", "done"]
    with pytest.raises(SetupError, match=f"Changed since .*{setting}"):
        batch.run()
    assert replace(batch, accept_changes=True).run().finished_count == 4


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.xlsx"])
def test_output_without_journal_is_not_a_source(create_batch, tmp_path, name):
    (batch := create_batch(output=f"data/{name}")).run()
    (tmp_path / f"data/{name}.journal").unlink()
    directory_files, explicit_files = (
        UserFiles([root], [batch.output.suffix], lambda path, name: name)
        for root in (batch.output.parent, batch.output)
    )
    assert (directory_files.current(), directory_files.skipped_paths, explicit_files.current()) == (
        [],
        [str(batch.output)],
        [name],
    )


def test_concurrent_job_is_rejected(create_batch, tmp_path):
    with Journal(tmp_path / "out.jsonl.journal"), pytest.raises(SetupError, match="Another process"):
        create_batch().run()


CELLS = "id,input,note\n007,=1+1,@cmd\n12345678901234567890,-5,+1 555\n3,12.50,é\x07\n"


def test_csv_output_escapes_formulas(create_batch):
    (batch := create_batch(CELLS, "in.csv", "out.csv")).run()
    rows = csv.DictReader(batch.output.read_text(encoding="utf-8-sig").splitlines())
    assert [(row["id"], row["answer"], row["note"]) for row in rows] == [
        ("007", "'=1+1", "'@cmd"),
        ("12345678901234567890", "-5", "'+1 555"),
        ("3", "12.50", "é\x07"),
    ]


def test_xlsx_output_escapes_formulas(create_batch):
    (batch := create_batch(CELLS, "in.csv", "out.xlsx")).run()
    sheet = openpyxl.load_workbook(batch.output).active
    assert [cell.value for cell in sheet["A"]] == ["id", "007", "12345678901234567890", 3]
    assert [(cell.value, cell.data_type) for cell in sheet["D"]][1:] == [("=1+1", "s"), (-5, "n"), (12.5, "n")]


@pytest.fixture
def sent():
    return []


def create_sender_settings(sent, **tool_options):
    @tool(**tool_options)
    def send(text: str) -> str:
        """Send a message."""
        sent.append(text)
        return "sent"

    return {"tools": [send]}


def test_row_with_effects_requires_redo_flagged(create_batch, model, sent):
    model.errors = {"send it": ModelError("Overloaded.")}
    (batch := create_batch("send it\n", settings=create_sender_settings(sent))).run()
    model.errors = {}
    replace(batch, redo="failed").run()
    assert (sent, read_output_rows(batch)[0]["effects"]) == (["send it"], ["send"])
    replace(batch, redo="flagged").run()
    assert (len(sent), read_outcomes(batch)) == (2, ["send it"])


def test_pending_rows_resume_after_decisions(create_batch, sent):
    (batch := create_batch("send a\nsend b\nsend c\n", settings=create_sender_settings(sent, approval=True))).run()
    assert (sent, read_outcomes(batch)) == ([], ["needs_approval"] * 3)
    assert "send a" in read_output_rows(batch)[0]["reason"]
    for _ in range(2):
        replace(batch, decisions={"1": True, "2": False}).run()
    assert (sent, read_outcomes(batch)) == (["send a"], ["send a", "tool_failed", "needs_approval"])
    assert batch.solver.resume(read_output_rows(batch)[2], approved=True).answer == "send c"


def test_decisions_are_rejected_after_reordering(create_batch, sent):
    settings = create_sender_settings(sent, approval=True)
    create_batch("send one\nsend two\n", settings=settings).run()
    with pytest.raises(SetupError, match="rows have changed"):
        create_batch("send two\nsend one\n", settings=settings, decisions={"1": True}).run()
    assert sent == []


def test_deleted_output_does_not_repeat_effects(create_batch, sent):
    settings = create_sender_settings(sent)
    (first := create_batch("send one\n", settings=settings)).run()
    first.output.unlink()
    with pytest.raises(SetupError, match="Changed since"):
        create_batch("send one\n", settings=settings | {"max_steps": 5}).run()
    assert sent == ["send one"]


@pytest.mark.parametrize(
    ("setting", "name", "output"), [("docs", "notes.txt", "out.jsonl"), ("tables", "notes.csv", "out.csv")]
)
def test_output_in_data_directory_is_ignored(create_batch, model, write_file, setting, name, output):
    directory = write_file(f"data/{name}", "fruit\napple\n").parent
    if setting == "docs":  # A table may not be empty.
        write_file(f"data/{output}", "")
    for limit in (1, 2, None):
        (
            batch := create_batch("zebra\nb\nc\n", output=f"data/{output}", settings={setting: directory}, limit=limit)
        ).run()
    assert model.questions == ["zebra", "b", "c"]
    assert [name for _, name in data_files(directory)] == [name]
    assert "zebra" not in batch.solver.prompt("q")[0].text
    write_file(f"data/{name}", "fruit\npear\n")
    with pytest.raises(SetupError, match=setting):
        batch.run()
