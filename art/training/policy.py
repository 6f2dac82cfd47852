"""The policy model's adapter for one run, and the loss mask of the tokens that it sampled."""

import asyncio
from collections.abc import AsyncGenerator, Container
from concurrent.futures import Future
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any

from art.core.errors import SetupError
from art.core.model import Finish, Model, Request, ResumeMode, StreamChunk, Usage
from art.core.transcript import Transcript

CHAT_PROMPT_ERROR = (
    "This prompt would be a chat, and training needs a program in one document: "
    "do not set direct, thinking, resume_by or the native notation."
)


@dataclass(frozen=True)
class Turn:
    """One request and its response."""

    prompt: str
    prompt_tokens: list[int]
    mask: list[int] = field(default_factory=list)
    """For each of `prompt_tokens` after the run's first prompt: 1 if it was sampled, 0 if the runtime inserted it."""
    response_tokens: list[int] = field(default_factory=list)


class Policy(Model):
    """A `Model` that requests its tokens one at a time, so that the tokens of many runs can be sampled in a batch.

    The sampler takes a future from `token_requests` and resolves it with the next token of `turn`. None in that queue
    marks the end of a response.
    """

    name = "policy"
    resume_by: ResumeMode = "completion"

    def __init__(self, transcript: Transcript, tokenizer: Any, end_tokens: Container[int], context: int | None) -> None:
        self.transcript = transcript
        self.context = context
        self.token_requests: SimpleQueue[Future[int] | None] = SimpleQueue()
        self.turn = Turn(prompt="", prompt_tokens=[])
        self._last_trainable_turn = self.turn
        self._tokenizer = tokenizer
        self._end_tokens = end_tokens

    def build_training_sample(self) -> dict[str, list[int]]:
        """Return the run's tokens and loss mask under TRL's column names.

        The loop normalizes the model's output, and one sequence cannot contain both versions. The sample therefore ends
        with the first modified response, so that every trained token has the context in which it was sampled.
        """
        turn = self._last_trainable_turn
        prompt_length = len(turn.prompt_tokens) - len(turn.mask)
        return {
            "prompt_ids": turn.prompt_tokens[:prompt_length],
            "completion_ids": turn.prompt_tokens[prompt_length:] + turn.response_tokens,
            "env_mask": turn.mask + [1] * len(turn.response_tokens),
        }

    async def stream(self, request: Request) -> AsyncGenerator[StreamChunk]:
        if not isinstance(request.prompt, str):
            raise SetupError(CHAT_PROMPT_ERROR)
        turn = self._start_turn(request.prompt)
        tokens = turn.response_tokens
        yielded_length = 0
        has_stopped = False
        is_finished = False
        try:
            while not is_finished:
                future = Future[int]()
                self.token_requests.put(future)
                tokens.append(await asyncio.wrap_future(future))
                text = self._decode_tokens(tokens).rstrip("\ufffd")  # A character may span several tokens.
                is_end_token = tokens[-1] in self._end_tokens
                safe_length = len(text) if is_end_token else _find_stop_prefix(text, request.stop, yielded_length)
                has_stopped = is_end_token or text.startswith(request.stop, safe_length)
                is_finished = has_stopped or len(tokens) == request.max_tokens
                yield text[yielded_length:safe_length]
                yielded_length = safe_length
            yield Finish("stop" if has_stopped else "length", Usage(len(turn.prompt_tokens), len(tokens), requests=1))
        finally:
            self.token_requests.put(None)

    async def count(self, text: str) -> int:
        return len(self._encode_text(text))

    def _start_turn(self, prompt: str) -> Turn:
        is_first_turn = not self.turn.prompt_tokens
        can_extend = self.turn is self._last_trainable_turn and not is_first_turn
        extended_turn = self._extend_turn(prompt) if can_extend else None
        self.turn = extended_turn or Turn(prompt, self._encode_text(prompt, add_special_tokens=True))
        if is_first_turn or extended_turn:
            self._last_trainable_turn = self.turn
        return self.turn

    def _extend_turn(self, prompt: str) -> Turn | None:
        """Append the runtime's tokens to the current turn's. Returns None if `prompt` has a modified response."""
        turn = self.turn
        model_segments = (segment for segment in reversed(self.transcript.segments) if segment.author == "model")
        last_segment_text = next(model_segments).text.strip()
        if not last_segment_text:
            return None
        full_text = turn.prompt + self._decode_tokens(turn.response_tokens)
        text_before_match, matched_text, _ = full_text.rpartition(last_segment_text)
        accepted_text = (text_before_match + matched_text)[len(turn.prompt) :]
        if not accepted_text or not prompt.startswith(turn.prompt + accepted_text):
            return None
        # The model generates a few tokens past a call before the parser detects its end. Those tokens are dropped.
        appended_text = prompt.removeprefix(turn.prompt)
        model_tokens = [token for token in turn.response_tokens if token not in self._end_tokens]
        model_text = self._decode_tokens(model_tokens)
        while not (appended_text.startswith(model_text) and accepted_text.startswith(model_text.rstrip())):
            model_tokens.pop()
            model_text = self._decode_tokens(model_tokens)
        runtime_tokens = self._encode_text(appended_text.removeprefix(model_text))
        if self._decode_tokens(model_tokens + runtime_tokens) != appended_text:  # Some tokenizers prepend a space.
            return None
        return Turn(
            prompt,
            prompt_tokens=turn.prompt_tokens + model_tokens + runtime_tokens,
            mask=turn.mask + [1] * len(model_tokens) + [0] * len(runtime_tokens),
        )

    def _encode_text(self, text: str, add_special_tokens: bool = False) -> list[int]:
        """Control tokens that are spelled in `text` are encoded as ordinary text."""
        return list(self._tokenizer.encode(text, add_special_tokens=add_special_tokens, split_special_tokens=True))

    def _decode_tokens(self, tokens: list[int]) -> str:
        """Decode `tokens` after the prompt's last token. Decoded alone, they might lose a leading space."""
        prefix_tokens = self.turn.prompt_tokens[-1:]
        prefix, text = self._tokenizer.decode(
            [prefix_tokens, prefix_tokens + tokens], skip_special_tokens=True, clean_up_tokenization_spaces=False
        )
        return str(text).removeprefix(prefix)


def _find_stop_prefix(text: str, stops: tuple[str, ...], start: int) -> int:
    """Return the first index from `start` at which a stop string begins or could begin, or else `len(text)`."""
    for index in range(start, len(text)):
        if any(stop.startswith(text[index : index + len(stop)]) for stop in stops):
            return index
    return len(text)
