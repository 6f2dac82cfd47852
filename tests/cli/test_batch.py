import json
import os
import random
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from request_helpers import extract_question
from servers import ChatServer, Reply

NO_SHIPPED_LIBRARIES = {"ART_SHIPPED_TASKS": "false", "ART_SHIPPED_TOOLS": "false"}
TOOL = '''
import os, pathlib, signal
from art import tool
from ._factor import FACTOR

@tool(read_only={read_only})
def scale(number: int) -> int:
    """Scale a number."""
    log = pathlib.Path({log!r})
    with log.open("a") as file:
        file.write(f"{{number}} {{os.getpid()}} {{__file__}}\\n")
    if number == 7 and not log.with_suffix(".died").exists():
        log.with_suffix(".died").touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return number * FACTOR
'''


def echo_question(body):
    return f"Ans: {extract_question(body)}"


def call_scale_tool(body):
    return "Ans: #1" if len(body["messages"]) > 2 else f"Q1: [scale] {extract_question(body)}\n"


def prepare_batch(server, row_count, *extra_arguments):
    Path("in.txt").write_text("".join(f"{number}\n" for number in range(1, row_count + 1)))
    return ["batch", "in.txt", "-o", "out.jsonl", "--model", "openai:x", "--base-url", server.url, *extra_arguments]


def start_command(arguments, **env):
    return subprocess.Popen(
        [sys.executable, "-m", "art", *arguments], env=os.environ | NO_SHIPPED_LIBRARIES | env, stderr=subprocess.PIPE
    )


def read_output_column(name="answer"):
    return [json.loads(line)[name] for line in Path("out.jsonl").read_text().splitlines()]


def write_crashing_tool(write_file, read_only):
    """Return the directory of a tool that kills its process on its first call with 7, and its call log."""
    log = write_file("calls.log", "")
    write_file("tools/_factor.py", "FACTOR = 10")
    return str(write_file("tools/scale.py", TOOL.format(read_only=read_only, log=str(log))).parent), log


def test_random_kills_lose_and_repeat_no_row(run_art):
    generator = random.Random(0)
    row_count = 500
    concurrency = 4
    request_semaphore = threading.Semaphore(0)

    def create_reply(body):
        request_semaphore.release()
        time.sleep(0.01)
        return echo_question(body)

    with ChatServer(create_reply) as server:
        arguments = prepare_batch(server, row_count, "--concurrency", str(concurrency))
        for _ in range(20):
            while request_semaphore.acquire(blocking=False):
                pass
            with start_command(arguments) as process:
                # Most kills occur while rows run; the others occur during startup and the output rewrite.
                if requests := max(0, generator.randint(-5, 20)):
                    assert all(request_semaphore.acquire(timeout=60) for _ in range(requests))
                time.sleep(generator.uniform(0, 0.01 if requests else 0.5))
                process.kill()
            assert process.returncode == -signal.SIGKILL
        assert run_art(*arguments, env=NO_SHIPPED_LIBRARIES).returncode == 0
    assert read_output_column() == read_output_column("id") == [str(number) for number in range(1, row_count + 1)]
    assert len(server.requests) <= row_count + 20 * concurrency
    assert sorted(path.name for path in Path().iterdir()) == ["in.txt", "out.jsonl", "out.jsonl.journal"]


def test_sigint_keeps_finished_rows_in_order():
    blocked = threading.Event()
    released = threading.Event()

    def create_reply(body):
        if extract_question(body) == "4":
            blocked.set()
            released.wait(60)
        return echo_question(body)

    with ChatServer(create_reply) as server, start_command(prepare_batch(server, 9, "--concurrency", "1")) as process:
        assert blocked.wait(60)
        process.send_signal(signal.SIGINT)
        assert b"same command" in process.communicate()[1]
        released.set()
    assert (process.returncode, read_output_column()) == (130, ["1", "2", "3"])


