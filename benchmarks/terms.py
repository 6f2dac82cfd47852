"""Accuracy on questions that depend on business rules, after one correction for each rule.

    python benchmarks/terms.py OUT analyst --split dev --base-url http://127.0.0.1:9931/v1
    python benchmarks/terms.py OUT car_dealership --split dev --base-url http://127.0.0.1:9931/v1 \
        --database postgresql://postgres@127.0.0.1:5432/car_dealership

The condition `demonstrations` has the five corrections as its library, and `terms` adds definitions.toml. A `dependent`
question needs a rule, and a `control` question must be answered without it. The rules and the questions in data/terms
are model-written, without sight of ART's prompts, and were split before any run. sql_eval.py creates the database
car_dealership. Runs are appended to files in OUT, and a second call resumes from them.
"""

import argparse
import json
import shutil
import time
from contextlib import closing
from itertools import product
from pathlib import Path

import tomlkit
from sql_eval import MAX_SECONDS, MAX_TOKENS, Rows, contains_result, normalize_cell, run_query

from art import Result, ScriptedModel, Solver

DATA_DIRECTORY = Path(__file__).resolve().parent / "data" / "terms"
ANALYST_PROJECT = Path(__file__).resolve().parents[1] / "examples" / "analyst"
CONDITIONS = ("demonstrations", "terms")


def read_jsonl(path: Path) -> list[dict]:
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def create_project(condition: str, arguments: argparse.Namespace) -> Path:
    """Create a project in OUT. The condition `reference` has neither the corrections nor definitions.toml."""
    project = arguments.out / f"{arguments.dataset}-{condition}-project"
    project.mkdir(parents=True, exist_ok=True)
    settings: dict[str, object] = {"version": 1}
    if arguments.dataset == "analyst":
        shutil.copytree(ANALYST_PROJECT / "data", project / "data", dirs_exist_ok=True)
        settings |= {"tables": ["data/tables"], "docs": ["data/policies"]}
    if condition in CONDITIONS:
        shutil.copytree(DATA_DIRECTORY / arguments.dataset / "corrections", project / "corrections", dirs_exist_ok=True)
        settings["library"] = ["corrections"]
    if condition == "terms":
        shutil.copy(DATA_DIRECTORY / arguments.dataset / "definitions.toml", project)
    (project / "art.toml").write_text(tomlkit.dumps(settings))
    return project


def run_reference_query(query: str, arguments: argparse.Namespace) -> Rows:
    """Return the rows of `query`, with no term applied."""
    if arguments.dataset != "analyst":
        return run_query(arguments.database, query)
    model = ScriptedModel([f"Q1: [sql] {query}", "Ans: #1"])
    with closing(Solver(model, project=create_project("reference", arguments))) as solver:
        return solver.solve(query).table.rows


def matches_result(result: Result, expected: Rows) -> bool:
    """Whether `result.table` contains `expected`, or `expected` is a single value that equals `result.answer`."""
    if result.status != "answered":
        return False
    if result.table and contains_result(result.table.rows, expected):
        return True
    if len(expected) != 1 or len(expected[0]) != 1:
        return False
    try:
        answer = float(result.answer)
    except ValueError:
        answer = result.answer
    return normalize_cell(answer) == normalize_cell(expected[0][0])


def measure_condition(condition: str, split: str, arguments: argparse.Namespace) -> None:
    rows = [row for row in read_jsonl(DATA_DIRECTORY / arguments.dataset / "questions.jsonl") if row["split"] == split]
    path = arguments.out / f"{arguments.dataset}-{split}-{condition}.jsonl"
    runs = {run["id"]: run for run in read_jsonl(path)} if path.exists() else {}
    solver = Solver(
        "llamacpp:default",
        base_url=arguments.base_url,
        project=create_project(condition, arguments),
        databases=[] if arguments.dataset == "analyst" else [arguments.database],
        max_tokens=MAX_TOKENS,
        max_seconds=MAX_SECONDS,
    )
    with closing(solver):
        for row in (row for row in rows if row["id"] not in runs):
            started = time.perf_counter()
            result = solver.solve(row["question"])
            run = result.to_dict() | {"id": row["id"], "seconds": time.perf_counter() - started}
            is_right = any(matches_result(result, run_reference_query(query, arguments)) for query in row["sql"])
            runs[row["id"]] = run | {"is_right": is_right}
            with path.open("a", encoding="utf-8") as file:
                print(json.dumps(runs[row["id"]], default=str), file=file)
    for kind in ("dependent", "control"):
        verdicts = [runs[row["id"]]["is_right"] for row in rows if row["kind"] == kind]
        print(f"{arguments.dataset}, {split}, {condition}, {kind}: {sum(verdicts)}/{len(verdicts)}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("dataset", choices=("analyst", "car_dealership"))
    parser.add_argument("--split", nargs="+", choices=("dev", "test"), required=True)
    parser.add_argument("--condition", nargs="+", choices=CONDITIONS, default=CONDITIONS)
    parser.add_argument("--base-url", required=True, help="the URL of a llama-server")
    parser.add_argument("--database", help="the URL of the PostgreSQL database car_dealership")
    arguments = parser.parse_args()
    if arguments.dataset == "car_dealership" and not arguments.database:
        parser.error("the dataset car_dealership requires --database")
    for condition, split in product(arguments.condition, arguments.split):
        measure_condition(condition, split, arguments)


if __name__ == "__main__":
    main()
