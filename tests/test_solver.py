import asyncio
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

from servers import ChatServer

from art.core.events import Finished, StepFinished, StepStarted, Writing


def reply_with_double(request):
    if "#1: " in request.prompt[-1].text:
        return "Ans: #1"
    return f"Q1: [double] {re.search(r'[0-9]+', request.prompt[-1].text)[0]}"


async def double(n: int) -> int:
    await asyncio.sleep(0.001)
    return 2 * n


def test_sync_api_works_in_running_loop(script_solver):
    solver = script_solver(reply_with_double, tools=[double])

    async def solve_in_loop():
        return [solver.solve("1").answer, solver.solve("2").answer, list(solver.stream("3"))[-1].result.answer]

    assert asyncio.run(solve_in_loop()) == ["2", "4", "6"]


def test_solver_serves_concurrent_callers(script_solver):
    solver = script_solver(reply_with_double, tools=[double])

    async def solve_concurrently():
        return await asyncio.gather(*(solver.asolve(str(n)) for n in range(50)))

    with ThreadPoolExecutor(8) as pool:
        threaded = list(pool.map(solver.solve, map(str, range(50))))
    assert (
        [result.answer for result in threaded]
        == [result.answer for result in asyncio.run(solve_concurrently())]
        == [str(2 * n) for n in range(50)]
    )


def test_stream_emits_incremental_events(script_solver):
    async def collect_events():
        return [event async for event in script_solver("Q1: [calc] 6*7\n#1: 40", "Ans: #1", chunk=1).stream("q")]

    events = asyncio.run(collect_events())
    assert [type(event) for event in events if not isinstance(event, Writing)] == [StepStarted, StepFinished, Finished]
    assert Writing("Q1: [calc] 6*") in events
    assert "40" not in str([event for event in events if isinstance(event, Writing)])


def test_import_loads_no_heavy_module():
    code = "import sys, art.cli.main; print(sorted({'numpy', 'pydantic', 'jinja2', 'httpx2'} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


def test_self_hosted_run_imports_no_provider_sdk():
    with ChatServer(["Ans: 1"]) as server:
        run = f"art.Solver('openai:m', base_url='{server.url}', shipped_tasks=False).solve('q')"
        code = f"import sys, art; {run}; print({{'pydantic_ai', 'openai', 'opentelemetry'}} & sys.modules.keys())"
        assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"
