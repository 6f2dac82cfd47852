"""Accuracy on a PostgreSQL schema from Defog's sql-eval, beside a baseline without ART.

    python benchmarks/sql_eval.py DATA OUT car_dealership --server postgresql://postgres@127.0.0.1:5432 \
        --base-url http://127.0.0.1:9931/v1 --system baseline art

DATA holds questions.jsonl, and NAME.sql and NAME.json for each database. The database NAME is created on --server if
it is missing. Runs are appended to files in OUT, and a second call resumes from them.
"""

import argparse
import json
import re
import time
from collections import Counter
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from itertools import product
from pathlib import Path

import httpx2
import psycopg
import tomlkit

from art import Solver

MAX_TOKENS = 700
MAX_SECONDS = 180
LIMIT_STATUSES = ("token_limit", "time_limit", "step_limit", "context_limit")

Rows = list[list[object]]


def create_database(server_url: str, name: str, dump: Path) -> str:
    """Load `dump` into the database `name` unless that exists, and return its URL."""
    with psycopg.connect(f"{server_url}/postgres", autocommit=True) as connection:
        if not connection.execute("SELECT 1 FROM pg_database WHERE datname = %s", [name]).fetchone():
            connection.execute(psycopg.sql.SQL("CREATE DATABASE {}").format(psycopg.sql.Identifier(name)))
            with psycopg.connect(f"{server_url}/{name}") as database:
                database.execute(dump.read_text(encoding="utf-8"))
    return f"{server_url}/{name}"


def run_query(url: str, query: str) -> Rows:
    with psycopg.connect(url, options="-c default_transaction_read_only=on -c statement_timeout=10000") as connection:
        return [list(row) for row in connection.execute(query)]


def normalize_cell(cell: object) -> str:
    if isinstance(cell, int | float | Decimal) and not isinstance(cell, bool):
        return f"{float(cell):.2f}"
    if isinstance(cell, datetime):
        return cell.replace(tzinfo=None).isoformat().removesuffix("T00:00:00")
    return str(cell)


def contains_result(actual: Rows, expected: Rows) -> bool:
    """The suite's rule: some columns of `actual` give the rows of `expected`, in any order."""
    if not expected or len(actual) != len(expected):
        return len(actual) == len(expected)
    actual_columns = [list(map(normalize_cell, column)) for column in zip(*actual, strict=True)]
    expected_columns = [list(map(normalize_cell, column)) for column in zip(*expected, strict=True)]
    candidates = [
        [column for column in actual_columns if Counter(column) == Counter(expected_column)]
        for expected_column in expected_columns
    ]
    expected_rows = Counter(zip(*expected_columns, strict=True))
    return any(Counter(zip(*columns, strict=True)) == expected_rows for columns in product(*candidates))


def read_descriptions(path: Path) -> tuple[dict[str, dict[str, str]], str]:
    """Return the column descriptions by table, and the glossary."""
    metadata = json.loads(path.read_text(encoding="utf-8"))
    descriptions = {
        table.lower(): {
            column["column_name"].lower(): column["column_description"]
            for column in columns
            if column.get("column_description")
        }
        for table, columns in metadata["table_metadata"].items()
    }
    return descriptions, metadata.get("glossary", "")


def create_baseline(url: str, name: str, arguments: argparse.Namespace) -> Callable[[str], dict]:
    """One request with the DDL, the descriptions and the date, and one retry after an error."""
    dump = re.sub(r"--.*", "", (arguments.data / f"{name}.sql").read_text(encoding="utf-8"))
    statements = [" ".join(statement.split()) for statement in re.findall(r"CREATE TABLE .*?\);", dump, re.DOTALL)]
    descriptions, glossary = read_descriptions(arguments.data / f"{name}.json")
    notes = [f"{table}.{column}: {text}" for table, columns in descriptions.items() for column, text in columns.items()]
    task = f"Answer with one PostgreSQL query in a ```sql block, and nothing else. Today is {date.today()}."
    system_message = {"role": "system", "content": "\n".join([task, *statements, *notes, glossary])}

    def answer_question(question: str) -> dict:
        messages = [system_message, {"role": "user", "content": question}]
        remaining_tokens = MAX_TOKENS  # As in ART, the limit is for the whole run.
        for _ in range(2):
            request = {"messages": messages, "temperature": 0, "max_tokens": remaining_tokens}
            response = httpx2.post(f"{arguments.base_url}/chat/completions", json=request, timeout=None)
            completion = response.raise_for_status().json()
            remaining_tokens -= completion["usage"]["completion_tokens"]
            if remaining_tokens <= 0:
                return {"status": "token_limit", "rows": None}
            reply = completion["choices"][0]["message"]["content"]
            block = re.search(r"```(?:sql)?(.*?)```", reply, re.DOTALL)
            query = block[1] if block else reply
            try:
                return {"status": "answered", "rows": run_query(url, query), "query": query}
            except psycopg.Error as error:
                messages += [{"role": "assistant", "content": reply}, {"role": "user", "content": f"Error: {error}"}]
        return {"status": "tool_failed", "rows": None, "query": query}

    return answer_question


