"""HTTP requests and event streams, with httpx2. No error or log record includes the URL's password or query."""

import json
import ssl
import urllib.request
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import replace
from functools import lru_cache
from typing import Any, cast
from urllib.parse import SplitResult, unquote

import httpx2

from art.core.errors import ModelError, SetupError, TransientError
from art.models.errors import ErrorClassifier, describe_root_cause
from art.models.loop_local import LoopLocal

_CONNECT_TIMEOUT = 10
_KEEPALIVE_SECONDS = 15
_MAX_EVENT_BYTES = 10_000_000
_DEFAULT_HEADERS = {"User-Agent": "art", "Content-Type": "application/json", "Accept-Encoding": "identity"}


class HttpClient:
    """Sends requests to the server at `base_url` from any event loop. It sends no cookies and follows no redirects.

    `timeout` limits each read and write. With `disable_first_byte_timeout`, it does not apply to the response headers.
    """

    def __init__(
        self,
        base_url: SplitResult,
        errors: ErrorClassifier,
        *,
        headers: Mapping[str, str],
        socket_path: str | None,
        timeout: float | None,
        disable_first_byte_timeout: bool,
    ) -> None:
        self._errors = errors
        self._socket_path = socket_path
        self._timeout = timeout
        self._first_byte_timeout = None if disable_first_byte_timeout else timeout
        self._headers = httpx2.Headers(_DEFAULT_HEADERS)
        for name, value in headers.items():
            self._headers[name] = value
        self._auth = None
        if base_url.username or base_url.password:
            self._auth = httpx2.BasicAuth(unquote(base_url.username or ""), unquote(base_url.password or ""))
        self._proxy = None if socket_path else _find_proxy(base_url)
        # Loading the CA certificates is slow, so clients share one context, and plain HTTP gets an empty one.
        is_https = base_url.scheme == "https"
        self._ssl_context = httpx2.create_ssl_context() if is_https else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        # Each concurrent request has its own client, since a client scans all its connections twice for each request.
        self._idle_clients = LoopLocal[list[httpx2.AsyncClient]](list, _close_clients)
        self._has_connected = False

    async def fetch_text(self, url: str, body: Mapping[str, Any] | None) -> str:
        """Send a POST request, or a GET request if `body` is None, and return the response body."""
        async with self._open_response(url, body) as response:
            await response.aread()
            return response.text

    async def stream_events(self, url: str, body: Mapping[str, Any]) -> AsyncGenerator[str]:
        """Yield the data of each server-sent event, each line of JSON Lines, or else the whole response body."""
        async with self._open_response(url, body) as response:
            content_type = response.headers.get("content-type", "").lower()
            if "event-stream" in content_type:
                event_source = httpx2.EventSource(response, _MAX_EVENT_BYTES)
                async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], aiter(event_source))) as events:
                    async for event in events:
                        if event.data.strip() not in ("", "[DONE]"):
                            yield event.data
            else:
                async with aclosing(self._read_documents(response, "ndjson" in content_type)) as documents:
                    async for document in documents:
                        if document.strip():
                            yield document.decode("utf-8-sig", "replace")

    def close(self) -> None:
        self._idle_clients.close()

    async def _read_documents(self, response: httpx2.Response, is_json_lines: bool) -> AsyncGenerator[bytearray]:
        """`Response.aiter_lines` is unsuitable: it also splits at U+0085 and U+2028, which JSON strings may contain."""
        buffer = bytearray()
        async with aclosing(response.aiter_bytes()) as chunks:
            async for chunk in chunks:
                buffer += chunk
                if is_json_lines and b"\n" in chunk:
                    *lines, buffer = buffer.split(b"\n")
                    for line in lines:
                        yield line
                if len(buffer) > _MAX_EVENT_BYTES:
                    raise self._create_size_error()
        yield buffer

    @asynccontextmanager
    async def _open_response(self, url: str, body: Mapping[str, Any] | None) -> AsyncIterator[httpx2.Response]:
        """Raises ModelError for a status other than 200, and for a network error before or inside the context."""
        timeouts = {"connect": _CONNECT_TIMEOUT, "write": self._timeout, "read": self._first_byte_timeout}
        request = self._build_request(url, body, timeouts)
        idle_clients = await self._idle_clients.get_resource()
        client = idle_clients.pop() if idle_clients else self._create_client()
        try:
            async with aclosing(await client.send(request, stream=True)) as response:
                self._has_connected = True
                timeouts["read"] = self._timeout
                response.encoding = "utf-8-sig"
                if response.status_code != 200:
                    await response.aread()
                    raise self._errors.classify_response(response.status_code, response.text, response.headers)
                yield response
        except httpx2.RequestError as error:
            raise self._classify_network_error(error) from None
        finally:
            idle_clients.append(client)

    def _build_request(self, url: str, body: Mapping[str, Any] | None, timeouts: Mapping[str, Any]) -> httpx2.Request:
        """Unlike `AsyncClient.build_request`, this adds no cookies."""
        try:
            url_without_query, target = _split_url(url)
        except httpx2.InvalidURL:
            raise SetupError(f"{self._errors.server} is not a valid URL.") from None
        return httpx2.Request(
            "GET" if body is None else "POST",
            url_without_query,
            headers=self._headers,
            content=None if body is None else json.dumps(body).encode(),
            # httpx2 logs each request's URL, so the query is sent only in the request target.
            extensions={"timeout": timeouts, "target": target},
        )

    def _create_client(self) -> httpx2.AsyncClient:
        # llama-server closes some keep-alive connections after a stream, so the engine's connections are not reused.
        keepalive_count = 0 if self._socket_path else 1
        transport = httpx2.AsyncHTTPTransport(
            verify=self._ssl_context,
            limits=httpx2.Limits(max_keepalive_connections=keepalive_count, keepalive_expiry=_KEEPALIVE_SECONDS),
            proxy=self._proxy,
            uds=self._socket_path,
        )
        return httpx2.AsyncClient(transport=transport, auth=self._auth, follow_redirects=False)

    def _classify_network_error(self, error: httpx2.RequestError) -> ModelError:
        errors = self._errors
        match error:
            case httpx2.ConnectError() | httpx2.ConnectTimeout() | httpx2.ProxyError():
                if self._proxy:
                    errors = replace(errors, server=f"{errors.server} through the proxy")
                return errors.create_connection_error(error, self._has_connected)
            case httpx2.TimeoutException():
                return errors.create_timeout_error(self._timeout)
            case httpx2.SSEError():
                return self._create_size_error()
        return TransientError(f"The connection to {errors.server} failed ({describe_root_cause(error)}).")

    def _create_size_error(self) -> ModelError:
        return ModelError(f"{self._errors.server} sent an event of more than {_MAX_EVENT_BYTES // 1_000_000} MB.")


async def _close_clients(clients: list[httpx2.AsyncClient]) -> None:
    for client in clients:
        await client.aclose()


@lru_cache(maxsize=64)
def _split_url(url: str) -> tuple[httpx2.URL, bytes]:
    """Return `url` without its query, and the request target, which is the path and the query."""
    parsed_url = httpx2.URL(url)
    return parsed_url.copy_with(query=None), parsed_url.raw_path


def _find_proxy(url: SplitResult) -> httpx2.Proxy | None:
    """Return the environment's proxy for `url`. httpx2's lookup would also fail on an invalid proxy that is unused."""
    proxies = urllib.request.getproxies()
    address = proxies.get(url.scheme) or proxies.get("all")
    if not address or urllib.request.proxy_bypass(url.netloc.rpartition("@")[2]):
        return None
    try:
        return httpx2.Proxy(address if "://" in address else f"http://{address}")
    except ValueError, httpx2.InvalidURL:
        raise SetupError(
            f"The proxy URL's scheme must be http, https, socks5 or socks5h. Or add {url.hostname} to NO_PROXY."
        ) from None
