"""The `native` notation: the provider's function calling. Demonstrations are earlier turns."""

import hashlib
import json
import re
from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from art.core.model import Finish, Function, FunctionCall, Message, Request
from art.core.serialization import replace_surrogates, text_of
from art.core.transcript import Answer, Call, Outcome, Segment, Transcript
from art.notations.argument_encoding import attach_thoughts, get_text_parameter, parse_json_object
from art.notations.base import Notation, OutputConstraints, Prompt, StepCatalog
from art.notations.direct import WholeResponseParser
from art.notations.layout import build_prefix_messages, extract_visible_text
from art.notations.signature import build_tool_schema
from art.notations.syntax import format_outcome

_VALID_FUNCTION_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
# A server without a parser for its model's call format returns the call as text, which must not become the answer.
_UNPARSED_CALL = re.compile(r"<tool_call>|<function=|\[TOOL_CALLS\]")
_CALL_AS_JSON = re.compile(r"""(["'])name\1\s*:\s*\1([\w.-]+)\1""")
_CALL_AS_CODE = re.compile(r"(?m)^\W*([\w.-]+)\(")


class FunctionCallingNotation(Notation):
    """Always resumes by turns. The provider constrains the arguments, so requests have no grammar."""

    template_name = "native.jinja"

    @property
    def uses_chat_turns(self) -> bool:
        return True

    @property
    def format_reminder(self) -> str:
        return "Call a function, with a JSON object of its parameters. Or reply with the answer alone."

    def build_request(self, prompt: Prompt, transcript: Transcript, constraints: OutputConstraints) -> Request:
        examples: list[Message] = []
        for example_index, example in enumerate(prompt.examples):
            examples += self.build_example_turns(example, example_index)
            if decline_step := example.open_step:  # Providers require a result for every call.
                examples.append(Message("tool", "Declined.", examples[-1].calls))
                examples.append(Message("assistant", decline_step.argument))
        messages = (
            *build_prefix_messages(prompt, examples),
            Message("user", prompt.question_text),
            *self._build_messages(transcript, "step0"),
        )
        return Request(messages, functions=tuple(map(self._build_function, self.catalog.offered)))

    def build_example_turns(self, example: Transcript, example_index: int) -> list[Message]:
        """Return a demonstration as messages. `example_index` makes its call ids unique in the request."""
        return [Message("user", example.question), *self._build_messages(example, f"ex{example_index:03}")]

    def create_parser(self, transcript: Transcript) -> _FunctionCallParser:
        return _FunctionCallParser(self.catalog)

    def _build_function(self, name: str) -> Function:
        if tool := self.catalog.tools.get(name):
            return Function(_sanitize_function_name(name), tool.description, build_tool_schema(tool))
        schema = {"type": "object", "properties": {"reason": {"type": "string"}}, "required": ["reason"]}
        return Function(name, self.catalog.model_steps[name], schema)

    def _build_messages(self, transcript: Transcript, id_prefix: str) -> list[Message]:
        messages: list[Message] = []
        pending_calls: list[FunctionCall] = []
        for index, (segment, thought) in enumerate(attach_thoughts(transcript)):
            match segment.meaning:
                case Call() as call:
                    provider_call = segment.opaque.get("call")
                    if not pending_calls:
                        text = segment.text if provider_call else thought
                        messages.append(Message("assistant", text, opaque=segment.opaque.get("reply", {})))
                    if provider_call:
                        pending_calls.append(FunctionCall(**provider_call))
                    else:
                        pending_calls.append(self._synthesize_function_call(call, f"{id_prefix}{index:04}"))
                    messages[-1] = replace(messages[-1], calls=tuple(pending_calls))
                case Outcome() as outcome:
                    messages.append(Message("tool", format_outcome(outcome), (pending_calls.pop(0),)))
                case Answer(text):
                    messages.append(Message("assistant", text))
                case None if segment.author != "model":
                    messages.append(Message("user", segment.text))
                case None if visible_text := extract_visible_text(segment):
                    messages.append(Message("assistant", visible_text))
        return messages

    def _synthesize_function_call(self, call: Call, call_id: str) -> FunctionCall:
        """Convert a `call` that did not come from a provider, such as a demonstration's."""
        parameter = get_text_parameter(call.tool, self.catalog)
        members = None if parameter else parse_json_object(call.argument or "{}")
        arguments = {parameter or "arguments": call.argument} if members is None else members
        return FunctionCall(call_id, _sanitize_function_name(call.tool), json.dumps(arguments, ensure_ascii=False))


