"""Selects the demonstrations, tools and hints that the model is shown for one question."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from art.core.data_source import SourceKind
from art.core.model import Embedder, Model
from art.core.tool import Tool
from art.core.tracing import start_span
from art.core.transcript import DECLINE
from art.library.task import Demonstration, Task
from art.notations.base import Notation, StepCatalog
from art.notations.direct import DirectNotation
from art.notations.registry import NOTATIONS
from art.notations.signature import format_signature
from art.prompt.builder import PromptInput
from art.prompt.demonstrations import build_inlined_example, render_answer
from art.retrieval.default_demonstrations import uses_data_source
from art.retrieval.selection import RetrievalQuery, SelectedDemonstration, SelectionLimits
from art.retrieval.tool_selection import find_suppliers
from art.runtime.analysis import QuestionAnalysis
from art.runtime.known_values import KnownValues
from art.runtime.question_terms import QuestionTerms
from art.runtime.request import SolveRequest
from art.runtime.tracing import RETRIEVAL_SOURCE_ID, record_retrieval

_DEFAULT_MAX_TOOLS = 5
_MAX_TOOL_SUMMARY_LENGTH = 6000
"""About 1,500 tokens, which the server processes once and then caches as a prompt prefix."""
_SIMULATED_TOOLS_INSTRUCTION = (
    'No tool can run today, so do write results after all: follow each step with "#n: " and its result.'
)


@dataclass(frozen=True)
class Plan:
    notation: Notation
    prompt_input: PromptInput
    demonstrations: Sequence[SelectedDemonstration] = ()
    known_values: KnownValues = field(default_factory=lambda: KnownValues(()))
    first_steps: Sequence[str] = ()
    """If not empty, a grammar requires the run to start with one of these steps instead of an answer."""
    user_tools: Mapping[str, Tool] = field(default_factory=dict)
    """The offered tools that the user defined or that read a data source."""
    extra_instruction: str = ""
    """Text that is appended to the preamble of the prompt."""
    terms: QuestionTerms = field(default_factory=QuestionTerms)
    is_about_tables: bool = False
    """Whether the question was routed to the tables, so that the documents need not be searched."""
    embedder: Embedder | None = None

    @property
    def tools(self) -> Mapping[str, Tool]:
        return self.notation.catalog.tools


def create_plan(analysis: QuestionAnalysis, model: Model, notation_name: str) -> Plan:
    """Retrieve the demonstrations and select the tools. This blocks on the embedder and the data sources."""
    request = analysis.request
    tools = analysis.tools
    notation_class = NOTATIONS[notation_name]
    user_tool_names = {name for name, tool in tools.items() if name in analysis.snapshot.user_tools or tool.reads_data}
    demonstrations = _retrieve_demonstrations(analysis, user_tool_names, notation_class)
    catalog = _build_step_catalog(analysis, demonstrations, notation_class)
    user_tools = {name: tools[name] for name in catalog.offered if name in user_tool_names}

    # A hint would distract the model from a similar demonstration of the user's that calls the same tool.
    demonstrated_steps = _find_demonstrated_steps(demonstrations)
    hinted_tools = [name for name in catalog.offered if name in analysis.hints and name not in demonstrated_steps]
    hints = list(dict.fromkeys(analysis.hints[name] for name in hinted_tools)) + analysis.terms.hints

    prompt_texts = [
        *hints,
        *map(_format_tool_summary, user_tools.values()),
        *(selected.task.description for selected in demonstrations),
    ]
    needs_lookup = any(uses_data_source(selected.demonstration, tools) for selected in demonstrations)
    first_steps = _select_first_steps(analysis, catalog, user_tools, demonstrated_steps) if needs_lookup else ()
    return Plan(
        notation=notation_class(catalog, model.resume_by, model.grammars and request.settings.grammar),
        prompt_input=_build_prompt_input(request, hints),
        demonstrations=demonstrations,
        known_values=_collect_known_values(request, prompt_texts),
        first_steps=analysis.table_tool_names or first_steps,
        user_tools=user_tools,
        terms=analysis.terms,
        is_about_tables=bool(analysis.table_tool_names),
        embedder=analysis.snapshot.embedder,
    )


def create_direct_plan(request: SolveRequest, model: Model) -> Plan:
    """Return a plan without demonstrations and tools."""
    notation = DirectNotation(StepCatalog({}, {}, ()), "turns", model.grammars and request.settings.grammar)
    return Plan(notation, _build_prompt_input(request, hints=()))


def simulate_tools(plan: Plan) -> Plan:
    """Return a copy of `plan` in which the model writes the result of every tool call itself."""
    catalog = plan.notation.catalog
    model_steps = dict.fromkeys(catalog.tools, "") | dict(catalog.model_steps)
    notation = replace(plan.notation, catalog=replace(catalog, model_steps=model_steps))
    return replace(plan, notation=notation, extra_instruction=_SIMULATED_TOOLS_INSTRUCTION)


def _retrieve_demonstrations(
    analysis: QuestionAnalysis, user_tool_names: Collection[str], notation_class: type[Notation]
) -> Sequence[SelectedDemonstration]:
    request = analysis.request
    settings = request.settings
    limits = SelectionLimits(
        settings.demonstrations,
        settings.related_tasks,
        settings.related_demonstrations,
        limit_by_length="demonstrations" not in settings.model_fields_set,
    )

    def is_eligible(task: Task, demonstration: Demonstration) -> bool:
        return analysis.is_eligible(task, demonstration) and not analysis.has_unrelated_filter(task, demonstration)

    with start_span("retrieval", RETRIEVAL_SOURCE_ID) as span:
        query = RetrievalQuery(
            request.question,
            request.description,
            has_cluster_filter=analysis.cluster is not None,
            previous_question=request.history[-1].input if request.history else "",
            user_tools=user_tool_names,
            allows_fictional_tools=notation_class.supports_fictional_tools,
            has_hint=bool(analysis.hints) or analysis.terms.has_table(analysis.terms.usage.names),
        )
        demonstrations = analysis.snapshot.retriever.select_demonstrations(
            query, limits, is_eligible, analysis.named_task
        )
        if not notation_class.supports_references:
            demonstrations = [
                selected
                for selected in demonstrations
                if build_inlined_example(selected.task, selected.demonstration, analysis.tools)
            ]
        if span:
            record_retrieval(span, request.question, demonstrations)
    return demonstrations


def _build_step_catalog(
    analysis: QuestionAnalysis, demonstrations: Sequence[SelectedDemonstration], notation_class: type[Notation]
) -> StepCatalog:
    settings = analysis.request.settings
    tools = analysis.tools
    model_steps = settings.model_steps
    if not notation_class.supports_model_steps:
        model_steps = {DECLINE: model_steps[DECLINE]}
    offered_names = {DECLINE, *settings.steps, *_select_user_defined_tools(analysis)}
    offered_names.update(*(selected.demonstration.tool_names for selected in demonstrations))
    offered_names.update(name for name, tool in tools.items() if tool.always_offered)
    if len(tools) <= _DEFAULT_MAX_TOOLS:
        offered_names.update(tools)
    return StepCatalog(tools, model_steps, [name for name in (*tools, *model_steps) if name in offered_names])


def _select_user_defined_tools(analysis: QuestionAnalysis) -> set[str]:
    """Return all user-defined tools if they fit the prompt, or else the most relevant ones and their suppliers."""
    max_tools = analysis.request.settings.max_tools
    tools = {name: tool for name, tool in analysis.tools.items() if name in analysis.snapshot.user_tools}
    if max_tools is None:
        if sum(len(_format_tool_summary(tool)) for tool in tools.values()) <= _MAX_TOOL_SUMMARY_LENGTH:
            return set(tools)
        max_tools = _DEFAULT_MAX_TOOLS
    relevant_names = analysis.snapshot.retriever.select_tools(analysis.request.question, max_tools, tools)
    required_parameters = {
        parameter.name for name in relevant_names for parameter in tools[name].parameters if parameter.required
    }
    return set(relevant_names).union(*(find_suppliers(name, tools.values()) for name in required_parameters))


def _find_demonstrated_steps(demonstrations: Sequence[SelectedDemonstration]) -> set[str]:
    """Return the step names in the user's demonstrations that are very similar to the question."""
    return {name for selected in demonstrations if selected.is_near for name in selected.demonstration.tool_names}


