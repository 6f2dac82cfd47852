"""Middleware that limits a request's body size, and cancels its handler when the client disconnects."""

import asyncio
from dataclasses import dataclass

from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from art.web.errors import ApiError, build_error_response
from art.web.keys import current_key

MAX_BODY_BYTES = 2_000_000
MAX_UPLOAD_BYTES = 100_000_000
UPLOAD_PATH = "/data/upload"


async def read_body(request: Request) -> bytes:
    """Raise ApiError as soon as the declared or received size exceeds the limit. An admin's upload has a higher one."""
    key = current_key.get()
    is_upload = request.scope["path"] == UPLOAD_PATH and key is not None and key.has_role("admin")
    max_bytes = MAX_UPLOAD_BYTES if is_upload else MAX_BODY_BYTES
    advice = "List a larger file in art.toml." if is_upload else "Give long texts with --docs."
    size_error = ApiError(413, "too_large", f"A request can have {max_bytes:,} bytes. {advice}")
    if int(request.headers.get("content-length", 0)) > max_bytes:
        raise size_error
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise size_error
    return bytes(body)


@dataclass(frozen=True)
class RequestLifecycleMiddleware:
    """Starlette cancels only streaming responses on disconnect, so any other run would keep using the model."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        messages: asyncio.Queue[Message] = asyncio.Queue()
        try:
            messages.put_nowait({"type": "http.request", "body": await read_body(request)})
        except ApiError as error:
            response = await build_error_response(request, error)
            return await response(scope, receive, send)
        except ClientDisconnect:
            return None
        handler_task = asyncio.ensure_future(self.app(scope, messages.get, send))
        disconnect_task = asyncio.ensure_future(receive())  # The only message after the body is http.disconnect.
        try:
            await asyncio.wait([handler_task, disconnect_task], return_when=asyncio.FIRST_COMPLETED)
        finally:
            disconnect_task.cancel()
            handler_task.cancel()
        return handler_task.result() if handler_task.done() else None
