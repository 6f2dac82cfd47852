"""Scripted replies, and the helpers that all protocols share."""

from dataclasses import dataclass, field, replace

SIGNATURE = "signed-by-the-provider"
EXPLANATION = "It could be used to break into a system."
CACHED_TOKEN_COUNT = 7


@dataclass
class ScriptedReply:
    text: str = ""
    thinking: str = ""
    calls: tuple = ()
    """Pairs of a function's name and its arguments."""
    finish: str | None = "stop"
    """One of stop, length, refusal and abort, or None to end the stream without a finish reason."""
    fault: str | None = None
    """A fault in mid-stream: break, stall, error or garbage. With split, each byte is a separate chunk."""
    status: int = 200
    error: dict | None = None
    headers: dict = field(default_factory=dict)
    events: list | None = None
    """Replaces the events that the protocol would generate."""


class RequestRejectedError(Exception):
    pass


def reject_if(condition, message, **fields):
    if condition:
        raise RequestRejectedError({"message": message, **fields})


def split_into_chunks(text):
    return [text[start : start + 6] for start in range(0, len(text), 6)]


def apply_stop_strings(reply, stops):
    """Stop strings match inside thinking too, and then no content follows."""
    for stop in stops or ():
        if stop in reply.thinking:
            reply = replace(reply, thinking=reply.thinking.partition(stop)[0], text="", calls=())
        reply = replace(reply, text=reply.text.partition(stop)[0])
    return reply


def get_current_turn(messages):
    """Return the messages from the last question on. In the Messages API, a tool's result is a user's message too."""
    user_indexes = [index for index, message in enumerate(messages) if message.get("role") == "user"]
    start = max((index for index in user_indexes if "tool_result" not in str(messages[index]["content"])), default=0)
    return messages[start:]
