"""The providers that implement OpenAI's protocol."""

import json
import re
from dataclasses import replace

from sdk_types import matches_type

from providers.script import (
    CACHED_TOKEN_COUNT,
    SIGNATURE,
    ScriptedReply,
    apply_stop_strings,
    get_current_turn,
    reject_if,
    split_into_chunks,
)


class OpenAIProtocol:
    """Any compatible server."""

    content_type = "text/event-stream"
    url_suffix = "/v1"
    extension_fields = ()
    thinking_field = "reasoning_content"
    needs_key = False
    model = "test"

    def validate_request(self, path, body):
        from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming as Chat
        from openai.types.completion_create_params import CompletionCreateParamsStreaming as Raw

        standard_body = self.strip_extensions(body)
        reject_if(not matches_type(standard_body, Chat if "chat" in path else Raw), "The SDK's types do not allow this")
        reject_if(len(body.get("stop", ())) > 4, "too many strings", param="stop")
        pending_call_ids = []
        for message in body.get("messages", ()):
            if message["role"] == "tool":
                reject_if(message["tool_call_id"] not in pending_call_ids, "a result without a call")
                pending_call_ids.remove(message["tool_call_id"])
            else:
                reject_if(pending_call_ids, "a call without a result")
                pending_call_ids = [call["id"] for call in message.get("tool_calls", ())]
        for entry in body.get("tools", ()):
            reject_if(not re.fullmatch(r"[\w-]{1,64}", entry["function"]["name"], re.ASCII), "invalid function name")

    def strip_extensions(self, value):
        """Remove this provider's extensions to OpenAI's schema."""
        if isinstance(value, dict):
            extension_names = (*self.extension_fields, self.thinking_field)
            return {name: self.strip_extensions(item) for name, item in value.items() if name not in extension_names}
        return list(map(self.strip_extensions, value)) if isinstance(value, list) else value

    def apply_generation_options(self, body, reply):
        return apply_stop_strings(reply, body.get("stop"))

    def handle_metadata_request(self, path, body):
        return {"data": [{"id": "test", "max_model_len": 4096}]} if path.endswith("/models") else None

    def generate_call_deltas(self, number, name, arguments):
        yield {"index": number, "id": f"call_{number}", "type": "function", "function": {"name": name, "arguments": ""}}
        yield from ({"index": number, "function": {"arguments": chunk}} for chunk in split_into_chunks(arguments))

    def generate_deltas(self, reply):
        yield from ({self.thinking_field: chunk} for chunk in split_into_chunks(reply.thinking))
        yield from ({"content": chunk} for chunk in split_into_chunks(reply.text))
        for number, (name, arguments) in enumerate(reply.calls):
            yield from ({"tool_calls": [part]} for part in self.generate_call_deltas(number, name, arguments))

    def get_finish_reason(self, reply):
        return {"refusal": "content_filter", "stop": "tool_calls" if reply.calls else "stop"}.get(
            reply.finish, reply.finish
        )

    def generate_events(self, path, body, reply, tokens):
        envelope = {"id": "1", "created": 1, "model": "test", "object": "chat.completion.chunk"}
        for delta in self.generate_deltas(reply):
            content = {"delta": delta} if "chat" in path else {"text": delta.get("content", "")}
            yield envelope | {"choices": [{"index": 0, "finish_reason": None, **content}]}
        if reply.finish:
            yield envelope | {"choices": [{"index": 0, "delta": {}, "finish_reason": self.get_finish_reason(reply)}]}
            usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
            yield envelope | {
                "choices": [],
                "usage": usage | {"prompt_tokens_details": {"cached_tokens": CACHED_TOKEN_COUNT}},
            }

    def encode_event(self, event):
        return f"data: {json.dumps(event, ensure_ascii=False)}\n\n"

    def format_error(self, error):
        return {"error": error}


