"""The adapter for llama-server, embedded or remote.

Prompts are sent as token ids, so that text which spells a control token is not tokenized as one. Only the
OpenAI-compatible route parses thinking and function calls, so chats that may contain those use that route.
"""

import os
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from art.core.errors import TransientError
from art.core.model import Finish, FunctionCall, Message, Request, StreamChunk, Usage
from art.models.errors import BadRequestError, parse_finish_reason
from art.models.self_hosted import openai
from art.models.self_hosted.protocol import Deployment, ProtocolRequest, ResponseSchema
from art.notations.thinking import THINK_CLOSE_TAG, THINK_OPEN_TAG

_SENTINEL = os.urandom(8).hex()
_OMIT_HEADER_FLAG = "/system_override"
"""Makes SmolLM3's chat template omit its header, whose date would invalidate the saved KV states every day."""
_LEADING_NEWLINE_RULE = r'root ::= "\n" '
_MAX_TOKEN_CACHE_ENTRIES = 2000


class TokenizedPrompt(NamedTuple):
    tokens: list[int]
    prefix_lengths: list[int]
    """The lengths of the prefixes of `tokens` that many requests share."""
    ends_in_thinking: bool = False


async def build_request(
    deployment: Deployment, request: Request, omitted_parameters: Container[str]
) -> ProtocolRequest:
    is_unconstrained_chat = request.opens_turn and not request.grammar and not deployment.profile.is_embedded
    if request.functions or (is_unconstrained_chat and not await _can_prefill_thinking(deployment)):
        chat_request = await openai.build_request(deployment, request, omitted_parameters)
        return replace(chat_request, path=f"/v1{chat_request.path}")
    request, response_prefix = _move_newline_into_prompt(request)
    prompt = await tokenize_prompt(deployment, request)
    body = {
        "prompt": prompt.tokens,
        "stream": True,
        "n_predict": request.max_tokens,
        "stop": request.stop,
        "grammar": request.grammar or "",
        "temperature": request.temperature or 0,
        "seed": -1 if request.seed is None else request.seed,
        "timings_per_token": True,  # A stream that is closed at a tool call never receives the final token counts.
        "response_fields": ["content", "stop", "stop_type", "truncated", "tokens_predicted", "timings"],
    }
    if is_unconstrained_chat and request.temperature is None:
        del body["temperature"]
    return ProtocolRequest("/completion", _add_model_id(deployment, body), _Decoder(prompt, response_prefix))


def _move_newline_into_prompt(request: Request) -> tuple[Request, str]:
    """Move a newline that starts the grammar to the end of the prompt. Returns the new request and the moved text.

    ".\\n" is a single token. A model that must generate the newline as a separate token misreads the preceding result.
    """
    grammar = request.grammar or ""
    if isinstance(request.prompt, str) or request.opens_turn or not grammar.startswith(_LEADING_NEWLINE_RULE):
        return request, ""
    *previous_messages, prefill = request.prompt
    prompt = (*previous_messages, replace(prefill, text=f"{prefill.text}\n"))
    return replace(request, prompt=prompt, grammar=f"root ::= {grammar.removeprefix(_LEADING_NEWLINE_RULE)}"), "\n"


async def tokenize_text(
    deployment: Deployment, text: str, *, add_special: bool = False, parse_special: bool = False
) -> list[int]:
    """`add_special` adds the model's BOS token. `parse_special` recognizes control tokens in `text`."""
    key = (text, add_special, parse_special)
    if (tokens := deployment.token_cache.get(key)) is None:
        body = {"content": text, "add_special": add_special, "parse_special": parse_special}
        response = await deployment.endpoint.post_json("/tokenize", _add_model_id(deployment, body))
        tokens = _TokenizeResponse.model_validate(response).tokens
        if len(deployment.token_cache) >= _MAX_TOKEN_CACHE_ENTRIES:
            deployment.token_cache.clear()
        deployment.token_cache[key] = tokens
    return tokens


async def tokenize_prompt(deployment: Deployment, request: Request) -> TokenizedPrompt:
    if not isinstance(request.prompt, str):
        prefill_text = "" if request.opens_turn else request.prompt[-1].text
        return await _tokenize_chat(deployment, request.prompt, prefill_text)
    prefix_text = request.prompt[: request.recurring]
    prefix = await tokenize_text(deployment, prefix_text, add_special=True) if prefix_text else []
    tokens = await tokenize_text(deployment, request.prompt, add_special=True)
    # The last token of the prefix may merge with the text that follows it.
    mismatches = (index for index, token in enumerate(prefix) if tokens[index : index + 1] != [token])
    prefix_length = next(mismatches, len(prefix))
    return TokenizedPrompt(tokens, [prefix_length] if prefix_length else [])


