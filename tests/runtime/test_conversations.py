import json
from pathlib import Path

import pytest

from art.batch.rows import Columns, read_rows
from art.core.errors import ContextError, FileError
from art.library.parser import parse_task

TASK = """\
Earlier: What is 6 times 7?
Q1: [calc] 6 * 7
#1: 42
Ans: #1
Input: And half of that?
Q1: [calc] 42 / 2
#1: 21
Ans: #1"""


def test_history_result_contributes_program(script_solver):
    solver = script_solver("Q1: [calc] 6 * 7", "Ans: #1", "Q1: [calc] 42 / 2", "Ans: #1", "Ans: Nothing.")
    first = solver.solve("What is 6 times 7?")
    second = solver.solve("And half of that?", history=[first])
    assert "Q1: [calc] 6 * 7" in solver.model.requests[2].text
    assert second.program.replace("Q2: [EOQ]\n", "") == TASK
    third = solver.solve("What else?", history=[json.loads(json.dumps(second.to_dict()))])
    [saved] = parse_task(third.program, Path("t.art")).demonstrations
    assert saved.questions == ("What is 6 times 7?", "And half of that?", "What else?")


def test_demonstration_includes_earlier_turns(script_solver, write_file):
    solver = script_solver(library=write_file("library/sums.art", TASK).parent)
    text = solver.prompt("And a third of that?", history=[("What is 5 times 9?", "45")])[0].text
    offsets = [text.index(part) for part in ("6 times 7", "half of that", "5 times 9", "a third of")]
    assert offsets == sorted(offsets)


def test_earlier_turn_requires_input():
    with pytest.raises(FileError, match=r"t\.art:1"):
        parse_task(TASK.partition("Input:")[0], Path("t.art"))


def test_history_column_is_parsed(write_file):
    text = 'input,history\nAnd half?,"[[""6 times 7?"", ""42""]]"\nWhy?,a long one\nHow?,[oops\n'
    rows = list(read_rows(write_file("rows.csv", text), Columns()))
    assert [row.history for row in rows] == [(["6 times 7?", "42"],), (), ()]
    assert "not JSON" in rows[2].problem


@pytest.mark.parametrize("direct", [False, True])
def test_oldest_turns_are_dropped_to_fit_context(script_solver, direct):
    history = [(f"Where is parcel {number}?", "It is in the depot. " * 20) for number in range(200)]
    solver = script_solver("Ans: Goodbye.", direct=direct)
    solver.model.context = 4096
    result = solver.solve("Thanks.", history=history)
    prompt = solver.model.requests[0].text
    assert "parcel 199?" in prompt and "parcel 190?" in prompt and "parcel 0?" not in prompt
    assert result.answer == "Goodbye." and "oldest turns were omitted" in result.warnings[0]


def test_oldest_turns_are_dropped_after_server_rejection(script_solver):
    def reply_if_short(request):
        if len(request.text) > 5000:
            raise ContextError("The prompt is too long.")
        return "Ans: Goodbye."

    history = [(f"Where is parcel {number}?", "It is in the depot. " * 20) for number in range(60)]
    solver = script_solver(reply_if_short)
    assert solver.solve("Thanks.", history=history).answer == "Goodbye."
    assert "parcel 59?" in solver.model.requests[-1].text
