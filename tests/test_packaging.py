import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.mark.default_model
def test_wheel_contains_libraries_and_solves(run_art, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    installed = {"PYTHONPATH": str(tmp_path / "site")}
    assert str(tmp_path / "site") in run_art("tasks", "quick_sums", env=installed).stderr
    assert run_art("solve", "What is 45% of 160?", env=installed).stdout == "72\n"
