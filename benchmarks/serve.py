"""HTTP overhead per run, and a load test with 100 clients: python benchmarks/serve.py [SECONDS]

The server runs in a separate process, with a scripted model, the shipped libraries, the real embedder and the run log.
"""

import asyncio
import itertools
import json
import multiprocessing
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter, deque

import httpx2

from art import ScriptedModel, Solver
from art.web.app import build_server, create_listener
from art.web.service import Service

CLIENTS = 100
KEY = "benchmark"
KINDS = ("whole", "stream", "chat")


def open_solver():
    def get_reply(request):
        last = request.prompt[-1].text
        return "Ans: #1" if "#1:" in last else f"Q1: [calc] {re.findall(r'[0-9]+', last)[0]} * 7"

    model = ScriptedModel(get_reply)
    model.requests = deque(maxlen=1)  # It would otherwise keep every request.
    return Solver(model, log=True)


def run_server(listener):
    build_server(Service(open_solver(), {}, 16, 256, []), KEY).run([listener])


def format_question(number):
    return f"What is {number} times seven?"


async def check_answer(client, number, kind):
    """Check that the run's steps and answer belong to this question."""
    if kind == "chat":
        body = {"messages": [{"role": "user", "content": format_question(number)}]}
        run = (await client.post("/v1/chat/completions", json=body)).raise_for_status().json()["art"]
    else:
        response = await client.post(
            "/v1/solve", json={"question": format_question(number), "stream": kind == "stream"}
        )
        run = json.loads(response.raise_for_status().text.rpartition("data: ")[2])
    seen = run["question"], [step["argument"] for step in run["steps"]], run["answer"]
    return seen == (format_question(number), [f"{number} * 7"], str(number * 7))


def create_client(url):
    return httpx2.AsyncClient(base_url=url, headers={"Authorization": f"Bearer {KEY}"}, timeout=60, trust_env=False)


async def measure_overhead(url):
    solver = open_solver()
    times = {kind: [] for kind in ("in process", *KINDS)}
    async with create_client(url) as client:
        for number, kind in zip(range(2000), itertools.cycle(times)):
            started = time.perf_counter()
            assert await (
                check_answer(client, number, kind) if kind in KINDS else solver.asolve(format_question(number))
            )
            times[kind].append(1000 * (time.perf_counter() - started))
    base = statistics.median(times.pop("in process"))
    print(f"A run in process: {base:.1f} ms")
    for kind, durations in times.items():
        print(f"Over HTTP, {kind}: {statistics.median(durations) - base:+.1f} ms")


async def measure_load(url, pid, seconds):
    numbers = itertools.count(10_000)
    outcomes = Counter()
    memory = []
    end = time.monotonic() + seconds

    async def run_client(client):
        async with client:
            while time.monotonic() < end:
                try:
                    number = next(numbers)
                    outcomes["right" if await check_answer(client, number, KINDS[number % 3]) else "mixed up"] += 1
                except (httpx2.HTTPError, KeyError) as error:
                    outcomes[type(error).__name__] += 1

    async def sample_memory():
        for _ in range(6):
            await asyncio.sleep(seconds / 6)
            memory.append(int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) / 1024)

    await asyncio.gather(sample_memory(), *(run_client(create_client(url)) for _ in range(CLIENTS)))
    print(f"{CLIENTS} clients for {seconds:g} s: {dict(outcomes)}, {outcomes.total() / seconds:.0f} runs/s")
    print(f"The server's memory at each sixth: {', '.join(f'{mb:.1f}' for mb in memory)} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as data, create_listener("127.0.0.1", 0) as listener:
        os.environ["ART_DATA_DIR"] = data
        server = multiprocessing.get_context("spawn").Process(target=run_server, args=(listener,), daemon=True)
        server.start()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        asyncio.run(measure_overhead(url))
        asyncio.run(measure_load(url, server.pid, float(sys.argv[1]) if sys.argv[1:] else 60))
