"""A loopback server with no delay that makes three calculator calls and then answers, in each framework's format."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CALLS = {"48271 * 365": "17618915", "17618915 + 4096": "17623011", "17623011 * 3": "52869033"}
ANSWER = CALLS["17623011 * 3"]


def _build_message(model: str, number: int, expression: str | None) -> dict:
    """Return a call, or the answer if there is no expression. The model name selects the format."""
    if model == "art":
        return {"content": f"Q{number}: [calc] {expression}" if expression else f"Q{number}: [EOQ]\nAns: {ANSWER}"}
    if model == "smolagents":
        return {"content": f"<code>print(calc({expression!r}))" if expression else f"<code>final_answer({ANSWER})"}
    arguments = {"expression": expression}
    if model == "dspy":
        call = {"name": "calc", "args": arguments} if expression else {"name": "submit", "args": {"answer": ANSWER}}
        calls = json.dumps({"tool_calls": [call]})
        return {"content": f"<next_thought>Go on.</next_thought>\n<tool_calls>{calls}</tool_calls>"}
    call = {"id": f"call{number}", "type": "function", "function": {"name": "calc", "arguments": json.dumps(arguments)}}
    return {"content": None, "tool_calls": [call]} if expression else {"content": ANSWER}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        text = self.rfile.read(int(self.headers["Content-Length"])).decode()
        request = json.loads(text)
        remaining = [
            expression for expression, result in CALLS.items() if result not in text
        ]  # The reply depends on the result, so the tool must run.
        message = _build_message(request["model"], len(CALLS) - len(remaining) + 1, remaining[0] if remaining else None)
        head = {"id": "reply", "object": "chat.completion", "created": 1, "model": request["model"]}
        usage = {"prompt_tokens": len(text) // 4, "completion_tokens": 12, "total_tokens": len(text) // 4 + 12}
        end = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in message else "stop"}
        if request.get("stream"):  # An event for each token, as real servers send.
            tokens = re.findall(r"\s?(?:\w{1,3}|\S)", message["content"])
            events = [{"choices": [{"index": 0, "delta": {"content": token}}]} for token in tokens]
            events += [{"choices": [end | {"delta": {}}]}, {"choices": [], "usage": usage}]
            lines = [*(json.dumps(head | event) for event in events), "[DONE]"]
            content_type = "text/event-stream"
            body = "".join(f"data: {line}\n\n" for line in lines)
        else:
            choice = end | {"message": {"role": "assistant", **message}}
            content_type = "application/json"
            body = json.dumps(head | {"choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256  # A connection that exceeds this backlog is delayed by one second.


@contextmanager
def start_scripted_server() -> Iterator[str]:
    """Yields its URL."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()
