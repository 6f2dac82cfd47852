import json

import duckdb
import openpyxl
import pytest

from art.batch.rows import Columns, read_rows
from art.core.errors import SetupError

EXPECTED = [("007", "Add 1,000 and 200", ("1,200",)), ("008", "Où est Zürich?", ("Suisse",))]
OBJECTS = [{"id": id, "input": question, "answer": answer} for id, question, (answer,) in EXPECTED]
FILES = {
    "clean.csv": 'id,input,answer\n007,"Add 1,000 and 200","1,200"\n008,Où est Zürich?,Suisse\n',
    "excel.CSV": "\ufeffQuiz, spring;;\r\n;;\r\nID;QUESTION ;Target\r\n007;Add 1,000 and 200;1,200\r\n\r\n"
    "008;Où est Zürich?;Suisse\r\n;;\r\n",
    "titled.csv": 'Question\nid,input,answer\n007,"Add 1,000 and 200","1,200"\nid,input,answer\n'
    "008,Où est Zürich?,Suisse",
    "tabs.tsv": "id\tinput\tanswer\n007\tAdd 1,000 and 200\t1,200\n008\tOù est Zürich?\tSuisse\n",
    "lines.jsonl": "\ufeff" + "\r\n\r\n".join(map(json.dumps, OBJECTS)),
    "array.json": json.dumps(OBJECTS),
    "wrapped.json": json.dumps({"name": "quiz", "examples": OBJECTS}),
}


def read_labelled_rows(path, columns=None):
    return [(row.id, row.question, row.targets) for row in read_rows(path, columns, labelled=True)]


@pytest.mark.parametrize("name", FILES)
def test_file_variants_give_same_rows(write_file, name):
    assert read_labelled_rows(write_file(name, FILES[name])) == EXPECTED


