"""Converts a chat log in OpenAI's message format to demonstrations."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from art.core.errors import SetupError
from art.core.serialization import replace_surrogates, text_of, truncate_text
from art.core.tool import Tool
from art.core.transcript import Outcome, Step
from art.library.task import Demonstration
from art.notations.references import escape_references

_MAX_EARLIER_TURNS = 2
_MAX_RESULT_LENGTH = 1000


def parse_chat_log(messages: Sequence[Mapping[str, Any]], tools: Mapping[str, Tool]) -> list[Demonstration]:
    """Return a demonstration for each user message that has an answer."""
    try:
        turns = list(_parse_turns(messages, tools))
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        raise SetupError(f"these are not chat messages in OpenAI's format ({error!r}).") from None
    if not turns:
        raise SetupError("no question in it has an answer.")
    return [
        replace(turn, earlier_turns=tuple(turns[max(0, index - _MAX_EARLIER_TURNS) : index]))
        for index, turn in enumerate(turns)
    ]


def _parse_turns(messages: Sequence[Mapping[str, Any]], tools: Mapping[str, Tool]) -> Iterator[Demonstration]:
    """Providers reuse call ids, so a result belongs to the first unanswered call with its id in the latest message."""
    question = ""
    steps: list[Step] = []
    pending_indexes: dict[str | None, list[int]] = {}
    for message in messages:
        role = message["role"]
        if role == "user":
            question = _extract_text(message)
            steps = []
            pending_indexes = {}
        elif role == "tool" and (indexes := pending_indexes.get(message["tool_call_id"])):
            index = indexes.pop(0)
            result = _extract_text(message)
            steps[index] = replace(steps[index], outcome=Outcome(truncate_text(result, _MAX_RESULT_LENGTH), result))
        elif role == "assistant" and (calls := message.get("tool_calls")):
            indexes_by_id: dict[str | None, list[int]] = {}
            for call_index, call in enumerate(calls):
                indexes_by_id.setdefault(call.get("id"), []).append(len(steps))
                reasoning = _extract_text(message) if call_index == 0 else ""
                steps.append(replace(_parse_call(call["function"], tools), reasoning=reasoning))
            pending_indexes |= indexes_by_id
        elif role == "assistant" and question and (answer := _extract_text(message)):
            yield Demonstration(question, tuple(steps), escape_references(answer, len(steps)))
            question = ""


def _parse_call(function: Mapping[str, Any], tools: Mapping[str, Tool]) -> Step:
    tool = tools.get(function["name"])
    arguments = function.get("arguments") or {}
    if isinstance(arguments, str):
        arguments = json.loads(arguments)
    if tool and tool.takes_text and len(arguments) == 1:
        text = text_of(*arguments.values())
        # Quoting makes a text such as #1 or "a" reach the tool unchanged.
        return Step(tool.name, json.dumps(text) if not tool.code and text.startswith(("#", '"', "'")) else text)
    return Step(function["name"], replace_surrogates(text_of(arguments)) if arguments else "")


def _extract_text(message: Mapping[str, Any]) -> str:
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "\n".join(part.get("text", "") for part in content)
    return replace_surrogates(text).replace("\r\n", "\n").strip()
