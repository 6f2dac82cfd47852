"""JSON and HTML responses. Both accept any string, including lone surrogates, and templates escape it."""

import json
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from starlette.responses import HTMLResponse, JSONResponse, Response

from art.core.serialization import replace_surrogates
from art.web.keys import current_key

_PACKAGE_DIRECTORY = Path(__file__).parent
_ENVIRONMENT = Environment(
    loader=FileSystemLoader([_PACKAGE_DIRECTORY / "templates", _PACKAGE_DIRECTORY / "static"]),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
SIGN_IN_SCRIPT = _ENVIRONMENT.get_template("sign_in.js").render()
"""The script exactly as the sign-in page inlines it, for its Content-Security-Policy hash."""


class JsonResponse(JSONResponse):
    def render(self, content: Any) -> bytes:
        return replace_surrogates(json.dumps(content, ensure_ascii=False)).encode()


def render_page(template_name: str, status_code: int = 200, /, **variables: Any) -> Response:
    html = _ENVIRONMENT.get_template(f"{template_name}.html.jinja").render(variables, api_key=current_key.get())
    return HTMLResponse(replace_surrogates(html), status_code)
