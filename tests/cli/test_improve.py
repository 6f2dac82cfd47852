import json
import os
import pty
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from servers import ChatServer

from art.library.parser import parse_task

EDITOR = """
import sys, pathlib
path = pathlib.Path(sys.argv[-1])
text = path.read_text()
pairs = list(zip(sys.argv[1:-1:2], sys.argv[2:-1:2]))
old, new = next((pair for pair in pairs if pair[0] in text), ("", ""))
path.write_text(text.replace(old, new))
"""
TASK_PATH = Path("task_library/buses.art")


@pytest.fixture(autouse=True)
def project(monkeypatch):
    Path("art.toml").write_text("shipped_tasks = false\n")
    monkeypatch.setenv("ART_PROJECT", str(Path.cwd()))


@pytest.fixture
def configure_editor(write_file):
    """Return a function that gives the environment for an editor, which applies the first matching replacement."""
    return lambda *pairs: {"VISUAL": shlex.join([sys.executable, str(write_file("editor.py", EDITOR)), *pairs])}


@pytest.fixture
def log_run(script_solver):
    return lambda question="Riders?": script_solver("Q1: [calc] 12 + 4", "Ans: #1", log=True).solve(question).id


def get_server_flags(server):
    return "--model", "openai:small", "--base-url", server.url


def write_labelled_rows(write_file, *items):
    rows = [{"input": f"{number} boxes of 13 {item}?", "answer": number * 13} for number, item in enumerate(items, 3)]
    return write_file(f"{items[0]}.jsonl", "".join(json.dumps(row) + "\n" for row in rows))


def multiply_numbers(body):
    if body["messages"][-1]["content"].startswith("#1:"):
        return "Ans: #1"
    return "Q1: [calc] " + " * ".join(re.findall(r"\d+", body["messages"][-1]["content"]))


def read_task_inputs():
    return [entry.input for entry in parse_task(TASK_PATH.read_text(), TASK_PATH).demonstrations]


def test_solve_reports_vote(run_art):
    with ChatServer(["Ans: 4", "Ans: 5", "Ans: 5.0"]) as server:
        process = run_art("solve", "q", "--samples", 3, *get_server_flags(server))
    assert (process.returncode, process.stdout, "2 of 3 samples agree" in process.stderr) == (0, "5\n", True)


def test_guess_is_labelled_in_solve_batch_and_eval(run_art, write_file):
    rows = write_labelled_rows(write_file, "pens")
    with ChatServer(["Q1: [calc] 1/0", "Ans: 7", "Ans: 7", "39"] * 3) as server:
        solved = run_art("solve", "q", "--fallback", *get_server_flags(server))
        run_art("batch", rows, "-o", "out.jsonl", "--fallback", *get_server_flags(server))
        run_art("eval", rows, "-o", "out", "--strategy", "art", "--fallback", *get_server_flags(server))
    assert (solved.returncode, solved.stdout, "only the model's guess" in solved.stderr) == (1, "39\n", True)
    assert json.loads(Path("out.jsonl").read_text())["status"] == "guessed"
    [summary] = json.loads(Path("out/results.json").read_text())["strategies"]
    assert (summary["accuracy"]["value"], summary["accuracy_with_guesses"]["value"]) == (0, 1)


def test_runs_lists_and_shows_runs(run_art, log_run):
    first = log_run("One?")
    second = log_run("Two?")
    assert re.search(rf"{second} .* answered +16 +Two\?\n{first} ", run_art("runs").stdout)
    assert run_art("runs", first[:8]).stdout.startswith("Input: One?\nQ1: [calc] 12 + 4\n#1: 16\n")
    assert json.loads(run_art("runs", first, "--json").stdout)["answer"] == "16"
    assert run_art("runs", "nope").returncode == 2


def test_unchanged_run_is_saved_only_with_no_edit(run_art, log_run, configure_editor):
    log_run()
    assert (run_art("fix", "--task", "buses", env=configure_editor()).returncode, TASK_PATH.exists()) == (1, False)
    assert (run_art("fix", "--task", "buses", "--no-edit").stdout, read_task_inputs()) == ("16\n", ["Riders?"])


def test_invalid_edit_is_kept_for_resuming(run_art, log_run, configure_editor):
    log_run()
    failed = run_art("fix", "--task", "buses", env=configure_editor("Q1: [calc] 12 + 4", "Q9: [calc] 12 * 4"))
    edit_path = Path(re.search(r"--from (\S+)", failed.stderr)[1])
    assert (failed.returncode, f"{edit_path}:2: expected 'Q1:'" in failed.stderr, TASK_PATH.exists()) == (
        2,
        True,
        False,
    )
    assert run_art("fix", "--task", "buses", "--from", edit_path, env=configure_editor("Q9", "Q1")).stdout == "48\n"
    assert TASK_PATH.read_text() == "Input: Riders?\nQ1: [calc] 12 * 4\n#1: 48\nQ2: [EOQ]\nAns: #1\n"


