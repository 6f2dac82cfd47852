"""Installation of the peers in their own environment, and a subprocess for each framework."""

import json
import os
import subprocess
import sys
import venv
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from peers.frameworks.job import Job

PEERS_DIRECTORY = Path(__file__).parent
PEERS = {"langgraph": "LangGraph", "smolagents": "smolagents", "pydantic_ai": "Pydantic AI", "dspy": "DSPy"}

# No telemetry, tracing, price list or version check: a peer connects only to the loopback server.
_OFFLINE = {
    "DO_NOT_TRACK": "1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGSMITH_TRACING": "false",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "OTEL_SDK_DISABLED": "true",
    "PYDANTIC_AI_NO_BANNER": "1",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
}


def install_peers(output_directory: Path) -> None:
    requirements = PEERS_DIRECTORY / "requirements.txt"
    installed = output_directory / "venv" / "requirements.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        venv.create(output_directory / "venv", clear=True, with_pip=True)
        subprocess.run(
            [output_directory / "venv/bin/python", "-m", "pip", "install", "-q", "-r", requirements], check=True
        )
        installed.write_text(requirements.read_text())


@contextmanager
def start_framework(job: Job, output_directory: Path) -> Iterator[Callable[[str], dict]]:
    """Start a framework's process. Yields a function from a question to its answer and cost."""
    python = sys.executable
    environment = None
    if job.framework != "art":  # The peers receive none of the caller's keys or proxies.
        python = output_directory / "venv/bin/python"
        environment = _OFFLINE | {"HOME": str(output_directory), "PATH": os.defpath}

    def send_message(message: object) -> dict:
        print(json.dumps(message), file=process.stdin, flush=True)
        return json.loads(process.stdout.readline() or sys.exit(f"{job.framework} failed: see {log.name}."))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (output_directory / "frameworks.log").open("a") as log,
        subprocess.Popen(
            [python, PEERS_DIRECTORY / "frameworks"], cwd=output_directory, env=environment, stderr=log, **pipes
        ) as process,
    ):
        send_message(job._asdict())
        yield send_message
