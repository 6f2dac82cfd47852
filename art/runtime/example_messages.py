"""Exports the demonstrations for a question as chat messages, for a model that other software calls."""

from dataclasses import replace
from typing import Any, Literal

from art.core.errors import require_known_names
from art.core.model import Message
from art.notations.function_calling import FunctionCallingNotation
from art.prompt.builder import PromptBuilder
from art.runtime.planner import Plan

Style = Literal["openai", "pydantic-ai"]


def build_example_messages(plan: Plan, prompt_builder: PromptBuilder, style: Style) -> list[Any]:
    """`plan` must use function calling. A decline step becomes plain text, since other software lacks that tool."""
    require_known_names("style", [style], ("openai", "pydantic-ai"))
    assert isinstance(plan.notation, FunctionCallingNotation)
    prompt = prompt_builder.build_prompt(plan.notation, plan.prompt_input, plan.demonstrations)
    messages: list[Message] = []
    for index, example in enumerate(prompt.examples):
        messages += plan.notation.build_example_turns(example, index)
        if decline_step := example.open_step:
            messages[-1] = replace(messages[-1], text=decline_step.argument, calls=())
    if style == "pydantic-ai":
        from art.models.pydantic_ai_messages import convert_messages

        return convert_messages(messages)
    from art.models.self_hosted.openai import serialize_message

    return [serialize_message(message, escape=str) for message in messages]
