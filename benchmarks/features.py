"""Times each feature through the CLI, Python or HTTP, with a scripted model, at input sizes n and 10n."""

import json
import random
import subprocess
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator
from contextlib import chdir, contextmanager
from pathlib import Path

import httpx2
from peers.scripted_server import ANSWER, start_scripted_server

from art import ScriptedModel, Solver, tool

ART = [sys.executable, "-m", "art"]
_WORDS = "the a ferry sails at noon and returns by 9 with 140 crates of plums from 3 farms if it is dry".split()  # noqa: SIM905

Workload = Callable[[], object]


def _generate_prose(words: int, seed: int = 0) -> str:
    drawn = random.Random(seed).choices(_WORDS, k=words)
    return " ".join(word if (index + 1) % 12 else f"{word}." for index, word in enumerate(drawn))


def _write_file(name: str, lines) -> str:
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(lines) + "\n")
    return name


def _write_rows(count: int) -> str:
    return _write_file(
        "rows.jsonl", (json.dumps({"input": _generate_prose(20, n), "answer": ANSWER}) for n in range(count))
    )


def _prepare_command(*arguments: str, stdin: str = "", allowed: Collection[int] = (0,)) -> Workload:
    def run_workload() -> None:
        process = subprocess.run([*ART, *arguments], input=stdin, text=True, capture_output=True)
        if process.returncode not in allowed:
            sys.exit(f"art {arguments[0]} failed: {process.stderr[-500:]}")

    return run_workload


def _list_command_cases(model: list[str]) -> dict[str, tuple[int, Callable[[int], Workload]]]:
    def write_library(count: int) -> str:
        program = "Input: Add {0} and 1.\nQ1: [calc] {0} + 1\n#1: {1}\nQ2: [EOQ]\nAns: #1\n----"
        return str(Path(_write_file("tasks/sums.art", (program.format(n, n + 1) for n in range(count)))).parent)

    def write_table(count: int) -> str:
        _write_file("sales.csv", ["id,day,amount", *(f"{n},2024-01-{n % 28 + 1:02},{n % 97}.5" for n in range(count))])
        time.sleep(2)  # A newer file may change without a new timestamp, so it is reloaded on each use.
        return "sales.csv"

    def write_documents(count: int) -> str:
        for number in range(count):
            _write_file(
                f"docs/{number}.txt", [_generate_prose(40, time.time_ns())]
            )  # Not cached, so it must be embedded.
        return "docs"

    def prepare_improvement(command: str, count: int) -> Workload:
        """The command exits with status 1 if it finds no improvement."""
        _prepare_command("init")()
        return _prepare_command(command, _write_rows(count), "--task", "new", *model, allowed=(0, 1))

    return {
        "`art solve`, words": (2_000, lambda n: _prepare_command("solve", "-", *model, stdin=_generate_prose(n))),
        "`art check`, demonstrations": (500, lambda n: _prepare_command("check", write_library(n))),
        "`art tools run sql`, rows": (
            20_000,
            lambda n: _prepare_command(
                "tools", "run", "sql", "select sum(amount) from sales", "--table", write_table(n)
            ),
        ),
        "`art tools run search`, files": (
            50,
            lambda n: _prepare_command("tools", "run", "search", "plums", "--docs", write_documents(n)),
        ),
        "`art batch`, rows": (50, lambda n: _prepare_command("batch", _write_rows(n), "-o", "out.csv", *model)),
        "`art eval`, rows": (
            50,
            lambda n: _prepare_command("eval", _write_rows(n), "-o", "out", "--strategy", "art", *model),
        ),
        "`art learn`, rows": (20, lambda n: prepare_improvement("learn", n)),
        "`art tune`, rows": (20, lambda n: prepare_improvement("tune", n)),
    }


def _prepare_solve(replies: list[str], question: str = "How many?", grammar: bool = False, **options) -> Workload:
    numbers = tool(lambda count: list(range(count)), name="numbers", read_only=True)
    script = ["Ans: 1", *replies]
    solver = Solver(model := ScriptedModel(script), tools=[numbers], max_steps=10**4, max_tokens=10**7)
    solver.solve("Warm up.")
    if grammar:
        model.grammars = True
        model.resume_by = "completion"

    def run_workload() -> None:
        if (result := deque(solver.stream(question, **options), maxlen=1)[0].result).answer is None:
            sys.exit(f"No answer: {result.reason}")

    return run_workload


CALLS: dict[str, tuple[int, Callable[[int], Workload]]] = {
    "`stream`, words of a question under a grammar": (
        50,
        lambda n: _prepare_solve(["Q1: [calc] 1 + 1", "Ans: #1"], _generate_prose(n), grammar=True, task="quick_sums"),
    ),
    "`stream`, words of an answer": (5_000, lambda n: _prepare_solve([f"Ans: {_generate_prose(n)}"])),
    "`stream`, words of thinking": (5_000, lambda n: _prepare_solve([f"<think>{_generate_prose(n)}</think>Ans: 1"])),
    "`stream`, steps": (
        30,
        lambda n: _prepare_solve([*(f"Q{k}: [calc] {k} + 1" for k in range(1, n + 1)), f"Ans: #{n}"]),
    ),
    "`stream`, items in a result": (20_000, lambda n: _prepare_solve([f"Q1: [numbers] {n}", "Ans: #1"])),
    "`stream`, earlier turns": (
        200,
        lambda n: _prepare_solve(["Ans: 1"], history=[(_generate_prose(30), _generate_prose(30))] * n),
    ),
    "`stream`, choices": (100, lambda n: _prepare_solve(["Ans: kind 7"], choices=[f"kind {k}" for k in range(n)])),
}


@contextmanager
def _start_server(model: list[str]) -> Iterator[Callable[[int], Workload]]:
    command = [*ART, "serve", "--port", "0", "--api-key", "benchmark", *model]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            url = process.stdout.readline().strip()
            headers = {"Authorization": "Bearer benchmark"}
            with httpx2.Client(base_url=url, headers=headers, trust_env=False, timeout=60) as client:

                def post_question(number: int) -> None:
                    client.post("/v1/solve", json={"question": _generate_prose(20, number)}).raise_for_status()

                post_question(-1)
                yield lambda count: lambda: list(map(post_question, range(count)))
        finally:
            process.terminate()


def _time_workload(prepare: Callable[[int], Workload], size: int, output_directory: Path) -> float:
    with tempfile.TemporaryDirectory(dir=output_directory) as directory, chdir(directory):
        work = prepare(size)
        started = time.perf_counter()
        work()
        return time.perf_counter() - started


def measure_features(output_directory: Path) -> None:
    print("| | Size | Seconds | At ten times the size |\n|---|--:|--:|--:|")
    with (
        start_scripted_server() as url,
        _start_server(model := ["--model", "openai:art", "--base-url", url]) as requests,
    ):
        cases = _list_command_cases(model) | CALLS | {"`POST /v1/solve`, requests": (20, requests)}
        for name, (size, prepare) in cases.items():
            small = _time_workload(prepare, size, output_directory)
            large = _time_workload(prepare, 10 * size, output_directory)
            print(f"| {name} | {size:,} | {small:.3f} | {large:.3f} |", flush=True)
