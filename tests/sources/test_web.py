import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from shipped_tools import DEFINITIONS, get_error, get_result, run_tool

from art import SetupError, ToolSetup
from art.sources.web import WikipediaSource


class SearchServiceHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        self.server.requests.append((url.path, dict(parse_qsl(url.query))))
        if self.server.reply is None:
            self.server.closing.wait()
            return
        self.server.agent = self.headers["User-Agent"]
        self.send_response(429 if self.server.retry_delays else self.server.status)
        if self.server.retry_delays:
            self.send_header("Retry-After", self.server.retry_delays.pop(0))
        self.send_header("Location", f"{self.server.url}/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(self.server.reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), SearchServiceHandler) as server:
        server.requests = []
        server.status = 200
        server.reply = {}
        server.closing = threading.Event()
        server.retry_delays = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.closing.set()
        server.shutdown()


@pytest.mark.parametrize("name", ["wikipedia", "searxng"])
def test_no_tool_without_settings(name):
    assert DEFINITIONS[name].build(ToolSetup(name, {}, (), (), None, None)) is None


def test_wikipedia_returns_introductions_in_rank_order(service):
    pages = [
        {"title": "Peru", "index": 2, "extract": "Peru is a country.", "fullurl": "https://wiki.example/Peru"},
        {"title": "Lima", "index": 1, "extract": "Lima is its capital.", "fullurl": "https://wiki.example/Lima"},
    ]
    service.reply = {"batchcomplete": True, "query": {"pages": pages}}
    outcome = run_tool("wikipedia", "capital of #1 & more", "Peru", settings={"url": f"{service.url}/w/api.php"})
    assert outcome.value == ["Lima: Lima is its capital.", "Peru: Peru is a country."]
    assert outcome.sources == ("https://wiki.example/Lima", "https://wiki.example/Peru")
    [(path, parameters)] = service.requests
    assert (path, parameters["gsrsearch"]) == ("/w/api.php", "capital of Peru & more")


def test_wikipedia_distinguishes_no_match_from_error(service):
    service.reply = {"batchcomplete": True}
    assert get_result("wikipedia", "zzz", settings={"url": service.url}) == "Nothing related was found."
    service.reply = {"error": {"code": "ratelimited", "info": "Slow down."}}
    assert "Slow down." in get_error("wikipedia", "zzz", settings={"url": service.url})


def test_wikipedia_user_agent_has_contact(service):
    get_result("wikipedia", "Lima", settings={"url": service.url, "contact": "ann@example.org"})
    assert service.agent == "art-orchestrator/0.1 (ann@example.org)"
    service.status = 403
    assert "tools.wikipedia.contact" in get_error("wikipedia", "Lima", settings={"url": service.url})


@pytest.mark.parametrize("retry_after", ["0", "Wed, 21 Oct 2015 07:28:00 GMT"])
def test_short_retry_after_is_awaited(service, retry_after):
    service.retry_delays = [retry_after]
    assert get_result("wikipedia", "Lima", settings={"url": service.url}) == "Nothing related was found."
    assert len(service.requests) == 2


@pytest.mark.parametrize("retry_after", ["600", "Fri, 31 Dec 2100 23:59:59 GMT"])
def test_long_retry_after_blocks_requests(service, monkeypatch, retry_after):
    [tool] = WikipediaSource(ToolSetup("wikipedia", {"url": service.url}, (), (), None, None)).get_tools()
    monkeypatch.setitem(DEFINITIONS, "wikipedia", tool)
    service.retry_delays = [retry_after]
    for _ in range(2):
        assert "asks for a wait" in get_error("wikipedia", "Lima")
    assert len(service.requests) == 1


@pytest.mark.parametrize("suffix", ["", "/", "/search"])
def test_searxng_returns_first_results_with_text(service, suffix):
    results = [
        {"url": f"https://example.org/{number}", "title": "Lima", "content": f"Fact {number}." if number else ""}
        for number in range(9)
    ]
    service.reply = {"results": results}
    text = get_result("searxng", "Lima", settings={"url": service.url + suffix, "count": 2})
    assert text == "(https://example.org/1) Lima: Fact 1.\n(https://example.org/2) Lima: Fact 2."
    assert service.requests == [("/search", {"q": "Lima", "format": "json"})]


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (403, {}, "search.formats"),
        (302, {}, "redirects"),
        (500, {}, "HTTP 500"),
        (200, "<html>", "not the expected JSON"),
        (200, {"results": [], "more": "x" * 2_100_000}, "larger than 2 MB"),
        (200, {"results": [], "unresponsive_engines": [["brave", "timeout"]]}, "brave"),
    ],
)
def test_service_error_names_cause(service, status, reply, message):
    service.status = status
    service.reply = reply
    assert message in get_error("searxng", "Lima", settings={"url": service.url})
    assert len(service.requests) == 1


def test_unresponsive_service_times_out(service):
    service.reply = None
    assert "within 0.3 s" in get_error("searxng", "Lima", settings={"url": service.url, "timeout": 0.3})


def test_long_query_is_not_sent(service):
    assert "300 characters" in get_error("searxng", "word " * 100, settings={"url": service.url})
    assert service.requests == []


def test_searxng_requires_url():
    with pytest.raises(SetupError, match=r"tools\.searxng\.url"):
        DEFINITIONS["searxng"].build(ToolSetup("searxng", {"count": 2}, (), (), None, None))
