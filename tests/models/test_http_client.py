"""The HTTP client: proxies, authentication, certificates, redirects and cookies, all on loopback."""

import base64
import os
import socket
import socketserver
import ssl
import subprocess
import sys
import threading

import pytest
import trustme
from servers import ChatServer, Reply

from art import ModelError, Solver


@pytest.fixture(autouse=True)
def no_proxies(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def solve_question(url):
    with Solver("openai:m", base_url=url, shipped_tasks=False, shipped_tools=False) as solver:
        return solver.solve("q").answer


def encode_basic_auth(login):
    return f"Basic {base64.b64encode(login.encode()).decode()}"


@pytest.mark.parametrize("variable", ["http_proxy", "ALL_PROXY"])
def test_uses_proxy_unless_host_is_exempt(monkeypatch, variable):
    with ChatServer(["Ans: direct"]) as server, ChatServer(["Ans: proxied"]) as proxy:
        monkeypatch.setenv(variable, f"me:secret@127.0.0.1:{proxy.server_port}")
        assert solve_question(server.url) == "proxied"
        assert proxy.headers[0]["Proxy-Authorization"] == encode_basic_auth("me:secret")
        monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
        assert solve_question(server.url) == "direct"


class SocksHandler(socketserver.BaseRequestHandler):
    """A SOCKS5 proxy that leads only to the test's own server."""

    def handle(self):
        self.request.recv(256)
        self.request.sendall(b"\x05\x00")
        self.server.requested_ports.append(int.from_bytes(self.request.recv(256)[-2:]))
        self.request.sendall(b"\x05\x00\x00\x01" + bytes(6))
        self.server.upstream.finish_request(self.request, self.client_address)


@pytest.mark.parametrize("name", ["compatible", "anthropic"])
def test_uses_socks_proxy(start_provider, monkeypatch, name):
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), SocksHandler) as proxy:
        monkeypatch.setenv("ALL_PROXY", f"socks5://127.0.0.1:{proxy.server_address[1]}")
        proxy.upstream, solver = start_provider(name, ["Ans: 1"])
        proxy.daemon_threads = True
        proxy.requested_ports = []
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        assert (solver.solve("q").answer, proxy.requested_ports) == ("1", [proxy.upstream.server_port])


def test_sends_url_password_as_basic_auth():
    with ChatServer(["Ans: 1"]) as server:
        assert solve_question(server.url.replace("//", "//me:p%40ss@")) == "1"
        assert server.headers[0]["Authorization"] == encode_basic_auth("me:p@ss")


def test_connection_error_omits_url_secrets():
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}/v1"
        with pytest.raises(ModelError, match=rf"Cannot reach http://{address} \(Connection refused\)") as caught:
            solve_question(f"http://me:secret@{address}?key=secret")
    assert "secret" not in str(caught.value)


def test_does_not_follow_redirect():
    with ChatServer(["Ans: 1"]) as other_server:
        redirect = Reply(status=307, headers={"Location": f"{other_server.url}/chat/completions"})
        with ChatServer([redirect]) as server, pytest.raises(ModelError, match="returned status 307"):
            solve_question(server.url)
        assert not other_server.requests


@pytest.mark.skipif(sys.platform == "darwin", reason="Certificates come from the keychain there.")
def test_verifies_server_certificate(run_art, write_file):
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    server = ChatServer(["Ans: 7"])
    authority.issue_cert("127.0.0.1").configure_cert(context)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    command = ["solve", "q", "--task=quick_sums", "--model=openai:m", "--base-url", f"https{server.url[4:]}"]
    with server:
        assert "certificate verify failed" in run_art(*command).stderr
        assert (
            run_art(*command, env={"SSL_CERT_FILE": str(write_file("ca.pem", authority.cert_pem.bytes()))}).stdout
            == "7\n"
        )


@pytest.mark.parametrize(
    "statements",
    [
        "make().solve('q'); gc.collect(); time.sleep(0.1)",
        "solver = make(); solver.solve('q')",
        "solver = make(); asyncio.run(solver.asolve('q')); asyncio.run(solver.asolve('q'))",
        "solver = make(); asyncio.new_event_loop().run_until_complete(solver.asolve('q'))",
    ],
)
def test_exits_without_warnings_if_not_closed(statements):
    with ChatServer(lambda body: "Ans: 1") as server:
        factory_code = f"make = lambda: art.Solver('openai:m', base_url='{server.url}', shipped_tasks=False)"
        process = subprocess.run(
            [sys.executable, "-c", f"import art, asyncio, gc, time\n{factory_code}\n{statements}"], capture_output=True
        )
    assert (process.returncode, process.stderr) == (0, b"")


def test_does_not_return_cookies():
    with ChatServer([Reply("Q1: [calc] 6*7", headers={"Set-Cookie": "session=1"}), "Ans: #1"]) as server:
        with Solver("openai:m", base_url=server.url, shipped_tasks=False) as solver:
            assert solver.solve("q").answer == "42"
        assert [headers.get("Cookie") for headers in server.headers] == [None, None]


@pytest.mark.parametrize("use_proxy", [False, True])
def test_sends_url_query_without_logging_it(caplog, monkeypatch, use_proxy):
    caplog.set_level("DEBUG")
    with ChatServer(["Ans: 1"]) as server:
        if use_proxy:
            monkeypatch.setenv("http_proxy", f"127.0.0.1:{server.server_port}")
        assert solve_question(server.url.replace("//", "//me:secret@") + "?key=secret") == "1"
    path = f"{server.url if use_proxy else '/v1'}/chat/completions?key=secret"
    assert server.paths == [path]
    assert "HTTP Request" in caplog.text
    assert "secret" not in caplog.text
