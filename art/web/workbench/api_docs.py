"""The OpenAPI document as a page. FastAPI's built-in page is not used, because it loads scripts from a CDN."""

import json
from typing import Any

from fastapi import APIRouter, Request, Response

from art.notations.signature import format_type
from art.tools.json_schema import inline_definitions
from art.web.responses import render_page

router = APIRouter()


@router.get("/docs")
def show_api_docs(request: Request) -> Response:
    document = json.loads(json.dumps(request.app.openapi()).replace("#/components/schemas/", "#/$defs/"))

    def resolve_schema(body_description: dict[str, Any]) -> Any:
        schema = body_description.get("content", {}).get("application/json", {}).get("schema", {})
        return inline_definitions(schema | {"$defs": document["components"]["schemas"]})

    endpoints = [
        {
            "method": method.upper(),
            "path": path,
            "description": operation["description"],
            "requires_key": "security" in operation,
            "request_schema": resolve_schema(operation.get("requestBody", {})),
            "response_schema": resolve_schema(operation["responses"]["200"]),
        }
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
    ]
    return render_page("api_docs", endpoints=endpoints, url=str(request.base_url).rstrip("/"), format_type=format_type)
