"""The sandboxes' resource limits, isolation and process lifecycle."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest
from sandboxes import StepRunner, build_bubblewrap_tool, build_python_tool

from art import SetupError, tool

TESTS_DIRECTORY = Path(__file__).parents[2]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.mark.parametrize(
    ("code", "expected_message"),
    [
        ("while True:\n    try:\n        pass\n    except BaseException:\n        pass", "stopped after 0.5 s"),
        ("import time\ntime.sleep(1000)", "stopped after 0.5 s"),
        ("10**10**9", "stopped after 0.5 s"),
        ("import sys\nwhile True:\n    print('a' * 1000, file=sys.stderr)", "stopped after 0.5 s"),
        ("[0] * 10**9", "more than 128 MB"),
        ("import os\nos._exit(0)", "ended its own process"),
        ("itertools.count()", "too large"),
        ("while True:\n    print('a' * 1000)", "printed more than 1 MB"),
        ("'a' * 20_000_000", "too large"),
        ("def f():\n    return f()\nf()", "RecursionError"),
        ("1" + "+1" * 20_000, "RecursionError"),
        ("1" * 60_000, "longer than 50,000"),
        ("print(1", "SyntaxError"),
        ("# Nothing.", "no code"),
    ],
    ids=lambda text: text[:20],
)
def test_resource_limit_fails_only_the_step(build_tool, code, expected_message):
    step = StepRunner(build_tool(seconds=0.5 if "stopped" in expected_message else 5, memory_mb=128))
    step("x = 3")
    outcome = step(code)
    assert outcome.failed and expected_message in outcome.text
    assert step("x + 1").value == 4


def test_sandbox_blocks_host_access(build_tool, write_file, monkeypatch):
    secret = write_file("secret.txt", "hunter2")
    monkeypatch.setenv("SECRET", "hunter2")
    step = StepRunner(build_tool())
    with socket.create_server(("127.0.0.1", 0)) as listener:
        assert step(f"import socket\nsocket.create_connection({listener.getsockname()})").failed
    assert step(f"open({str(secret)!r}).read()").failed
    assert step(f"open({__file__!r}).read()").failed
    assert "hunter2" not in step("import os\nos.getenv('SECRET')").text
    step(f"open({str(secret)!r}, 'w').write('changed')")
    assert secret.read_text() == "hunter2"


def test_concurrent_runs_are_independent():
    barrier = asyncio.Barrier(10)
    python = build_python_tool()

    @tool(read_only=True)
    async def wait_for_barrier() -> None:
        await barrier.wait()

    async def run_program(number):
        step = StepRunner(python, wait_for_barrier).run_step
        await step(f"x = {number}\nwait_for_barrier()")
        return (await step("x * 2")).value

    async def run_programs():
        return await asyncio.gather(*map(run_program, range(10)))

    assert asyncio.run(run_programs()) == list(range(0, 20, 2))


def test_cpython_packages_are_read_only():
    step = StepRunner(build_bubblewrap_tool())
    assert step("import numpy as np\na = np.arange(3)").value == [0, 1, 2]
    assert step("(a * 2).sum()").value == 6
    assert "Read-only" in step("open(np.__file__, 'a')").text


def test_cpython_masks_private_directories():
    directory = Path(pytest.__file__).parent.resolve()
    code = f"import os\nos.listdir({str(directory)!r})"
    assert "__init__.py" in StepRunner(build_bubblewrap_tool())(code).value
    assert StepRunner(build_bubblewrap_tool(docs=(directory,)))(code).value == []


def test_cpython_requires_bubblewrap(monkeypatch, write_file, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SetupError, match="was not found"):
        build_python_tool(runtime="cpython")
    write_file("bwrap", "#!/bin/sh\necho 'No permissions' >&2; exit 1").chmod(0o700)
    with pytest.raises(SetupError, match="No permissions"):
        build_python_tool(runtime="cpython")


def test_custom_command_has_no_fallback():
    assert (
        StepRunner(build_python_tool(command=["env", "INSIDE=yes", sys.executable]))(
            "import os\nos.environ['INSIDE']"
        ).value
        == "yes"
    )
    assert "was not run" in StepRunner(build_python_tool(command=["no-such-container"]))("1").text
    assert "no image" in StepRunner(build_python_tool(command=["sh", "-c", "echo no image >&2"]))("1").text


@pytest.mark.parametrize("settings", [{"runtime": "pypy"}, {"second": 1}, {"runtime": "wasm", "command": ["a"]}])
def test_invalid_settings_are_rejected(settings):
    with pytest.raises(SetupError, match=r"tools\.python"):
        build_python_tool(**settings)


def build_script_command(body):
    imports = f"import json, sys\nsys.path.append({str(TESTS_DIRECTORY)!r})\nfrom sandboxes import *\n"
    return [sys.executable, "-c", f"{imports}from art import tool\nfrom art.tools.executor import Ledger\n{body}"]


def test_variables_persist_across_processes():
    step = StepRunner(build_python_tool())
    step("from fractions import Fraction\nhalf = Fraction(1, 2)\ndef twice(n):\n    return 2 * n")
    body = "step = StepRunner(build_python_tool(), ledger=Ledger.from_dict(json.load(sys.stdin)))\n"
    body += "print(step('twice(half) > half').value)"
    process = subprocess.run(
        build_script_command(body), input=json.dumps(step.executor.ledger.to_dict()), capture_output=True, text=True
    )
    assert (process.returncode, process.stdout, process.stderr) == (0, "True\n", "")


def list_descendants(pid):
    children = [
        int(child) for tasks in Path(f"/proc/{pid}/task").glob("*/children") for child in read_proc_file(tasks).split()
    ]
    return children + [descendant for child in children for descendant in list_descendants(child)]


def read_proc_file(path):
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def get_process_state(pid):
    """Return R if any thread is running, else the first thread's state, or an empty string if `pid` is gone."""
    states = [read_proc_file(stat).rpartition(") ")[2][:1] for stat in Path(f"/proc/{pid}/task").glob("*/stat")]
    return "R" if "R" in states else "".join(states[:1])


def wait_until(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@linux_only
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_sandbox_exits_with_host(build_tool, signal_number):
    build_tool()
    body = f"step = StepRunner({build_tool.__name__}(seconds=30), tool(lambda: print(flush=True), name='go'))\n"
    body += "step('go()\\nwhile True: pass')"
    with subprocess.Popen(build_script_command(body), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as host:
        host.stdout.readline()
        sandbox_pids = list_descendants(host.pid)
        wait_until(lambda: "R" in map(get_process_state, sandbox_pids))
        host.send_signal(signal_number)
        wait_until(lambda: host.poll() is not None and all(get_process_state(pid) in ("Z", "") for pid in sandbox_pids))


@linux_only
def test_cancellation_kills_sandbox(build_tool):
    python = build_tool(seconds=30)

    async def cancel_step():
        await StepRunner(python).run_step("1")  # The sandbox has started, so a running process is executing the loop.
        task = asyncio.create_task(StepRunner(python).run_step("while True: pass"))
        await asyncio.sleep(0.2)
        running_pids = []
        while not running_pids and not task.done():
            await asyncio.sleep(0.01)
            running_pids = [pid for pid in list_descendants(os.getpid()) if get_process_state(pid) == "R"]
        task.cancel()
        await asyncio.to_thread(wait_until, lambda: all(get_process_state(pid) in ("Z", "") for pid in running_pids))
        return running_pids, await StepRunner(python).run_step("1 + 1")

    running_pids, next_outcome = asyncio.run(cancel_step())
    assert running_pids and next_outcome.value == 2
