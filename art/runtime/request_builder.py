"""Builds the next model request of a run, within the model's context window."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace

from art.core.errors import ContextError
from art.core.model import Request
from art.core.transcript import Call, Outcome, Transcript
from art.prompt.builder import PromptBuilder
from art.runtime.run_state import RunState
from art.runtime.voting import get_sampling_parameters

RESERVED_TOKENS = 256
"""The part of the context window that is kept free for the reply."""
_RECENT_TURN_COUNT = 3
"""The number of earlier turns that take precedence over the demonstrations."""


@dataclass(frozen=True)
class RequestBuilder:
    prompt_builder: PromptBuilder
    context_size: int | None
    count_tokens: Callable[[str], Awaitable[int]]

    async def build_request(self, state: RunState) -> Request:
        """Render the request, and remove old turns and demonstrations from `state` until it fits the context window."""
        while True:
            request = self._render_request(state)
            if self.context_size is None:
                return request
            token_limit = self.context_size - min(RESERVED_TOKENS, self.context_size // 4)
            if len(request.text.encode()) <= token_limit:  # A token is at least one byte, so no count is needed.
                return request
            token_count = await self.count_tokens(request.text)
            if token_count <= token_limit:
                return request
            if not shrink_prompt(state, fraction=1 - token_limit / token_count):
                raise ContextError(
                    f"The question needs {token_count:,} tokens, but the model's context has room for {token_limit:,}: "
                    "shorten it, or raise the 'context' setting if the model allows."
                )

    def _render_request(self, state: RunState) -> Request:
        plan = state.plan
        prompt_input = replace(plan.prompt_input, history=state.history)
        prompt = self.prompt_builder.build_prompt(plan.notation, prompt_input, state.demonstrations)
        if plan.extra_instruction:
            prompt = replace(prompt, preamble=f"{prompt.preamble}\n\n{plan.extra_instruction}")
        transcript = _omit_trailing_failures(state.transcript) if state.resample_count else state.transcript
        # Each resampled request of a run gets its own seed, because its prompt may equal that of the previous one.
        sample_index = len(state.transcript.corrections) if state.resample_count else 0
        temperature, seed = get_sampling_parameters(sample_index, state.request.temperature, state.request.seed)
        return replace(
            plan.notation.build_request(prompt, transcript, state.output_constraints),
            max_tokens=state.request.settings.max_tokens - state.usage.completion_tokens,
            temperature=temperature,
            seed=seed,
        )


def _omit_trailing_failures(transcript: Transcript) -> Transcript:
    """Return `transcript` without the failed steps at its end, but with the last correction message."""
    segments = transcript.segments
    end_index = len(segments)
    for index in reversed(range(len(segments))):
        meaning = segments[index].meaning
        if isinstance(meaning, Outcome) and not meaning.failed:
            break
        previous = segments[index - 1].meaning if index else None
        if isinstance(meaning, Call) and not (isinstance(previous, Call) and previous.followed):
            end_index = index
    last_message = [segment for segment in segments[end_index:] if segment.author == "user"][-1:]
    view = Transcript(transcript.question, transcript.literal)
    for segment in (*segments[:end_index], *last_message):
        view.append(segment)
    return view


def shrink_prompt(state: RunState, fraction: float | None = None) -> bool:
    """Remove old turns, then demonstrations, then recent turns. Return False if nothing is left to remove.

    `fraction` is the part of the prompt that exceeds the context window. If it is unknown, half is assumed.
    """
    turn_count = len(state.history)
    if turn_count > _RECENT_TURN_COUNT:
        removed_count = max(1, int(turn_count * (fraction or 0.5)))
        state.history = state.history[min(removed_count, turn_count - _RECENT_TURN_COUNT) :]
    elif state.demonstrations:
        _drop_demonstrations(state, 1 if fraction else (len(state.demonstrations) + 1) // 2)
    elif state.history:
        state.history = state.history[1:]
    else:
        return False
    return True


def _drop_demonstrations(state: RunState, count: int) -> None:
    """Remove the `count` lowest-scored demonstrations. The last one is of the nearest task, and is removed last."""
    demonstrations = state.demonstrations
    *other_indexes, last_index = range(len(demonstrations))
    removal_order = [*sorted(other_indexes, key=lambda index: demonstrations[index].score or 0), last_index]
    state.demonstrations = [demonstrations[index] for index in sorted(removal_order[count:])]
