"""Time cold commands and warm tool calls: python benchmarks/startup.py"""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from art import Solver
from art.core.transcript import Call, Segment, Transcript
from art.tools.executor import ToolExecutor

ART = str(Path(sys.executable).with_name("art"))
QUESTIONS = ["What is (17 - 4) * (3 + -8) - 6 * 2?", "How many miles is 42 km?", "What is 7.5% of 1,840?"]
CALLS = [
    ("calc", "(1 + 5%)^3 * 200"),
    ("python", "sum(n * n for n in range(10))"),
    ("python", "import re; re.escape('a')"),
]


def get_resident_megabytes(pid):
    """Return the resident memory of process `pid` and its children, including the engine."""
    table = [line.split() for line in subprocess.check_output(["ps", "-A", "-o", "pid=,ppid=,rss="]).splitlines()]
    return sum(int(rss) for process_id, parent, rss in table if pid in (int(process_id), int(parent))) / 1024


def run_command(arguments, watch_memory=False):
    started = time.perf_counter()
    peak = 0
    process = subprocess.Popen([ART, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while watch_memory and process.poll() is None:
        peak = max(peak, get_resident_megabytes(process.pid))
        time.sleep(0.05)
    if process.wait():
        sys.exit(f"art {' '.join(arguments)} failed.")
    return peak if watch_memory else time.perf_counter() - started


async def time_warm_call_ms(tools, name, argument):
    times = []
    for _ in range(300):
        transcript = Transcript("")
        transcript.append(Segment("model", "", Call(name, argument)))
        started = time.perf_counter()
        outcome = await ToolExecutor(tools, transcript).run_open_step()
        times.append(time.perf_counter() - started)
        assert not outcome.failed, outcome.text
    return 1000 * statistics.median(times)


with tempfile.TemporaryDirectory() as data:
    os.environ["ART_DATA_DIR"] = data
    print(f"art --help: {statistics.median(run_command(['--help']) for _ in range(9)):.3f} s")
    for question in QUESTIONS:
        peak = run_command(["solve", question], watch_memory=True)
        seconds = statistics.median(run_command(["solve", question]) for _ in range(3))
        print(f"art solve {question!r}: {seconds:.1f} s, {peak:.0f} MB")
    tools = Solver().libraries.get_snapshot().tools
    for name, argument in CALLS:
        print(f"A warm call of [{name}] {argument}: {asyncio.run(time_warm_call_ms(tools, name, argument)):.2f} ms")
