"""The providers that have a native protocol."""

import base64
import json
import re

from providers.script import (
    CACHED_TOKEN_COUNT,
    EXPLANATION,
    SIGNATURE,
    apply_stop_strings,
    get_current_turn,
    reject_if,
    split_into_chunks,
)

ENCODED_SIGNATURE = base64.b64encode(SIGNATURE.encode()).decode()


class Responses:
    """OpenAI's Responses API, with a reasoning model that does not return its thinking."""

    content_type = "text/event-stream"
    url_suffix = "/v1"
    needs_key = True
    thinking_field = None
    model = "gpt-5.6-sol"

    def validate_request(self, path, body):
        reject_if(not path.endswith("/responses"), "Function tools with reasoning need /v1/responses")
        for name in ("stop", "seed", "max_tokens", "reasoning_effort", "temperature"):
            reject_if(name in body, f"Unsupported parameter: '{name}'", param=name, code="unsupported_parameter")
        reject_if(body.get("store") is not False, "it would keep the conversation")
        reject_if(
            any(not re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII) for tool in body.get("tools", ())), "bad name"
        )
        item_types = ("function_call", "function_call_output")
        called, answered = (
            [item["call_id"] for item in body["input"] if item.get("type") == item_type] for item_type in item_types
        )
        reject_if(called != answered, "No tool output found for function call")
        turn = get_current_turn(body["input"])
        if any(item.get("type") == "function_call" for item in turn):
            reject_if(turn[1].get("encrypted_content") != SIGNATURE, "a call without its required 'reasoning' item")

    def apply_generation_options(self, body, reply):
        return reply

    def handle_metadata_request(self, path, body):
        return None

    def generate_events(self, path, body, reply, tokens):
        return (
            event | {"sequence_number": index}
            for index, event in enumerate(self._generate_unnumbered_events(body, reply, tokens))
        )

    def _generate_unnumbered_events(self, body, reply, tokens):
        response = {"id": "resp_1", "object": "response", "created_at": 1, "model": body["model"], "output": []}
        response |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
        yield {"type": "response.created", "response": response | {"status": "in_progress"}}
        items = [({"type": "reasoning", "summary": []}, {"encrypted_content": SIGNATURE}, "", "")]
        if reply.text:
            final_fields = {
                "content": [{"type": "output_text", "text": reply.text, "annotations": []}],
                "status": "completed",
            }
            start = {"type": "message", "role": "assistant", "content": [], "status": "in_progress"}
            items.append((start, final_fields, "output_text", reply.text))
        for number, (name, arguments) in enumerate(reply.calls):
            start = {"type": "function_call", "call_id": f"call_{len(body['input'])}_{number}", "name": name}
            items.append((start | {"arguments": ""}, {"arguments": arguments}, "function_call_arguments", arguments))
        for index, (start, final_fields, event_type, text) in enumerate(items):
            item = start | {"id": f"{ {'reasoning': 'rs', 'message': 'msg'}.get(start['type'], 'fc') }_{index}"}
            position = {"output_index": index, "item_id": item["id"], "content_index": 0, "logprobs": []}
            yield {"type": "response.output_item.added", "output_index": index, "item": item}
            yield from (
                {"type": f"response.{event_type}.delta", "delta": chunk} | position for chunk in split_into_chunks(text)
            )
            yield {"type": "response.output_item.done", "output_index": index, "item": item | final_fields}
        if reply.finish:
            usage = {"input_tokens": tokens, "output_tokens": 5, "total_tokens": tokens + 5}
            usage |= {"input_tokens_details": {"cached_tokens": CACHED_TOKEN_COUNT, "cache_write_tokens": 0}}
            usage |= {"output_tokens_details": {"reasoning_tokens": 2}}
            incomplete_reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.finish)
            status = "incomplete" if incomplete_reason else "completed" if reply.finish == "stop" else "failed"
            end_fields = {
                "status": status,
                "usage": usage,
                "incomplete_details": incomplete_reason and {"reason": incomplete_reason},
            }
            yield {"type": f"response.{status}", "response": response | end_fields}

    def encode_event(self, event):
        return Anthropic.encode_event(self, event)

    def format_error(self, error):
        return {"error": error}


