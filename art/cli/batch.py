"""`art batch`."""

from argparse import Namespace
from contextlib import ExitStack
from pathlib import Path

from art.batch.cluster import open_cluster
from art.batch.executor import BatchSummary
from art.batch.job import Batch
from art.batch.record import INTERRUPTED, NEEDS_APPROVAL
from art.cli.arguments import build_columns, build_options, create_solver, split_list
from art.cli.console import Console
from art.cli.progress import show_progress
from art.core.errors import SetupError


def run_batch(arguments: Namespace, console: Console) -> int:
    if arguments.workers and not arguments.ray:
        raise SetupError("--workers is for --ray. On one machine, set --concurrency.")
    options = build_options(arguments)
    concurrency = arguments.concurrency
    cluster = None
    decisions = dict.fromkeys(split_list(arguments.approve), True) | dict.fromkeys(split_list(arguments.refuse), False)
    with ExitStack() as stack:
        solver = stack.enter_context(create_solver(arguments))
        if arguments.ray:
            cluster = stack.enter_context(open_cluster(arguments.ray, arguments.workers, solver, options))
            concurrency = concurrency or solver.concurrency * len(cluster.workers)
        batch = Batch(
            solver=solver,
            source=arguments.file,
            output=arguments.output,
            options=options,
            columns=build_columns(arguments, solver.settings),
            limit=arguments.limit,
            concurrency=concurrency,
            token_budget=arguments.token_budget,
            redo=arguments.redo,
            accept_changes=arguments.accept_changes,
            restart=arguments.restart,
            decisions=decisions,
        )
        try:
            with show_progress(console, arguments.file.name) as update_progress:
                summary = batch.run(update_progress, cluster)
        except KeyboardInterrupt:
            console.print_message("Finished rows are kept. Run the same command to resume.")
            raise
    _print_summary(summary, arguments.output, console)
    return 1 if summary.statuses["answered"] < summary.row_count else 0


def _print_summary(summary: BatchSummary, output_path: Path, console: Console) -> None:
    status_counts = ", ".join(f"{count:,} {status}" for status, count in summary.statuses.most_common())
    console.print_message(f"Wrote {output_path}: {status_counts}.")
    pending_count = summary.statuses[NEEDS_APPROVAL]
    interrupted_count = summary.statuses[INTERRUPTED]
    warnings = []
    if remaining_count := summary.row_count - summary.finished_count:
        warnings.append(f"The token budget is spent. Rows left: {remaining_count:,}. Raise --token-budget to resume.")
    if pending_count:
        warnings.append("Decide on the pending rows with --approve ID,ID or --refuse ID,ID.")
    if interrupted_count:
        warnings.append("Interrupted rows may have had side effects. Check them; --redo flagged repeats them.")
    if summary.failed_count > pending_count + interrupted_count:
        warnings.append("Each failed row has a reason column. --redo failed runs those rows again.")
    console.print_warnings(warnings)
