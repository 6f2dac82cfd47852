"""Framework overhead: CPU time per task, and the time from process start to the first answer."""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from statistics import fmean, median

from peers.frameworks.job import Job
from peers.processes import PEERS, PEERS_DIRECTORY, start_framework
from peers.scripted_server import ANSWER, start_scripted_server

ROUNDS = 5
WARM_UP = 5
TASKS = 40
BARE = "bare httpx2"
NAMED = "ART, task named"
RETRIEVING = "ART, retrieving"
CONFIGURATIONS = {
    BARE: ("bare", "agent"),
    NAMED: ("art", "named_task_solver"),
    RETRIEVING: ("art", "default_solver"),
    **{name: (framework, "agent") for framework, name in PEERS.items()},
}


def _run_round(name: str, url: str, questions: list[str], output_directory: Path) -> tuple[float, list[float]]:
    """Return the seconds to the first answer and each task's CPU time. The peers get no examples."""
    framework, mode = CONFIGURATIONS[name]
    job = Job(framework, mode, url, "openai:art" if framework == "art" else framework)
    started = time.perf_counter()
    with start_framework(job, output_directory) as ask:
        rows = [ask(questions[0])]
        seconds = time.perf_counter() - started
        rows += map(ask, questions[1:])
    if wrong := [row for row in rows if row["answer"] != ANSWER]:
        sys.exit(f"{name} did not follow the script: {wrong[0]}")
    return seconds, [row["cpu"] for row in rows]


def measure_overhead(output_directory: Path) -> None:
    lines = (PEERS_DIRECTORY.parent / "data" / "casual.jsonl").read_text(encoding="utf-8").splitlines()
    questions = [json.loads(line)["input"] for line in lines[: WARM_UP + TASKS]]
    cpus = defaultdict(list)
    starts = defaultdict(list)
    with start_scripted_server() as url:
        for name in CONFIGURATIONS:  # Fill the disk caches.
            _run_round(name, url, questions[:1], output_directory)
        for _ in range(ROUNDS):
            for name in CONFIGURATIONS:
                seconds, cpu = _run_round(name, url, questions, output_directory)
                starts[name].append(seconds)
                cpus[name].append(1000 * fmean(cpu[WARM_UP:]))
    _print_report(*({name: median(values) for name, values in figures.items()} for figures in (cpus, starts)))


def _print_report(cpu: dict[str, float], start: dict[str, float]) -> None:
    print("| | CPU a task, ms | Process start to first answer, s |\n|---|--:|--:|")
    for name in CONFIGURATIONS:
        print(f"| {name} | {cpu[name]:.1f} | {start[name]:.2f} |")
    lowest_cpu_peer = min(PEERS.values(), key=cpu.get)
    fastest_start_peer = min(PEERS.values(), key=start.get)
    print(f"\nAs a share of the best peer's ({lowest_cpu_peer}; {fastest_start_peer}):")
    for name in (NAMED, RETRIEVING):
        print(
            f"  {name}: CPU {cpu[name] / cpu[lowest_cpu_peer]:.2f}, start {start[name] / start[fastest_start_peer]:.2f}"
        )