def test_sigterm_saves_output_and_deletes_table_copies(write_file, tmp_path):
    blocked = threading.Event()
    released = threading.Event()
    temporary_directory = tmp_path / "temporary"
    temporary_directory.mkdir()

    def create_reply(body):
        if extract_question(body) == "2":
            blocked.set()
            released.wait(60)
        return "Ans: #1" if "#1: " in body["messages"][-1]["content"] else "Q1: [sql] SELECT pay FROM staff\n"

    with ChatServer(create_reply) as server:
        arguments = prepare_batch(
            server, 2, "--concurrency", "1", "--table", write_file("staff.csv", "name,pay\nAnn,9\n")
        )
        with start_command(arguments, ART_SHIPPED_TOOLS="true", TMPDIR=str(temporary_directory)) as process:
            assert blocked.wait(60)
            process.terminate()
            assert b"same command" in process.communicate()[1]
            released.set()
    assert (process.returncode, read_output_column(), list(temporary_directory.glob("art-*"))) == (
        -signal.SIGTERM,
        ["9"],
        [],
    )


def test_interrupted_row_with_side_effects_is_not_repeated(run_art, write_file):
    tools, log = write_crashing_tool(write_file, read_only=False)
    with ChatServer(call_scale_tool) as server:
        arguments = prepare_batch(server, 8, "--tools", tools, "--concurrency", "1")
        assert run_art(*arguments, env=NO_SHIPPED_LIBRARIES).returncode == -signal.SIGKILL
        second_run = run_art(*arguments, "--redo", "failed", env=NO_SHIPPED_LIBRARIES)
    assert (second_run.returncode, read_output_column("status")) == (1, ["answered"] * 6 + ["interrupted", "answered"])
    assert [line.split()[0] for line in log.read_text().splitlines()] == list("12345678")


def test_full_disk_loses_no_finished_row(run_art):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    with ChatServer(echo_question) as server:
        arguments = prepare_batch(server, 100, "--concurrency", "1")
        failed_run = run_art(*arguments, env=NO_SHIPPED_LIBRARIES, preexec_fn=limit_file_size)
        assert (failed_run.returncode, "Finished rows are kept" in failed_run.stderr) == (2, True)
        assert 1 < len(server.requests) < 100
        assert run_art(*arguments, env=NO_SHIPPED_LIBRARIES).returncode == 0
    assert read_output_column() == [str(number) for number in range(1, 101)]
    assert len(server.requests) <= 101


def test_invalid_api_key_stops_batch(run_art):
    with ChatServer(lambda body: Reply(status=401)) as server:
        process = run_art(*prepare_batch(server, 500), env=NO_SHIPPED_LIBRARIES)
    assert (process.returncode, "API key" in process.stderr, read_output_column()) == (2, True, [])
    assert len(server.requests) <= 16


def test_ray_ships_tools_and_survives_killed_worker(run_art, write_file):
    pytest.importorskip("ray")
    tools, log = write_crashing_tool(write_file, read_only=True)
    with ChatServer(call_scale_tool) as server:
        arguments = prepare_batch(
            server, 40, "--tools", tools, "--ray", "local", "--workers", "2", "--concurrency", "4"
        )
        process = run_art(*arguments, env=NO_SHIPPED_LIBRARIES)
    assert process.returncode == 0, process.stderr
    assert read_output_column() == [str(number * 10) for number in range(1, 41)]
    numbers, processes, files = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert Counter(numbers)["7"] == 2
    assert len(set(processes)) >= 2
    assert not any(file.startswith(tools) for file in files)


def test_rows_use_configured_encoding(run_art):
    with ChatServer(echo_question) as server:
        arguments = prepare_batch(server, 1)
        Path("in.txt").write_text("café\n", encoding="cp1252")
        assert "--encoding" in run_art(*arguments, env=NO_SHIPPED_LIBRARIES).stderr
        assert run_art(*arguments, env=NO_SHIPPED_LIBRARIES | {"ART_ENCODING": "cp1252"}).returncode == 0
    assert read_output_column() == ["café"]
