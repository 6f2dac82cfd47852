"""Tasks and their demonstrations."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from art.core.transcript import Step
from art.notations.syntax import EARLIER, SEPARATOR, write_field, write_program


@dataclass(frozen=True)
class StepLocation:
    """The 1-based line numbers of a step in its file."""

    call_line: int
    result_lines: range
    """The lines of the `#n:` field. If there is none, an empty range at the line where it would be inserted."""


@dataclass(frozen=True)
class Demonstration:
    """A question and the program that answers it.

    demonstration = Demonstration("What is 6 times 7?", (Step("calc", "6 * 7"),), "#1")
    """

    input: str
    steps: tuple[Step, ...]
    answer: str | None
    """None if the program ends with `[decline]`."""
    reasoning: str = ""
    """The reasoning between the last step and the answer."""
    line: int = field(default=0, compare=False)
    answer_line: int = field(default=0, compare=False)
    step_locations: tuple[StepLocation, ...] = field(default=(), compare=False)
    earlier_turns: tuple[Demonstration, ...] = ()
    """The preceding turns of the conversation. Each may lack a question or an answer."""

    @property
    def questions(self) -> tuple[str, ...]:
        """The questions of `earlier_turns`, followed by `input`."""
        return (*(turn.input for turn in self.earlier_turns), self.input)

    @property
    def text(self) -> str:
        """The demonstration in task file syntax."""
        turns = [
            write_program(turn.input, turn.steps, turn.answer, turn.reasoning, label=EARLIER)
            for turn in self.earlier_turns
        ]
        return "\n".join([*turns, write_program(self.input, self.steps, self.answer, self.reasoning)])

    @cached_property
    def tool_names(self) -> frozenset[str]:
        """The names of the tools and model steps that it calls."""
        return frozenset(step.tool for step in self.steps)


@dataclass(frozen=True, eq=False)
class Task:
    name: str
    description: str
    demonstrations: tuple[Demonstration, ...]
    cluster: str = ""
    path: Path | None = None
    shipped: bool = False

    @property
    def text(self) -> str:
        """The task in task file syntax."""
        header = write_field("Description:", self.description) + "\n\n" if self.description else ""
        return header + f"{SEPARATOR}\n".join(demonstration.text + "\n" for demonstration in self.demonstrations)
