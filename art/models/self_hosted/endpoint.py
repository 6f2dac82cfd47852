"""A server's JSON API."""

import json
from collections.abc import AsyncGenerator, Mapping
from contextlib import aclosing
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode

from art.core.errors import TransientError
from art.models.errors import ErrorClassifier
from art.models.urls import format_without_secrets, parse_base_url

if TYPE_CHECKING:
    from art.models.self_hosted.http_client import HttpClient


class Endpoint:
    """Sends JSON requests to paths under `url`. The keyword arguments are those of `HttpClient`."""

    def __init__(
        self,
        url: str,
        headers: Mapping[str, str],
        *,
        api_key: str = "",
        socket_path: str | None = None,
        timeout: float | None = 120,
        disable_first_byte_timeout: bool = False,
    ) -> None:
        self._url = parse_base_url(url)
        self.base_url = format_without_secrets(self._url)
        self.socket_path = socket_path
        self.errors = ErrorClassifier("the embedded engine" if socket_path else self.base_url, api_key, headers)
        self._headers = headers
        self._timeout = timeout
        self._disable_first_byte_timeout = disable_first_byte_timeout
        self._client: HttpClient | None = None

    def load_client(self) -> HttpClient:
        """Import httpx2 and create the client, on the first call only."""
        if self._client is None:
            from art.models.self_hosted.http_client import HttpClient

            client = HttpClient(
                self._url,
                self.errors,
                headers=self._headers,
                socket_path=self.socket_path,
                timeout=self._timeout,
                disable_first_byte_timeout=self._disable_first_byte_timeout,
            )
            self._client = self._client or client  # Another thread may have created one during the import.
        return self._client

    async def get_json(self, path: str, **query: str) -> Any:
        return self._parse_json(await self.load_client().fetch_text(self._build_url(path, query), None))

    async def post_json(self, path: str, body: Mapping[str, Any], **query: str) -> Any:
        return self._parse_json(await self.load_client().fetch_text(self._build_url(path, query), body))

    async def stream_json(self, path: str, body: Mapping[str, Any]) -> AsyncGenerator[Any]:
        async with aclosing(self.load_client().stream_events(self._build_url(path, {}), body)) as events:
            async for event in events:
                yield self._parse_json(event)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _build_url(self, path: str, query: Mapping[str, str]) -> str:
        query_string = "&".join(filter(None, (self._url.query, urlencode(query))))
        return f"{self.base_url}{path}?{query_string}" if query_string else f"{self.base_url}{path}"

    def _parse_json(self, text: str) -> Any:
        try:
            data = json.loads(text)
        except ValueError, RecursionError:
            raise TransientError(f"{self.errors.server} sent a response that is not JSON: check base_url.") from None
        if isinstance(data, dict) and data.get("error"):
            raise self.errors.classify_stream_error(data)
        return data
