"""`art eval`."""

import json
from argparse import Namespace
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from art.cli.arguments import build_columns, build_options, get_solver_keywords, split_list
from art.cli.console import Console, align_columns
from art.cli.progress import show_progress
from art.core.errors import SetupError
from art.core.filesystem import read_text
from art.evaluation import summary_table
from art.evaluation.configurations import create_configurations
from art.evaluation.experiment import REPORT_FILE, RESULTS_FILE, Experiment
from art.evaluation.strategies import BASELINES


def run_evaluation(arguments: Namespace, console: Console) -> int:
    results = _create_experiment(arguments).run(arguments.output, partial(show_progress, console))
    _print_results(results, console)
    console.print_message(f"Wrote {arguments.output / RESULTS_FILE} and {arguments.output / REPORT_FILE}.", "dim")
    failures = [] if arguments.fail_under is None else _find_gate_failures(results, arguments.fail_under)
    console.print_warnings(failures)
    has_unscored_strategy = any(summary["accuracy"] is None for summary in results["strategies"])
    return 1 if failures or has_unscored_strategy else 0


def _create_experiment(arguments: Namespace) -> Experiment:
    strategy_names = split_list(arguments.strategy) or ([] if arguments.predictions else ["direct", "art"])
    models = split_list(arguments.compared_models)
    seeds = split_list(arguments.seeds)
    if not all(seed.isdecimal() for seed in seeds):
        raise SetupError("--seeds takes integers, as in --seeds 1,2,3.")
    solver_keywords = get_solver_keywords(arguments)
    if models and not arguments.model:
        solver_keywords["model"] = models[0]
    return Experiment(
        files=arguments.files,
        configurations=create_configurations(strategy_names, models, solver_keywords),
        solver_keywords=solver_keywords,
        predictions=arguments.predictions or (),
        baseline=arguments.baseline,
        options=build_options(arguments),
        descriptions=_read_descriptions(arguments.descriptions) if arguments.descriptions else {},
        columns=build_columns(arguments),
        limit=arguments.limit,
        seeds=list(dict.fromkeys(map(int, seeds))),
        train=arguments.train,
        shots=arguments.shots,
        scorer=arguments.scorer,
        percent_as_fraction=arguments.percent_as == "fraction",
        concurrency=arguments.concurrency,
        restart=arguments.restart,
    )


def _read_descriptions(path: Path) -> dict[str, str]:
    try:
        descriptions = json.loads(read_text(path))
    except ValueError:
        descriptions = None
    if not isinstance(descriptions, dict) or not all(isinstance(text, str) for text in descriptions.values()):
        raise SetupError(f'{path} must be a JSON object from file stems to instructions: {{"sums": "Add them up."}}')
    return descriptions


def _print_results(results: Mapping[str, Any], console: Console) -> None:
    summaries = results["strategies"]
    groups = [(f"{file['name']}: {len(file['rows']):,} rows", file["strategies"]) for file in results["files"]]
    if len(groups) > 1:
        groups.append((f"Mean over {len(groups)} files", summaries))
    for title, group_summaries in groups:
        console.print_result(f"{title}\n{align_columns(summary_table.build_metric_rows(group_summaries))}\n")
    if field_rows := summary_table.build_field_rows(summaries):
        console.print_result(f"{align_columns(field_rows)}\n")
    outcome_rows = [(summary["name"], summary_table.format_outcomes(summary)) for summary in summaries]
    console.print_result(align_columns(outcome_rows))
    comparisons = filter(None, map(summary_table.format_comparison, summaries))
    if notes := [*comparisons, *summary_table.list_warnings(results)]:
        console.print_result("\n" + "\n".join(notes))


def _find_gate_failures(results: Mapping[str, Any], min_accuracy: float) -> list[str]:
    """Return why `results` fail `--fail-under`. The built-in baselines are exempt, unless nothing else was run."""
    failures = [
        f"{file['path']} fails the gate: {len(file['bad_rows']):,} of its rows are invalid and were not scored."
        for file in results["files"]
        if file["bad_rows"]
    ]
    summaries = results["strategies"]
    for summary in [summary for summary in summaries if summary["strategy"] not in BASELINES] or summaries:
        if summary["kinds"]["server_failure"]:
            failures.append(f"{summary['name']} fails the gate: the server failed on some rows.")
        elif summary["accuracy"] and round(accuracy := summary["accuracy"]["value"], 9) < round(min_accuracy, 9):
            failures.append(f"{summary['name']} fails the gate: {accuracy:.1%} is under {min_accuracy:.1%}.")
    return failures
