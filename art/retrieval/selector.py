"""The entry point of retrieval: scores a question, and selects its demonstrations and tools."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from art.core.model import Embedder
from art.core.tool import Tool
from art.core.transcript import DECLINE
from art.library.redaction import ContextTools, PrivateValueError, redact_private_results
from art.library.task import Demonstration, Task
from art.retrieval.config import RetrievalConfig
from art.retrieval.default_demonstrations import DefaultDemonstrations, DemonstrationFilter
from art.retrieval.question_template import QuestionTemplate
from art.retrieval.selection import (
    RetrievalQuery,
    SelectedDemonstration,
    SelectionLimits,
    SelectionReason,
    select_by_score,
)
from art.retrieval.similarity import QuestionScores, SimilarityScorer
from art.tools.context_access import find_delegating_tools


class DemonstrationSelector:
    def __init__(
        self,
        tasks: Mapping[str, Task],
        tools: Mapping[str, Tool],
        embedder: Embedder,
        context_tool_names: Collection[str] = (),
        config: RetrievalConfig | None = None,
    ) -> None:
        self._tools = tools
        self._context_tool_names = context_tool_names
        self._config = config or RetrievalConfig()
        self._scorer = SimilarityScorer(tasks, tools, embedder, self._config)
        self._defaults = DefaultDemonstrations(tasks, tools)

    def get_template(self, question: str) -> QuestionTemplate:
        return self._scorer.get_template(question)

    @property
    def user_templates(self) -> Mapping[Demonstration, QuestionTemplate]:
        return self._scorer.user_templates

    def select_demonstrations(
        self,
        query: RetrievalQuery,
        limits: SelectionLimits,
        is_eligible: DemonstrationFilter,
        named_task: Task | None = None,
    ) -> list[SelectedDemonstration]:
        """Return demonstrations in prompt order. The last one belongs to the nearest task or to `named_task`.

        Results that depend on a `context` are redacted, because a task file may contain another caller's values.
        """
        if not (context_tools := self.get_context_tools()):
            return self._select_unredacted(query, limits, is_eligible, named_task)

        def can_show(task: Task, demonstration: Demonstration) -> bool:
            return is_eligible(task, demonstration) and _try_redact(task, demonstration, context_tools) is not None

        return [
            replace(selected, demonstration=redacted)
            for selected in self._select_unredacted(query, limits, can_show, named_task)
            if (redacted := _try_redact(selected.task, selected.demonstration, context_tools))
        ]

    def get_context_tools(self) -> ContextTools:
        """This is not cached, because a data source's access rules can change without a new snapshot."""
        sources = [tool.source for tool in self._tools.values() if tool.source]
        private_data_names = [name for source in sources for name in source.get_private_names()]
        delegating_names = find_delegating_tools(self._tools.values()) if private_data_names else frozenset()
        return ContextTools(
            delegating_names.union(self._context_tool_names),
            private_data_names=private_data_names,
            code_tool_names={name for name, tool in self._tools.items() if tool.code},
        )

    def _select_unredacted(
        self, query: RetrievalQuery, limits: SelectionLimits, is_eligible: DemonstrationFilter, named_task: Task | None
    ) -> list[SelectedDemonstration]:

        def is_searchable(task: Task, demonstration: Demonstration) -> bool:
            # The user's tools may be able to answer what a shipped demonstration declines.
            may_decline_wrongly = query.user_tools and task.shipped and DECLINE in demonstration.tool_names
            is_excluded = task is self._defaults.data_task or may_decline_wrongly
            return (task is named_task or not is_excluded) and is_eligible(task, demonstration)

        scores = QuestionScores(self._scorer, query, is_searchable, self._config)
        selected = select_by_score(query, scores, limits, self._config, named_task)
        if named_task or query.has_cluster_filter or not (query.user_tools and limits.demonstrations):
            return selected
        is_about_user_data = query.has_hint or any(slot.is_stored for slot in self.get_template(query.question).slots)
        if selected and selected[-1].task.shipped and not is_about_user_data:
            return selected
        return self._select_defaults(query, is_eligible) + [item for item in selected if not item.task.shipped]

    def select_tools(self, question: str, count: int, tool_names: Collection[str]) -> Sequence[str]:
        """Return the `count` of `tool_names` that are most similar to `question`."""
        if len(tool_names) <= count:
            return list(tool_names)
        return [name for name, _ in self._scorer.rank_tools(question, tool_names)[:count]]

    def _select_defaults(self, query: RetrievalQuery, is_eligible: DemonstrationFilter) -> list[SelectedDemonstration]:
        entries = self._defaults.list_for_data_sources(is_eligible)
        function_names = {name for name in query.user_tools if not self._tools[name].reads_data}
        if query.allows_fictional_tools and function_names and function_names.isdisjoint(self._demonstrated_tools):
            entries += self._defaults.list_for_user_tools(is_eligible)
        return [
            SelectedDemonstration(task, demonstration, None, SelectionReason.DEFAULT, is_stable=True)
            for task, demonstration in entries
        ]

    @cached_property
    def _demonstrated_tools(self) -> set[str]:
        """The tools that the user's demonstrations call."""
        return {
            name
            for task, demonstration in self._scorer.entries
            if not task.shipped
            for name in demonstration.tool_names
        }


def _try_redact(task: Task, demonstration: Demonstration, context_tools: ContextTools) -> Demonstration | None:
    try:
        return demonstration if task.shipped else redact_private_results(demonstration, context_tools)
    except PrivateValueError:
        return None
