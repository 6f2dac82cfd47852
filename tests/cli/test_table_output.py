"""Result tables in a terminal, in files and over MCP."""

import asyncio
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest
from openpyxl import load_workbook
from servers import ChatServer

SALES = "region,amount\n[red]North,1200\n東京,5\n[red]North,30\n=1+1,7\n"
REPLIES = ["Q1: [sql] SELECT region, sum(amount) AS total FROM sales GROUP BY region ORDER BY total DESC", "Ans: #1"]
ROWS = [["[red]North", 1230], ["=1+1", 7], ["東京", 5]]


@pytest.fixture
def server():
    with ChatServer(list(REPLIES)) as server:
        yield server


@pytest.fixture
def flags(server):
    Path("sales.csv").write_text(SALES, encoding="utf-8")
    return ["--model", "openai:x", "--base-url", server.url, "--table", "sales.csv"]


def test_terminal_shows_aligned_table(flags):
    controller, terminal = pty.openpty()
    subprocess.run([sys.executable, "-m", "art", "solve", "Totals?", *flags], stdout=terminal, check=True, timeout=120)
    lines = os.read(controller, 10_000).decode().splitlines()
    os.close(controller)
    os.close(terminal)
    assert [lines[0], *lines[2:]] == [
        "region       total",
        "[red]North    1230",
        "=1+1             7",
        "東京             5",
    ]


def test_output_writes_workbook(run_art, flags):
    assert run_art("solve", "Totals?", *flags, "-o", "out/totals.xlsx").returncode == 0
    assert [list(row) for row in load_workbook("out/totals.xlsx").active.values] == [["region", "total"], *ROWS]


def test_output_writes_chart(run_art, flags):
    assert run_art("solve", "Totals?", *flags, "-o", "totals.png").returncode == 0
    assert Path("totals.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("name", "message"), [("totals.pdf", ".csv, .xlsx"), ("sales.csv", "among the tables")])
def test_invalid_output_is_rejected_before_solving(run_art, flags, server, name, message):
    process = run_art("solve", "Totals?", *flags, "-o", name)
    assert (process.returncode, server.requests) == (2, [])
    assert message in process.stderr
    assert Path("sales.csv").read_text(encoding="utf-8") == SALES


def test_answer_without_table_writes_no_file(run_art):
    with ChatServer(["Q1: [calc] 6 * 7", "Ans: #1"]) as server:
        process = run_art("solve", "6 * 7?", "--model", "openai:x", "--base-url", server.url, "-o", "answer.csv")
    assert (process.returncode, process.stdout, Path("answer.csv").exists()) == (1, "42\n", False)
    assert "does not come from a query" in process.stderr


def test_mcp_result_has_table(flags):
    mcp = pytest.importorskip("mcp")

    async def call_solve():
        arguments = ["-m", "art", "mcp", *flags]
        parameters = mcp.StdioServerParameters(command=sys.executable, args=arguments, env=dict(os.environ))
        async with mcp.Client(parameters) as client:
            return await client.call_tool("solve", {"question": "Totals?"})

    assert asyncio.run(call_solve()).structured_content["table"] == {"columns": ["region", "total"], "rows": ROWS}
