"""Recall and speed of the search tool: python benchmarks/search.py DATA [--split train] [--only speed]"""

import argparse
import asyncio
import json
import random
import statistics
import tempfile
import time
from pathlib import Path

from art import Solver, Tool
from art.core.transcript import Call, Outcome, Segment, Transcript
from art.tools.executor import ToolExecutor

CORPORA = ("xquad_en", "hotpotqa")
PASSAGES = 20_000


def open_search(path: Path) -> Tool:
    return Solver(docs=path).libraries.get_snapshot().tools["search"]


async def run_search(search: Tool, query: str) -> Outcome:
    """One search as the first step of a run, so that it includes the check for changed files."""
    transcript = Transcript(query)
    transcript.append(Segment("model", "", Call("search", query)))
    outcome = await ToolExecutor({"search": search}, transcript).run_open_step()
    if outcome.failed:
        raise SystemExit(outcome.text)
    return outcome


def read_rows(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def print_rate(label: str, hits: list[bool]) -> None:
    print(f"  {label}: {sum(hits)}/{len(hits)} = {statistics.mean(hits):.1%}")


async def measure_recall(data: Path, split: str) -> None:
    gold = json.loads((data / "gold_passages.json").read_text(encoding="utf-8"))
    for name, other in zip(CORPORA, reversed(CORPORA), strict=True):
        search = open_search(data / "corpora" / f"{name}.jsonl")
        questions = read_rows(data / split / f"{name}.jsonl")
        results = [(row, await run_search(search, row["input"])) for row in questions]
        gold_hits = [
            [f"{name}.jsonl#{passage}" in outcome.sources for passage in gold[name][row["id"]]]
            for row, outcome in results
        ]
        spans = [(row["answer"].lower(), outcome) for row, outcome in results if row["answer"] not in ("yes", "no")]
        print(f"{name}, {split}")
        print_rate("a supporting passage in the top 3", list(map(any, gold_hits)))
        print_rate("every supporting passage in the top 3", list(map(all, gold_hits)))
        print_rate("answer in the passages", [answer in " ".join(outcome.value).lower() for answer, outcome in spans])
        print_rate("answer in the shown text", [answer in get_shown_text(outcome).lower() for answer, outcome in spans])
        unrelated = [await run_search(search, row["input"]) for row in read_rows(data / split / f"{other}.jsonl")]
        print_rate(f"nothing found for questions of {other}", [not outcome.value for outcome in unrelated])
        print(f"  mean characters shown: {statistics.mean(len(outcome.text) for _, outcome in results):.0f}")


def get_shown_text(outcome: Outcome) -> str:
    """Omits the source labels, whose digits could match the expected answer."""
    return "\n".join(line.partition(") ")[2] for line in outcome.text.split("\n"))


async def measure_speed() -> None:
    generator = random.Random(0)
    goods = ["lamp", "kettle", "chair", "ladder", "pump", "cable", "valve", "drill", "mirror", "clock"]
    towns = ["Oslo", "Lima", "Cairo", "Perth", "Quito", "Hanoi", "Turin", "Dakar"]
    texts = [
        f"The {generator.choice(goods)} {number} ships from {generator.choice(towns)}." for number in range(PASSAGES)
    ]
    for files in (1, 200, 2000):
        with tempfile.TemporaryDirectory() as directory:
            for file in range(files):
                lines = (json.dumps({"text": text}) for text in texts[file::files])
                Path(directory, f"{file}.jsonl").write_text("\n".join(lines), encoding="utf-8")
            time.sleep(2)  # Files younger than this are read again at each run.
            start = time.perf_counter()
            search = open_search(Path(directory))
            opened = time.perf_counter() - start
            times = []
            for text in generator.sample(texts, 200):
                start = time.perf_counter()
                await run_search(search, f"Where does {text.partition(' ships')[0].lower()} ship from?")
                times.append((time.perf_counter() - start) * 1000)
        median = statistics.median(times)
        slow = statistics.quantiles(times, n=20)[-1]
        print(f"{PASSAGES} passages in {files} files: open {opened:.1f} s, median {median:.1f} ms, p95 {slow:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", choices=["train", "dev"], default="dev")
    parser.add_argument("--only", choices=["recall", "speed"])
    arguments = parser.parse_args()
    if arguments.only != "speed":
        asyncio.run(measure_recall(arguments.data, arguments.split))
    if arguments.only != "recall":
        asyncio.run(measure_speed())
