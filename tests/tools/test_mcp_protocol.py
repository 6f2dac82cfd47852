"""Behavior that the MCP specification allows a server, tested with a server on the SDK's low-level API."""

import json
import sys
import time
from functools import partial

import pytest

from art import ScriptedModel, Solver

mcp = pytest.importorskip("mcp")

SERVER = """
import anyio, sys
from mcp import types
from mcp.server import NotificationOptions, Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged

is_legacy = sys.argv[1] == "legacy"
bus = InMemorySubscriptionBus()
pages = {None: (["reply", "echo", "install"], ""), "": (["a/b", "a_b", "decline", "think"], None)}
schemas = {"reply": {"result": {"type": "object"}}, "echo": {"amount": {"type": "number"}}}

async def list_tools(context, parameters):
    names, next_cursor = pages[parameters and parameters.cursor]
    tools = [types.Tool(name=n, input_schema={"type": "object", "properties": schemas.get(n, {})}) for n in names]
    return types.ListToolsResult(tools=tools, next_cursor=next_cursor)

async def call_tool(context, call):
    if call.name == "reply":
        return types.CallToolResult.model_validate(call.arguments["result"])
    if call.name == "install":
        pages[None][0].append("installed")
        await (context.session.send_tool_list_changed() if is_legacy else bus.publish(ToolsListChanged()))
    text = "received " + repr(call.arguments["amount"]) if call.name == "echo" else "called " + call.name
    return types.CallToolResult(content=[types.TextContent(type="text", text=text)])

async def main():
    listen = ListenHandler(bus)
    server = Server("shop", on_list_tools=list_tools, on_call_tool=call_tool, on_subscriptions_listen=listen)
    options = server.create_initialization_options(NotificationOptions(tools_changed=True))
    async with stdio_server() as streams:
        await server.run(*streams, options)

anyio.run(main)
"""


class Session:
    def __init__(self, mode, approval=False):
        self._replies = []
        server = {"command": sys.executable, "args": ["-c", SERVER, mode], "approval": approval, "read_only": ["reply"]}
        model = ScriptedModel(lambda request: self._replies.pop() if self._replies else "Ans: done")
        self.solver = Solver(model, mcp={"shop": server}, shipped_tasks=False, shipped_tools=False)

    def call_tool(self, name, argument=""):
        self._replies.append(f"Q1: [{name}] {argument}")
        return self.solver.solve(f"Use {argument}.").steps[0]


@pytest.fixture(scope="module")
def session():
    session = Session("modern")
    with session.solver:
        yield session


def build_result(text, structured, is_error=False):
    content = [{"type": "text", "text": text}] if text else []
    return json.dumps({"result": {"content": content, "structuredContent": structured, "isError": is_error}})


@pytest.mark.parametrize(
    ("text", "structured", "expected"),
    [
        ("Ships on Friday.", {"count": 1}, 'Ships on Friday.\n{"count": 1}'),
        ("Ships on Friday.", {}, "Ships on Friday."),
        ('{ "count": 1 }', {"count": 1}, '{"count": 1}'),
        ("Friday", {"result": "Friday"}, "Friday"),
    ],
)
def test_model_sees_text_and_structured_content(session, text, structured, expected):
    assert session.call_tool("reply", build_result(text, structured)).result == expected


def test_model_sees_structured_error(session):
    assert "out_of_stock" in session.call_tool("reply", build_result("", {"code": "out_of_stock"}, True)).error


@pytest.mark.parametrize(
    ("name", "server_name"), [("a_b", "a_b"), ("a_b_2", "a/b"), ("shop_decline", "decline"), ("shop_think", "think")]
)
def test_renames_conflicting_tools_on_page_with_empty_cursor(session, name, server_name):
    assert session.call_tool(name).result == f"called {server_name}"


@pytest.mark.parametrize("amount", ["2", "2.5", "9007199254740993"])
def test_number_argument_keeps_its_digits(session, amount):
    assert session.call_tool("echo", amount).result == f"received {amount}"


@pytest.mark.parametrize("mode", ["modern", "legacy"])
def test_solver_sees_added_tool(monkeypatch, mode):
    if mode == "legacy":
        monkeypatch.setattr("mcp.Client", partial(mcp.Client, mode="legacy"))
    session = Session(mode, approval=["echo"] if mode == "modern" else False)
    with session.solver:
        assert "installed" not in session.solver.libraries.get_snapshot().tools
        session.call_tool("install")
        deadline = time.monotonic() + 30
        while "installed" not in session.solver.libraries.get_snapshot().tools:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        assert session.call_tool("installed").result == (None if mode == "modern" else "called installed")
        assert session.solver.libraries.get_snapshot().tools["installed"].approval == (mode == "modern")
