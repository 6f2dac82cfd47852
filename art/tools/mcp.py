"""Tools that an MCP server provides. The SDK is imported only when a server is used."""

import asyncio
import atexit
import concurrent.futures
import json
import os
import re
import tempfile
from collections.abc import Collection, Coroutine
from contextlib import AsyncExitStack, suppress
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TextIO

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic_core import to_jsonable_python

from art.core.concurrency import run_sync
from art.core.conversion import data_of
from art.core.credentials import build_bearer_header, expand_headers, read_api_key
from art.core.errors import SetupError, ToolError, create_missing_extra_error, format_unknown_name
from art.core.serialization import text_of, truncate_text
from art.core.tool import Output, Tool
from art.tools.decorator import is_valid_tool_name, schema_tool

if TYPE_CHECKING:
    import httpx2
    from mcp import Client, types


_MIN_START_SECONDS = 30.0
"""The startup timeout is at least this, even if `timeout` is shorter."""
_REFRESH_WAIT_SECONDS = 2.0
_RESUBSCRIBE_DELAY_SECONDS = 1.0


class McpServer(BaseModel):
    """An `[mcp.NAME]` table of art.toml."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    command: str | None = None
    args: list[str] = []
    env: dict[str, str] = Field({}, repr=False)
    cwd: Path | None = None
    url: str | None = Field(None, pattern=r"^https?://")
    api_key_env: str | None = None
    headers: dict[str, str] = Field({}, repr=False)
    timeout: float = Field(30, gt=0)
    approval: bool | list[str] = True
    """Which tools need approval: all, none, or those named."""
    read_only: list[str] = []
    """The tools without side effects. The server's own annotations are not trusted."""
    tools: list[str] | None = None
    prefix: str = Field("", pattern=r"^(\w[\w.-]*)?$")

    @model_validator(mode="after")
    def _validate_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("give either command or url")
        if self.url and (self.args or self.env or self.cwd):
            raise ValueError("args, env and cwd go with command, not with url")
        if self.command and (self.api_key_env or self.headers):
            raise ValueError("api_key_env and headers go with url, not with command")
        return self


