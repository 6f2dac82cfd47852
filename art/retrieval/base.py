"""The public Retriever protocol, and the selector that delegates to an implementation of it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import islice
from typing import Protocol

from art.core.errors import SetupError
from art.core.model import Embedder
from art.core.tool import Tool
from art.library.task import Demonstration, Task
from art.retrieval.default_demonstrations import DemonstrationFilter
from art.retrieval.selection import RetrievalQuery, SelectedDemonstration, SelectionLimits, SelectionReason
from art.retrieval.selector import DemonstrationSelector


class Retriever(Protocol):
    """Selects the demonstrations for a question:

    class SharedWords:
        def retrieve(self, question, candidates):
            return [candidate for candidate in candidates if set(candidate.input.split()) & set(question.split())]
    """

    def retrieve(self, question: str, candidates: Sequence[Demonstration]) -> Iterable[Demonstration]:
        """Return the relevant `candidates`, best first. Several threads may call this concurrently."""


class CustomSelector(DemonstrationSelector):
    """`retriever` ranks the demonstrations. Eligibility and tool selection are unchanged."""

    def __init__(
        self,
        tasks: Mapping[str, Task],
        tools: Mapping[str, Tool],
        embedder: Embedder,
        context_tool_names: Collection[str],
        retriever: Retriever,
    ) -> None:
        super().__init__(tasks, tools, embedder, context_tool_names)
        self._retriever = retriever

    def _select_unredacted(
        self,
        query: RetrievalQuery,
        limits: SelectionLimits,
        is_eligible: DemonstrationFilter,
        named_task: Task | None,
    ) -> list[SelectedDemonstration]:
        entries = [
            (task, demonstration)
            for task, demonstration in self._scorer.entries
            if named_task in (None, task) and is_eligible(task, demonstration)
        ]
        task_by_id = {id(demonstration): task for task, demonstration in entries}
        candidates = [demonstration for _, demonstration in entries]
        retrieved = self._retriever.retrieve(query.question, candidates) if candidates else ()
        selected_by_id = {id(item): item for item in islice(retrieved, limits.demonstrations)}
        if selected_by_id.keys() - task_by_id.keys():
            raise SetupError("A retriever must return some of the very demonstrations that it was given.")
        return [
            SelectedDemonstration(task_by_id[key], demonstration, None, SelectionReason.CUSTOM_RETRIEVER)
            for key, demonstration in reversed(selected_by_id.items())
        ]
