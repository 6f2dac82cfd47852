"""The MCP SDK's own client against `art mcp`."""

import asyncio
import os
import sys
import threading

import pytest
from servers import ChatServer

mcp = pytest.importorskip("mcp")

TOOLS = '''
from pathlib import Path
from art import tool

print("Noise on standard output.")

@tool(approval=True)
def refund(order: int) -> str:
    """Refund an order."""
    Path(__file__).with_name("refunded").write_text(str(order))
    return "done"
'''
TASK = "Input: 2 and 2?\nQ1: [calc] 2+2\n#1: 4\nQ2: [EOQ]\nAns: #1\n----\nInput: Nothing?\nAns: 0\n"


def test_mcp_client_can_solve_but_not_approve(run_art, write_file):
    tools = write_file("tools/shop.py", TOOLS).parent
    library = write_file("library/sums.art", TASK).parent
    calls = [
        ("solve", {"question": "What is 6 times 7?", "task": "sums", "answer_type": "int"}),
        ("examples", {"question": "3 and 3?", "task": "sums"}),
        ("solve", {"question": "Refund order 5.", "task": "sums", "choices": ["done", "refused"]}),
        ("solve", {"question": "Refund order 5.", "approve": True}),
        ("solve", {"question": " "}),
    ]

    async def run_session(url):
        flags = ["--model=openai:m", f"--base-url={url}", f"--tools={tools}", f"--library={library}"]
        command = mcp.StdioServerParameters(
            command=sys.executable, args=["-m", "art", "mcp", *flags], env=dict(os.environ)
        )
        async with mcp.Client(command) as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["solve", "examples"]
            with pytest.raises(mcp.MCPError, match="no tool named 'approve'") as raised:
                await client.call_tool("approve", {})
            assert raised.value.code == mcp.types.INVALID_PARAMS
            return [await client.call_tool(*call) for call in calls]

    with ChatServer(["Q1: [calc] 6*7", "Ans: #1", "Q1: [refund] 5", "Ans: #1"]) as server:
        results = asyncio.run(run_session(server.url))
        solved, examples, paused, *invalid_results = (result.structured_content for result in results)
        assert [result.is_error for result in results] == [False, False, True, True, True]
        assert (solved["answer"], solved["answer_source"]) == ("42", "tool")
        assert [message["role"] for message in examples["messages"][:4]] == ["user", "assistant", "tool", "assistant"]
        assert (paused["status"], (tools / "refunded").exists()) == ("needs_approval", False)
        assert "empty" in invalid_results[1]["error"]
        assert run_art("resume", paused["id"], "--approve").stdout == "done\n"
    assert (tools / "refunded").read_text() == "5"


def test_reports_progress_until_run_finishes():
    progress_values = []
    has_progressed = threading.Event()

    async def record_progress(progress, total, message):
        progress_values.append(progress)
        if len(progress_values) == 3:
            has_progressed.set()

    async def run_session(url):
        code = "import art.cli.mcp, runpy; art.cli.mcp._PROGRESS_INTERVAL_SECONDS = 0.01\n"
        code += "runpy.run_module('art', run_name='__main__')"
        arguments = ["-c", code, "mcp", "--direct", "--model=openai:m", f"--base-url={url}"]
        command = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with mcp.Client(command) as client:
            return await client.call_tool("solve", {"question": "q"}, progress_callback=record_progress)

    with ChatServer(lambda body: "done" if has_progressed.wait(30) else "no progress") as server:
        assert asyncio.run(run_session(server.url)).structured_content["answer"] == "done"
    assert progress_values[:3] == [0, 0.01, 0.02]
