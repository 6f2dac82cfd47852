"""The protocol through which the runtime and retrieval see the user's data."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING, Protocol

from art.core.terms import QueryReview, Term, TermUsage

if TYPE_CHECKING:
    from art.core.tool import Tool


@dataclass(frozen=True)
class Mention:
    """A stored value that occurs in a question, at `question[start:end]`."""

    start: int
    end: int
    value: str
    """The value as it is stored, which may differ from the question's spelling."""
    kind: str
    """The location of the value, such as `table.column`."""


class SourceKind(StrEnum):
    TABLES = "tables"
    """The prompt shows the schema, so the model can tell what the source contains without a call."""
    DOCUMENTS = "documents"
    """The prompt does not show the content, so the model must search before it declines."""
    WEB = "web"
    """A remote service about whose content nothing is known in advance."""
    AUXILIARY = "auxiliary"
    """An ordinary tool that supplies hints or mentions, but is not preferred over other tools."""


class DataSource(Protocol):
    """The user's data. Each of its tools refers back to it through `Tool.source`.

    A subclass needs only `name`, `kind` and `get_tools`.
    """

    name: str
    kind: SourceKind

    def get_tools(self) -> Sequence[Tool]:
        """Return the tools that read the data. With `close`, this makes every source a `ToolProvider`."""

    def close(self) -> None:
        """Release connections and processes. A later tool call acquires them again."""
        return

    def get_hint(self, question: str) -> str:
        """Return the text to show below `question`, or an empty string."""
        return ""

    def find_mentions(self, questions: Sequence[str]) -> Sequence[Sequence[Mention]]:
        """Return the stored values that occur in each of `questions`."""
        return [() for _ in questions]

    def get_demonstrations(self) -> str:
        """Return demonstrations generated from the data, as the text of a task file, or an empty string."""
        return ""

    def get_terms(self) -> Sequence[Term]:
        """Return the user's terms after validating them against the data."""
        return ()

    def review_query(self, query: str, usage: TermUsage) -> QueryReview:
        """Return how `query` relates to the terms in `usage`, without running it."""
        return QueryReview()

    def get_private_names(self) -> Sequence[str]:
        """Return the names, such as those of tables, whose content depends on the caller's `context`."""
        return ()

    def get_warnings(self) -> Sequence[str]:
        """Return the current problems that can affect an answer, such as an unreadable file."""
        return ()