def test_workbook_uses_displayed_values(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes about this file"])
    sheet = workbook.create_sheet("Quiz")
    for row in [["Spring quiz"], [], ["Id", "Question", "Answer"], [7, "What share?", 0.4], [], [8, "How many?", 1200]]:
        sheet.append(row)
    sheet["A4"].number_format = "000"
    sheet["C4"].number_format = "0%"
    workbook.save(path := tmp_path / "quiz.xlsx")
    assert read_labelled_rows(path) == [("007", "What share?", ("40%",)), ("8", "How many?", ("1200",))]

    workbook.copy_worksheet(sheet)
    workbook.save(path)
    with pytest.raises(SetupError, match="--sheet: Quiz, Quiz Copy"):
        read_labelled_rows(path)
    assert len(read_labelled_rows(path, Columns(sheet="Quiz"))) == 2


def test_workbook_formats_merges_and_formulas(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["region", "rate"], ["East", 12.5], [None, 0.125], ["West", "=B2*2"]]:
        workbook.active.append(row)
    workbook.active["B2"].number_format = "0.0\\%"
    workbook.active["B3"].number_format = "0.0%_);(0.0%)"
    workbook.active.merge_cells("A2:A3")
    workbook.save(path := tmp_path / "rates.xlsx")
    first, second, unsaved = read_rows(path, Columns(input="{region}: {rate}"))
    assert first.question == second.question == "East: 12.5%"
    assert "formula with no saved value" in unsaved.problem


def test_hidden_rows_and_columns_are_skipped_with_warning(tmp_path, caplog):
    workbook = openpyxl.Workbook()
    for row in [["note", "input"], ["private", "first"], ["private", "second"]]:
        workbook.active.append(row)
    workbook.active.column_dimensions["A"].hidden = True
    workbook.active.row_dimensions[2].hidden = True
    workbook.save(tmp_path / "quiz.xlsx")
    assert [row.fields for row in read_rows(tmp_path / "quiz.xlsx")] == [{"input": "second"}]
    assert "1 hidden row, 1 hidden column" in caplog.text


def test_tsv_quotes_are_literal_unless_wrapping(write_file):
    path = write_file("a.tsv", 'id\tinput\n1\t"Emma" is by whom?\n2\t"two\nlines"\n3\ta 12" pipe\n')
    assert [row.question for row in read_rows(path)] == ['"Emma" is by whom?', "two\nlines", 'a 12" pipe']


@pytest.mark.parametrize("name", ["a.csv", "a.txt", "a.jsonl", "a.json"])
def test_rows_use_configured_encoding(write_file, name):
    text = {"a.csv": "input\ncafé", "a.txt": "café", "a.jsonl": '"café"', "a.json": '["café"]'}[name]
    path = write_file(name, text.encode("utf-16"))
    with pytest.raises(SetupError, match="--encoding"):
        list(read_rows(path))
    assert [row.question for row in read_rows(path, Columns(encoding="utf-16"))] == ["café"]


def test_parquet_keeps_lists(tmp_path):
    path = tmp_path / "rows[1].parquet"
    duckdb.sql("SELECT 'Pick' AS question, ['a', 'b'] AS choices, ['b'] AS answer").write_parquet(str(path))
    [row] = read_rows(path, labelled=True)
    assert (row.id, row.question, row.choices, row.targets) == ("1", "Pick", ("a", "b"), ("b",))


@pytest.mark.parametrize(("name", "head"), [("one.txt", ""), ("one.csv", "question\n")])
def test_single_column_keeps_commas(write_file, name, head):
    rows = read_rows(write_file(name, f"{head}Sort a, b\n\nSort c, d\n"))
    assert [row.question for row in rows] == ["Sort a, b", "Sort c, d"]


def test_cell_text_is_not_a_template(write_file):
    path = write_file("orders.csv", "Region,Unit Price,notes\nEast,3,{region} {0.__class__}\n")
    [row] = read_rows(path, Columns(input="{{{region}}}, {unit price}: {notes}"))
    assert row.question == "{East}, 3: {region} {0.__class__}"


@pytest.mark.parametrize(
    ("name", "text", "line", "problem"),
    [
        ("a.jsonl", '"ok"\n{"input": \n"ok"\n', 2, "not JSON"),
        ("a.jsonl", '"ok"\n\n[1]\n"ok"\n', 3, "must be a JSON object"),
        ("a.jsonl", '"ok"\n{"input": null}\n"ok"\n', 2, "question is empty"),
        ("a.jsonl", '"ok"\n{"input": "x", "choices": "a or b"}\n"ok"\n', 2, "must be a list"),
        ("a.csv", 'id,input\n1,"ok\n"\n2,one, two\n3,ok\n', 4, "3 fields and the header has 2"),
        ("a.csv", 'id,input\n1,ok\n2,"say "hi" now"\n3,ok\n', 3, "Check its quotes"),
        pytest.param("a.csv", f"id,input\n1,ok\n2,{'x' * 2_000_001}\n3,ok\n", 3, "longer than", id="long"),
    ],
)
def test_invalid_row_reports_line(write_file, name, text, line, problem):
    first, bad, last = read_rows(write_file(name, text))
    assert (first.question, last.question, bad.line) == ("ok", "ok", line)
    assert problem in bad.problem


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        (
            "a.csv",
            "sku,notes\n1,x\n",
            "no column 'input' or 'question' among: sku, notes. Name the column with --input",
        ),
        ("a.csv", "input,question\na,b\n", "'input' and 'question' could both be meant"),
        ("a.csv", "input,input\na,b\n", "could both be meant"),
        ("a.csv", 'id,input\n1,"open\n2,b\n3,c\n', "line 2 is not valid CSV"),
        ("a.csv", "input\ncafé\n".encode("cp1252"), "not UTF-8"),
        ("a.tsv", 'id\tinput\n1\t"Open\n2\tb\n3\tthe 12"\n', "line 2 opens a quote .* down to line 4"),
        ("a.csv", "", "has no rows"),
        ("a.json", '{"input": "a"}\n{"input": "b"}\n', "name it .jsonl"),
        ("a.jsonl", '[\n"a",\n"b"\n]', "name it .json"),
        ("a.xlsx", "text", "Cannot read"),
        ("a.parquet", "text", "Cannot read"),
        ("a.xls", "text", "Save it as one of"),
    ],
)
def test_unreadable_file_error_names_cause(write_file, name, content, message):
    with pytest.raises(SetupError, match=message):
        list(read_rows(write_file(name, content)))
