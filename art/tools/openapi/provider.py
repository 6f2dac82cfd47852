"""The ToolProvider for one `[openapi.NAME]` table."""

import json
import logging
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from ssl import SSLContext
from typing import Any, Self

import httpx2
import yaml
from pydantic import BaseModel, ConfigDict, Field, model_validator

from art.core.credentials import expand_headers, read_api_key
from art.core.errors import SetupError, ToolError, format_unknown_name
from art.core.filesystem import read_text
from art.core.tool import Output, Tool
from art.tools.context import ToolContext
from art.tools.decorator import schema_tool
from art.tools.openapi.client import ApiCall, is_within
from art.tools.openapi.operations import Operation, UnsupportedOperationError, list_operations, parse_operation

_CONTEXT_PLACEHOLDER = re.compile(r"\$\{context\.(\w+)\}")
_MAX_NAMED_PROBLEMS = 10


class OpenApiSettings(BaseModel):
    """An `[openapi.NAME]` table of art.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    spec: str
    """The path or URL of the OpenAPI document, in JSON or YAML."""
    base_url: str | None = Field(None, pattern=r"^https?://[^?#]+$")
    headers: dict[str, str] = Field({}, repr=False)
    operations: list[str] | None = None
    timeout: float = Field(30, gt=0)
    prefix: str = Field("", pattern=r"^(\w[\w.-]*)?$")

    @model_validator(mode="after")
    def _require_base_url(self) -> Self:
        if self.headers and not self.base_url:
            raise ValueError("headers need base_url, because the document must not choose where they are sent")
        return self


class OpenApiProvider:
    def __init__(self, name: str, settings: OpenApiSettings) -> None:
        self._name = name
        self._settings = settings

    def get_tools(self) -> list[Tool]:
        """Return a tool for each operation. Unsupported operations are skipped, with a warning that names them."""
        return self._tools

    def close(self) -> None:
        """No connection outlives a call."""

    @cached_property
    def _ssl_context(self) -> SSLContext:
        return httpx2.create_ssl_context()

    @cached_property
    def _tools(self) -> list[Tool]:
        settings = self._settings
        document = self._load_document()
        base_url = settings.base_url or self._get_server_url(document)
        operations = list(list_operations(document))
        known_ids = [operation_id for operation_id, _, _ in operations]
        for operation_id in set(settings.operations or ()).difference(known_ids):
            raise self._create_error("operations", format_unknown_name("operation", operation_id, known_ids))

        fixed_headers = {name.lower() for name in settings.headers} | {
            "accept",
            "content-type",
            "authorization",
            "host",
        }
        tools: dict[str, Tool] = {}
        problems = []
        for operation_id, method, path in operations:
            if settings.operations is not None and operation_id not in settings.operations:
                continue
            name = settings.prefix + re.sub(r"^\W|[^\w.-]", "_", operation_id)
            try:
                if name in tools:
                    raise UnsupportedOperationError(f"another operation is named '{name}'")
                tools[name] = self._create_tool(name, parse_operation(document, method, path, fixed_headers), base_url)
            except (UnsupportedOperationError, SetupError) as error:
                problems.append(f"{operation_id} ({method.upper()} {path}) is skipped: {str(error).rstrip('.')}.")
        for problem in problems[:_MAX_NAMED_PROBLEMS]:
            logging.getLogger("art").warning("openapi.%s: %s", self._name, problem)
        if unnamed_count := len(problems[_MAX_NAMED_PROBLEMS:]):
            logging.getLogger("art").warning("openapi.%s: %d more operations are skipped.", self._name, unnamed_count)
        return list(tools.values())

    def _create_tool(self, name: str, operation: Operation, base_url: str) -> Tool:
        timeout = self._settings.timeout
        variables = re.findall(r"\$\{(\w+)\}", " ".join(self._settings.headers.values()))

        async def call_operation(*, tool_context__: ToolContext, **arguments: Any) -> Output:
            headers = self._expand_headers(tool_context__)
            secrets = tuple(map(read_api_key, variables))
            # The tool's timeout covers the whole call. Redirects are not followed, so headers stay at `base_url`.
            async with httpx2.AsyncClient(verify=self._ssl_context, timeout=None) as client:
                call = ApiCall(client, base_url, operation, headers, secrets, max_retry_delay=timeout / 3)
                return await call.send_arguments(arguments)

        return schema_tool(
            call_operation,
            name=name,
            description=operation.description,
            schema=operation.schema,
            read_only=operation.is_read_only,
            approval=not operation.is_read_only,
            deterministic=False,
            timeout=timeout,
        )

    def _expand_headers(self, tool_context: ToolContext) -> dict[str, str]:
        """Substitute environment variables first, so that a value from the context cannot name one."""

        def get_context_value(match: re.Match[str]) -> str:
            context = tool_context.context
            value = context.get(match[1]) if isinstance(context, Mapping) else getattr(context, match[1], None)
            if not isinstance(value, str | int) or not re.fullmatch(r"[ -~]+", str(value)):
                raise ToolError(f"The run's context needs '{match[1]}', as one line of ASCII text.")
            return str(value)

        headers = expand_headers(self._settings.headers)
        return {name: _CONTEXT_PLACEHOLDER.sub(get_context_value, value).strip() for name, value in headers.items()}

    def _load_document(self) -> Mapping[str, Any]:
        spec = self._settings.spec
        headers = expand_headers(self._settings.headers)  # Reports a missing variable before the first question.
        text = self._download_document(headers) if re.match(r"https?://", spec) else read_text(Path(spec))
        try:
            document = json.loads(text) if text.lstrip().startswith("{") else yaml.load(text, yaml.CSafeLoader)
        except (ValueError, yaml.YAMLError) as error:
            raise self._create_error("spec", f"{spec} is not JSON or YAML: {' '.join(str(error).split())}.") from None
        if not isinstance(document, dict) or not str(document.get("openapi")).startswith("3."):
            raise self._create_error("spec", f"{spec} is not an OpenAPI 3 document. Convert a Swagger 2 file first.")
        if not isinstance(document.get("paths"), dict):
            raise self._create_error("spec", f"{spec} has no 'paths' object.")
        return document

    def _download_document(self, headers: Mapping[str, str]) -> str:
        spec = self._settings.spec
        base_url = self._settings.base_url
        may_send_headers = base_url is not None and is_within(httpx2.URL(spec), base_url)
        sent_headers = {
            name: value
            for name, value in headers.items()
            if may_send_headers and not _CONTEXT_PLACEHOLDER.search(value)
        }
        try:
            response = httpx2.get(
                spec,
                headers=sent_headers,
                follow_redirects=not sent_headers,
                verify=self._ssl_context,
                timeout=self._settings.timeout,
            )
        except httpx2.HTTPError as error:
            raise self._create_error("spec", f"{spec} cannot be reached: {error}.") from None
        if not response.is_success:
            raise self._create_error("spec", f"{spec} answered with HTTP {response.status_code}.")
        return response.text

    def _get_server_url(self, document: Mapping[str, Any]) -> str:
        servers = document.get("servers") or [{"url": "/"}]
        url = str(httpx2.URL(self._settings.spec).join(servers[0].get("url", "/")))
        if not re.match(r"https?://", url) or "{" in servers[0].get("url", ""):
            raise self._create_error("base_url", "The document names no absolute server URL, so set base_url.")
        return url

    def _create_error(self, setting: str, message: str) -> SetupError:
        return SetupError(f"Setting openapi.{self._name}.{setting}: {message}")
