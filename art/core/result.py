"""The result of a run."""

from dataclasses import dataclass, field
from typing import Any, Literal

from art.core.errors import ContextError, DeclinedError, ModelError
from art.core.model import Usage
from art.core.serialization import text_of
from art.core.table import ResultTable
from art.core.tool import ToolCall
from art.core.transcript import Step

Status = Literal[
    "answered",
    "guessed",
    "declined",
    "needs_approval",
    "tool_failed",
    "invalid_answer",
    "malformed",
    "empty",
    "loop",
    "step_limit",
    "token_limit",
    "time_limit",
    "context_limit",
    "model_error",
    "bad_row",
    "cancelled",
]
AnswerSource = Literal["tool", "passage", "model"]


def get_failure_status(error: ModelError) -> Status:
    if isinstance(error, DeclinedError):
        return "declined"
    return "context_limit" if isinstance(error, ContextError) else "model_error"


@dataclass(frozen=True)
class Result:
    id: str
    question: str
    status: Status
    answer: str | None = None
    value: Any = None
    """The answer as an instance of `answer_type`, or the answer text if there is no `answer_type`."""
    answer_source: AnswerSource | None = None
    sources: tuple[str, ...] = ()
    assumed: list[str] = field(default_factory=list)
    """The numbers, ids and filter values of the program that follow from no question, instruction or result."""
    reused: str | None = None
    """The demonstration, as `task:line`, whose program answered without the model."""
    reason: str | None = None
    """One sentence that explains a `status` other than "answered"."""
    steps: tuple[Step, ...] = ()
    thinking: tuple[str, ...] = ()
    """The model's thinking output and reasoning text, in order."""
    program: str = ""
    """The run, with any earlier turns, in the format of a task file."""
    demonstrations: tuple[dict[str, Any], ...] = ()
    model: str = ""
    usage: Usage = field(default_factory=Usage)
    seconds: float = 0
    warnings: tuple[str, ...] = ()
    votes: tuple[str | None, ...] = ()
    """If `samples` is above 1, the answer of each sample that ran."""
    agreement: float | None = None
    """The fraction of `votes` that agree with this result."""
    pending: ToolCall | None = None
    """The call that waits for approval."""
    paused: dict[str, Any] | None = field(default=None, repr=False)
    """The state that `Solver.resume` needs, as JSON data."""
    table: ResultTable | None = field(default=None, repr=False)
    """The full result set of the query that the answer is based on."""
    corrections: tuple[str, ...] = ()
    """The name of the validator behind each correction of the run, in order."""
    definitions: tuple[str, ...] = ()
    """The names of the terms that were applied."""

    def to_dict(self) -> dict[str, Any]:
        """Return the JSON data that `--json` prints and the run log stores."""
        data = {name: item for name, item in vars(self).items() if name != "value"}
        if self.pending:
            arguments = {name: text_of(item) for name, item in self.pending.arguments.items()}
            data["pending"] = {"tool": self.pending.tool, "arguments": arguments}
        return data | {
            "sources": list(self.sources),
            "steps": [step.to_dict() for step in self.steps],
            "thinking": list(self.thinking),
            "demonstrations": list(self.demonstrations),
            "usage": dict(vars(self.usage)),
            "warnings": list(self.warnings),
            "votes": list(self.votes),
            "table": self.table.to_dict() if self.table else None,
            "corrections": list(self.corrections),
            "definitions": list(self.definitions),
        }
