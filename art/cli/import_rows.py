"""`art import`."""

from argparse import Namespace

from art.cli.arguments import build_columns, create_solver
from art.cli.console import Console
from art.improve.importing import Import


def import_rows(arguments: Namespace, console: Console) -> int:
    with create_solver(arguments) as solver:
        solver.libraries.watch = False
        columns = build_columns(arguments)
        importer = Import(
            solver,
            arguments.task,
            arguments.tool,
            arguments.argument,
            arguments.describe,
            columns,
            arguments.user_context,
        )
        report = importer.of(arguments.file, arguments.limit)
    console.print_warnings(report.problems)
    console.print_result(
        f"Added {report.added} to {report.path}. Duplicates: {report.duplicates}. Skipped: {len(report.problems)}."
    )
    return 0 if report.added or report.duplicates else 1
