import asyncio
import os
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from pydantic import ValidationError

from art import SetupError
from art.core.concurrency import run_sync
from art.core.transcript import Call, Segment, Transcript
from art.tools.executor import ApprovalNeeded, ToolExecutor
from art.tools.mcp import McpConnection, McpServer

pytest.importorskip("mcp")

SERVER = '''
import asyncio, os, socket, sys
from pydantic import BaseModel
from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server, calls = MCPServer("shop"), []

class Order(BaseModel):
    sku: str
    units: int

@server.tool(annotations=ToolAnnotations(read_only_hint=True))
def add(a: int, b: int = 10) -> int:
    """Add two numbers."""
    return a + b

@server.tool()
def twice(order: Order) -> Order:
    return Order(sku=order.sku, units=2 * order.units)

@server.tool()
def refuse() -> str:
    raise ToolError("Out of stock.")

@server.tool()
async def hang() -> str:
    calls.append(1)
    await asyncio.sleep(60)

@server.tool()
def hangs() -> int:
    return len(calls)

@server.tool()
def die() -> str:
    os._exit(1)

@server.tool()
def pid() -> int:
    return os.getpid()

@server.tool()
def variable(name: str) -> str:
    return os.environ.get(name, "unset")

if sys.argv[1:]:
    import uvicorn
    from starlette.responses import Response
    inner = server.streamable_http_app()

    async def app(scope, receive, send):
        allowed = scope["type"] != "http" or (b"authorization", b"Bearer sesame") in scope["headers"]
        await (inner if allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([socket.socket(fileno=int(sys.argv[1]))])
else:
    server.run()
'''


def connect_stdio(**settings):
    return closing(McpConnection("shop", McpServer(command=sys.executable, args=["-c", SERVER], **settings)))


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        descriptor = listener.fileno()
        with subprocess.Popen([sys.executable, "-c", SERVER, str(descriptor)], pass_fds=[descriptor]) as process:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            process.kill()