def create_art(url: str, name: str, arguments: argparse.Namespace) -> Callable[[str], dict]:
    """ART without demonstrations. The descriptions are in definitions.toml, and the glossary is the instructions."""
    project = arguments.out / f"{name}-project"
    project.mkdir(exist_ok=True)
    descriptions, glossary = read_descriptions(arguments.data / f"{name}.json")
    tables = {table: {"columns": columns} for table, columns in descriptions.items() if columns}
    (project / "art.toml").write_text("version = 1\n")
    (project / "definitions.toml").write_text(tomlkit.dumps({"version": 1, "tables": tables}))
    settings = {"max_tokens": MAX_TOKENS, "max_seconds": MAX_SECONDS, "instructions": glossary} | arguments.settings
    solver = Solver("llamacpp:default", base_url=arguments.base_url, project=project, databases=[url], **settings)

    def answer_question(question: str) -> dict:
        result = solver.solve(question)
        return result.to_dict() | {"rows": result.table.rows if result.table else None}

    return answer_question


SYSTEMS = {"baseline": create_baseline, "art": create_art}


def judge_run(url: str, row: dict, run: dict) -> str:
    if row["category"] == "unanswerable":
        return {"declined": "right", "answered": "wrong"}.get(run["status"], "no answer")
    if run["status"] != "answered":
        return "no answer"
    has_rows = run["rows"] is not None
    is_right = has_rows and any(contains_result(run["rows"], run_query(url, query)) for query in row["sql"])
    return "right" if is_right else "wrong"


def measure_system(system: str, name: str, arguments: argparse.Namespace) -> None:
    url = create_database(arguments.server, name, arguments.data / f"{name}.sql")
    questions = map(json.loads, (arguments.data / "questions.jsonl").read_text(encoding="utf-8").splitlines())
    rows = [row for row in questions if row["database"] == name and re.match(arguments.categories, row["category"])]
    rows = rows[:: arguments.every]
    path = arguments.out / f"{name}-{system}.jsonl"
    runs = {run["id"]: run for run in map(json.loads, path.read_text().splitlines())} if path.exists() else {}
    answer_question = SYSTEMS[system](url, name, arguments)
    for row in (row for row in rows if row["id"] not in runs):
        started = time.perf_counter()
        run = answer_question(f"{row['input']}\n{row['instructions'] or ''}".strip())
        run |= {"id": row["id"], "seconds": time.perf_counter() - started}
        runs[row["id"]] = run | {"verdict": judge_run(url, row, run)}
        with path.open("a") as file:
            print(json.dumps(runs[row["id"]], default=str), file=file)
    verdicts = Counter(runs[row["id"]]["verdict"] for row in rows)
    limit_count = sum(runs[row["id"]]["status"] in LIMIT_STATUSES for row in rows)
    print(f"{name}, {system}, {len(rows)} rows: {dict(verdicts)}; {limit_count} ended at a limit", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("databases", nargs="+")
    parser.add_argument("--server", required=True, help="the URL of a PostgreSQL server, without a database name")
    parser.add_argument("--base-url", required=True, help="the URL of a llama-server")
    parser.add_argument("--system", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--categories", default="basic|instructions|keywords", help="a regular expression")
    parser.add_argument("--every", type=int, default=1, help="use every Nth row")
    parser.add_argument("--settings", type=json.loads, default={}, help="settings of art.toml, as JSON")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for name, system in product(arguments.databases, arguments.system):
        measure_system(system, name, arguments)


if __name__ == "__main__":
    main()