class McpConnection:
    """The ToolProvider for one server. It runs on ART's background event loop, so any loop can call its tools.

    A tool whose name is in `reserved_names` is renamed.
    """

    def __init__(self, name: str, server: McpServer, reserved_names: Collection[str] = ()) -> None:
        self.name = name
        self.server = server
        self._reserved_names = reserved_names
        self._tools: list[Tool] | None = None
        self._listing: list[types.Tool] | None = None
        self._pending_listing: concurrent.futures.Future[list[types.Tool]] | None = None
        """The tool list that was requested after the server's last change notification."""
        self._loop: asyncio.AbstractEventLoop | None = None
        self._client: asyncio.Future[Client] | None = None
        self._connection_task: asyncio.Task[None] | None = None
        self._connection_tasks: set[asyncio.Task[None]] = set()
        self._pid = os.getpid()
        self._initial_names: set[str] = set()

    def get_tools(self) -> list[Tool]:
        """The server's tools. The first call connects, and raises SetupError if that fails."""
        if self._listing is None:
            self._listing = run_sync(self._list_tools())
            self._initial_names = {tool.name for tool in self._listing}
        if self._tools is None:
            self._check_names({tool.name for tool in self._listing})
            allowed = self.server.tools
            enabled_tools = [tool for tool in self._listing if allowed is None or tool.name in allowed]
            names = self._assign_names([tool.name for tool in enabled_tools])
            self._tools = [self._create_tool(tool, names[tool.name]) for tool in enabled_tools]
        return list(self._tools)

    def refresh(self) -> bool:
        """Return True once for each change of the server's tool list. If fetching it failed, the old list stays."""
        if (pending_listing := self._pending_listing) is None:
            return False
        with suppress(Exception):
            listing = pending_listing.result(_REFRESH_WAIT_SECONDS)
            if listing != self._listing:
                self._listing = listing
                self._tools = None
                return True
        return False

    def close(self) -> None:
        """Disconnect, and stop a server that was started. A later call connects again."""
        atexit.unregister(self.close)
        if self._connection_tasks and self._pid == os.getpid():
            run_sync(self._aclose())

    async def _aclose(self) -> None:
        self._disconnect()
        await asyncio.gather(*self._connection_tasks, return_exceptions=True)

    def _disconnect(self) -> None:
        if self._connection_task:
            self._connection_task.cancel()
        self._client = self._connection_task = None

    async def _get_client(self) -> Client:
        if self._client is None or self._connection_task is None or self._connection_task.done():
            self._loop = asyncio.get_running_loop()
            self._pid = os.getpid()
            self._client = self._loop.create_future()
            self._connection_task = asyncio.create_task(self._maintain_connection(self._client))
            self._connection_tasks.add(self._connection_task)
            self._connection_task.add_done_callback(self._connection_tasks.discard)
            atexit.register(self.close)
        return await asyncio.shield(self._client)

    async def _maintain_connection(self, client: asyncio.Future[Client]) -> None:
        """Keep the connection open until cancelled: the SDK must open and close it in one task."""
        seconds = max(self.server.timeout, _MIN_START_SECONDS)
        cause = "the connection was closed"
        # A file keeps the server's log off the terminal, and holds the reason if it fails to start.
        with tempfile.TemporaryFile("a+", encoding="utf-8", errors="replace") as log:
            try:
                async with asyncio.timeout(seconds) as startup_timeout, AsyncExitStack() as stack:
                    client.set_result(await self._open_client(stack, log))
                    startup_timeout.reschedule(None)
                    await self._watch_tool_list(client.result())
                    await asyncio.Event().wait()
            except Exception as error:
                log.seek(0)
                last_log_line = log.read(1 << 16).strip().rpartition("\n")[2]
                cause = (
                    f"no answer within {seconds:g} s"
                    if startup_timeout.expired()
                    else last_log_line or _get_root_cause(error)
                )
            finally:
                if not client.done():
                    client.set_exception(self._create_connection_error(cause))

    async def _open_client(self, stack: AsyncExitStack, log: TextIO) -> Client:
        try:
            from mcp import Client, StdioServerParameters, stdio_client
            from mcp.client.streamable_http import streamable_http_client
        except ImportError:
            raise create_missing_extra_error("it", "mcp") from None
        import httpx2

        server = self.server
        if server.command:
            parameters = StdioServerParameters(command=server.command, args=server.args, env=server.env, cwd=server.cwd)
            return await stack.enter_async_context(
                Client(stdio_client(parameters, log), message_handler=self._handle_message)
            )
        # No read timeout: each call has its own, and a stream may be idle for a long time.
        headers = httpx2.Headers(build_bearer_header(read_api_key(server.api_key_env)))
        headers.update(expand_headers(server.headers))
        http = httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(None, connect=server.timeout))
        http.event_hooks["response"].append(_check_access)
        await stack.enter_async_context(http)
        transport = streamable_http_client(str(server.url), http_client=http, keep_open_on_network_error=True)
        return await stack.enter_async_context(Client(transport, message_handler=self._handle_message))

    async def _watch_tool_list(self, client: Client) -> None:
        """Subscribe to changes of the tool list. Before protocol version 2026-07-28, servers send them unsubscribed."""
        from mcp import MCPError
        from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost

        if self._listing is not None:  # A restarted server may have other tools.
            self._request_listing()
        capability = client.server_capabilities.tools
        with suppress(MCPError, ListenNotSupportedError):
            while capability and capability.list_changed:
                with suppress(SubscriptionLost):
                    async with client.listen(tools_list_changed=True) as events:
                        self._request_listing()  # The server does not replay changes from before the subscription.
                        async for _ in events:
                            self._request_listing()
                await asyncio.sleep(_RESUBSCRIBE_DELAY_SECONDS)

    async def _handle_message(self, message: object) -> None:
        from mcp import types

        if isinstance(message, types.ToolListChangedNotification):
            self._request_listing()

    def _request_listing(self) -> None:
        """Fetch the tool list in the background, for the next `refresh`."""
        if self._client and self._client.done() and not self._client.exception():
            if self._pending_listing:
                self._pending_listing.cancel()
            listing = self._fetch_all_pages(self._client.result())
            self._pending_listing = asyncio.run_coroutine_threadsafe(listing, asyncio.get_running_loop())

    def _create_connection_error(self, cause: str) -> SetupError:
        failure = "could not be started" if self.server.command else "could not be reached"
        cause = truncate_text(" ".join(cause.split()), 300).rstrip(".")
        return SetupError(f"MCP server '{self.name}' {failure} ({cause}); check [mcp.{self.name}] in art.toml.")

    async def _list_tools(self) -> list[types.Tool]:
        client = await self._get_client()
        try:
            return await self._fetch_all_pages(client)
        except Exception as error:
            await self._aclose()
            raise self._create_connection_error(f"it did not list its tools: {_get_root_cause(error)}") from error

    async def _fetch_all_pages(self, client: Client) -> list[types.Tool]:
        """Only None ends the list, since "" is a valid cursor. A repeated cursor that adds no tool ends it too."""
        tools: dict[str, types.Tool] = {}
        used_cursors: set[str | None] = set()
        cursor = None
        async with asyncio.timeout(max(self.server.timeout, _MIN_START_SECONDS)):
            while True:
                page = await client.list_tools(cursor=cursor, cache_mode="refresh")
                used_cursors.add(cursor)
                has_new_tools = any(tool.name not in tools for tool in page.tools)
                tools |= {tool.name: tool for tool in page.tools}
                cursor = page.next_cursor
                if cursor is None or (cursor in used_cursors and not has_new_tools):
                    return list(tools.values())

    def _check_names(self, available_names: set[str]) -> None:
        """Reject names that the server lacks: a misspelt name in `approval` would let the real tool run unapproved."""
        for setting in ("tools", "approval", "read_only"):
            names = getattr(self.server, setting)
            for name in names if isinstance(names, list) else ():
                if name not in available_names:
                    raise SetupError(
                        f"Setting mcp.{self.name}.{setting}: {format_unknown_name('tool', name, available_names)}"
                    )

    def _assign_names(self, server_names: Collection[str]) -> dict[str, str]:
        """Map each of `server_names` to a valid, unique tool name. Names that need no change have priority."""
        names: dict[str, str] = {}
        for server_name in sorted(server_names, key=lambda name: (_sanitize_name(name) != name, name)):
            base_name = self.server.prefix + _sanitize_name(server_name)
            if not is_valid_tool_name(base_name) or base_name in self._reserved_names:
                base_name = _sanitize_name(f"{self.name}_{base_name}")
            candidates = (base_name if number == 1 else f"{base_name}_{number}" for number in count(1))
            names[server_name] = next(name for name in candidates if name not in names.values())
        return names

    def _create_tool(self, listed: types.Tool, name: str) -> Tool:
        server = self.server
        read_only = listed.name in server.read_only

        async def call_tool(**arguments: Any) -> Any:
            result = await self._run_on_connection_loop(
                self._call_tool(listed.name, to_jsonable_python(data_of(arguments), fallback=text_of))
            )
            output = _convert_result(result)
            if result.is_error:
                # ToolError promises that nothing changed, which a failure halfway through does not.
                raise (ToolError if read_only else RuntimeError)(output.text or text_of(output.value))
            return output if output.text else output.value

        return schema_tool(
            call_tool,
            name=name,
            description=listed.description or listed.title or "",
            schema=listed.input_schema,
            read_only=read_only,
            deterministic=False,
            timeout=server.timeout,
            approval=self._needs_approval(listed.name),
        )

    def _needs_approval(self, name: str) -> bool:
        """A list in `approval` was written for the tools known at start-up, so it exempts none that is added later."""
        if isinstance(self.server.approval, list):
            return name in self.server.approval or name not in self._initial_names
        return self.server.approval

    async def _run_on_connection_loop[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        assert self._loop, "get_tools() has connected"
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(coroutine, self._loop))

    async def _call_tool(self, name: str, arguments: dict[str, Any]) -> types.CallToolResult:
        from mcp import MCPError, types

        try:
            client = await self._get_client()
        except SetupError as error:
            raise ToolError(str(error)) from None  # Nothing was sent.
        connection_task = self._connection_task
        try:
            return await client.call_tool(name, arguments)
        except MCPError as error:
            # The call is not sent again, but the next one finds a new connection.
            if (
                error.code in (types.CONNECTION_CLOSED, types.INVALID_REQUEST)
                and connection_task is self._connection_task
            ):
                self._disconnect()
            raise RuntimeError(f"MCP server '{self.name}': {error}") from error


