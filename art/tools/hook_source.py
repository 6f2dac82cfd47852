"""The adapter from the data hooks of `@tool` to the `DataSource` protocol."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from art.core.data_source import DataSource, Mention, SourceKind
from art.core.tool import Tool


@dataclass(eq=False)
class HookSource(DataSource):
    """The data source of a tool that declares `preferred`, `hint`, `mentions` or `examples`."""

    name: str
    preferred: bool = False
    hint: Callable[[str], str] | None = None
    mentions: Callable[[Sequence[str]], Sequence[Sequence[Mention]]] | None = None
    examples: Callable[[], str] | None = None
    tools: list[Tool] = field(default_factory=list, repr=False)
    kind: SourceKind = field(init=False)

    def __post_init__(self) -> None:
        if not self.preferred:
            self.kind = SourceKind.AUXILIARY
        elif self.mentions:
            self.kind = SourceKind.TABLES
        elif self.hint:
            self.kind = SourceKind.DOCUMENTS
        else:
            self.kind = SourceKind.WEB

    def get_tools(self) -> Sequence[Tool]:
        return self.tools

    def get_hint(self, question: str) -> str:
        return self.hint(question) if self.hint else ""

    def find_mentions(self, questions: Sequence[str]) -> Sequence[Sequence[Mention]]:
        return self.mentions(questions) if self.mentions else [() for _ in questions]

    def get_demonstrations(self) -> str:
        return self.examples() if self.examples else ""
