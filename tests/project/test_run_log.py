from pathlib import Path

import pytest

from art.core.filesystem import get_data_directory


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="Requires /dev/full to simulate a full disk.")
def test_full_disk_logs_one_warning(script_solver, caplog):
    (get_data_directory() / "runs.jsonl").symlink_to("/dev/full")
    solver = script_solver(lambda request: "Ans: 42", log=True)
    assert [solver.solve("What is the answer?").answer for _ in range(2)] == ["42", "42"]
    [warning] = [text for text in caplog.messages if "run log" in text]
    assert "No space left" in warning
