from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from art import SetupError
from art.core.filesystem import read_text
from art.core.transcript import Outcome, Step
from art.library.parser import parse_task
from art.library.task import Demonstration, Task

CLEAN = """\
Description: Count seats.

Input: π ≈ 3.14, 東京
  and a second line
Q1: [calc] 12 * 4
#1: 48
Q2: [EOQ]
Ans: no
----
Input: Apt #4
Ans: 007
"""

FRAGMENTS = ["\n", "\r", " ", "  ", "\t", "Ans: 1", "#1: 2", "----", '= "', '"', "\\", "Error: ", "**", "\xa0", "# "]
TEXT = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=3), max_size=8).map("".join)


def extract_contents(task):
    programs = [(item.input, [step.to_dict() for step in item.steps], item.answer) for item in task.demonstrations]
    return task.description, programs


@given(TEXT, TEXT.filter(bool), TEXT, TEXT, st.booleans(), TEXT)
@example("", "x", "", "Error: only a text", False, "")
def test_any_text_round_trips(tmp_path_factory, description, question, argument, result, failed, answer):
    step = Step("calc", argument, Outcome(result, failed=failed))
    task = Task("t", description, (Demonstration(question, (step,), answer),) * 2)
    path = tmp_path_factory.getbasetemp() / "round_trip.art"
    path.write_bytes(task.text.encode())
    assert extract_contents(parse_task(read_text(path), path)) == extract_contents(task)


def test_values_are_not_normalized():
    step = {"tool": "calc", "argument": "12 * 4", "result": "48", "error": None}
    programs = [("π ≈ 3.14, 東京\nand a second line", [step], "no"), ("Apt #4", [], "007")]
    assert extract_contents(parse_task(CLEAN, Path("t.art"))) == ("Count seats.", programs)


@pytest.mark.parametrize(
    "file_text",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", " \t\n"),
        CLEAN.replace("\n", "\n\n").replace("東京\n\n", "東京\n"),
        CLEAN.replace("Input:", "input:").replace("Ans:", "ANSWER :").replace("Q1", "q1").replace("EOQ", "eoq"),
        CLEAN.replace("  and", "\tand").replace(": ", ":\xa0"),
        CLEAN.replace("----\n", "").rstrip(),
        CLEAN.replace("----", "—").replace("Q1:", " Q1:"),
        "# A comment\n" + CLEAN + "----\n",
    ],
)
def test_formatting_variants_parse_identically(write_file, file_text):
    path = write_file("t.art", file_text)
    assert extract_contents(parse_task(read_text(path), path)) == extract_contents(parse_task(CLEAN, path))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("  and", "and"), r"t.art:4: .*Indent"),
        (CLEAN.replace("[calc] ", ""), r"t.art:5: a step names its tool"),
        (CLEAN.replace("Q1", "Q3"), r"t.art:5: expected 'Q1:'"),
        (CLEAN.replace("#1", "#2"), r"t.art:6: '#2:' must come once"),
        (CLEAN.replace("Ans: 007\n", ""), r"t.art:10: .*no 'Ans:'"),
        (CLEAN + "Ans: 8\n", r"t.art:12: this follows the end"),
        (CLEAN.encode() + b"\xff", r"t.art:12: this is not UTF-8"),
        (CLEAN.encode("utf-16"), r"t.art:1: this is not UTF-8"),
    ],
)
def test_syntax_error_names_line(write_file, content, message):
    path = write_file("t.art", content)
    with pytest.raises(SetupError, match=message):
        parse_task(read_text(path), path)
