import hashlib
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from request_helpers import extract_question
from servers import ChatServer, Reply

HTML_INJECTION = "</script><img src=x onerror=\"document.title='owned'\">"
WITHOUT_NETWORK = ["unshare", "--map-root-user", "--net"]
ROWS = "id,question,target\na,2 + 2,4\nb,30 * 3,90\nc,7 * 8,56\nd,1 + 2,3\n"


def create_reply(body):
    """Answer 4 to a direct request. Otherwise call calc, except for 2 + 2, which gets an invalid answer."""
    _, *later_messages = (message["content"] for message in body["messages"])
    if not later_messages:
        return "The answer is 4."
    question = extract_question(body)
    return (
        f"Ans: {HTML_INJECTION}"
        if question == "2 + 2"
        else "Ans: #1"
        if later_messages[1:]
        else f"Q1: [calc] {question}\n"
    )


@pytest.fixture
def server():
    with ChatServer(create_reply) as server:
        yield server


@pytest.fixture
def run_eval(run_art, server):
    Path("sums.csv").write_text(ROWS)

    def run_eval(*extra_arguments, command=("eval", "sums.csv"), output="out"):
        flags = ["-o", output, "--model", "openai:x", "--base-url", f"{server.url}?key=hush"]
        return run_art(*command, *extra_arguments, *flags, env={"ART_SHIPPED_TASKS": "false"})

    return run_eval


def read_results():
    return json.loads(Path("out/results.json").read_text())


def read_summaries():
    return {summary["name"]: summary for summary in read_results()["strategies"]}


def test_strategies_are_compared_on_same_rows(run_eval):
    process = run_eval("--fail-under", "75%")
    assert process.returncode == 0, process.stderr
    assert "art against direct, 3 fixed and 1 broken: too few rows to be sure." in process.stdout
    direct, art = read_summaries().values()
    assert (direct["accuracy"]["value"], art["accuracy"]["value"]) == (0.25, 0.75)
    assert (art["difference"]["fixed"], art["difference"]["broken"], art["difference"]["p"]) == (3, 1, 0.625)
    assert (art["tool_use"], art["accuracy_with_tool"], art["tool_success"]) == (0.75, 1, 1)
    assert (direct["kinds"]["wrong_without_tool"], art["kinds"]["no_answer_in_format"]) == (3, 1)
    assert read_results()["files"][0]["sha256"] == hashlib.sha256(ROWS.encode()).hexdigest()
    assert not any(b"hush" in path.read_bytes() for path in Path("out").iterdir())
    assert run_eval("--fail-under", "0.8").returncode == 1


def test_invalid_rows_fail_gate(run_eval):
    Path("sums.csv").write_text("question,target\n7 * 8,56\n3 * 3,\n,4\n")
    assert run_eval("--strategy", "art").returncode == 0
    process = run_eval("--strategy", "art", "--fail-under", "100%")
    assert process.returncode == 1
    assert "sums.csv fails the gate: 2 of its rows are invalid" in process.stderr


def test_library_edit_reruns_only_affected_strategies(run_eval, server, write_file):
    write_file("tasks/own.art", "Input: 7 * 8\nAns: 56\n----\nInput: 1\nAns: 1\n----\nInput: 2\nAns: 2\n")
    flags = ["--library", write_file("tasks/other.art", "Input: 3\nAns: 3\n").parent, "--task", "own"]
    run_eval(*flags)
    assert read_summaries()["art"]["rows_in_library"] == 1
    server.requests.clear()
    run_eval(*flags)
    assert server.requests == []
    write_file("tasks/other.art", "Input: 4\nAns: 4\n")
    assert "changed since the last run: library" in run_eval(*flags).stderr
    assert {request["messages"][0]["role"] for request in server.requests} == {"system"}


def test_server_failures_fail_gate_and_are_retried(run_eval, server):
    server.reply = lambda body: Reply(status=400) if "7 * 8" in str(body) else create_reply(body)
    assert run_eval("--strategy", "direct", "--fail-under", "0").returncode == 1
    [direct] = read_summaries().values()
    assert (direct["accuracy"]["rows"], direct["kinds"]["server_failure"]) == (3, 1)
    server.reply = create_reply
    assert (run_eval("--strategy", "direct", "--fail-under", "0").returncode, len(server.requests)) == (0, 5)


def test_variants_functions_models_seeds_and_files_combine(run_eval, server, write_file):
    project = write_file("p/art.toml", '[strategies.terse]\nstrategy = "direct"\ninstructions = "Be terse."').parent
    Path("mine.py").write_text("def four(question): return 4")
    Path("more.jsonl").write_text('{"input": "3 + 1", "answer": 4}')
    Path("about.json").write_text('{"sums": "Do sums.", "more": "Do more."}')
    flags = "--strategy terse,mine.py:four --models openai:a,openai:b --seeds 1,2 --descriptions about.json"
    process = run_eval("more.jsonl", *flags.split(), "--project", project)
    assert "Mean over 2 files" in process.stdout, process.stderr
    assert {
        name: (summary["accuracy"]["value"], summary["accuracy"]["rows"]) for name, summary in read_summaries().items()
    } == {
        "terse on openai:a": (0.625, 5),
        "mine.py:four": (0.625, 5),
        "terse on openai:b": (0.625, 5),
    }
    requests = [(body["model"], body["seed"], body["messages"][0]["content"]) for body in server.requests]
    assert len(set(requests)) == len(requests) == 2 * 2 * 5
    assert all(text.startswith(f"Be terse.\n\nDo {'more' if '3 + 1' in text else 'sums'}.") for *_, text in requests)


def test_batch_output_is_scored_without_model(run_eval, server):
    run_eval("--limit", "3", command=("batch", "sums.csv"), output="answers.csv")
    server.requests.clear()
    assert run_eval("--predictions", "answers.csv").returncode == 0
    summary = read_summaries()["answers"]
    assert (summary["accuracy"]["value"], summary["tool_use"], summary["kinds"]["empty"]) == (0.5, 0.5, 1)
    assert server.requests == []


def test_tools_with_side_effects_are_refused(run_eval, server, write_file):
    tools = write_file("tools/pay.py", 'from art import tool\n@tool\ndef pay(to: str) -> str:\n    """Pay."""').parent
    process = run_eval("--tools", tools)
    assert (process.returncode, "pay" in process.stderr, server.requests) == (2, True, [])
    assert run_eval("--tools", tools, "--allow-effects").returncode == 0


def test_foreign_report_is_not_overwritten(run_eval):
    Path("out").mkdir()
    Path("out/report.html").write_text("mine")
    assert (run_eval().returncode, Path("out/report.html").read_text()) == (2, "mine")


def test_report_sorts_changed_rows_first_and_escapes_text(run_eval, tmp_path):
    if (
        not (shutil.which("chromium") and shutil.which("unshare"))
        or subprocess.run([*WITHOUT_NETWORK, "true"]).returncode
    ):
        pytest.skip("needs Chromium, and a namespace without a network to run it in")
    run_eval()
    browser = [*WITHOUT_NETWORK, "chromium", "--headless", "--no-sandbox", f"--user-data-dir={tmp_path}", "--dump-dom"]
    url = Path("out/report.html").absolute().as_uri()
    page = subprocess.run([*browser, url], capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    assert re.findall(r'<summary[^>]*><span class="tag (\w+)"', page) == ["fixed"] * 3 + ["broken"]
    assert "&lt;/script&gt;&lt;img src=x" in page
    assert "<img" not in page
