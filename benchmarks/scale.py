"""Startup time, selection time, reload time and memory use for libraries of sizes n and 10n."""

import json
import random
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from art import ScriptedModel, Solver
from art.retrieval.embedders import OnnxEmbedder

SIZES = {"demonstrations": (2_000, 20_000), "tools": (100, 1_000)}
PER_FILE = 10
QUESTIONS = 30

_NOUNS = "invoice parcel ticket tyre lesson flight harvest loan patient recipe shelf voyage meter licence roof".split()  # noqa: SIM905
_ASPECTS = "weight price age length owner status deadline tax rating volume colour speed margin depth".split()  # noqa: SIM905
_CITIES = "Oslo Lima Cairo Perth Quito Hanoi Turin Accra Boston Osaka Leeds Pune".split()  # noqa: SIM905
_WORDINGS = [
    "What is the {aspect} of {noun} {a} in {city}, if it grows by {b}?",
    "A {noun} from {city} has a {aspect} of {a}. Another has {b} more. How much is that?",
    "Add {b} to the {aspect} of each {noun} in {city}, which is {a} now.",
]


def _draw_question(generator: random.Random) -> dict:
    words = {"noun": _NOUNS, "aspect": _ASPECTS, "city": _CITIES, "a": range(10**5), "b": range(100)}
    drawn = {name: generator.choice(options) for name, options in words.items()}
    return drawn | {"question": generator.choice(_WORDINGS).format(**drawn), "sum": drawn["a"] + drawn["b"]}


def _format_entry(kind: str, number: int) -> str:
    if kind == "demonstrations":
        text = "Input: {question}\nQ1: [calc] {a} + {b}\n#1: {sum}\nQ2: [EOQ]\nAns: #1\n----\n"
    else:
        text = (
            "@tool(read_only=True)\ndef {noun}_{aspect}_{number}(code: str, year: int, exact: bool = False) -> int:\n"
            '    """Look up the {aspect} of a {noun} in {city}."""\n    return {a}\n'
        )
    return text.format(number=number, **_draw_question(random.Random(number)))


def _write_library(kind: str, size: int, directory: Path) -> None:
    head, suffix = ("", "art") if kind == "demonstrations" else ("from art import tool\n", "py")
    for first in range(0, size, PER_FILE):
        path = directory / f"group{first // 1000}" / f"file{first}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(head + "".join(_format_entry(kind, first + index) for index in range(PER_FILE)))


class _CountingEmbedder(OnnxEmbedder):
    count = 0

    def embed(self, texts):
        self.count += len(texts)
        return super().embed(texts)


def _get_peak_megabytes() -> float:
    """getrusage would include the parent process's peak memory."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _run_probe(kind: str, directory: Path) -> None:
    """Runs in a subprocess. Prints one line after the first answer, and one with the remaining measurements."""
    embedder = _CountingEmbedder()
    generator = random.Random("questions")
    library_settings = {"library" if kind == "demonstrations" else "tools": directory}
    solver = Solver(ScriptedModel(lambda _: "Ans: 1"), embedder=embedder, reuse=False, **library_settings)

    def time_solve_ms(watch: bool = True, **options) -> float:
        solver.libraries.watch = watch
        question = _draw_question(generator)["question"]
        started = time.perf_counter()
        solver.solve(question, **options)
        return 1000 * (time.perf_counter() - started)

    time_solve_ms()
    print(flush=True)
    task_name = "file0" if kind == "demonstrations" else "quick_sums"
    figures = {
        "Selection, ms": median(time_solve_ms(watch=False) for _ in range(QUESTIONS)),
        "Also looking for edits, ms": median(time_solve_ms() for _ in range(QUESTIONS)),
        "That with a task named, ms": median(time_solve_ms(task=task_name) for _ in range(QUESTIONS)),
        "Peak memory, MB": _get_peak_megabytes(),
    }
    edited = next(directory.glob("group0/file0.*"))
    original = edited.read_text()
    embedder.count = 0
    label = "Input: " if kind == "demonstrations" else "Look up "
    edited.write_text(original.replace(label, f"{label}{time.time_ns()} ", 1))
    figures |= {"First run after an edit, ms": time_solve_ms(), "Texts it embedded": embedder.count - 1}
    edited.write_text(original)
    print(json.dumps(figures))


def _measure_in_subprocess(kind: str, directory: Path) -> dict[str, float]:
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, __file__, kind, directory], cwd=directory, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        return {"Start-up, s": time.perf_counter() - started} | json.loads(process.stdout.readline())


def measure_scaling(output_directory: Path) -> None:
    """Time a whole run with a scripted model: embedding, ranking, rendering and parsing."""
    columns = {}
    for kind, sizes in SIZES.items():
        for size in sizes:
            if not (directory := output_directory / f"{size}-{kind}").exists():
                _write_library(kind, size, directory)
                _measure_in_subprocess(kind, directory)  # The first start embeds everything.
            runs = [_measure_in_subprocess(kind, directory) for _ in range(3)]
            columns[f"{size:,} {kind}"] = {name: median(run[name] for run in runs) for name in runs[0]}
    print(f"| | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
    for name in next(iter(columns.values())):
        digits = {"s": 2, "ms": 1}.get(name.rpartition(", ")[2], 0)
        print(f"| {name} | {' | '.join(f'{column[name]:.{digits}f}' for column in columns.values())} |")


if __name__ == "__main__":
    _run_probe(sys.argv[1], Path(sys.argv[2]))
