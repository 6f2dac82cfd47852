"""Sending an operation's request, and converting the response to a tool's result."""

import asyncio
import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote, urlencode

import httpx2
from pydantic_core import to_jsonable_python

from art.core.conversion import data_of
from art.core.errors import ToolError
from art.core.retry_after import parse_retry_after
from art.core.serialization import text_of, truncate_text
from art.core.tool import Output
from art.tools.openapi.operations import FORM_MEDIA_TYPE, JSON_MEDIA_TYPE, Argument, Operation

MAX_RESPONSE_BYTES = 20_000_000
MAX_PAGES = 20
_MAX_ATTEMPTS = 3
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}


@dataclass(frozen=True)
class ApiCall:
    """One call of a tool. It has its own HTTP client, so that no cookie passes from one caller to another."""

    client: httpx2.AsyncClient
    base_url: str
    operation: Operation
    headers: Mapping[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)
    """Values to remove from error responses, which may echo a header."""
    max_retry_delay: float

    async def send_arguments(self, arguments: Mapping[str, Any]) -> Output:
        """Send the request. For a list with a `Link` header, also fetch the following pages."""
        request = self._build_request(to_jsonable_python(data_of(arguments), fallback=text_of))
        response, value = await self._fetch_value(request)
        page_count = 1
        while next_url := response.links.get("next", {}).get("url"):
            url = response.url.join(next_url)
            can_follow = self.operation.is_read_only and isinstance(value, list) and is_within(url, self.base_url)
            if not can_follow or page_count == MAX_PAGES:
                notice = "The result is incomplete: the API has more pages."
                warning = f"{self.operation.method} {self.operation.path}: {notice}"
                return Output(value, f"{notice}\n{text_of(value)}", shortened=True, warnings=(warning,))
            response, page = await self._fetch_value(self.client.build_request("GET", url, headers=request.headers))
            value += page if isinstance(page, list) else []
            page_count += 1
        if value is None and not self.operation.is_read_only:
            return Output(f"Done (HTTP {response.status_code}).")
        return Output(value, "The response is empty." if value is None else None)

    def _build_request(self, values: Mapping[str, Any]) -> httpx2.Request:
        path = self.operation.path
        query: list[tuple[str, str]] = []
        headers = httpx2.Headers({"Accept": "application/json, */*;q=0.5"})
        body: Any = {}
        for name, value in values.items():
            argument = self.operation.arguments[name]
            if argument.location == "field":
                body[argument.name] = value
            elif argument.location == "body":
                body = value
            elif argument.location == "path":
                path = path.replace(f"{{{quote(argument.name)}}}", _encode_path_segment(name, value))
            elif value is not None and argument.location == "query":
                query += _encode_query_parameter(argument, value)
            elif value is not None:
                headers[argument.name] = _encode_header_value(name, value)
        headers.update(self.headers)
        content = None
        if media_type := self.operation.media_type:
            headers["Content-Type"] = media_type
            content = _encode_form(body) if media_type == FORM_MEDIA_TYPE else json.dumps(body)
        url = self.base_url.rstrip("/") + path + (f"?{urlencode(query)}" if query else "")
        return self.client.build_request(self.operation.method, url, headers=headers, content=content)

    async def _fetch_value(self, request: httpx2.Request) -> tuple[httpx2.Response, Any]:
        """Send `request`, retrying as `Retry-After` asks. ToolError is raised only if nothing can have changed."""
        retry_statuses = (429, 503) if self.operation.is_read_only else (429,)
        for attempt in range(1, _MAX_ATTEMPTS + 1):
            response, text = await self._send_request(request)
            if response.status_code not in retry_statuses:
                break
            delay = parse_retry_after(response.headers.get("Retry-After", ""))
            if delay is None or delay > self.max_retry_delay or attempt == _MAX_ATTEMPTS:
                break
            await asyncio.sleep(delay)
        if response.is_success:
            return response, _parse_body(response, text)
        for secret in self.secrets:
            text = text.replace(secret, "***")
        message = f"HTTP {response.status_code} {response.reason_phrase}: {truncate_text(text.strip(), 400)}"
        is_unchanged = self.operation.is_read_only or response.is_client_error
        raise (ToolError if is_unchanged else RuntimeError)(message.removesuffix(": "))

    async def _send_request(self, request: httpx2.Request) -> tuple[httpx2.Response, str]:
        try:
            response = await self.client.send(request, stream=True)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            raise ToolError(f"The API at {request.url.host} cannot be reached: {error}.") from None
        body = bytearray()
        try:
            async for chunk in response.aiter_bytes():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    raise ValueError(f"the response is larger than {MAX_RESPONSE_BYTES // 1_000_000} MB")
        finally:
            await response.aclose()
        return response, body.decode(response.encoding or "utf-8", errors="replace")


def is_within(url: httpx2.URL, base_url: str) -> bool:
    """Whether `url` has the origin of `base_url` and is at or below its path."""
    base = httpx2.URL(base_url)
    has_same_origin = (url.scheme, url.host, url.port) == (base.scheme, base.host, base.port)
    return has_same_origin and f"{url.path}/".startswith(f"{base.path.rstrip('/')}/")


def _parse_body(response: httpx2.Response, text: str) -> Any:
    media_type = response.headers.get("Content-Type", "text/plain")
    if not text.strip():
        return None
    if JSON_MEDIA_TYPE.match(media_type):
        return json.loads(text)
    if not re.match(r"text/|application/(?:[\w.-]+\+)?xml", media_type):
        raise ValueError(f"the response is {media_type}, not JSON or text")
    return text


def _format_scalar(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _join_items(value: Any, delimiter: str = ",") -> str:
    if isinstance(value, dict):
        value = [part for item in value.items() for part in item]
    return delimiter.join(map(_format_scalar, value)) if isinstance(value, list) else _format_scalar(value)


def _encode_path_segment(name: str, value: Any) -> str:
    """Percent-encode `value`. Servers decode before routing, so a dot segment is rejected, not just encoded."""
    text = _join_items(value)
    if not text or {".", ".."} & set(re.split(r"[/\\]", unquote(text))):
        raise ToolError(f"Wrong value for '{name}': it cannot be empty or contain the path segment '.' or '..'.")
    return quote(text, safe="," if isinstance(value, list | dict) else "")


def _encode_header_value(name: str, value: Any) -> str:
    text = _join_items(value)
    if not (text.isascii() and text.isprintable()):
        raise ToolError(f"Wrong value for '{name}': it must be one line of ASCII text.")
    return text.strip()


def _encode_query_parameter(argument: Argument, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict) and argument.style == "deepObject":
        yield from ((f"{argument.name}[{key}]", _format_scalar(item)) for key, item in value.items())
    elif isinstance(value, dict) and argument.explode:
        yield from ((key, _format_scalar(item)) for key, item in value.items())
    elif isinstance(value, list) and argument.explode:
        yield from ((argument.name, _format_scalar(item)) for item in value)
    else:
        yield argument.name, _join_items(value, _DELIMITERS.get(argument.style, ","))


def _encode_form(fields: Mapping[str, Any]) -> str:
    arguments = ((Argument("field", name, "deepObject"), value) for name, value in fields.items() if value is not None)
    return urlencode([pair for argument, value in arguments for pair in _encode_query_parameter(argument, value)])
