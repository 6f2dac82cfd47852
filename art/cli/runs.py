"""`art runs`."""

from argparse import Namespace
from collections.abc import Mapping
from itertools import islice
from typing import Any

from art.cli.console import Console, align_columns, truncate_line
from art.project import run_log


def show_runs(arguments: Namespace, console: Console) -> int:
    if arguments.run:
        record = run_log.find_run(arguments.run)
        if arguments.json:
            console.print_json(record)
        else:
            _print_run(record, console)
        return 0
    records = list(islice(run_log.read_records(), arguments.limit))
    if arguments.json:
        console.print_json(records)
    elif records:
        header = ("RUN", "TIME", "STATUS", "ANSWER", "QUESTION")
        console.print_result(align_columns([header, *map(_build_row, records)]))
    else:
        console.print_message("No run is logged yet.")
    return 0


def _print_run(record: Mapping[str, Any], console: Console) -> None:
    console.print_message(f"Run {record['id']}, {record['time']}, {record['model']}", "dim")
    console.print_result(record["program"])
    outcome = " ".join(filter(None, (record["answer"], record["reason"])))
    console.print_message(f"{record['status']}: {outcome}", "dim")


def _build_row(record: Mapping[str, Any]) -> tuple[str, ...]:
    answer = truncate_line(record["answer"], 24)
    return record["id"], record["time"], record["status"], answer, truncate_line(record["question"], 60)
