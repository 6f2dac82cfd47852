"""Serves a provider's protocol over HTTP, with fault injection."""

import json
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler

from servers import ChatServer

from art.models.profiles import PROFILES
from providers.native_protocols import Anthropic, Gemini, Ollama, Responses
from providers.openai_protocol import LlamaCpp, Nim, OpenAIProtocol, OpenRouter, Sglang, Vllm
from providers.script import RequestRejectedError, ScriptedReply

SERVERS = {
    "compatible": OpenAIProtocol,
    "openai": Responses,
    "gemini": Gemini,
    "openrouter": OpenRouter,
    "nim": Nim,
    "vllm": Vllm,
    "sglang": Sglang,
    "llamacpp": LlamaCpp,
    "anthropic": Anthropic,
    "ollama": Ollama,
}


class Provider(ChatServer):
    """`replies` is a list, or a function of all the text in the request; each is a string or a ScriptedReply."""

    def __init__(self, name, replies, *, strict=True, obeys_stop=True):
        super().__init__(replies)
        self.RequestHandlerClass = _Handler
        self.name = name
        self.protocol = SERVERS[name]()
        self.strict = strict
        self.obeys_stop = obeys_stop
        self.url = self.url.removesuffix("/v1") + self.protocol.url_suffix
        self.prompts = []
        self.rejections = []
        self.closing = threading.Event()

    def __exit__(self, *_):
        self.closing.set()
        super().__exit__()

    def get_solver_settings(self, monkeypatch, model=None):
        """Return keywords for `Solver`, and make this server the provider's default URL."""
        model = model or self.protocol.model
        if self.name == "compatible":
            return {"model": f"openai:{model}", "base_url": self.url}
        monkeypatch.setitem(PROFILES, self.name, replace(PROFILES[self.name], url=self.url))
        if self.protocol.needs_key:
            monkeypatch.setenv(PROFILES[self.name].key_variable, "secret-key")
        return {"model": f"{self.name}:{model}"}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self._send_json(200, self.server.protocol.handle_metadata_request(self.path, {}))

    def do_POST(self):
        server = self.server
        protocol = server.protocol
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if metadata := protocol.handle_metadata_request(self.path, body):
            return self._send_json(200, metadata)
        server.requests.append(body)
        server.headers.append({name.lower(): value for name, value in self.headers.items()})
        if protocol.needs_key and "secret-key" not in str(self.headers):
            return self._send_json(401, protocol.format_error({"message": "no key"}))
        try:
            if server.strict:
                protocol.validate_request(self.path, body)
        except RequestRejectedError as rejection:
            server.rejections.append(rejection.args[0]["message"])
            return self._send_json(400, protocol.format_error(rejection.args[0]))
        fields = ("system", "instructions", "systemInstruction", "messages", "input", "contents")
        prompt = body.get("prompt") or [body[name] for name in fields if name in body]
        text = "".join(map(chr, prompt)) if isinstance(prompt[0], int) else "\n".join(_extract_texts(prompt))
        server.prompts.append(text)
        reply = server.reply(text)
        reply = ScriptedReply(reply) if isinstance(reply, str) else reply
        if reply.status != 200:
            return self._send_json(reply.status, protocol.format_error(reply.error or {"message": "no"}), reply.headers)
        reply = protocol.apply_generation_options(body, reply) if server.obeys_stop else reply
        return self._send_stream(
            reply, reply.events or list(protocol.generate_events(self.path, body, reply, len(text)))
        )

    def _send_stream(self, reply, events):
        protocol = self.server.protocol
        if reply.fault in ("break", "stall", "error", "garbage"):
            last = {"error": [protocol.format_error({"message": "overloaded"})], "garbage": [["not", "an", "object"]]}
            events = events[: len(events) // 2] + last.get(reply.fault, [])
        self._send_headers(200, {"Content-Type": protocol.content_type, "Transfer-Encoding": "chunked"})
        data = "".join(map(protocol.encode_event, events)).encode(errors="backslashreplace")
        size = 1 if reply.fault == "split" else len(data) or 1
        chunks = (data[start : start + size] for start in range(0, len(data), size))
        self.wfile.write(b"".join(b"%x\r\n%s\r\n" % (len(chunk), chunk) for chunk in chunks))
        if reply.fault == "stall":
            self.server.closing.wait()
        self.close_connection = reply.fault in ("break", "stall")
        if not self.close_connection:
            self.wfile.write(b"0\r\n\r\n")

    def _send_json(self, status, data, headers=()):
        text = json.dumps(data).encode()
        self._send_headers(status, {"Content-Type": "application/json", "Content-Length": len(text), **dict(headers)})
        self.wfile.write(text)

    def _send_headers(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


def _extract_texts(value):
    if isinstance(value, dict):
        fields = ("content", "text", "parts", "output", "functionResponse", "response", "return_value")
        value = [value.get(name) or [] for name in fields]
    return [value] if isinstance(value, str) else [text for item in value for text in _extract_texts(item)]
