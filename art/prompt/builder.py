"""Renders the prompt from Jinja templates. User text is always a template value, never template source."""

import traceback
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, takewhile
from pathlib import Path
from typing import Any

from jinja2 import FileSystemLoader, StrictUndefined, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from art.core.errors import FileError
from art.core.model import Message
from art.core.tool import Tool
from art.library.task import Demonstration, Task
from art.notations import artist, react
from art.notations.base import Notation, Prompt
from art.notations.signature import format_signature
from art.notations.syntax import write_field
from art.prompt.demonstrations import Example, build_example_with_references, build_inlined_example, render_answer
from art.retrieval.selection import SelectedDemonstration, SelectionReason

_SHIPPED_TEMPLATE_DIRECTORY = Path(__file__).parent / "templates"
_MAX_HISTORY_RESULT_LENGTH = 1000


@dataclass(frozen=True)
class PromptInput:
    """The question and its options. The field names are variables of `question.jinja`."""

    question: str
    description: str
    history: Sequence[Demonstration]
    answer_format: str
    hints: Sequence[str] = ()
    """The data sources' hints about the question."""


class PromptBuilder:
    """Templates in `template_directory` replace the shipped templates of the same name."""

    def __init__(self, template_directory: Path | None, instructions: str) -> None:
        self._directories = [path for path in (template_directory, _SHIPPED_TEMPLATE_DIRECTORY) if path]
        self._instructions = instructions
        self._environment = ImmutableSandboxedEnvironment(
            loader=FileSystemLoader(self._directories, encoding="utf-8-sig"),
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters.update(
            usage=format_signature,
            typed=lambda tool: format_signature(tool) + (f" -> {tool.returns}" if tool.returns else ""),
            parameters=lambda tool: format_signature(tool).partition("] ")[2],
            artist=artist.render_example,
            react=react.render_example,
            oneline=lambda text: " ".join(text.split()),
            summary=lambda tool: tool.description.partition("\n\n")[0].replace("\n", "\n  "),
            field=lambda text, label: write_field(f"{label}:", text, exact=False),
        )
        self._get_preamble = lru_cache(maxsize=256)(self._render_preamble)

    def build_prompt(
        self, notation: Notation, prompt_input: PromptInput, demonstrations: Sequence[SelectedDemonstration]
    ) -> Prompt:
        """If `notation.uses_chat_turns`, demonstrations and earlier turns are messages. Otherwise they are text."""
        task_examples = tuple(
            (selected.task, example) for selected in demonstrations for example in _build_examples(selected, notation)
        )
        history = _build_history(prompt_input.history, notation)
        preamble = self._build_preamble(notation, task_examples)
        question_text = self._render_template(
            "question.jinja",
            vars(prompt_input)
            | {
                "history": [] if notation.uses_chat_turns else [(message.role, message.text) for message in history],
                "turns": notation.uses_chat_turns,
                "unaided": notation.prompts_for_reasoning and not task_examples,
            },
        )
        is_stable = notation.supports_demonstrations and all(selected.is_stable for selected in demonstrations)
        default_count = len(list(takewhile(lambda item: item.reason is SelectionReason.DEFAULT, demonstrations)))
        if not notation.uses_chat_turns:
            return Prompt(preamble, question_text, is_stable=is_stable, stable_example_count=default_count)
        # If only the question had the instruction above it, the model would read the instruction as part of it.
        examples = [
            _prepend_instruction(example, prompt_input.description) if index < default_count else example
            for index, (_, example) in enumerate(task_examples)
        ]
        return Prompt(
            preamble,
            question_text,
            examples=examples,
            history=history,
            is_stable=is_stable,
            stable_example_count=default_count,
        )

    def _build_preamble(self, notation: Notation, task_examples: tuple[tuple[Task, Example], ...]) -> str:
        catalog = notation.catalog
        descriptions = tuple(dict.fromkeys(task.description for task, _ in task_examples if task.description))
        return self._get_preamble(
            template_name=notation.template_name,
            resume_by=notation.resume_by,
            task_examples=() if notation.uses_chat_turns else task_examples,
            descriptions=descriptions if notation.uses_chat_turns else (),
            tools=tuple(catalog.tools[name] for name in catalog.offered if name in catalog.tools),
            steps=tuple((name, catalog.model_steps[name]) for name in catalog.offered if name not in catalog.tools),
        )

    def _render_preamble(
        self,
        template_name: str,
        resume_by: str,
        task_examples: Sequence[tuple[Task, Example]],
        descriptions: Sequence[str],
        tools: Sequence[Tool],
        steps: Sequence[tuple[str, str]],
    ) -> str:
        groups = groupby(task_examples, key=lambda pair: pair[0])
        variables = {
            "instructions": self._instructions,
            "turns": resume_by != "completion",
            "resume_by": resume_by,
            "tools": tools,
            "steps": dict(steps),
            "descriptions": descriptions,
            "tasks": [(task, [example for _, example in group]) for task, group in groups],
        }
        return self._render_template(template_name, variables)

    def _render_template(self, name: str, variables: Mapping[str, Any]) -> str:
        try:
            return self._environment.get_template(name).render(variables).strip("\n")
        except Exception as error:  # A user's template can raise any exception.
            path = next(directory / name for directory in self._directories if (directory / name).exists())
            frames = traceback.extract_tb(error.__traceback__)
            line_numbers = [frame.lineno or 1 for frame in frames if Path(frame.filename).name == name] or [1]
            line_number = error.lineno if isinstance(error, TemplateSyntaxError) else line_numbers[-1]
            raise FileError(path, line_number, f"{type(error).__name__}: {error}") from error


def _build_examples(selected: SelectedDemonstration, notation: Notation) -> list[Example]:
    """Return an example for each earlier turn of the demonstration, and then for its last turn."""
    turns = (*selected.demonstration.earlier_turns, selected.demonstration)
    if notation.supports_references:
        return [build_example_with_references(turn) for turn in turns]
    examples = (build_inlined_example(selected.task, turn, notation.catalog.tools) for turn in turns)
    return [example for example in examples if example]


@lru_cache(maxsize=1024)
def _prepend_instruction(example: Example, instruction: str) -> Example:
    example = copy(example)
    example.question = f"{instruction}\n\n{example.question}".lstrip()
    return example


def _build_history(turns: Sequence[Demonstration], notation: Notation) -> list[Message]:
    messages: list[Message] = []
    for turn in turns:
        example = build_example_with_references(turn, _MAX_HISTORY_RESULT_LENGTH)
        turn_with_steps = notation.build_history_turns(example)
        messages += turn_with_steps or [Message("user", turn.input), Message("assistant", render_answer(turn))]
    return [message for message in messages if message.text]
