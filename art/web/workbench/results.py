"""A run's result set as a download, a chart and a one-line summary."""

import json
from collections.abc import Iterable, Sized
from contextlib import suppress
from pathlib import Path
from typing import Literal

from fastapi import APIRouter, Response

from art.export.charts import build_chart_spec
from art.export.tables import get_renderer
from art.project.logged_tables import restore_table
from art.project.run_log import RunRecord
from art.web.errors import ApiError
from art.web.service import ServiceDependency

_MEDIA_TYPES = {
    "csv": "text/csv",
    "xlsx": "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",
    "svg": "image/svg+xml",
}

router = APIRouter()


@router.get("/run/table")
def download_table(id: str, format: Literal["csv", "xlsx", "svg"], service: ServiceDependency) -> Response:
    """The status is 204 if `format` is svg and no chart suits the table."""
    run = service.get_run_record(id)
    if not run.get("table"):
        raise ApiError(404, "no_such_table", f"The answer of run '{id}' is not based on a result set.")
    table = restore_table(run["table"], run.get("column_types"))
    if format == "svg" and build_chart_spec(table) is None:
        return Response(status_code=204)
    path = Path(f"result-{id}.{format}")
    headers = {"Content-Disposition": f'attachment; filename="{path}"'}
    return Response(get_renderer(path)(table), media_type=_MEDIA_TYPES[format], headers=headers)


def summarize_answer(run: RunRecord) -> str:
    """Return the answer for a list of runs. Rows are replaced by their count and column names."""
    answer: str = run["answer"] or ""
    table = run.get("table")
    if table and answer.startswith(" | ".join(table["columns"]) + "\n"):
        return _summarize_rows(table["rows"], table["columns"])
    if answer.startswith(("{", "[{")):
        with suppress(ValueError, RecursionError):
            match json.loads(answer):
                case [dict(first_row), _, *_] as rows:
                    return _summarize_rows(rows, first_row)
                case dict(row) | [dict(row)]:
                    return ", ".join(f"{name}: {value}" for name, value in row.items())
    return answer


def _summarize_rows(rows: Sized, column_names: Iterable[str]) -> str:
    return f"{len(rows):,} rows: {', '.join(column_names)}"