class Anthropic:
    """Of its models, only `legacy_model` accepts prefill and a temperature."""

    content_type = "text/event-stream"
    url_suffix = ""
    needs_key = True
    thinking_field = "thinking"
    model = "claude-fable-5-1"
    legacy_model = "claude-haiku-4-5"

    def validate_request(self, path, body):
        messages = body["messages"]
        is_legacy = body["model"] == self.legacy_model
        reject_if("temperature" in body and not is_legacy, "`temperature` is deprecated for this model.")
        reject_if("max_tokens" not in body, "max_tokens: Field required")
        if messages[-1]["role"] == "assistant":
            reject_if(not is_legacy, "This model does not support assistant message prefill.")
            reject_if(messages[-1]["content"][-1]["text"][-1].isspace(), "it cannot end with trailing whitespace")
        reject_if(not all(map(str.strip, body.get("stop_sequences", ()))), "each must contain non-whitespace")
        reject_if(json.dumps(body).count('"cache_control"') > 4, "at most 4 blocks")
        reject_if(
            any(not re.fullmatch(r"[\w-]{1,64}", tool["name"], re.ASCII) for tool in body.get("tools", ())), "bad name"
        )
        tool_use_ids = []
        for message in messages:
            blocks = message["content"]
            reject_if(
                any(block["type"] == "text" and not block["text"].strip() for block in blocks), "text must be non-empty"
            )
            reject_if(
                [block.get("tool_use_id") for block in blocks[: len(tool_use_ids)]] != tool_use_ids,
                "tool_use without tool_result",
            )
            tool_use_ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for message in get_current_turn(messages):
            if message["content"][-1]["type"] == "tool_use":
                reject_if(message["content"][0].get("signature") != SIGNATURE, "Expected `thinking` first")

    def apply_generation_options(self, body, reply):
        return apply_stop_strings(reply, body.get("stop_sequences"))

    def handle_metadata_request(self, path, body):
        return None

    def generate_events(self, path, body, reply, tokens):
        usage = {
            "input_tokens": tokens - CACHED_TOKEN_COUNT - 3,
            "cache_read_input_tokens": CACHED_TOKEN_COUNT,
            "output_tokens": 1,
        }
        message = {"id": "1", "type": "message", "role": "assistant", "model": "test", "content": []}
        yield {"type": "message_start", "message": message | {"usage": usage | {"cache_creation_input_tokens": 3}}}
        yield {"type": "ping"}
        thoughts = [{"type": "thinking_delta", "thinking": chunk} for chunk in split_into_chunks(reply.thinking)]
        signature = {"type": "signature_delta", "signature": SIGNATURE}
        blocks = [({"type": "thinking", "thinking": "", "signature": ""}, [*thoughts, signature])]
        blocks += [
            (
                {"type": "text", "text": ""},
                [{"type": "text_delta", "text": chunk} for chunk in split_into_chunks(reply.text)],
            )
        ]
        for number, (name, arguments) in enumerate(reply.calls):
            parts = [{"type": "input_json_delta", "partial_json": chunk} for chunk in split_into_chunks(arguments)]
            blocks.append(({"type": "tool_use", "id": f"toolu_{number}", "name": name, "input": {}}, parts))
        for index, (block, block_deltas) in enumerate(blocks):
            yield {"type": "content_block_start", "index": index, "content_block": block}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in block_deltas)
            yield {"type": "content_block_stop", "index": index}
        if reply.finish:
            reasons = {"stop": "tool_use" if reply.calls else "end_turn", "length": "max_tokens", "abort": "unheard_of"}
            delta = {"stop_reason": reasons.get(reply.finish, reply.finish)}
            if reply.finish == "refusal":
                delta["stop_details"] = {"type": "refusal", "category": "cyber", "explanation": EXPLANATION}
            yield {"type": "message_delta", "delta": delta, "usage": {"output_tokens": 5}}
            yield {"type": "message_stop"}

    def encode_event(self, event):
        event_type = event.get("type") if isinstance(event, dict) else "message"
        return f"event: {event_type}\ndata: {json.dumps(event, ensure_ascii=False)}\n\n"

    def format_error(self, error):
        return {"type": "error", "error": {"type": "api_error"} | error}


