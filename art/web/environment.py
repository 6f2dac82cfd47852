"""Comparing the project, data and tools of a logged run with those of this server."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from art.project import run_log
from art.solver import Solver
from art.sources.sql.urls import mask_password

_PATH_SETTING_LABELS = {"tables": "tables", "docs": "documents", "tool_folders": "tool directories"}


def describe_environment_mismatch(run: Mapping[str, Any], solver: Solver) -> str | None:
    """Return a message if `run` used a project, data or tools that `solver` lacks, so that results could differ."""
    if run.get("project") and not run_log.is_from_project(dict(run), solver.project):
        return f"This run was made in another project, {run['project']}."
    for setting_name, label in _PATH_SETTING_LABELS.items():
        server_paths = [path.resolve() for path in getattr(solver.settings, setting_name)]
        run_paths = run.get("paths", {}).get(setting_name, ())
        if missing_paths := [path for path in run_paths if Path(path).resolve() not in server_paths]:
            server_path_list = ", ".join(map(str, server_paths)) or "none"
            return f"This run had the {label} {', '.join(missing_paths)}. This server has {server_path_list}."
    server_databases = [mask_password(url) for url in solver.settings.databases]
    if missing_databases := [url for url in run.get("databases", ()) if url not in server_databases]:
        return f"This run had the databases {', '.join(missing_databases)}, which this server lacks."
    if run.get("definitions_path") and Path(run["definitions_path"]) != solver.settings.get_definitions_path(
        solver.project
    ):
        return f"This run had the definitions in {run['definitions_path']}, which this server does not use."
    return None
