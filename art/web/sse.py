"""Server-sent events."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from art.core.errors import ArtError
from art.core.events import Event, Listener, Reasoning, Retrying, StepFinished, StepStarted, Writing
from art.web.errors import to_api_error

EventSender = Callable[[str], None]


def format_event(data: Any, name: str | None = None) -> str:
    name_line = f"event: {name}\n" if name else ""
    return f"{name_line}data: {json.dumps(data)}\n\n"


class EventStreamResponse(Response):
    """Streams what `producer` sends. Headers wait for the first event, so an earlier error keeps its status code."""

    def __init__(self, producer: Callable[[EventSender], Awaitable[None]]) -> None:
        self._producer = producer
        self.background = None
        self.raw_headers = [(b"content-type", b"text/event-stream"), (b"x-accel-buffering", b"no")]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        events: asyncio.Queue[str | None] = asyncio.Queue()
        producer_task = asyncio.ensure_future(self._producer(events.put_nowait))
        producer_task.add_done_callback(lambda _: events.put_nowait(None))
        try:
            event = await events.get()
            if event is None:
                producer_task.result()
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            while event is not None:
                await send({"type": "http.response.body", "body": event.encode(), "more_body": True})
                event = await events.get()
        finally:
            producer_task.cancel()
        error = producer_task.exception()
        final_event = ""
        if isinstance(error, Exception):
            final_event = format_event({"error": to_api_error(error).to_dict()}, "error")
        await send({"type": "http.response.body", "body": final_event.encode()})
        if error and not isinstance(error, ArtError):
            raise error  # The server logs the traceback of an unexpected error.


def stream_run(execute_run: Callable[[Listener], Awaitable[dict[str, Any]]]) -> EventStreamResponse:
    """Stream a run's events, and then the return value of `execute_run` as the `result` event."""

    async def produce_events(send_event: EventSender) -> None:
        def handle_event(event: Event) -> None:
            match event:
                case Writing(line):
                    send_event(format_event({"line": line}, "writing"))
                case Reasoning(line):
                    send_event(format_event({"line": line}, "reasoning"))
                case Retrying(message):
                    send_event(format_event({"message": message}, "retrying"))
                case StepStarted(number, step, run_id):
                    metadata = {"run": run_id, "number": number, "reasoning": step.reasoning}
                    send_event(format_event(metadata | step.to_dict(), "step_started"))
                case StepFinished(number, step):
                    send_event(format_event({"number": number, **step.to_dict()}, "step_finished"))

        send_event(format_event(await execute_run(handle_event), "result"))

    return EventStreamResponse(produce_events)