class Gemini:
    content_type = "text/event-stream"
    url_suffix = ""
    needs_key = True
    thinking_field = "thought"
    model = "gemini-3.6-flash"

    def validate_request(self, path, body):
        reject_if(body["contents"][-1]["role"] == "model", "Requests ending with a model turn are not supported")
        question_index = max(
            index
            for index, turn in enumerate(body["contents"])
            if turn["role"] == "user" and "text" in turn["parts"][0]
        )
        for turn in body["contents"][question_index:]:
            first = next((part for part in turn["parts"] if "functionCall" in part), None)
            reject_if(first and first.get("thoughtSignature") != ENCODED_SIGNATURE, "missing a thought_signature")

    def apply_generation_options(self, body, reply):
        return apply_stop_strings(reply, body["generationConfig"].get("stopSequences"))

    def handle_metadata_request(self, path, body):
        return None

    def generate_events(self, path, body, reply, tokens):
        parts = [{"text": chunk, "thought": True} for chunk in split_into_chunks(reply.thinking)]
        parts += [{"text": chunk} for chunk in split_into_chunks(reply.text)]
        for name, arguments in reply.calls:
            call = {"name": name, "args": json.loads(arguments or "{}")}
            parts.append({"functionCall": call, "thoughtSignature": ENCODED_SIGNATURE})
        yield from ({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts)
        if reply.finish:
            reason = {"stop": "STOP", "length": "MAX_TOKENS", "refusal": "PROHIBITED_CONTENT"}.get(
                reply.finish, "OTHER"
            )
            counts = {"promptTokenCount": tokens, "cachedContentTokenCount": CACHED_TOKEN_COUNT}
            counts |= {"candidatesTokenCount": 3, "thoughtsTokenCount": 2}
            last = {"content": {"role": "model", "parts": [{"text": ""}]}, "finishReason": reason}
            yield {"candidates": [last], "usageMetadata": counts}

    def encode_event(self, event):
        return f"data: {json.dumps(event, ensure_ascii=False)}\r\n\r\n"

    def format_error(self, error):
        return {"error": {"code": 500} | error}


class Ollama:
    content_type = "application/x-ndjson"
    url_suffix = ""
    needs_key = False
    thinking_field = "thinking"
    model = "test"

    def __init__(self):
        self.capabilities = ["completion", "tools"]
        self.thinking_controls = None
        self.default_context = 4096
        self.loaded_context = None

    def validate_request(self, path, body):
        disables_truncation = (
            body.get("truncate") is False and body.get("shift") is False and body["options"].get("num_ctx")
        )
        reject_if(not disables_truncation, "it would cut the prompt")
        reject_if(body.get("think") and "thinking" not in self.capabilities, '"test" does not support thinking')
        reject_if("tools" in body and "tools" not in self.capabilities, "test does not support tools")
        for call in (call for message in body.get("messages", ()) for call in message.get("tool_calls", ())):
            reject_if(not isinstance(call["function"]["arguments"], dict), "cannot unmarshal string")

    def apply_generation_options(self, body, reply):
        return apply_stop_strings(reply, body["options"].get("stop"))

    def handle_metadata_request(self, path, body):
        if path == "/api/chat" and "messages" not in body:
            self.loaded_context = body.get("options", {}).get("num_ctx", self.default_context)
            return {"done": True, "done_reason": "load"}
        running = [{"name": "test:latest", "context_length": self.loaded_context}] if self.loaded_context else []
        details = {"capabilities": self.capabilities, "model_info": {"llama.context_length": 65536}}
        details["thinking"] = self.thinking_controls
        return {"/api/show": details, "/api/ps": {"models": running}}.get(path)

    def generate_events(self, path, body, reply, tokens):
        parts = [{"content": "", "thinking": chunk} for chunk in split_into_chunks(reply.thinking)]
        parts += [{"content": chunk} for chunk in split_into_chunks(reply.text)]
        for name, arguments in reply.calls:
            parts.append(
                {"content": "", "tool_calls": [{"function": {"name": name, "arguments": json.loads(arguments)}}]}
            )
        for part in parts:
            yield {"done": False} | ({"message": part} if path == "/api/chat" else {"response": part["content"]})
        if reply.finish:
            counts = {"prompt_eval_count": tokens, "prompt_eval_cached_count": CACHED_TOKEN_COUNT, "eval_count": 5}
            yield {"done": True, "done_reason": {"abort": "unload"}.get(reply.finish, reply.finish)} | counts

    def encode_event(self, event):
        return json.dumps(event, ensure_ascii=False) + "\n"

    def format_error(self, error):
        return {"error": " ".join(map(str, error.values()))}