def test_interactive_fix_reopens_editor_and_asks_for_task(log_run, configure_editor):
    log_run()
    controller, terminal = pty.openpty()
    os.write(controller, b"y\ny\nbuses\n")
    environment = os.environ | configure_editor("Q1: [calc] 12 + 4", "Q9: [calc] 12 * 4", "Q9", "Q1")
    command = [sys.executable, "-m", "art", "fix"]
    process = subprocess.run(
        command, stdin=terminal, stderr=terminal, stdout=subprocess.PIPE, env=environment, timeout=120
    )
    os.close(controller)
    os.close(terminal)
    assert (process.returncode, process.stdout, read_task_inputs()) == (0, b"48\n", ["Riders?"])


def test_model_continues_after_edit(run_art, log_run, configure_editor):
    log_run()
    with ChatServer(["Q2: [calc] #1 - 7", "Ans: #2"]) as server:
        process = run_art(
            "fix", "--task", "buses", "--continue", *get_server_flags(server), env=configure_editor("12 + 4", "12 * 4")
        )
    assert (process.stdout, "#1: 48" in str(server.requests[0])) == ("41\n", True)


def test_concurrent_fix_and_learn_lose_no_demonstration(run_art, log_run, configure_editor, write_file):
    fixes = [("fix", log_run(f"Bus {number}?")) for number in range(4)]
    files = [
        write_labelled_rows(write_file, "pens", "cups", "hats", "figs"),
        write_labelled_rows(write_file, "maps", "keys", "jars", "nuts"),
    ]
    environment = configure_editor("12 + 4", "12 * 4")
    with ChatServer(multiply_numbers) as server, ThreadPoolExecutor(6) as pool:
        commands = [*(("learn", file, *get_server_flags(server)) for file in files), *fixes]
        process = list(pool.map(lambda command: run_art(*command, "--task", "buses", env=environment), commands))
    assert [entry.returncode for entry in process] == [0] * 6, [entry.stderr for entry in process]
    assert len(set(read_task_inputs())) == len(read_task_inputs()) == 4 + 3 + 3


def test_teacher_uses_same_server(run_art, write_file):
    def create_reply(body):
        return multiply_numbers(body) if body["model"] == "big" or "boxes" in str(body["messages"][:-1]) else "Ans: 0"

    rows = write_labelled_rows(write_file, "pens", "cups", "hats", "figs")
    with ChatServer(create_reply) as server:
        process = run_art(
            "learn", rows, "--task", "buses", "--teacher", "openai:big", "--json", *get_server_flags(server)
        )
    learned = json.loads(process.stdout)
    assert (learned["demonstrations"], learned["before"]["value"], learned["after"]["value"]) == (3, 0, 1)


def test_tune_reports_insignificant_gain(run_art, write_file):
    def create_reply(body):
        system, *_, question = (message["content"] for message in body["messages"])
        return "Ans: 0" if "Tools:" in system else str(13 * int(question.split()[0]))

    with ChatServer(create_reply) as server:
        process = run_art(
            "tune",
            write_labelled_rows(write_file, "pens", "cups", "hats", "figs"),
            "--task",
            "boxes",
            *get_server_flags(server),
        )
    assert re.search(r"no tools +2 of 2", process.stdout) and "within noise" in process.stdout
    assert Path("art.toml").read_text() == "shipped_tasks = false\n\n[tasks.boxes]\n"


def test_fix_requires_library_before_opening_editor(run_art, log_run, monkeypatch):
    log_run()
    monkeypatch.delenv("ART_PROJECT")
    process = run_art("fix", "--task", "buses", env={"VISUAL": "false"})
    assert (process.returncode, "run 'art init', or name a directory with --library" in process.stderr) == (2, True)


def test_fix_uses_paths_of_original_run(run_art, script_solver, configure_editor, write_file, monkeypatch):
    monkeypatch.delenv("ART_PROJECT")
    Path("art.toml").unlink()
    code = "from art import tool\n@tool(read_only=True)\ndef double(n: int):\n    return 2 * n\n"
    tools = write_file("tools/t.py", code).parent
    library = write_file("tasks/.keep", "").parent
    docs = write_file("a.txt", "Tea.")
    script_solver("Q1: [double] 4", "Ans: #1", tools=tools, library=library, docs=docs, log=True).solve("Twice 5?")
    docs.unlink()
    process = run_art("fix", "--task", "twice", env=configure_editor("] 4", "] 5"))
    assert process.stdout == "10\n", process.stderr
    assert f"Using {tools}" in process.stderr and f"{docs}, which no longer exists" in process.stderr
    assert "#1: 10" in (library / "twice.art").read_text()


def test_fix_does_not_load_other_project(run_art, script_solver, write_file):
    other = write_file("other/art.toml", 'tool_folders = ["mine"]').parent
    code = write_file("other/mine/t.py", "")
    script_solver("Ans: 1", project=other, log=True).solve("q")
    code.write_text("raise SystemExit(7)")
    process = run_art("fix", "--task", "one", "--no-edit")
    assert (process.returncode, f"--project {other}" in process.stderr) == (0, True), process.stderr
