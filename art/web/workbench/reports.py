"""The Reports pages: the results of `art eval`, whose wrong rows open for correction."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import APIRouter, Response
from jinja2 import UndefinedError
from pydantic import NonNegativeInt

from art.batch.fingerprint import hash_value
from art.core.errors import FileError, SetupError, require_known_names
from art.core.filesystem import read_text
from art.core.serialization import replace_surrogates
from art.evaluation import summary_table
from art.evaluation.experiment import REPORT_FILE, RESULTS_FILE
from art.evaluation.report import render_report
from art.evaluation.results import RESULTS_VERSION
from art.evaluation.verdicts import VERDICT_LABELS
from art.improve.draft import Draft
from art.notations.syntax import write_program
from art.web.environment import describe_environment_mismatch
from art.web.errors import ApiError
from art.web.responses import render_page
from art.web.service import Service, ServiceDependency
from art.web.workbench.runs import PAGE_SIZE, render_workbench

_MAX_SEARCH_DEPTH = 3
_UNCORRECTABLE_VERDICTS = ("right", "server_failure")

router = APIRouter()


class _ReportRow(NamedTuple):
    key: str
    """A hash of the row's content. Its index would change when the evaluation is run again."""
    row: dict[str, Any]
    run: dict[str, Any]
    """The row's first wrong run, or else its first run."""


@router.get("/reports")
def list_reports(service: ServiceDependency) -> Response:
    reports = []
    read_errors = []
    for report_id, directory in _index_reports(service).items():
        try:
            with _open_results(directory) as results:
                name = _get_report_name(directory, service)
                reports.append({"id": report_id, "name": name, **_summarize_results(results)})
        except SetupError as error:
            read_errors.append(str(error))
    return render_page("reports", reports=reports, read_errors=read_errors, roots=service.report_directories)


@router.get("/report")
def show_report(id: str, service: ServiceDependency, strategy: str = "", start: NonNegativeInt = 0) -> Response:
    directory = _get_report_directory(service, id)
    with _open_results(directory) as results:
        strategy = _get_strategy_summary(results, strategy)["name"]
        wrong_rows = [row for row in _iter_rows(results, strategy) if row.run["kind"] not in _UNCORRECTABLE_VERDICTS]
        return render_page(
            "report",
            id=id,
            name=_get_report_name(directory, service),
            directory=directory,
            results=results,
            summary_table=summary_table,
            verdict_labels=VERDICT_LABELS,
            strategy=strategy,
            rows=wrong_rows[start : start + PAGE_SIZE],
            total=len(wrong_rows),
            start=start,
            page_size=PAGE_SIZE,
        )


@router.get("/whole-report")
def show_full_report(id: str, service: ServiceDependency) -> Response:
    """Render the report again, because a report.html on disk could contain any script."""
    with _open_results(_get_report_directory(service, id)) as results:
        html = replace_surrogates(render_report(results, back_url=f"report?id={id}"))
    # The report's own meta tag has the policy for its scripts.
    return Response(html, media_type="text/html", headers={"Content-Security-Policy": "frame-ancestors 'none'"})


@router.get("/wrong-row")
def show_report_row(id: str, strategy: str, row: str, service: ServiceDependency) -> Response:
    with _open_results(_get_report_directory(service, id)) as results:
        summary = _get_strategy_summary(results, strategy)
        match = next((candidate for candidate in _iter_rows(results, summary["name"]) if candidate.key == row), None)
        if not match:
            raise ApiError(404, "no_such_row", "The report no longer has this row. It may have been run again.")
        text = write_program(match.row["question"], (), None)
        with suppress(FileError):  # A baseline's reply is not a program.
            text = Draft(service.solver, match.run["program"]).program.text
        options = results["setup"]["options"]
        row_data = {
            "text": text + "\n",
            "targets": match.row["targets"],
            "isCorrect": match.run["kind"] == "right",
            "request": {name: options.get(name) for name in ("task", "describe")},
            "environmentMismatch": describe_environment_mismatch({"paths": summary["settings"] or {}}, service.solver),
        }
    return render_workbench(service, row=row_data)


def _summarize_results(results: dict[str, Any]) -> dict[str, Any]:
    file_names = ", ".join(file["name"] for file in results["files"])
    row_count = sum(len(file["rows"]) for file in results["files"])
    scores = [
        f"{summary['name']} {summary_table.format_percent(summary['accuracy'] and summary['accuracy']['value'])}"
        for summary in results["strategies"]
    ]
    return {"time": str(results["time"]), "description": f"{file_names} · {row_count:,} rows", "scores": scores}


def _get_strategy_summary(results: dict[str, Any], name: str) -> Any:
    """An empty `name` selects the last strategy."""
    if not name:
        return results["strategies"][-1]
    summaries = {summary["name"]: summary for summary in results["strategies"]}
    require_known_names("strategy", [name], summaries)
    return summaries[name]


def _iter_rows(results: dict[str, Any], strategy: str) -> Iterator[_ReportRow]:
    for file in results["files"]:
        for row in file["rows"]:
            key = hash_value([file["name"], row["question"], row["targets"]])[:16]
            run = min(row["runs"][strategy], key=lambda run: run["kind"] in _UNCORRECTABLE_VERDICTS)
            yield _ReportRow(key, row, run)


def _get_report_name(directory: Path, service: Service) -> str:
    """Return the path relative to the common root of all reports, because many directories share a base name."""
    common_root = Path(os.path.commonpath([root.resolve() for root in service.report_directories]))
    return directory.name if directory == common_root else directory.relative_to(common_root).as_posix()


def _index_reports(service: Service) -> dict[str, Path]:
    """Map report ids to directories. An id is a hash, so that a request cannot name an arbitrary path."""
    return {
        hashlib.sha256(bytes(directory)).hexdigest()[:12]: directory
        for root in service.report_directories
        for directory in _find_report_directories(root.resolve())
    }


def _find_report_directories(root: Path) -> Iterator[Path]:
    for directory, subdirectory_names, file_names in root.walk():
        can_descend = len(directory.relative_to(root).parts) < _MAX_SEARCH_DEPTH
        subdirectory_names[:] = [name for name in subdirectory_names if can_descend and not name.startswith(".")]
        if RESULTS_FILE in file_names and REPORT_FILE in file_names:
            yield directory


def _get_report_directory(service: Service, report_id: str) -> Path:
    if directory := _index_reports(service).get(report_id):
        return directory
    raise ApiError(404, "no_such_report", "There is no such report. Its directory may have been moved.")


@contextmanager
def _open_results(directory: Path) -> Iterator[dict[str, Any]]:
    """Yield the parsed results file. A missing or malformed field that the block uses raises SetupError."""
    message = f"{directory / RESULTS_FILE} is not as this version of 'art eval' writes it. Run the evaluation again."
    try:
        results = json.loads(read_text(directory / RESULTS_FILE))
        if results["version"] != RESULTS_VERSION:
            raise SetupError(message)
        yield results
    except (ValueError, LookupError, TypeError, UndefinedError) as error:
        raise SetupError(f"{message} ({type(error).__name__}: {error})") from None
