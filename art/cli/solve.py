"""`art solve`, `art resume` and `art prompt`."""

import getpass
import os
import sys
from argparse import Namespace
from pathlib import Path
from typing import Any

from art.cli.arguments import build_options, create_solver
from art.cli.console import Console, align_columns, format_call, truncate_line
from art.cli.parser import build_parser
from art.cli.table_output import print_table, should_print_table, validate_output_path, write_table
from art.core.errors import SetupError
from art.core.result import Result
from art.core.serialization import text_of
from art.project import run_log
from art.prompt.formatting import format_request, serialize_request
from art.runtime.request import MAX_QUESTION_LENGTH, Options
from art.solver import Solver

# For each answer source: its description, and the text that introduces `Result.sources`.
_ANSWER_SOURCE_PHRASES = {
    "tool": ("computed by a tool", " using"),
    "passage": ("drawn from", ""),
    "model": ("the model's own; no tool computed it from what was given", ". Nearest to it:"),
}
_EXIT_CODES = {"answered": 0, "model_error": 2}


def solve_question(arguments: Namespace, console: Console) -> int:
    question = _read_question(arguments)
    if console.can_redraw:
        console.draw_status_line("Starting...")
    with create_solver(arguments, log=True, approve=console.approver) as solver:
        if arguments.output:
            validate_output_path(arguments.output, solver.settings.tables)
        options = build_options(arguments) | {"on_event": console.show_event}
        if arguments.previous_run is not None:
            options["history"] = [_find_previous_run(arguments.previous_run, solver, options.get("context"))]
        result = solver.solve(question, **options)
    save_if_paused(result, solver, options, arguments)
    return _report_result(result, arguments, console)


def resume_run(arguments: Namespace, console: Console) -> int:
    from art.project.approvals import lock_approval

    with lock_approval(arguments.run) as approval:
        # The run may come from another command, or from a version with fewer flags, so missing flags take defaults.
        default_flags = vars(build_parser().parse_args(["solve"]))
        run_arguments = Namespace(**{**default_flags, **approval.flags, "json": arguments.json})
        os.chdir(approval.working_directory)
        options = Options() if approval.run else build_options(run_arguments)  # Version 1 stored only the flags.
        decided_approval = approval.record_decision("approved" if arguments.approve else "refused", getpass.getuser())
        options |= decided_approval.options | Options(on_event=console.show_event)
        with create_solver(run_arguments, log=True, approve=console.approver) as solver:
            result = solver.resume(approval.paused, approved=arguments.approve, **options)
        save_if_paused(result, solver, options, run_arguments)
    return _report_result(result, run_arguments, console)


def show_prompt(arguments: Namespace, console: Console) -> int:
    with create_solver(arguments) as solver:
        request, selections = solver.prompt(_read_question(arguments), **build_options(arguments))
    if arguments.json:
        demonstrations = [selection.to_dict() for selection in selections]
        console.print_json(serialize_request(request) | {"demonstrations": demonstrations})
        return 0
    console.print_result(format_request(request))
    rows = [
        (
            f"{selection.task.name}:{selection.demonstration.line}",
            "" if selection.score is None else f"similarity {selection.score:.2f}",
            selection.reason,
            truncate_line(selection.demonstration.input, 60),
        )
        for selection in selections
    ]
    summary = f"Demonstrations, in the prompt's order:\n{align_columns(rows)}" if rows else "No demonstrations."
    console.print_message(f"\n{summary}", "dim")
    return 0


def save_if_paused(result: Result, solver: Solver, options: Options, arguments: Namespace) -> None:
    """Store what `art resume` or a server needs to continue `result`, if it waits for approval."""
    if result.paused:
        from art.project.approvals import PendingApproval, save_approval

        record = run_log.build_record(result, solver.settings, solver.project, options)
        save_approval(PendingApproval(result.paused, record, vars(arguments), options.get("context")))


def _read_question(arguments: Namespace) -> str:
    if arguments.words != ["-"]:
        return " ".join(arguments.words)
    try:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stdin:
            return stdin.read(MAX_QUESTION_LENGTH + 1)
    except UnicodeDecodeError:
        raise SetupError("The question on standard input is not UTF-8 text.") from None


def _find_previous_run(run_id: str, solver: Solver, context: Any) -> dict[str, Any]:
    """Return the record of `run_id`, or of the project's latest run with `context` if `run_id` is empty."""
    if run_id:
        record = run_log.find_run(run_id)
        if not (run_log.has_context(record, context) or run_log.has_context(record, None)):
            raise SetupError(f"Run {record['id']} has another context. Continue it with the same --user-context.")
        return record
    for record in run_log.read_records():
        if run_log.is_from_project(record, solver.project) and run_log.has_context(record, context):
            return record
    qualifier = "" if context is None else " with this --user-context"
    raise SetupError(f"There is no earlier run to continue{qualifier}. Ask without --continue first.")


def _report_result(result: Result, arguments: Namespace, console: Console) -> int:
    """Print `result`, and return the exit code."""
    _print_status(result, console)
    if arguments.json:
        console.print_json(result.to_dict())
    elif result.answer is not None:
        _print_answer(result, result.answer, console)
    if arguments.output and result.status == "answered":
        return 0 if write_table(result.table, Path(arguments.output), console) else 1
    return _EXIT_CODES.get(result.status, 1)


def _print_answer(result: Result, answer: str, console: Console) -> None:
    if result.table and should_print_table(result.table, console):
        print_table(result.table, console)
        outcomes = [step.outcome for step in result.steps if step.outcome and step.outcome.table == result.table]
        if any(answer in (outcome.text, text_of(outcome.value)) for outcome in outcomes):
            return  # The answer is the same table as text.
    console.print_result(answer)


def _print_status(result: Result, console: Console) -> None:
    console.print_warnings(result.warnings)
    if result.assumed:
        values = ", ".join(result.assumed)
        console.print_message(
            f"The model assumed: {values}. These are in no input or result, so check them.", "warning"
        )
    if result.definitions:
        console.print_message(f"Definitions applied: {', '.join(result.definitions)}.", "dim")
    if result.agreement is not None:
        agreeing_count = round(result.agreement * len(result.votes))
        console.print_message(f"{agreeing_count} of {len(result.votes)} samples agree.", "dim")
    if result.status == "guessed":
        console.print_message(f"This is only the model's guess, as no program worked: {result.reason}", "warning")
    elif result.answer_source:
        description, sources_prefix = _ANSWER_SOURCE_PHRASES[result.answer_source]
        sources = f"{sources_prefix} {', '.join(result.sources)}" if result.sources else ""
        reuse_note = f" The program of {result.reused} was reused, without the model." if result.reused else ""
        console.print_message(f"The answer is {description}{sources}.{reuse_note}", "dim")
    elif result.pending:
        console.print_message(f"No answer yet (needs_approval): {format_call(result.pending)}", "warning")
        console.print_message(f"Continue with 'art resume {result.id} --approve', or --refuse.")
    else:
        console.print_message(f"No answer ({result.status}): {result.reason}", "warning")