async def _tokenize_chat(deployment: Deployment, messages: tuple[Message, ...], prefill_text: str) -> TokenizedPrompt:
    """Tokenize the template and the messages separately, so that only the template can contain control tokens."""
    complete_messages = messages[:-1] if prefill_text else messages
    enable_thinking = bool(deployment.thinks) and not prefill_text
    template = await _render_template(deployment, complete_messages, enable_thinking)
    ends_in_thinking = template.rstrip().endswith(THINK_OPEN_TAG)
    if ends_in_thinking and not enable_thinking:
        template += f"\n{THINK_CLOSE_TAG}\n\n"
        ends_in_thinking = False
    elif enable_thinking and not ends_in_thinking and await _can_prefill_thinking(deployment):
        # After demonstrations without thinking, a model does not generate the opening tag.
        template += f"{THINK_OPEN_TAG}\n"
        ends_in_thinking = True
    tokens: list[int] = []
    prefix_lengths = []
    for index, part in enumerate(template.split(_SENTINEL)):
        is_placeholder = index % 2 == 1
        if is_placeholder:
            message = complete_messages[int(part)]
            tokens += await tokenize_text(deployment, message.text)
            if message.ends_prefix:
                prefix_lengths.append(len(tokens))
        else:
            tokens += await tokenize_text(deployment, part, add_special=index == 0, parse_special=True)
    if prefill_text:
        tokens += await tokenize_text(deployment, prefill_text)
    return TokenizedPrompt(tokens, prefix_lengths, ends_in_thinking)


async def _render_template(deployment: Deployment, messages: tuple[Message, ...], enable_thinking: bool) -> str:
    """Apply the chat template to placeholders. Each is a message's index between two sentinels."""
    placeholders = []
    for index, message in enumerate(messages):
        flag = _OMIT_HEADER_FLAG if message.role == "system" else ""
        placeholders.append({"role": message.role, "content": f"{_SENTINEL}{index}{_SENTINEL}{flag}"})
    body = {"messages": placeholders, "chat_template_kwargs": {"enable_thinking": enable_thinking}}
    response = await deployment.endpoint.post_json("/apply-template", _add_model_id(deployment, body))
    return _TemplateResponse.model_validate(response).prompt.replace(_OMIT_HEADER_FLAG, "")


async def _can_prefill_thinking(deployment: Deployment) -> bool:
    """Whether thinking is enabled and the opening tag is a single token."""
    return bool(deployment.thinks) and len(await tokenize_text(deployment, THINK_OPEN_TAG, parse_special=True)) == 1


async def can_render_function_calls(deployment: Deployment) -> bool:
    """Whether the chat template includes previous function calls in the prompt. SmolLM3's omits them."""
    calls = (FunctionCall("a" * 9, _SENTINEL, "{}"),)
    messages = (Message("user", "?"), Message("assistant", "", calls), Message("tool", "!", calls))
    body = {"messages": [openai.serialize_message(message) for message in messages]}
    await tokenize_text(deployment, _SENTINEL)  # Raises outside the `try` if the server is down or still loading.
    try:
        return _SENTINEL in str(await deployment.endpoint.post_json("/apply-template", _add_model_id(deployment, body)))
    except BadRequestError, TransientError:  # Some templates raise an error for a tool message.
        return False


def _add_model_id(deployment: Deployment, body: Mapping[str, Any]) -> Mapping[str, Any]:
    """In router mode, llama-server selects the model by this field."""
    return {**body, "model": deployment.model_id} if deployment.model_id else body


async def fetch_context_size(deployment: Deployment) -> int | None:
    # In router mode, llama-server reports a size of 0 unless the query names a model.
    properties = await deployment.endpoint.get_json("/props", **_add_model_id(deployment, {}))
    return int(properties["default_generation_settings"]["n_ctx"]) or None


class _TokenizeResponse(ResponseSchema):
    tokens: list[int]


class _TemplateResponse(ResponseSchema):
    prompt: str


class _Timings(ResponseSchema):
    cache_n: int = 0


class _Event(ResponseSchema):
    content: str = ""
    stop_type: str | None = None
    tokens_predicted: int = 0
    timings: _Timings | None = None

    @property
    def cached_tokens(self) -> int:
        return self.timings.cache_n if self.timings else 0


@dataclass
class _Decoder:
    prompt: TokenizedPrompt
    response_prefix: str
    last_event: _Event | None = None

    def decode_event(self, event: Any) -> Iterator[StreamChunk]:
        is_first_event = self.last_event is None
        self.last_event = _Event.model_validate(event)
        if is_first_event:
            yield Usage(len(self.prompt.tokens), cached_tokens=self.last_event.cached_tokens)
            if self.prompt.ends_in_thinking:
                yield THINK_OPEN_TAG
            if self.response_prefix:
                yield self.response_prefix
        if self.last_event.content:
            yield self.last_event.content

    def build_finish(self) -> Finish:
        event = self.last_event or _Event()
        usage = Usage(len(self.prompt.tokens), event.tokens_predicted, event.cached_tokens, requests=1)
        return Finish(parse_finish_reason(event.stop_type), usage)
