"""Accuracy on tables, documents and an API, as docs/accuracy.md gives it.

    python benchmarks/own_data.py DATA OUT geoquery geoquery-taught wikitables xquad_en hotpotqa
    python benchmarks/own_data.py DATA OUT retail retail-taught --tools retail.py --tasks ten_demonstrations/

DATA holds dev/, train/, corpora/ and tasks.json. Each set's runs go to OUT, and a second call resumes from them.
"""

import argparse
import asyncio
import json
import re
import runpy
import tempfile
from pathlib import Path

from art import Solver
from art.batch.rows import Row
from art.core.number_parsing import read_number
from art.evaluation.scoring.scorers import create_scorer
from art.improve.importing import Import


def sample_evenly(rows: list[dict], count: int) -> list[dict]:
    return rows[:: -max(1, len(rows) // count)][:count]


def has_same_values(answer: str, values: list[object]) -> bool:
    """GeoQuery's scoring rule: the answer lists exactly `values`, in any order."""

    def normalize_value(text: object) -> object:
        number = read_number(str(text).strip())
        return str(text).strip().lower() if number is None else round(float(number), 2)

    return {normalize_value(value) for value in values} in (
        {normalize_value(answer)},
        set(map(normalize_value, re.split(r", |\n", answer))),
    )


def score_answer(name: str, row: dict, answer: str | None) -> float:
    if not answer:
        return float(row.get("values") == [])
    if "values" in row:
        return float(has_same_values(answer, row["values"]))
    targets = row["answer"] if isinstance(row["answer"], list) else [row["answer"]]
    scorer = create_scorer({"xquad_en": "f1", "hotpotqa": "f1", "gsm_hard": "auto:0.01"}.get(name, "auto"))
    return scorer(answer, Row(row["input"], tuple(targets))) or 0


def create_solver(name: str, base: Solver, arguments: argparse.Namespace, directory: Path) -> Solver:
    corpora = arguments.data / "corpora"
    settings = arguments.settings
    if name.startswith("geoquery"):
        solver = Solver(base.model, project=directory, tables=[corpora / "geography.sqlite"], **settings)
        if name.endswith("-taught"):
            Import(solver, "geography").of(arguments.data / "train/geoquery.jsonl")
        return solver
    if name.startswith("retail"):
        tasks = [arguments.tasks] if name.endswith("-taught") else []
        tools = runpy.run_path(arguments.tools)["TOOLS"]
        return Solver(base.model, project=directory, tools=tools, library=tasks, **settings)
    return Solver(base.model, project=directory, docs=[corpora / f"{name}.jsonl"], **settings)


async def measure_accuracy(name: str, base: Solver, arguments: argparse.Namespace, directory: Path) -> None:
    stem = name.removesuffix("-taught")
    path = arguments.out / f"{name}.jsonl"
    rows = [json.loads(line) for line in (arguments.data / arguments.split / f"{stem}.jsonl").open()]
    rows = sample_evenly(rows, arguments.rows)
    finished_runs = {run["id"]: run for run in map(json.loads, path.open())} if path.exists() else {}
    describe = json.loads((arguments.data / "tasks.json").read_text()).get(stem)
    shared_solver = (
        None if stem == "wikitables" else await asyncio.to_thread(create_solver, name, base, arguments, directory)
    )
    semaphore = asyncio.Semaphore(base.concurrency)

    async def solve_row(row: dict) -> None:
        async with semaphore:
            if not (solver := shared_solver):
                table = Path(tempfile.mkdtemp(dir=directory)) / "records.csv"
                table.write_text(row["table"], encoding="utf-8")
                solver = Solver(
                    base.model, embedder=base.embedder, project=directory, tables=table, **arguments.settings
                )
            result = await solver.asolve(row["input"], describe=describe)
        verdict = {"expected": row.get("values", row.get("answer")), "score": score_answer(name, row, result.answer)}
        finished_runs[row["id"]] = result.to_dict() | {"id": row["id"], **verdict}
        with path.open("a", encoding="utf-8") as file:
            print(json.dumps(finished_runs[row["id"]]), file=file)

    await asyncio.gather(*(solve_row(row) for row in rows if row["id"] not in finished_runs))
    runs = [finished_runs[row["id"]] for row in rows]
    reused = sum(bool(run["reused"]) for run in runs)
    print(f"{name}: {100 * sum(run['score'] for run in runs) / len(runs):.1f} on {len(runs)} rows, {reused} reused")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("sets", nargs="+")
    parser.add_argument("--rows", type=int, default=135, help="at most so many of each set, evenly spaced from its end")
    parser.add_argument("--split", default="dev")
    parser.add_argument("--tools", help="the file whose TOOLS are the shop's API")
    parser.add_argument("--tasks", type=Path, help="the directory of demonstrations for retail-taught")
    parser.add_argument("--settings", type=json.loads, default={}, help="settings of art.toml, as JSON")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    with Solver(**arguments.settings) as base:
        for name in arguments.sets:
            with tempfile.TemporaryDirectory() as directory:
                Path(directory, "art.toml").write_text("version = 1")
                asyncio.run(measure_accuracy(name, base, arguments, Path(directory)))


if __name__ == "__main__":
    main()
