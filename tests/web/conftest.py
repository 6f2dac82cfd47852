import threading
from contextlib import ExitStack
from pathlib import Path

import httpx2
import pytest

from art import ScriptedModel, Solver, tool
from art.project.trust import initialize_project
from art.web.app import build_server, create_listener
from art.web.service import Service

API_KEY = "the-key"


@pytest.fixture
def project(tmp_path):
    initialize_project(tmp_path)
    return tmp_path


@pytest.fixture
def payments():
    return []


@pytest.fixture
def pay_tool(payments):
    @tool(approval=True)
    def pay(amount: int) -> str:
        """Pay an amount."""
        payments.append(amount)
        return f"paid {amount}"

    return pay


@pytest.fixture
def start_server(project):
    """Start a real server on loopback, and return an authenticated client. `replies` script the model."""

    def start_server(
        *replies, model=None, default_options=None, concurrency=4, queue_size=8, allowed_hosts=(), port=0, **settings
    ):
        model = model or ScriptedModel(replies[0] if replies and callable(replies[0]) else replies)
        solver = Solver(model, log=True, **{"project": project, "shipped_tasks": False} | settings)
        server = build_server(
            Service(solver, default_options or {}, concurrency, queue_size, [Path(project)]), API_KEY, allowed_hosts
        )
        listener = create_listener("127.0.0.1", port)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()

        def stop_server(wait=True):
            server.should_exit = True
            if wait or server.server_state.tasks:
                thread.join()

        exit_stack.callback(
            stop_server, wait=False
        )  # uvicorn takes 0.2 s to shut down, and an idle server does not affect later tests.
        port = listener.getsockname()[1]
        url = f"http://127.0.0.1:{port}"
        client = httpx2.Client(
            base_url=url, headers={"Authorization": f"Bearer {API_KEY}"}, timeout=60, trust_env=False
        )
        client.url = url
        client.key = API_KEY
        client.model = model
        client.port = port
        client.stop_server = stop_server
        return exit_stack.enter_context(client)

    with ExitStack() as exit_stack:
        yield start_server


@pytest.fixture
def open_workbench(start_server, page):
    """Open a new server's sign-in URL in Chromium. The page must make no external request."""
    external_urls = []

    def open_workbench(*replies, **settings):
        client = page.client = start_server(*replies, **settings)
        page.on("request", lambda request: request.url.startswith(client.url) or external_urls.append(request.url))
        page.goto(f"{client.url}/?key={client.key}")
        return page

    yield open_workbench
    assert external_urls == []
