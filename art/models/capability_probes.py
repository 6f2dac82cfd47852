"""Probes for `art doctor`, which test a server's capabilities and detect features that it silently ignores."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from art.core.errors import ArtError, ContextError
from art.core.model import Finish, Function, Message, Request, ResumeMode, StreamChunk, Thinking
from art.models.factory import create_model, get_profile
from art.models.remote import STOP_PARAMETERS, RemoteModel
from art.models.retry import collect_chunks
from art.models.settings import ModelSettings
from art.notations.thinking import THINK_CLOSE_TAG, THINK_OPEN_TAG, remove_thinking

ProbeOutcome = tuple[Literal["ok", "note", "problem"], str]
"""A state and its explanation. A `problem` breaks runs under the current settings, and a `note` does not."""

_COUNTING_PROMPT = Message("user", "Count from 1 to 9, with commas between the numbers.")
_COUNTING_PREFIX = "1, 2, 3, 4,"
_LONG_PROMPT_WORD_COUNT = 5000
"""Exceeds 4,096 tokens, the length at which some servers truncate without an error."""
_REMEDIES = {
    "completion": 'Set resume_by = "turns".',
    "prefill": 'Set resume_by = "turns".',
    "grammar": "Set grammar = false.",
    "tool calls": 'Enable the server\'s tool call parser, or set notation = "art".',
}


@dataclass(frozen=True)
class Finding:
    check: str
    state: str
    detail: str


async def run_probes(settings: ModelSettings) -> AsyncIterator[Finding]:
    """Send about ten short requests, and one long request if the server does not report its context size."""
    try:
        prober = _Prober(settings)
    except ArtError as error:
        yield Finding("model", "problem", str(error))
        return
    try:
        connection_finding = await prober.run_probe("model", prober.probe_connection, is_required=True)
        yield connection_finding
        if connection_finding.state == "problem":
            return
        yield await prober.run_probe("thinking", prober.probe_thinking)
        yield await prober.run_probe("stop", prober.probe_stop_strings)
        for mode in ("completion", "prefill"):
            probe = partial(prober.probe_resume_mode, mode)
            yield await prober.run_probe(mode, probe, is_required=prober.resume_by == mode)
        yield await prober.run_probe("grammar", prober.probe_grammar, is_required=prober.uses_grammar)
        yield await prober.run_probe("context", prober.probe_context_size)
        yield await prober.run_probe("tool calls", prober.probe_tool_calls, is_required=prober.uses_function_calling)
    finally:
        prober.model.close()


class _Prober:
    def __init__(self, settings: ModelSettings) -> None:
        self._settings = settings
        self._profile = get_profile(settings)
        self._configured_model = create_model(settings)
        # Stop strings are sent only with thinking disabled.
        self.model = create_model(settings.model_copy(update={"thinking": False, "cache_responses": False}))
        self.uses_function_calling = False
        self.uses_grammar = False
        self.resume_by: ResumeMode = "turns"
        self._first_response: list[StreamChunk] = []

    async def run_probe(
        self, check: str, probe: Callable[[], Awaitable[ProbeOutcome]], is_required: bool = False
    ) -> Finding:
        """A failed `probe` is a problem if the feature `is_required` by the settings, and otherwise a note."""
        try:
            async with asyncio.timeout(None if check == "model" else self._settings.stall_seconds):
                state, detail = await probe()
        except (ArtError, TimeoutError) as error:
            state = "note"
            detail = str(error) or "The request timed out (stall_seconds)."
        remedy = _REMEDIES.get(check, "")
        detail = detail.removesuffix(remedy).strip()  # An error message may include a remedy that is already applied.
        if state == "note" and is_required:
            return Finding(check, "problem", f"{detail} {remedy}".strip())
        return Finding(check, state, detail)

    async def _send_prompt(self, prompt: str | tuple[Message, ...], **fields: Any) -> list[StreamChunk]:
        request = replace(Request(prompt, max_tokens=40 if self._profile.is_embedded else 1024), **fields)
        return await collect_chunks(self.model, request)

    async def probe_connection(self) -> ProbeOutcome:
        await self.model.prepare()
        configured_model = self._configured_model
        if not self._profile.is_embedded:  # Preparing an embedded model would start a second engine.
            await configured_model.prepare()
            configured_model.close()
        notation = self._settings.notation or configured_model.notations[0]
        self.uses_function_calling = notation == "native"
        self.resume_by = "turns" if self.uses_function_calling else configured_model.resume_by
        self.uses_grammar = self._settings.grammar and configured_model.grammars and self.resume_by != "turns"
        self._first_response = await self._send_prompt((_COUNTING_PROMPT,))
        return "ok", (
            f"{configured_model.name} replies. Programs are in the {notation} notation, and resume by {self.resume_by}."
        )

    async def probe_thinking(self) -> ProbeOutcome:
        text = _join_text(self._first_response)
        configured_thinking = self._configured_model.thinks
        has_thinking_chunk = any(isinstance(chunk, Thinking) for chunk in self._first_response)
        if not (THINK_OPEN_TAG in text or THINK_CLOSE_TAG in text or has_thinking_chunk):
            detail = "The response has no thinking when thinking is disabled."
            if configured_thinking is None and self.resume_by == "turns" and not self.uses_function_calling:
                detail += " If the model never thinks, thinking = false lets the server stop at each call."
            return "ok", detail
        if configured_thinking:
            return "ok", "The model thinks, as configured."
        if THINK_CLOSE_TAG in text and THINK_OPEN_TAG not in text:
            return "problem", "The model thinks with no opening tag. Set thinking = true."
        detail = "The model thinks before it replies. Set thinking = true."
        return ("problem", detail) if configured_thinking is False else ("note", detail)

    async def probe_stop_strings(self) -> ProbeOutcome:
        text = remove_thinking(_join_text(await self._send_prompt((_COUNTING_PROMPT,), stop=("5",))))
        if isinstance(self.model, RemoteModel) and STOP_PARAMETERS & self.model.omitted_parameters:
            return "note", "Stop strings are rejected. ART closes the stream itself."
        if "5" in text:
            return "note", "Stop strings are ignored. ART closes the stream itself."
        if "4" in text:
            return "ok", "Stop strings are applied."
        return "note", "The model did not count, or was stopped while thinking. ART closes the stream itself."

    async def probe_resume_mode(self, mode: ResumeMode) -> ProbeOutcome:
        if mode not in self._profile.resume_modes:
            return "note", "This provider does not support it."
        messages = (_COUNTING_PROMPT, Message("assistant", _COUNTING_PREFIX))
        chunks = await self._send_prompt(_COUNTING_PREFIX if mode == "completion" else messages, max_tokens=16)
        if _join_text(chunks).lstrip().startswith("5"):
            return "ok", "The model continues the given text."
        return "note", "The model did not continue the given text."

    async def probe_grammar(self) -> ProbeOutcome:
        if not self._profile.grammar_field:
            return "note", "This provider has no constrained decoding. A malformed step is retried with feedback."
        prompt = _COUNTING_PREFIX if self.resume_by == "completion" else (_COUNTING_PROMPT,)
        chunks = await self._send_prompt(prompt, grammar='root ::= "xyzzy"', max_tokens=16)
        if _join_text(chunks).strip() == "xyzzy":
            return "ok", "The server enforces the grammar."
        return "note", "The server does not enforce the grammar."

    async def probe_context_size(self) -> ProbeOutcome:
        configured_size = self.model.context
        if not isinstance(self.model, RemoteModel):
            return "ok", f"{configured_size:,} tokens."
        server_size = await self.model.fetch_context_size()
        if not server_size:
            word_count = configured_size * 3 // 4 if configured_size else _LONG_PROMPT_WORD_COUNT
            return await self._probe_truncation(min(word_count, _LONG_PROMPT_WORD_COUNT))
        detail = f"The server accepts {server_size:,} tokens"
        if not configured_size:
            return "ok", f"{detail}."
        if configured_size > server_size:
            return "problem", f"{detail}, not {configured_size:,}. Set context = {server_size}."
        return "ok", f"{detail}, of which {configured_size:,} are used."

    async def _probe_truncation(self, word_count: int) -> ProbeOutcome:
        try:
            *_, finish = await self._send_prompt((Message("user", "word " * word_count + "\nSay OK."),), max_tokens=16)
        except ContextError:
            return "note", f"A prompt of {word_count:,} words is rejected. Set context to the server's context size."
        usage = finish.usage if isinstance(finish, Finish) else None
        if not usage or not usage.prompt_tokens:
            return "note", "The server reports neither its context size nor token usage. Set context to its size."
        token_count = usage.prompt_tokens
        if token_count + usage.cached_tokens < word_count * 0.9:
            return "problem", (
                f"The server silently truncated {word_count:,} words to {token_count:,} tokens. "
                f"Set context = {token_count}."
            )
        return "ok", f"A prompt of {token_count:,} tokens was processed without truncation."

    async def probe_tool_calls(self) -> ProbeOutcome:
        if "native" not in self.model.notations:
            return "note", "The model's chat template has no function calls, so the native notation is not used."
        schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
        function = Function("weather", "Today's weather in a city.", schema)
        prompt = (Message("user", "Use the function: what is Oslo's weather?"),)
        *_, finish = await self._send_prompt(prompt, functions=(function,))
        if isinstance(finish, Finish) and any(call.name == function.name for call in finish.calls):
            return "ok", "The model calls functions, so the native notation can be used."
        return "note", "The model called no function."


def _join_text(chunks: list[StreamChunk]) -> str:
    return "".join(chunk for chunk in chunks if isinstance(chunk, str))
