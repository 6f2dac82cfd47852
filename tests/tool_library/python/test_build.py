"""The WebAssembly build. It is slow, so one test covers interruption, locking, timeouts and cache reuse."""

import signal
import subprocess
import sys

PROGRAM = """
import logging
from art import ScriptedModel, Solver

logging.basicConfig(format="%(message)s")
logging.getLogger("art").setLevel(logging.INFO)
model = ScriptedModel(["Q1: [python] 6 * 7\\n", "Ans: #1\\n"])
solver = Solver(model, shipped_tasks=False, max_seconds=5, tool_options={"python": {"seconds": 1}})
print(solver.solve("What is six times seven?").answer)
"""


def start_process():
    return subprocess.Popen([sys.executable, "-c", PROGRAM], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def test_waiting_process_completes_interrupted_build(tmp_path, monkeypatch, run_art):
    monkeypatch.setenv("ART_CACHE_DIR", str(tmp_path))
    with start_process() as first:
        assert "step 1 of 2" in first.stderr.readline()
        with start_process() as second:
            assert "Waiting for another process" in second.stderr.readline()
            first.send_signal(signal.SIGINT)
            answer, progress = second.communicate()
    assert answer == "42\n" and "step 2 of 2" in progress
    assert sorted(path.suffix for path in (tmp_path / "python").iterdir()) == ["", ".cwasm"]
    assert (tmp_path / "python").stat().st_mode & 0o077 == 0
    cached_run = run_art("tools", "run", "python", "6 * 7")
    assert (cached_run.stdout, cached_run.stderr) == ("42\n", "")


def test_unwritable_cache_is_reported(write_file, run_art):
    process = run_art("tools", "run", "python", "1", env={"ART_CACHE_DIR": str(write_file("file", ""))})
    assert process.returncode == 1 and "ART_CACHE_DIR" in process.stderr
