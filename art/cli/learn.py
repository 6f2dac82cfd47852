"""`art learn` and `art tune`."""

from argparse import Namespace
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from typing import Any

from art.cli.arguments import build_columns, build_options, create_solver, get_solver_keywords
from art.cli.console import Console, align_columns
from art.cli.progress import show_progress
from art.core.errors import SetupError
from art.evaluation.configurations import create_configurations
from art.evaluation.labelled import read_labelled
from art.evaluation.statistics import Difference, Estimate
from art.improve.bootstrap import LearningReport, Lesson
from art.improve.tuning import Tuning, TuningReport
from art.solver import Solver

_SIGNIFICANCE_LEVEL = 0.05


def learn_demonstrations(arguments: Namespace, console: Console) -> int:
    solver_keywords = get_solver_keywords(arguments)
    student_keywords = solver_keywords
    if arguments.teacher and Solver(**solver_keywords).settings.model.startswith("local:"):
        # A local model uses no server, so the server flags are for the teacher.
        server_keywords = ("base_url", "api_key_env")
        student_keywords = {name: value for name, value in solver_keywords.items() if name not in server_keywords}
    lesson_keywords = _build_common_keywords(arguments)
    for name in ("rounds", "attempts", "keep", "held_out"):
        if (value := getattr(arguments, name)) is not None:
            lesson_keywords[name] = value
    with ExitStack() as stack:
        solver = stack.enter_context(Solver(**student_keywords))
        if arguments.teacher:
            [teacher] = create_configurations(["art"], [arguments.teacher], solver_keywords)
            lesson_keywords["teacher"] = stack.enter_context(teacher.solver)
        try:
            report = Lesson(solver, **lesson_keywords).learn(partial(show_progress, console))
        except KeyboardInterrupt:
            console.print_message("Progress is saved. Run the same command to resume.")
            raise
    if arguments.json:
        console.print_json(asdict(report) | {"path": report.path and str(report.path)})
    else:
        console.print_result(_format_learning_report(report, arguments.task))
    return 0 if report.written else 1


def tune_task(arguments: Namespace, console: Console) -> int:
    with create_solver(arguments) as solver:
        report = Tuning(solver, **_build_common_keywords(arguments)).tune(partial(show_progress, console))
    if arguments.json:
        console.print_json(asdict(report) | {"path": str(report.path)})
    else:
        console.print_result(_format_tuning_report(report, arguments.task))
    return 0


def _build_common_keywords(arguments: Namespace) -> dict[str, Any]:
    """Return the keywords that both `Lesson` and `Tuning` take."""
    if not arguments.task:
        raise SetupError("Name the task with --task NAME.")
    rows, _ = read_labelled(arguments.file, build_columns(arguments), arguments.limit)
    return {
        "rows": rows,
        "options": build_options(arguments),
        "percent_as_fraction": arguments.percent_as == "fraction",
        **{name: getattr(arguments, name) for name in ("task", "scorer", "seed", "force", "concurrency")},
    }


def _format_learning_report(report: LearningReport, task_name: str) -> str:
    lines = [f"Rows to learn from: {report.rows}. Demonstrations: {report.demonstrations}."]
    lines += [f"  {count} {reason}" for reason, count in report.dropped.items()]
    if report.before and report.after and report.difference:
        qualifier = ", which is within noise" if report.difference.p >= _SIGNIFICANCE_LEVEL else ""
        lines += [
            f"On {report.after.rows} held-out rows, with 95% intervals:",
            f"  before {_format_estimate(report.before)}",
            f"  after  {_format_estimate(report.after)}",
            f"  {_format_difference(report.difference)}{qualifier}",
        ]
    if report.written:
        lines.append(f"Wrote {report.path}. Use it with --task {task_name}.")
    elif report.path:
        lines.append(f"They lower accuracy, so the library is unchanged. They are in {report.path}; --force adds them.")
    else:
        lines.append("Nothing was learned. Try more --attempts, a --teacher, or a first demonstration with 'art fix'.")
    return "\n".join(lines)


def _format_tuning_report(report: TuningReport, task_name: str) -> str:
    rows = [
        (candidate.name, f"{sum(filter(None, candidate.scores)):g} of {len(candidate.scores)}")
        for candidate in report.candidates
    ]
    lines = [align_columns([("CANDIDATE", "CORRECT"), *rows])]
    best_name = report.candidates[0].name
    if report.best and report.current and report.difference:
        estimates = [("  current", _format_estimate(report.current)), (f"  {best_name}", _format_estimate(report.best))]
        lines += [
            f"On {report.best.rows} other rows, with 95% intervals:",
            align_columns(estimates),
            f"  {_format_difference(report.difference)}",
        ]
    if report.stored:
        lines.append(f"Stored '{best_name}' in {report.path}. Use it with --task {task_name}.")
    elif report.difference and report.difference.value > 0:
        lines.append(
            f"That is within noise, so --task {task_name} is unchanged. Use more rows, or --force to store it."
        )
    else:
        lines.append(f"It is no more accurate, so --task {task_name} is unchanged.")
    return "\n".join(lines)


def _format_estimate(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def _format_difference(difference: Difference) -> str:
    interval = f"{100 * difference.low:+.1f} to {100 * difference.high:+.1f}"
    return f"{100 * difference.value:+.1f} points ({interval}): {difference.fixed} fixed and {difference.broken} broken"
