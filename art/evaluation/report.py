"""Renders report.html, a self-contained page, from the content of results.json."""

import base64
import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from art.evaluation import summary_table
from art.evaluation.verdicts import VERDICT_LABELS

_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"


def render_report(results: Mapping[str, Any], back_url: str | None = None) -> str:
    """With `back_url`, the page starts with a link to the workbench."""
    environment = Environment(
        loader=FileSystemLoader(_TEMPLATE_DIRECTORY), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    script = (_TEMPLATE_DIRECTORY / "report.js").read_text(encoding="utf-8")
    style = (_TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8")
    return environment.get_template("report.html.jinja").render(
        results=results,
        back_url=back_url,
        summary_table=summary_table,
        verdict_labels=VERDICT_LABELS,
        style=style,
        script=script,
        script_hash=compute_script_hash(script),
    )


def compute_script_hash(script: str) -> str:
    """Return the hash with which a Content-Security-Policy allows the inline `script` and no other."""
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