async def _check_access(response: httpx2.Response) -> None:
    """Raise SetupError for HTTP 401 and 403, whose cause the SDK's error does not name."""
    if response.status_code in (401, 403) and response.request.method == "POST":
        raise SetupError(f"it refused access with HTTP {response.status_code}; api_key_env names the key's variable")


def _get_root_cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return str(error) or type(error).__name__


def _sanitize_name(name: str) -> str:
    return re.sub(r"^\W|[^\w.-]", "_", name)


def _convert_result(result: types.CallToolResult) -> Output:
    """The value is the structured content, if any. The model also sees each text block that does not just repeat it."""
    blocks: list[Any] = [getattr(block, "resource", block) for block in result.content]
    # A block without text, such as an image, is represented by its URI or type.
    texts = [
        block.text if hasattr(block, "text") else f"({getattr(block, 'uri', None) or block.type})" for block in blocks
    ]
    structured = result.structured_content
    if structured is None or (structured == {} and texts not in ([], ["{}"])):
        return Output("\n".join(texts))
    # The protocol's SDKs wrap a value that is not an object in this way, and send each item of a list as a block.
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    value = structured["result"] if is_wrapped else structured
    items = value if isinstance(value, list) else []
    is_item_per_block = len(items) == len(texts) and all(map(_is_serialization, texts, items, strict=True))
    extra_texts = [
        text for text in texts if not (_is_serialization(text, structured) or _is_serialization(text, value))
    ]
    if is_item_per_block or not extra_texts:
        return Output(value)
    return Output(value, text="\n".join([*extra_texts, text_of(value)]))


def _is_serialization(text: str, value: object) -> bool:
    with suppress(ValueError):
        return text == value or json.loads(text) == value
    return False
