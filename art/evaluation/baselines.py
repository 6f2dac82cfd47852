"""Baselines without tools: direct or chain-of-thought prompting, with or without examples."""

import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass

from art.batch.record import BeforeEffect, Record
from art.batch.rows import Row
from art.core.errors import ContextError
from art.core.model import Message, Request, Usage, estimate_tokens
from art.core.serialization import replace_surrogates
from art.evaluation.scoring.answer_extraction import extract_final_answer
from art.models.retry import generate_completion
from art.prompt.demonstrations import render_answer
from art.runtime.answer_spec import create_answer_spec
from art.runtime.request import Options, parse_history
from art.solver import Solver

ANSWER_PREFIX = "The answer is"
_DIRECT_INSTRUCTION = f'Give only the final answer, with no working, as "{ANSWER_PREFIX} ...".'
_REASONING_INSTRUCTION = f'Think step by step, then end with "{ANSWER_PREFIX} ...".'


@dataclass(frozen=True)
class Example:
    question: str
    reply: str


ExampleProvider = Callable[[Row], Awaitable[tuple[Sequence[Example], Usage]]]
"""Returns the examples to show with a row, and the usage of generating them."""


async def provide_no_examples(row: Row) -> tuple[Sequence[Example], Usage]:
    return (), Usage()


def format_question(row: Row) -> str:
    """Return the question with its choices, exactly as ART's prompt shows it."""
    return create_answer_spec(row.question, None, row.choices).question


def build_instruction(options: Options) -> str | None:
    """Return the `describe` option and the answer schema, worded as in ART's prompt."""
    paragraphs = [options.get("describe")]
    schema = options.get("answer_type")
    if isinstance(schema, Mapping):
        paragraphs.append(f"Answer format, as JSON on one line: {create_answer_spec('', schema).format}")
    return "\n\n".join(filter(None, paragraphs)) or None


@dataclass(frozen=True)
class PromptingBaseline:
    """A strategy that prompts the model in its own chat format, with the same instructions and options as ART."""

    solver: Solver
    uses_reasoning: bool
    describe: str | None = None
    seed: int | None = None
    examples: ExampleProvider = provide_no_examples

    async def __call__(self, row: Row, before_effect: BeforeEffect) -> Record:
        await self.solver.model.prepare()
        start_time = time.perf_counter()
        examples, example_usage = await self.examples(row)
        while True:
            try:
                reply, answer, is_truncated, usage = await self.ask_model(row, examples)
                break
            except ContextError:
                if not examples:
                    raise
                examples = examples[1:]
        usage += example_usage
        failure_status = "token_limit" if is_truncated else "empty"
        return Record(
            status="answered" if answer else failure_status,
            answer=answer or None,
            answer_source="model" if answer else None,
            program=reply,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            seconds=round(time.perf_counter() - start_time, 3),
        )

    async def ask_model(self, row: Row, examples: Sequence[Example] = ()) -> tuple[str, str, bool, Usage]:
        """Return the whole reply, the extracted answer, whether the reply was truncated, and the usage."""
        messages = []
        for example in examples:
            messages += [self._build_question_message(example.question), Message("assistant", example.reply)]
        for turn in parse_history({"history": row.history}):
            messages += [Message("user", turn.input), Message("assistant", render_answer(turn))]
        messages.append(self._build_question_message(format_question(row)))
        reply, is_truncated, usage = await self._generate_reply(messages)
        answer = extract_final_answer(reply)
        if self.uses_reasoning and reply and (is_truncated or not answer):
            # The reasoning states no final answer, so a second request asks for it.
            messages += [Message("assistant", reply), Message("user", _DIRECT_INSTRUCTION)]
            second_reply, is_truncated, second_usage = await self._generate_reply(messages)
            answer = extract_final_answer(second_reply) or second_reply
            return f"{reply}\n{second_reply}", "" if is_truncated else answer, is_truncated, usage + second_usage
        return reply, "" if is_truncated else answer or reply, is_truncated, usage

    def _build_question_message(self, question: str) -> Message:
        format_instruction = _REASONING_INSTRUCTION if self.uses_reasoning else _DIRECT_INSTRUCTION
        paragraphs = (self.solver.settings.instructions, self.describe, question, format_instruction)
        return Message("user", "\n\n".join(filter(None, paragraphs)))

    async def _generate_reply(self, messages: Sequence[Message]) -> tuple[str, bool, Usage]:
        settings = self.solver.settings
        request = Request(tuple(messages), settings.max_tokens, temperature=settings.temperature, seed=self.seed)
        text, finish, thinking = await generate_completion(self.solver.model, request)
        estimate = Usage(estimate_tokens(request.text), estimate_tokens(thinking + text), requests=1, estimated=True)
        return replace_surrogates(text).strip(), finish.reason == "length", finish.usage or estimate
