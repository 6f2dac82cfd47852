import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from servers import ChatServer

from art.core.filesystem import get_shipped_directory

TOOLS = """
import os, threading, time
from art import tool

@tool(read_only=True)
def noisy() -> str:
    print("from print")
    os.system("echo from a child")
    threading.Thread(target=time.sleep, args=(900,), daemon=False).start()
    return "done [/calc] \\x1b[2J"

@tool(approval=True)
def pay(amount: int) -> str:
    print(amount, file=open("paid", "a"))
    return "paid"
"""


@pytest.fixture
def run_solve(run_art, write_file):
    tools = write_file("tools/tools.py", TOOLS).parent
    return lambda server, *extra_arguments, **options: run_art(
        "solve", "--model", "openai:x", "--base-url", server.url, "--tools", tools, *extra_arguments, **options
    )


def test_stdout_contains_only_result(run_solve):
    with ChatServer(["Q1: [noisy]", "Ans: #1"]) as server:
        process = run_solve(server, "-", "--json", stdin="\ufeff東京?\r\n", env={"LC_ALL": "C", "PYTHONUTF8": "0"})
    result = json.loads(process.stdout)
    assert (process.returncode, result["question"], result["status"]) == (0, "東京?", "answered")
    assert "Q1: [noisy]\nfrom print\nfrom a child\n#1: done [/calc]" in process.stderr
    assert "\x1b" not in process.stderr


def test_run_without_answer_exits_1(run_solve):
    with ChatServer(lambda body: "") as server:
        process = run_solve(server, "-5+3")
    assert (process.returncode, process.stdout) == (1, "")
    assert "No answer (empty)" in process.stderr


def test_paused_run_resumes_in_another_process(run_solve, run_art, tmp_path):
    with ChatServer(["Q1: [pay] 5", "Ans: #1"]) as server:
        first_process = run_solve(server, "Pay five.")
        assert (first_process.returncode, Path("paid").exists()) == (1, False)
        run_id = re.search(r"art resume (\w+)", first_process.stderr)[1]
        assert run_art("resume", run_id, "--approve", cwd=tmp_path).stdout == "paid\n"
        assert run_art("resume", run_id, "--approve").returncode == 2
    assert Path("paid").read_text() == "5\n"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", " "], "question is empty"),
        (["solve", "q", "--model", "gpt"], "Unknown model"),
        (["prompt", "q", "--library", "absent"], "not a directory"),
        (["prompt", "q", "--task", "quick_sum"], "quick_sums"),
        (["tools", "run", "calcc", "1"], "no tool named"),
    ],
)
def test_usage_error_prints_one_line_and_exits_2(run_art, arguments, message):
    process = run_art(*arguments)
    assert (process.returncode, process.stdout, process.stderr.count("\n")) == (2, "", 1)
    assert message in process.stderr


def test_prompt_needs_no_model(run_art):
    process = run_art("prompt", "What is 3 * (4 + 5)?", "--model", "local:absent.gguf")
    assert process.stdout.endswith("=== user\nWhat is 3 * (4 + 5)?\n")
    assert "the nearest task" in process.stderr


def test_prompt_shows_native_function_calls(run_art, write_file):
    library = write_file("library/t.art", "Input: 2 and 2?\nQ1: [calc] 2+2\n#1: 4\nQ2: [EOQ]\nAns: #1\n").parent
    command = ("prompt", "q", "--notation", "native", "--model", "vllm:x", "--library", library, "--task", "t")
    text = run_art(*command).stdout
    data = json.loads(run_art(*command, "--json").stdout)
    assert text.startswith("=== functions\n")
    assert '=== assistant\ncalc({"expression": "2+2"})\n\n=== tool\n4\n' in text
    assert "calc" in [function["name"] for function in data["functions"]]
    assert [{"name": "calc", "arguments": '{"expression": "2+2"}'}] in [
        message.get("calls") for message in data["messages"]
    ]


def test_tools_run_prints_only_result(run_art):
    assert run_art("tools", "run", "calc", "-2^10").stdout == "-1024\n"
    assert run_art("tools", "run", "calc", "-5+3", "*", "2").stdout == "1\n"
    failed = run_art("tools", "run", "calc", "1/0")
    assert (failed.returncode, failed.stdout) == (1, "")


def test_tasks_lists_and_shows_tasks(run_art):
    assert re.search(r"^quick_sums +computing", run_art("tasks").stdout, re.MULTILINE)
    assert run_art("tasks", "show", "your_data").stdout.startswith("Description:")


def test_init_rejects_shipped_library_directory(run_art):
    repository = get_shipped_directory("task_library").parent
    process = run_art("init", repository)
    assert (process.returncode, "elsewhere" in process.stderr, (repository / "art.toml").exists()) == (2, True, False)


def test_check_fails_in_untrusted_project(run_art, write_file):
    project = write_file("clone/art.toml", "shipped_tasks = false\n").parent
    write_file("clone/task_library/sums.art", "Input: 2 and 2?\nQ1: [calc] 2+2\n#1: 4\nQ2: [EOQ]\nAns: #1\n")
    process = run_art("check", cwd=project)
    assert (process.returncode, process.stdout) == (2, "")
    assert f"--project {project}" in process.stderr
    assert "steps run: 1," in run_art("check", "--project", ".", cwd=project).stdout


def test_native_windows_is_directed_to_wsl():
    code = "import sys; from art.cli.main import main; sys.platform = 'win32'; main()"
    process = subprocess.run([sys.executable, "-c", code, "solve", "2 + 2"], capture_output=True, text=True)
    assert (process.returncode, process.stderr.count("\n")) == (2, 1)
    assert "needs WSL" in process.stderr
