"""`art feedback` and `art review`."""

from argparse import Namespace

from art.batch.writers import encode_json_line
from art.cli.arguments import create_solver
from art.cli.console import Console, align_columns, truncate_line
from art.improve.review_queue import get_review_reason, group_similar_runs, list_labelled_runs, list_runs_to_review
from art.project import run_log
from art.project.feedback import mark_run
from art.solver import Solver


def record_feedback(arguments: Namespace, console: Console) -> int:
    run = run_log.find_run(arguments.run)
    mark_run(run, arguments.correct, arguments.answer, arguments.note)
    label = "right" if arguments.correct else "wrong"
    console.print_message(f"Marked {label}: {run['id']}, {truncate_line(run['question'], 60)}")
    return 0


def review_runs(arguments: Namespace, console: Console) -> int:
    with create_solver(arguments) as solver:
        if arguments.export:
            _export_labelled_runs(solver, console)
            return 0
        runs = list_runs_to_review(solver)
        groups = group_similar_runs(runs, solver.embedder)
    if arguments.json:
        console.print_json(groups)
    elif groups:
        rows = [
            (
                str(group_number),
                run["id"],
                get_review_reason(run) or "",
                truncate_line(run["answer"], 24),
                truncate_line(run["question"], 60),
            )
            for group_number, group in enumerate(groups, 1)
            for run in group
        ]
        console.print_result(align_columns([("GROUP", "RUN", "WHY", "ANSWER", "QUESTION"), *rows]))
    advice = " Correct one with 'art fix RUN'." if runs else ""
    console.print_message(f"Runs to review: {len(runs):,}.{advice}", "dim")
    return 0


def _export_labelled_runs(solver: Solver, console: Console) -> None:
    labelled_runs = list_labelled_runs(solver)
    for _, row in labelled_runs:
        console.print_result(encode_json_line(row).decode().rstrip("\n"))
    console.print_message(f"Marked questions whose right answer is known: {len(labelled_runs):,}.", "dim")