def _select_first_steps(
    analysis: QuestionAnalysis, catalog: StepCatalog, user_tools: Mapping[str, Tool], demonstrated_steps: set[str]
) -> Sequence[str]:
    """Return the steps that may start a run about the user's data. An empty result also allows an answer."""
    # A follow-up question may be answerable from the earlier turns.
    first_steps = () if analysis.request.history else catalog.offered
    if not demonstrated_steps.isdisjoint(user_tools):
        return [name for name in first_steps if name != DECLINE or DECLINE in demonstrated_steps]
    # The prompt shows the schema of tables but not the content of documents, so documents must be searched.
    if any(tool.source_kind is SourceKind.DOCUMENTS and name in analysis.hints for name, tool in user_tools.items()):
        return sorted(user_tools)
    return first_steps


def _format_tool_summary(tool: Tool) -> str:
    first_paragraph = tool.description.partition("\n\n")[0]
    parameter_descriptions = [str(parameter.schema.get("description", "")) for parameter in tool.parameters]
    return " ".join([format_signature(tool), first_paragraph, *parameter_descriptions])


def _build_prompt_input(request: SolveRequest, hints: Sequence[str]) -> PromptInput:
    answer_spec = request.answer_spec
    return PromptInput(answer_spec.question, request.description, request.history, answer_spec.format, hints)


def _collect_known_values(request: SolveRequest, prompt_texts: Sequence[str]) -> KnownValues:
    return KnownValues(
        [
            request.answer_spec.question,
            request.description,
            request.settings.instructions,
            *(text for turn in request.history for text in (turn.input, render_answer(turn))),
            *(step.result or "" for turn in request.history for step in turn.steps),
            *prompt_texts,
        ]
    )
