"""The facts about a question that reuse and planning both need. Each is computed once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from art.core.data_source import DataSource, SourceKind
from art.core.errors import SetupError, require_known_names
from art.core.terms import QueryReview
from art.core.tokenization import tokenize_text
from art.core.tool import Tool
from art.core.transcript import Step
from art.library.task import Demonstration, Task
from art.prompt.demonstrations import render_answer
from art.retrieval.question_template import QuestionTemplate
from art.retrieval.snapshot import Snapshot
from art.runtime.question_terms import QuestionTerms, match_terms
from art.runtime.request import SolveRequest

_MAX_PREVIOUS_ANSWER_LENGTH = 200
_MAX_FRAGMENT_TOKENS = 4


@dataclass(frozen=True)
class QuestionAnalysis:
    """The properties query the data sources, so they are computed on first use and must be read in a thread."""

    request: SolveRequest
    snapshot: Snapshot
    tools: Mapping[str, Tool]
    """The tools that the request may call."""
    step_names: frozenset[str]
    """The names of `tools` and of the steps that the model answers itself."""
    named_task: Task | None
    """The task whose demonstrations are selected first."""
    cluster: str | None
    """The cluster to which the named task's settings restrict retrieval."""

    def is_eligible(self, task: Task, demonstration: Demonstration) -> bool:
        """Return whether `demonstration` may be shown or reused."""
        if not is_task_allowed(task, self.request) or self.cluster not in (None, task.cluster):
            return False
        hide = self.request.hide
        return demonstration.tool_names <= self.step_names and not (hide and hide(demonstration))

    @cached_property
    def template(self) -> QuestionTemplate:
        """The question with its numbers, ids and stored values masked."""
        return self.snapshot.retriever.get_template(self.request.question)

    @cached_property
    def terms(self) -> QuestionTerms:
        questions = [*(turn.input for turn in self.request.history), self.request.question]
        return match_terms(questions, self.snapshot, list_data_sources(self.tools))

    @cached_property
    def table_tool_names(self) -> Sequence[str]:
        """The tools for tables, if there are also documents and the question uses a table's term or follows a query."""
        names = [name for name, tool in self.tools.items() if tool.source_kind is SourceKind.TABLES]
        documents = [source for source in list_data_sources(self.tools) if source.kind is SourceKind.DOCUMENTS]
        if not (names and documents):
            return ()
        if self.terms.has_table(self.terms.usage.spelled):
            return names
        if not self.request.history or self.request.history[-1].tool_names.isdisjoint(names):
            return ()
        question = self.request.question
        is_fragment = len(tokenize_text(question)) <= _MAX_FRAGMENT_TOKENS
        return names if is_fragment or not any(source.get_hint(question) for source in documents) else ()

    def has_unrelated_filter(self, task: Task, demonstration: Demonstration) -> bool:
        """Return whether the question uses a term, and the user's `demonstration` has the filter of another one."""
        usage = self.terms.usage
        if task.shipped or not self.terms.has_table(usage.names):
            return False
        return any(review.unrelated_filters for review in self.review_queries(demonstration.steps))

    def review_queries(self, steps: Sequence[Step]) -> list[QueryReview]:
        return [
            tool.source.review_query(step.argument, self.terms.usage)
            for step in steps
            if (tool := self.tools.get(step.tool)) and tool.source
        ]

    @cached_property
    def hints(self) -> Mapping[str, str]:
        """The non-empty hint of each tool's data source, by tool name."""
        query = self.request.question
        if self.request.history:
            previous_turn = self.request.history[-1]
            previous_answer = render_answer(previous_turn)[:_MAX_PREVIOUS_ANSWER_LENGTH]
            query = f"{previous_turn.input} {previous_answer} {query}"
        source_hints = {
            id(source): source.get_hint(query)
            for source in list_data_sources(self.tools)
            if not (source.kind is SourceKind.DOCUMENTS and self.table_tool_names)
        }
        return {name: hint for name, tool in self.tools.items() if (hint := source_hints.get(id(tool.source)))}


def analyze_question(request: SolveRequest, snapshot: Snapshot) -> QuestionAnalysis:
    """Resolve the tool, task and cluster names of `request`. Raises SetupError for an unknown or conflicting name."""
    tools = _select_allowed_tools(request, snapshot)
    step_names = frozenset(tools.keys() | request.settings.model_steps.keys())
    _check_task_names(request, snapshot)
    return QuestionAnalysis(
        request=request,
        snapshot=snapshot,
        tools=tools,
        step_names=step_names,
        cluster=_resolve_cluster(request, snapshot),
        named_task=_resolve_named_task(request, snapshot, step_names),
    )


def list_data_sources(tools: Mapping[str, Tool]) -> list[DataSource]:
    """Return the data source of each of `tools`, without duplicates."""
    return list({id(tool.source): tool.source for tool in tools.values() if tool.source}.values())


def is_task_allowed(task: Task, request: SolveRequest) -> bool:
    """Return whether `task` or its cluster is in every allow list, and neither is in an exclude list."""
    for allow_list in (request.settings.allow_tasks, request.allowed_tasks):
        if allow_list is not None and task.name not in allow_list and task.cluster not in allow_list:
            return False
    for exclude_list in (request.settings.exclude_tasks, request.excluded_tasks):
        if task.name in exclude_list or task.cluster in exclude_list:
            return False
    return True


def _select_allowed_tools(request: SolveRequest, snapshot: Snapshot) -> Mapping[str, Tool]:
    if request.allowed_tools is None:
        return snapshot.tools
    require_known_names("tool", request.allowed_tools, snapshot.known_tools)
    return {name: tool for name, tool in snapshot.tools.items() if name in request.allowed_tools}


def _list_clusters(snapshot: Snapshot) -> set[str]:
    return {task.cluster for task in snapshot.tasks.values() if task.cluster}


def _check_task_names(request: SolveRequest, snapshot: Snapshot) -> None:
    settings = request.settings
    listed_names = request.excluded_tasks.union(
        settings.exclude_tasks, settings.allow_tasks or (), request.allowed_tasks or ()
    )
    if listed_names:
        require_known_names("task", listed_names, snapshot.tasks.keys() | _list_clusters(snapshot))
    if request.task:
        require_known_names("task", [request.task], snapshot.tasks.keys() | settings.tasks.keys())


def _resolve_cluster(request: SolveRequest, snapshot: Snapshot) -> str | None:
    """Return the cluster in the named task's settings, unless the request excludes all tasks of that cluster."""
    task_settings = request.settings.tasks.get(request.task or "")
    if not (task_settings and task_settings.cluster):
        return None
    require_known_names("cluster", [task_settings.cluster], _list_clusters(snapshot))
    cluster_tasks = (task for task in snapshot.tasks.values() if task.cluster == task_settings.cluster)
    return task_settings.cluster if any(is_task_allowed(task, request) for task in cluster_tasks) else None


def _resolve_named_task(request: SolveRequest, snapshot: Snapshot, step_names: frozenset[str]) -> Task | None:
    task = snapshot.tasks.get(request.task or "")
    task_settings = request.settings.tasks.get(request.task or "")
    if task is None or (task_settings and (task_settings.retrieve or task_settings.cluster)):
        return None
    if not is_task_allowed(task, request):
        raise SetupError(f"The task '{task.name}' is both named and excluded.")
    missing_names = [demonstration.tool_names - step_names for demonstration in task.demonstrations]
    if missing_names and all(missing_names):
        raise SetupError(f"The task '{task.name}' needs the tool '{min(missing_names[0])}', which is not available.")
    return task