class OpenRouter(OpenAIProtocol):
    needs_key = True
    thinking_field = "reasoning"
    extension_fields = ("plugins", "session_id", "cache_control", "reasoning_details", "usage")
    model = "anthropic/claude-sonnet-4.5"

    def validate_request(self, path, body):
        super().validate_request(path, body)
        reject_if(body.get("plugins") != [{"id": "context-compression", "enabled": False}], "it would cut the prompt")
        for message in get_current_turn(body["messages"]):
            details = message.get("reasoning_details", [])
            reject_if("tool_calls" in message and not details, "missing reasoning_details")
            reject_if(any(detail.get("signature") != SIGNATURE for detail in details), "Invalid signature in thinking")

    def generate_deltas(self, reply):
        for part in (*({"text": chunk} for chunk in split_into_chunks(reply.thinking)), {"signature": SIGNATURE}):
            yield {"reasoning": part.get("text"), "reasoning_details": [{"type": "reasoning.text", "index": 0, **part}]}
        yield from super().generate_deltas(replace(reply, thinking=""))

    def encode_event(self, event):
        return ": OPENROUTER PROCESSING\n\n" + super().encode_event(event)


class Nim(OpenAIProtocol):
    """Its thinking is in the text, and the template has written the opening tag."""

    needs_key = True

    def generate_deltas(self, reply):
        return super().generate_deltas(
            replace(reply, thinking="", text=f"{reply.thinking}</think>\n{reply.text}") if reply.thinking else reply
        )


class Vllm(OpenAIProtocol):
    thinking_field = "reasoning"
    extension_fields = ("structured_outputs", "continue_final_message", "add_generation_prompt", "chat_template_kwargs")

    def validate_request(self, path, body):
        super().validate_request(path, body)
        both = body.get("continue_final_message") and body.get("add_generation_prompt", True)
        reject_if(both, "Cannot set both `continue_final_message` and `add_generation_prompt`")

    def apply_generation_options(self, body, reply):
        if "prompt" in body and not body.get("max_tokens"):
            return ScriptedReply(reply.text[:3], finish="length")
        if (
            "messages" in body
            and body["messages"][-1]["role"] == "assistant"
            and not body.get("continue_final_message")
        ):
            return ScriptedReply("How can I help?")
        return super().apply_generation_options(body, reply)


class Sglang(Vllm):
    thinking_field = "reasoning_content"
    extension_fields = ("ebnf", "continue_final_message", "chat_template_kwargs")
    validate_request = OpenAIProtocol.validate_request


class LlamaCpp(OpenAIProtocol):
    """A token is a character."""

    url_suffix = ""
    extension_fields = ("grammar", "chat_template_kwargs")
    renders_calls = True
    """Whether its chat template shows earlier calls."""
    special_tokens = ()
    """Texts that are one token."""

    def validate_request(self, path, body):
        if path != "/completion":
            super().validate_request(path, body)

    def handle_metadata_request(self, path, body):
        if path == "/tokenize":
            return {"tokens": [0] if body["content"] in self.special_tokens else list(map(ord, body["content"]))}
        if path == "/apply-template":
            contents = [
                message["content"] + (str(message.get("tool_calls", "")) if self.renders_calls else "")
                for message in body["messages"]
            ]
            return {"prompt": "\n".join(contents)}
        # In router mode, the size is 0 unless the query names a model.
        context_size = {"/props": 0, "/props?model=test": 4096}.get(path)
        return None if context_size is None else {"default_generation_settings": {"n_ctx": context_size}}

    def generate_events(self, path, body, reply, tokens):
        if path != "/completion":
            yield from super().generate_events(path, body, reply, tokens)
            return
        yield from ({"content": chunk, "stop": False} for chunk in split_into_chunks(reply.text))
        if reply.finish:
            stop_type = {"stop": "eos", "length": "limit"}.get(reply.finish, "none")
            yield {
                "content": "",
                "stop": True,
                "stop_type": stop_type,
                "tokens_predicted": 5,
                "timings": {"cache_n": CACHED_TOKEN_COUNT},
            }