@pytest.fixture
def http(url, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sesame")
    return lambda **settings: closing(McpConnection("shop", McpServer(url=url, api_key_env="SHOP_KEY", **settings)))


@pytest.fixture(scope="module")
def stdio_connection():
    with connect_stdio(approval=False, env={"GIVEN": "yes"}) as connection:
        yield connection


@pytest.fixture(params=["stdio", "http"])
def connection(request, stdio_connection, http):
    with http(approval=False) as http_connection:
        yield stdio_connection if request.param == "stdio" else http_connection


async def execute_steps(tools, *calls):
    transcript = Transcript("?")
    executor = ToolExecutor({tool.name: tool for tool in tools}, transcript)
    for call in calls:
        transcript.append(Segment("model", "", Call(*call)))
        transcript.append(Segment("tool", "", await executor.run_open_step()))
    return transcript.steps


def run_steps(connection, *calls):
    return asyncio.run(execute_steps(connection.get_tools(), *calls))


def test_arguments_and_results_are_typed(connection):
    results = run_steps(connection, ("add", "2, 3"), ("twice", '{"sku": "007", "units": #1}'), ("add", "#2.units"))
    assert [step.value for step in results] == [5, {"sku": "007", "units": 10}, 20]
    assert connection.get_tools()[0].description == "Add two numbers."


def test_headers_are_sent(url, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "sesame")
    server = McpServer(url=url, headers={"Authorization": "Bearer ${SHOP_KEY}"}, approval=False)
    with closing(McpConnection("shop", server)) as connection:
        assert run_steps(connection, ("add", "2, 3"))[0].value == 5


def test_event_loops_share_connection(connection):
    tools = connection.get_tools()

    async def run_concurrently(base):
        return await asyncio.gather(*(execute_steps(tools, ("add", f"{base}, {n}")) for n in range(24)))

    with ThreadPoolExecutor() as pool:
        batches = [*pool.map(lambda base: asyncio.run(run_concurrently(base)), [0, 24]), run_sync(run_concurrently(48))]
    assert [results[0].value for batch in batches for results in batch] == list(range(72))


def test_server_annotations_are_ignored(http):
    with http() as connection:
        assert all(tool.approval and not tool.read_only for tool in connection.get_tools())
        with pytest.raises(ApprovalNeeded):
            run_steps(connection, ("add", "1, 2"))


def test_settings_filter_and_rename_tools(http):
    with http(tools=["add", "twice"], prefix="shop_", approval=["twice"], read_only=["add"]) as connection:
        declared = [(tool.name, tool.approval, tool.read_only) for tool in connection.get_tools()]
        assert declared == [("shop_add", False, True), ("shop_twice", True, False)]
        assert run_steps(connection, ("shop_add", "1, 2"))[0].value == 3


@pytest.mark.parametrize("setting", ["tools", "approval", "read_only"])
def test_unknown_tool_setting_is_rejected(http, setting):
    with http(**{setting: ["twise"]}) as connection, pytest.raises(SetupError, match=f"mcp.shop.{setting}.*'twise'"):
        connection.get_tools()


@pytest.mark.parametrize("read_only", [[], ["refuse"]])
def test_tool_error_reaches_model(http, read_only):
    with http(approval=False, read_only=read_only) as connection:
        [step] = run_steps(connection, ("refuse", ""))
    assert "Out of stock." in step.error
    assert ("may have taken effect" in step.error) == (not read_only)


def test_timed_out_call_is_not_resent(http):
    with http(approval=False, timeout=1) as connection:
        first, second, count = run_steps(connection, ("hang", ""), ("hang", ""), ("hangs", ""))
    assert "may have taken effect" in first.error
    assert (second.error, count.value) == (first.error, 1)


def test_crashed_server_is_restarted(stdio_connection):
    died, added = run_steps(stdio_connection, ("die", ""), ("add", "1, 2"))
    assert "may have taken effect" in died.error
    assert added.value == 3


def test_server_receives_only_configured_variables(stdio_connection):
    results = run_steps(stdio_connection, ("variable", "GIVEN"), ("variable", "PYTEST_CURRENT_TEST"))
    assert [step.value for step in results] == ["yes", "unset"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"command": "no-such-program"}, "no-such-program"),
        ({"command": sys.executable, "args": ["-c", "import no_such_module"]}, "No module named 'no_such_module'"),
    ],
)
def test_startup_failure_names_cause(settings, cause):
    with pytest.raises(SetupError, match=rf"^MCP server 'shop' could not be started \(.*{cause}.*\); check .*\.$"):
        McpConnection("shop", McpServer(**settings)).get_tools()


def test_connection_failure_names_cause():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        connection = McpConnection("shop", McpServer(url=f"http://127.0.0.1:{reserved.getsockname()[1]}/mcp"))
        with pytest.raises(SetupError, match=r"^MCP server 'shop' could not be reached \(.*onnect.*\); check .*\.$"):
            connection.get_tools()


@pytest.mark.parametrize(("key", "cause"), [("", "SHOP_KEY"), ("hunter\n2", "SHOP_KEY"), ("hunter2", "401")])
def test_invalid_key_is_not_shown(http, monkeypatch, key, cause):
    monkeypatch.setenv("SHOP_KEY", key)
    with http() as connection, pytest.raises(SetupError, match=cause) as raised:
        connection.get_tools()
    assert "hunter" not in str(raised.value)


@pytest.mark.parametrize(
    "settings",
    [{}, {"command": "a", "url": "http://a"}, {"url": "http://a", "args": ["b"]}, {"command": "a", "aproval": False}],
)
def test_contradictory_settings_are_rejected(settings):
    with pytest.raises(ValidationError):
        McpServer(**settings)


def test_sdk_is_lazy_and_server_stops_at_exit():
    script = """
import asyncio, sys
from art.tools.mcp import McpConnection, McpServer
connection = McpConnection("shop", McpServer(command=sys.executable, args=["-c", sys.argv[1]], tools=["pid"]))
assert "mcp" not in sys.modules
print(asyncio.run(connection.get_tools()[0]()))
"""
    process = subprocess.run([sys.executable, "-c", script, SERVER], capture_output=True, text=True, timeout=120)
    assert (process.returncode, process.stderr) == (0, "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(process.stdout), 0)
