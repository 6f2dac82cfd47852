"""`art batch` against a loopback server: throughput relative to the ideal rate, and memory use by row count.

python benchmarks/batch.py rate [--retrieve]
python benchmarks/batch.py memory
"""

import argparse
import asyncio
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

LATENCY = 0.2
IN_FLIGHT = 64
RATE_ROWS = 3200


class Server:
    """A minimal server that calls the calculator and then answers with its result, in two requests per row."""

    def __init__(self) -> None:
        self.times: list[float] = []
        loop = asyncio.new_event_loop()
        server = loop.run_until_complete(asyncio.start_server(self._handle_connection, "127.0.0.1", 0, backlog=512))
        self.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        threading.Thread(target=loop.run_forever, daemon=True).start()

    async def _handle_connection(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                body = await reader.readexactly(int(head.lower().split(b"content-length:")[1].split()[0]))
                self.times.append(time.perf_counter())
                text = "Ans: #1" if b"1207 * 4" in body else "Q1: [calc] 1207 * 4"
                await asyncio.sleep(LATENCY)
                event = {"choices": [{"delta": {"content": text}, "finish_reason": "stop"}]}
                data = f"data: {json.dumps(event)}\n\ndata: [DONE]\n\n"
                headers = f"Content-Type: text/event-stream\r\nContent-Length: {len(data)}"
                writer.write(f"HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{data}".encode())
        except asyncio.IncompleteReadError, ConnectionError:
            writer.close()


def write_questions(directory: Path, count: int) -> Path:
    path = directory / f"{count}.jsonl"
    with path.open("w") as file:
        for number in range(count):
            print(
                json.dumps({"id": number, "input": f"A bus has {number} rows of 4 seats. How many seats?"}), file=file
            )
    return path


def measure_rate(directory: Path, retrieve: bool) -> None:
    """With `retrieve`, each question is embedded to choose its demonstrations; otherwise one task is named."""
    server = Server()
    (directory / "tasks").mkdir()
    demonstration = "Input: What is {0} * 2?\nQ1: [calc] {0} * 2\n#1: {1}\nQ2: [EOQ]\nAns: #1\n"
    (directory / "tasks" / "seats.art").write_text("----\n".join(demonstration.format(n, n * 2) for n in (3, 4)))
    files = [str(write_questions(directory, RATE_ROWS)), "-o", str(directory / "out.jsonl")]
    flags = ["--model", "openai:x", "--base-url", server.url, "--concurrency", str(IN_FLIGHT)]
    flags += [] if retrieve else ["--library", str(directory / "tasks"), "--task", "seats"]
    started = time.perf_counter()
    subprocess.run([sys.executable, "-m", "art", "batch", *files, *flags], check=True)
    total_seconds = time.perf_counter() - started
    busy = server.times[-1] + LATENCY - server.times[0]
    ideal = len(server.times) * LATENCY / IN_FLIGHT
    print(f"{len(server.times):,} requests, ideally {ideal:.1f} s. Load average {os.getloadavg()[0]:.1f}.")
    print(f"From the first request to the last reply: {busy:.1f} s, {ideal / busy:.1%} of the ideal rate.")
    print(f"The whole command: {total_seconds:.1f} s, {ideal / total_seconds:.1%}.")


def run_batch(source: Path) -> None:
    """Runs in a separate process, with a scripted model that does not retain requests."""
    from art import ScriptedModel, Solver
    from art.batch.job import Batch

    def get_reply(request: object) -> str:
        model.requests.clear()
        return "Ans: 48"

    model = ScriptedModel(get_reply)
    Batch(Solver(model, shipped_tasks=False), source, source.with_suffix(".out.jsonl"), concurrency=IN_FLIGHT).run()


def measure_memory(directory: Path) -> None:
    for count in (10_000, 100_000):
        started = time.perf_counter()
        process = subprocess.Popen([sys.executable, __file__, "answer", write_questions(directory, count)])
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("The batch failed.")
        print(f"{count:,} rows: peak {usage.ru_maxrss / 1024:.1f} MiB, {time.perf_counter() - started:.0f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["rate", "memory", "answer"])
    parser.add_argument("file", nargs="?", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--retrieve", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        match arguments.measure:
            case "rate":
                measure_rate(Path(temporary_directory), arguments.retrieve)
            case "memory":
                measure_memory(Path(temporary_directory))
            case _:
                run_batch(arguments.file)
