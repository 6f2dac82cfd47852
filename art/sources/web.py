"""Web search sources. They send the query to another machine, so each exists only if art.toml configures it."""

import asyncio
import json
import logging
import time
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import BaseModel, Field, HttpUrl

from art.core.data_source import DataSource, SourceKind
from art.core.errors import ToolError
from art.core.retry_after import parse_retry_after
from art.core.tool import Output, Tool
from art.sources.documents.chunking import Passage
from art.sources.documents.excerpts import ExcerptSettings, create_search_output
from art.tools.decorator import tool
from art.tools.factory import ToolSetup

MAX_QUERY_LENGTH = 300  # Wikipedia's own limit.
MAX_RESPONSE_BYTES = 2_000_000
MAX_ATTEMPTS = 3
_USER_AGENT = "art-orchestrator/0.1"
_CONTACT_ADVICE = "Wikimedia limits clients that give no contact. Set tools.wikipedia.contact to your email or URL."

type _QueryParameters = Mapping[str, str | int]


class _ServiceSettings(ExcerptSettings):
    timeout: float = Field(15, gt=0)


class _WikipediaSettings(_ServiceSettings):
    language: str = Field("en", pattern=r"^[a-z][a-z-]{1,15}$")
    url: HttpUrl | None = None
    contact: str | None = Field(None, pattern=r"^[ -~]+$")


class _SearxngSettings(_ServiceSettings):
    url: HttpUrl


class _WikipediaResponse(BaseModel):
    class Query(BaseModel):
        class Page(BaseModel):
            title: str
            index: int
            extract: str = ""
            fullurl: str = ""

        pages: list[Page] = []

    query: Query = Query()
    error: dict[str, Any] = {}


class _SearxngResponse(BaseModel):
    class Result(BaseModel):
        url: str | None = None
        title: str | None = None
        content: str | None = None

    results: list[Result]
    unresponsive_engines: list[Any] = []


@dataclass
class _SearchClient:
    """An HTTP client that follows no redirects, so that a query goes only to `url`. Its errors never include `url`."""

    url: str
    timeout: float
    advice_by_status: Mapping[int, str]
    contact: str | None = None
    _earliest_request_time: float = 0
    """The monotonic time at which the latest Retry-After delay ends. It applies to all searches."""

    async def fetch_json[T: BaseModel](self, parameters: _QueryParameters, response_type: type[T]) -> T:
        import httpx2

        deadline = time.monotonic() + self.timeout
        try:
            for _ in range(MAX_ATTEMPTS):
                if self._earliest_request_time >= deadline:
                    break
                await asyncio.sleep(self._earliest_request_time - time.monotonic())
                if (body := await self._fetch_body(parameters)) is not None:
                    return response_type.model_validate(json.loads(body))
        except httpx2.HTTPError as error:
            raise ToolError(f"Cannot reach the search service ({type(error).__name__}). Check its url.") from None
        except ValueError:
            raise ToolError("The search service's reply is not the expected JSON. Check its url.") from None
        delay = max(self._earliest_request_time - time.monotonic(), 1)
        advice = self.advice_by_status.get(429, "")
        raise ToolError(f"The search service asks for a wait of {delay:,.0f} s. {advice}".strip())

    async def _fetch_body(self, parameters: _QueryParameters) -> bytearray | None:
        """Return the response body, or None if the service asks for a retry after a delay."""
        import httpx2

        # Without compression, MAX_RESPONSE_BYTES also limits the size in memory.
        headers = {"User-Agent": f"{_USER_AGENT} ({self.contact or 'search tool'})", "Accept-Encoding": "identity"}
        body = bytearray()
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None) as client,  # The tool's timeout covers the request.
            client.stream("GET", self.url, params=parameters) as response,
        ):
            status = response.status_code
            delay = parse_retry_after(response.headers.get("Retry-After", ""))
            if status in (429, 503) and delay is not None:
                self._earliest_request_time = max(self._earliest_request_time, time.monotonic() + delay)
                return None
            if status != 200:
                default_advice = "Set the url to the address that it redirects to." if response.is_redirect else ""
                advice = self.advice_by_status.get(status, default_advice)
                raise ToolError(f"The search service answered HTTP {status}. {advice}".strip())
            async for chunk in response.aiter_raw():
                body += chunk
                if len(body) > MAX_RESPONSE_BYTES:
                    raise ToolError(f"The search service's reply is larger than {MAX_RESPONSE_BYTES // 1_000_000} MB.")
        return body


