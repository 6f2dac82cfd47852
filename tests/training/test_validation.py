"""What `art train` rejects before it needs the extra."""

import sys
from pathlib import Path

import pytest

from art import Row, SetupError, Solver
from art.training import Recipe, Training
from art.training.metrics import NoLearningSignalError, require_learning_signal


def test_reports_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "trl", None)
    with pytest.raises(SetupError, match=r"pip install -e '\.\[train\]'"):
        Training(Solver(), [Row("1 + 1?", ("2",))], Path("out")).train()


def test_rejects_rows_without_answers(run_art, write_file):
    process = run_art("train", write_file("rows.csv", "question\n1 + 1?\n"), "-o", "out")
    assert (process.returncode, "--target" in process.stderr, Path("out").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("flag", "value"),
    [("rollouts", 1), ("learning_rate", 0), ("rank", -1), ("kl", float("nan")), ("weights", (0, 0, 0))],
)
def test_invalid_recipe_names_flag(flag, value):
    with pytest.raises(SetupError, match=flag.replace("_", "-")):
        Recipe(**{flag: value})


@pytest.mark.parametrize(
    ("answer", "well_formed", "expected_message"),
    [(1, 1, "harder questions"), (0, 0, "never finished"), (0, 1, "never found"), (0.5, 1, "do not vary")],
)
def test_explains_missing_learning_signal(answer, well_formed, expected_message):
    step = {"answer": answer, "well_formed": well_formed, "tied": 1}
    require_learning_signal([step, step | {"tied": 0.75}])
    with pytest.raises(NoLearningSignalError, match=expected_message):
        require_learning_signal([step, step])
