"""The real command behind a proxy that terminates TLS, in real Chromium."""

import http.client
import ssl
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import trustme
from browsing import ask_question, expect, follow_links, get_button, run_server, save_demonstration
from servers import ChatServer

HOSTNAME = "workbench.localhost"
"""Chromium resolves this host name to loopback, but the server does not treat it as a loopback name."""


class ProxyHandler(BaseHTTPRequestHandler):
    """As nginx is usually set up: it passes Host on, adds X-Forwarded-Proto, and streams the reply."""

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with closing(http.client.HTTPConnection("127.0.0.1", self.server.upstream)) as upstream:
            upstream.request(self.command, self.path, body, dict(self.headers) | {"X-Forwarded-Proto": "https"})
            response = upstream.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            while chunk := response.read1():
                self.wfile.write(chunk)

    do_POST = do_GET


@pytest.fixture
def proxy():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert(HOSTNAME).configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), ProxyHandler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        server.handle_error = lambda *_: (
            None
        )  # Chromium drops its first connection because the certificate authority is unknown.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_workbench_works_behind_tls_proxy(page, proxy, project):
    flags = ["--allow-host", HOSTNAME, "--project", project]
    with ChatServer(["Q1: [calc] 6 * 7", "Ans: #1"]) as model, run_server(model.url, *flags) as link:
        proxy.upstream = link.port
        key = link.params["key"]
        assert page.goto(f"https://other.localhost:{proxy.server_port}/?key={key}").status == 403
        page.goto(address := f"https://{HOSTNAME}:{proxy.server_port}/")
        page.get_by_label("Key").fill(key)
        get_button(page, "Enter").click()
        ask_question(page, "Six sevens?")
        expect(page.locator("#answer")).to_have_text("42")
        expect(save_demonstration(page, "sums")).to_contain_text("Saved in sums")
        follow_links(page, "Tasks")
        page.get_by_label("A new task's name").fill("More sums")
        get_button(page, "New task").click()
        expect(page.locator("h1")).to_contain_text("More_sums")
        follow_links(page, "API")
        expect(page.locator("main")).to_contain_text(f"{address}v1 as their base URL")
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