class WebSearchSource(DataSource):
    """A search service with one tool. A subclass sets `name` and implements `_fetch_passages`."""

    kind = SourceKind.WEB

    def __init__(self, description: str, settings: _ServiceSettings) -> None:
        self._settings = settings
        search_tool = tool(
            self._search_passages,
            name=self.name,
            description=description,
            read_only=True,
            deterministic=False,
            references=True,
            always_offered=True,
            timeout=settings.timeout,
            max_result=settings.max_result_length,
        )
        self._tool = replace(search_tool, source=self)

    def get_tools(self) -> Sequence[Tool]:
        return [self._tool]

    async def _search_passages(self, query: str) -> Output:
        if not query.strip() or len(query) > MAX_QUERY_LENGTH:
            raise ToolError(f"Write a few words to search for, in at most {MAX_QUERY_LENGTH} characters.")
        passages = [passage for passage in await self._fetch_passages(query) if passage.text.strip()]
        return create_search_output(query, passages[: self._settings.count], self._settings.length)

    @abstractmethod
    async def _fetch_passages(self, query: str) -> list[Passage]:
        """Return the service's results for `query`, best first."""


class WikipediaSource(WebSearchSource):
    """Searches the introductions of the articles of a MediaWiki site."""

    name = "wikipedia"

    def __init__(self, setup: ToolSetup) -> None:
        settings = setup.options(_WikipediaSettings)
        super().__init__("Search Wikipedia.", settings)
        url = str(settings.url or f"https://{settings.language}.wikipedia.org/w/api.php")
        advice_by_status = {} if settings.contact else dict.fromkeys((403, 429), _CONTACT_ADVICE)
        self._client = _SearchClient(url, settings.timeout, advice_by_status, settings.contact)
        if not settings.contact and not settings.url:
            logging.getLogger("art").warning(_CONTACT_ADVICE)

    async def _fetch_passages(self, query: str) -> list[Passage]:
        parameters: _QueryParameters = {
            "action": "query", "format": "json", "formatversion": 2,
            "generator": "search", "gsrsearch": query, "gsrlimit": self._settings.count,
            "prop": "extracts|info", "inprop": "url", "exintro": 1, "explaintext": 1, "exlimit": "max",
        }  # fmt: skip
        response = await self._client.fetch_json(parameters, _WikipediaResponse)
        if response.error:
            raise ToolError(f"Wikipedia refused the search: {response.error.get('info')}")
        pages = sorted(response.query.pages, key=lambda page: page.index)
        return [Passage(page.fullurl or page.title, page.title, page.extract) for page in pages]


class SearxngSource(WebSearchSource):
    """Searches the web through a SearXNG instance, and returns the snippets of its results."""

    name = "searxng"

    def __init__(self, setup: ToolSetup) -> None:
        settings = setup.options(_SearxngSettings)
        super().__init__("Search the web.", settings)
        url = str(settings.url).rstrip("/").removesuffix("/search") + "/search"
        self._client = _SearchClient(
            url, settings.timeout, {403: "Add json to search.formats in SearXNG's settings.yml."}
        )

    async def _fetch_passages(self, query: str) -> list[Passage]:
        response = await self._client.fetch_json({"q": query, "format": "json"}, _SearxngResponse)
        if not response.results and response.unresponsive_engines:
            raise ToolError(f"SearXNG's engines did not answer: {response.unresponsive_engines}")
        return [
            Passage(result.url, result.title or "", result.content or "") for result in response.results if result.url
        ]
