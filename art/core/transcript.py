"""The state of a run: append-only lists of segments and corrections. Steps are derived from the segments."""

import copy
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from art.core.correction import Correction
from art.core.serialization import decode_value, encode_value
from art.core.table import ResultTable

END = "EOQ"
DECLINE = "decline"
THINK = "think"


@dataclass(frozen=True)
class Call:
    """A step that the model requests."""

    tool: str
    argument: str
    followed: bool = False
    """Whether the next segment is another call of the same parallel group."""


@dataclass(frozen=True)
class Answer:
    """The end of a program. `text` may be a reference such as `#1`."""

    text: str


@dataclass(frozen=True)
class Outcome:
    """The result or error of a step: the full `value`, and the `text` that the model sees."""

    text: str
    value: Any = None
    failed: bool = False
    shortened: bool = False
    computed: bool = False
    sources: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    table: ResultTable | None = None
    definitions: tuple[str, ...] = ()
    executed_query: str | None = None

    def to_dict(self) -> dict[str, Any]:
        return {
            **vars(self),
            "value": encode_value(self.value),
            "sources": list(self.sources),
            "warnings": list(self.warnings),
            "definitions": list(self.definitions),
            "table": self.table.encode_typed() if self.table else None,
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        decoded_fields = {
            "value": decode_value(data["value"]),
            "sources": tuple(data["sources"]),
            "warnings": tuple(data.get("warnings", ())),
            "definitions": tuple(data.get("definitions", ())),
            "table": ResultTable.decode_typed(data["table"]) if data.get("table") else None,
        }
        return cls(**data | decoded_fields)


@dataclass(frozen=True)
class Step:
    """A call and, once it has run, its outcome."""

    tool: str
    argument: str
    outcome: Outcome | None = None
    reasoning: str = ""
    """The text that the model wrote before the call."""

    @property
    def result(self) -> str | None:
        return self.outcome.text if self.outcome and not self.outcome.failed else None

    @property
    def error(self) -> str | None:
        return self.outcome.text if self.outcome and self.outcome.failed else None

    @property
    def value(self) -> Any:
        return self.outcome.value if self.outcome else None

    def to_dict(self) -> dict[str, str | None]:
        data = {"tool": self.tool, "argument": self.argument, "result": self.result, "error": self.error}
        executed_query = self.outcome.executed_query if self.outcome else None
        return data | {"executed_query": executed_query} if executed_query else data


@dataclass(frozen=True)
class Segment:
    """One entry of a transcript. If `meaning` is None, it is a correction message or a reply without a step."""

    author: Literal["user", "model", "tool"]
    text: str
    meaning: Call | Answer | Outcome | None = None
    thinking: str = ""
    """The thinking output of a reasoning model that precedes the segment. It is never parsed."""
    opaque: Mapping[str, Any] = field(default_factory=dict)
    """JSON data that the provider requires in later requests: call ids and signed thinking blocks."""
    reasoning: str = ""
    """The text that the model wrote before the call or answer. Unlike `thinking`, it is part of the program."""

    def to_dict(self) -> dict[str, Any]:
        data = {name: value for name, value in vars(self).items() if name != "meaning"}
        match self.meaning:
            case Outcome():
                data["outcome"] = self.meaning.to_dict()
            case Call():
                data["call"] = vars(self.meaning)
            case Answer():
                data["answer"] = self.meaning.text
        return data

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        meaning: Call | Answer | Outcome | None = None
        if "outcome" in data:
            meaning = Outcome.from_dict(data["outcome"])
        elif "call" in data:
            meaning = Call(**data["call"])
        elif "answer" in data:
            meaning = Answer(data["answer"])
        optional = {name: data[name] for name in ("thinking", "opaque", "reasoning") if name in data}
        return cls(data["author"], data["text"], meaning, **optional)


@dataclass
class Transcript:
    question: str
    literal: bool = False
    """Whether the notation has no references, so that `#1` is only text."""
    segments: list[Segment] = field(default_factory=list, init=False)
    corrections: list[Correction] = field(default_factory=list, init=False)
    steps: list[Step] = field(default_factory=list, init=False)
    pending_step_numbers: list[int] = field(default_factory=list, init=False)
    """The numbers of the latest calls that have no outcome yet, in the order in which outcomes are appended."""
    reasoning: str = field(default="", init=False)
    """The text that the model has written since its last step."""

    def append(self, segment: Segment) -> None:
        previous = self.last_meaning
        self.segments.append(segment)
        self.reasoning = f"{self.reasoning}\n{segment.reasoning}".strip()
        if isinstance(segment.meaning, Call):
            self.steps.append(Step(segment.meaning.tool, segment.meaning.argument, reasoning=self.reasoning))
            self.reasoning = ""
            is_parallel = isinstance(previous, Call) and previous.followed
            parallel_numbers = self.pending_step_numbers if is_parallel else []
            self.pending_step_numbers = [*parallel_numbers, len(self.steps)]
        elif isinstance(segment.meaning, Outcome):
            index = self.pending_step_numbers.pop(0) - 1
            self.steps[index] = replace(self.steps[index], outcome=segment.meaning)
        else:
            self.pending_step_numbers = []

    @property
    def last_meaning(self) -> Call | Answer | Outcome | None:
        return self.segments[-1].meaning if self.segments else None

    @property
    def open_step(self) -> Step | None:
        """The step whose outcome comes next."""
        return self.steps[self.pending_step_numbers[0] - 1] if self.pending_step_numbers else None

    def view_until_step(self, number: int) -> Transcript:
        """Return a view in which step `number` is the last step and the only pending one."""
        view = copy.copy(self)
        view.steps = self.steps[:number]
        view.pending_step_numbers = [number]
        return view

    def to_dict(self) -> dict[str, Any]:
        return {
            "question": self.question,
            "segments": [segment.to_dict() for segment in self.segments],
            "corrections": [correction.to_dict() for correction in self.corrections],
        }

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        transcript = cls(data["question"])
        for segment in data["segments"]:
            transcript.append(Segment.from_dict(segment))
        transcript.corrections.extend(map(Correction.from_dict, data["corrections"]))
        return transcript