def _sanitize_function_name(tool_name: str) -> str:
    """Return a name that every provider accepts."""
    if _VALID_FUNCTION_NAME.fullmatch(tool_name):
        return tool_name
    suffix = hashlib.sha256(tool_name.encode()).hexdigest()[:6]
    return re.sub(r"[^\w-]", "_", tool_name, flags=re.ASCII)[:57] + f"_{suffix}"


class _FunctionCallParser(WholeResponseParser):
    def __init__(self, catalog: StepCatalog) -> None:
        super().__init__()
        self._catalog = catalog

    def finish(self, end: Finish) -> Iterator[Segment]:
        """If the arguments of any call cannot be parsed, no call is returned."""
        text = self.text.strip()
        if not end.calls and text and not self._is_unparsed_call(text):
            yield Segment("model", text, Answer(text))
        segments = [
            _build_call_segment(function_call, replace(call, followed=function_call is not end.calls[-1]))
            for function_call in end.calls
            if (call := parse_function_call(function_call, self._catalog))
        ]
        if segments and len(segments) == len(end.calls):
            opaque = {**segments[0].opaque, "reply": _normalize_surrogates(end.opaque)}
            yield replace(segments[0], text=text, opaque=opaque, reasoning=text)
            yield from segments[1:]

    def _is_unparsed_call(self, text: str) -> bool:
        """Whether `text` has a chat template's call markers, or calls an offered tool in JSON or as code."""
        offered_names = {*self._catalog.offered, *map(_sanitize_function_name, self._catalog.offered)}
        called_names = {name for _, name in _CALL_AS_JSON.findall(text)} | set(_CALL_AS_CODE.findall(text))
        return bool(_UNPARSED_CALL.search(text) or called_names & offered_names)


def parse_function_call(function_call: FunctionCall, catalog: StepCatalog) -> Call | None:
    """Convert a provider's `function_call` to a Call. Return None if its arguments cannot be parsed."""
    tool_names = (name for name in catalog.tools if _sanitize_function_name(name) == function_call.name)
    tool_name = next(tool_names, function_call.name)
    argument = _get_arguments_json(function_call)
    parameter = get_text_parameter(tool_name, catalog)
    members = parse_json_object(argument)
    if members is None or not tool_name or (parameter and len(members) > 1):
        return None
    if parameter:
        argument = "".join(text_of(value) for value in members.values() if value is not None)
    return Call(tool_name, replace_surrogates(argument))


def _get_arguments_json(function_call: FunctionCall) -> str:
    arguments = function_call.arguments.strip()
    return "{}" if arguments in ("", "null") else arguments


def _build_call_segment(function_call: FunctionCall, call: Call) -> Segment:
    arguments = _normalize_surrogates(parse_json_object(_get_arguments_json(function_call)))
    function_call = replace(function_call, arguments=json.dumps(arguments, ensure_ascii=False))
    return Segment("model", "", call, opaque={"call": _normalize_surrogates(asdict(function_call))})


def _normalize_surrogates(data: Any) -> Any:
    """Return JSON `data` with surrogate pairs joined and lone surrogates replaced."""
    return json.loads(replace_surrogates(json.dumps(json.loads(json.dumps(data)), ensure_ascii=False)))
