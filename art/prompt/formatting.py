"""Formats a request as text or JSON for display."""

import json
from typing import Any

from art.core.model import Message, Request


def format_request(request: Request) -> str:
    if isinstance(request.prompt, str):
        return request.prompt
    return "\n\n".join(f"=== {heading}\n{text}" for heading, text in split_request(request))


def split_request(request: Request) -> list[tuple[str, str]]:
    """Return (heading, text) pairs: one for a document, or else one for the functions and one for each message."""
    if isinstance(request.prompt, str):
        return [("document", request.prompt)]
    functions = [json.dumps(vars(function), ensure_ascii=False) for function in request.functions]
    sections = [("functions", functions)] if functions else []
    for message in request.prompt:
        calls = [f"{call['name']}({call['arguments']})" for call in _serialize_calls(message)]
        sections.append((message.role, [message.text, *calls]))
    return [(heading, "\n".join(filter(None, lines))) for heading, lines in sections]


def serialize_request(request: Request) -> dict[str, Any]:
    messages = None if isinstance(request.prompt, str) else list(map(_serialize_message, request.prompt))
    return {"prompt": request.text, "messages": messages, "functions": list(map(vars, request.functions))}


def _serialize_message(message: Message) -> dict[str, Any]:
    data: dict[str, Any] = {"role": message.role, "content": message.text}
    if calls := _serialize_calls(message):
        data["calls"] = calls
    return data


def _serialize_calls(message: Message) -> list[dict[str, str]]:
    return [{"name": call.name, "arguments": call.arguments} for call in message.calls if message.role == "assistant"]
