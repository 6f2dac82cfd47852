"""An immutable view of the task and tool libraries."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from art.core.model import Embedder
from art.core.terms import Term
from art.core.tool import Tool
from art.library.redaction import ContextTools
from art.library.task import Task
from art.retrieval.selector import DemonstrationSelector


@dataclass(frozen=True)
class Snapshot:
    """All tasks and tools, before any task is excluded."""

    tasks: Mapping[str, Task]
    tools: Mapping[str, Tool]
    user_tools: Collection[str]
    """The names of the tools that the user defined or configured."""
    known_tools: Collection[str]
    """The names of all tools, including those that are disabled or not configured."""
    retriever: DemonstrationSelector
    embedder: Embedder | None = None
    load_terms: Callable[[], Collection[Term]] = tuple
    """Returns the terms that definitions.toml has now."""

    @property
    def context_tools(self) -> ContextTools:
        return self.retriever.get_context_tools()
