import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from browsing import run_server
from servers import ChatServer

SCRIPTED = ["--model", "openai:scripted", "--base-url"]


def post_question(url, key):
    headers = {"Authorization": f"Bearer {key}"}
    return httpx2.post(url.join("/v1/solve"), json={"question": "6 * 7?"}, headers=headers, timeout=60, trust_env=False)


def test_listens_on_loopback_with_generated_key(run_art):
    with ChatServer(["Q1: [calc] 6 * 7", "Ans: #1"]) as model, run_server(model.url, "--describe", "Be brief.") as url:
        assert (url.host, post_question(url, "another").status_code) == ("127.0.0.1", 401)
        assert post_question(url, url.params["key"]).json()["answer"] == "42"
    assert "Be brief." in str(model.requests[0])
    assert "6 * 7?" in run_art("runs").stdout


@pytest.mark.parametrize(("flags", "key"), [([], "from-variable"), (["--api-key", "from-flag"], "from-flag")])
def test_configured_key_is_used_and_not_printed(flags, key):
    with ChatServer(["Ans: 42"]) as model, run_server(model.url, *flags, ART_API_KEY="from-variable") as url:
        assert (url.query, post_question(url, key).status_code) == (b"", 200)


def test_sigint_cancels_active_run():
    request_received = threading.Event()
    released = threading.Event()

    def block_request(_):
        request_received.set()
        released.wait()

    with ChatServer(block_request) as model, ThreadPoolExecutor() as pool:
        with run_server(model.url) as url:
            future = pool.submit(post_question, url, url.params["key"])
            assert request_received.wait(60)
        released.set()
    assert isinstance(future.exception(), httpx2.TransportError)


def test_starts_despite_invalid_task_file(write_file):
    library = write_file("mine/sums.art", "oops").parent
    with ChatServer([]) as model, run_server(model.url, "--library", str(library)) as url:
        assert post_question(url, url.params["key"]).json()["error"]["task"] == "sums"


@pytest.mark.parametrize(
    ("flags", "expected_message"),
    [
        (["--task", "missing"], "no task named"),
        (["--api-key", "a b"], "header"),
        (["--reports", "x"], "not a directory"),
    ],
)
def test_invalid_flag_fails_at_startup(run_art, flags, expected_message):
    with ChatServer([]) as model:
        process = run_art("serve", "--port", 0, *SCRIPTED, model.url, *flags)
    assert (process.returncode, process.stdout, expected_message in process.stderr) == (2, "", True)


def test_port_in_use_is_reported(run_art):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = run_art("serve", "--port", listener.getsockname()[1])
    assert (process.returncode, "Choose another --port" in process.stderr) == (2, True)
