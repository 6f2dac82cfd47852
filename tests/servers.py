"""A loopback server that implements OpenAI's chat completions."""

import json
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    text: str = ""
    finish: str | None = "stop"
    status: int = 200
    error: dict | None = None
    headers: dict = field(default_factory=dict)
    prompt_tokens: int | None = None


class ChatServer(ThreadingHTTPServer):
    """`replies` is a list, or a function of the request's body; each is a string or a Reply. It ignores `stop`."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, replies):
        super().__init__(("127.0.0.1", 0), _Handler)
        script = None if callable(replies) else iter(replies)
        self.reply = replies if script is None else lambda body: next(script)
        self.requests = []
        self.headers = []
        self.paths = []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Ignore errors, since clients close streams early."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.paths.append(self.path)
        self.server.headers.append(dict(self.headers))
        reply = self.server.reply(body)
        reply = Reply(reply) if isinstance(reply, str) else reply
        if reply.status != 200:
            return self._send_body(reply, "application/json", json.dumps({"error": reply.error or {"message": "no"}}))
        chunks = [reply.text[start : start + 5] for start in range(0, len(reply.text), 5)]
        events = [{"choices": [{"index": 0, "delta": {"content": chunk}}]} for chunk in chunks]
        if reply.finish:
            usage = {"prompt_tokens": reply.prompt_tokens or len(str(body)) // 4, "completion_tokens": len(chunks)}
            events += [{"choices": [{"index": 0, "delta": {}, "finish_reason": reply.finish}]}]
            events += [{"choices": [], "usage": usage}]
        lines = [json.dumps(event, ensure_ascii=False) for event in events]
        if reply.finish:
            lines.append("[DONE]")
        return self._send_body(reply, "text/event-stream", "".join(f"data: {line}\n\n" for line in lines))

    def _send_body(self, reply, content_type, text):
        with suppress(ConnectionError):
            self.send_response(reply.status)
            for name, value in {
                "Content-Type": content_type,
                "Content-Length": len(text.encode()),
                **reply.headers,
            }.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(text.encode())

    def log_message(self, *_):
        pass
