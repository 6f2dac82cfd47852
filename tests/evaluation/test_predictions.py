import pytest

from art import SetupError
from art.batch.rows import Columns, Row, read_rows
from art.evaluation.predictions import read_predictions


def test_reordered_rows_without_ids_are_rejected(write_file):
    output = write_file("out.csv", "id,input,answer\n1,first,a\n2,second,b\n")
    original_rows = list(read_rows(write_file("rows.txt", "first\nsecond"), Columns()))
    reordered_rows = list(read_rows(write_file("rows.txt", "second\nfirst"), Columns()))
    assert [record.answer for record in read_predictions(output, original_rows)] == ["a", "b"]
    with pytest.raises(SetupError, match=r"out\.csv:2"):
        read_predictions(output, reordered_rows)


@pytest.mark.parametrize(
    ("header", "file_encoding"),
    [
        ("answer,a,b,c", "cp1252"),
        ("answer,answer_source,tool_failures,completion_tokens", "utf-8-sig"),
        ("answer,answer_source,tool_failures,completion_tokens", "cp1252"),
    ],
)
def test_encoding_is_ignored_for_batch_output(write_file, header, file_encoding):
    path = write_file("made.csv", f"{header}\nKöln,,,\n".encode(file_encoding))
    assert read_predictions(path, [Row("Where?", number=1)], "cp1252")[0].answer == "Köln"
