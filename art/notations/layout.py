"""The layout of a request in each resume mode: one document, a prefilled assistant message, or chat turns."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from art.core.model import Message, Request, ResumeMode
from art.core.transcript import Segment
from art.notations.base import Prompt
from art.notations.thinking import remove_thinking


class Passage(NamedTuple):
    """A rendered segment."""

    is_model_output: bool
    text: str


def lay_out_request(
    resume_by: ResumeMode,
    prompt: Prompt,
    passages: Iterable[Passage],
    response_prefix: str = "",
    examples: Sequence[Message] = (),
) -> Request:
    """Return a request that continues `passages`. The response follows `response_prefix`, except in `turns` mode."""
    parts = list(passages)
    if resume_by == "completion":
        document = "\n".join([prompt.preamble, prompt.question_text, *(part.text for part in parts), response_prefix])
        return Request(document, recurring=len(prompt.preamble) if prompt.is_stable else 0)
    if resume_by == "turns" and parts and parts[-1].is_model_output:
        parts.append(Passage(False, f"Go on, from {response_prefix}" if response_prefix else "Go on."))
    elif resume_by == "prefill" and response_prefix:
        parts.append(Passage(True, response_prefix))
    return Request((*build_prefix_messages(prompt, examples), *build_turns(resume_by, prompt.question_text, parts)))


def build_prefix_messages(prompt: Prompt, examples: Sequence[Message]) -> list[Message]:
    """Return the messages before the question, with `ends_prefix` set at the end of each cacheable prefix."""
    messages = [Message("system", prompt.preamble, ends_prefix=prompt.is_stable or bool(examples)), *examples]
    if prompt.stable_example_count:
        index = _find_last_stable_message(prompt, messages)
        messages[index] = replace(messages[index], ends_prefix=True)
    if prompt.is_stable:
        messages[-1] = replace(messages[-1], ends_prefix=True)
    return [*messages, *prompt.history]


def _find_last_stable_message(prompt: Prompt, messages: Sequence[Message]) -> int:
    """Return the index of the message before the first example that varies between questions, or -1 if none varies."""
    if varying_examples := prompt.examples[prompt.stable_example_count :]:
        for index, message in enumerate(messages):
            if message.role == "user" and message.text == varying_examples[0].question:
                return index - 1
    return -1


def build_turns(resume_by: ResumeMode, question: str, passages: Iterable[Passage]) -> list[Message]:
    """Group `passages` into messages. In `prefill` mode, tool results are part of the one assistant message.

    Trailing whitespace is removed, because servers reject or trim it in a prefilled message.
    """
    parts = [Passage(False, question)]
    parts += [Passage(passage.is_model_output or resume_by == "prefill", passage.text) for passage in passages]
    return [
        Message("assistant" if is_model_output else "user", "\n".join(part.text for part in group).rstrip())
        for is_model_output, group in groupby(parts, key=lambda part: part.is_model_output)
    ]


def extract_visible_text(segment: Segment) -> str:
    """Return the text of a response that contained no step, without its thinking."""
    return remove_thinking(segment.text).strip()
