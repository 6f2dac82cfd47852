"""Finds the demonstrations that teach the model something else than a term defines."""

from collections.abc import Iterator

from sqlglot import exp

from art.improve.terms.proposals import KnownTerm, TermProposer
from art.improve.terms.query_parts import QueryParts, extract_query_parts
from art.improve.terms.question_analysis import QuestionAnalysis
from art.library.task import Demonstration
from art.solver import Solver


def iter_query_demonstrations(solver: Solver) -> Iterator[tuple[str, Demonstration]]:
    """Yield each of the user's demonstrations that has a query, with its location as `path:line`."""
    for task in solver.libraries.load_tasks().values():
        for demonstration in task.demonstrations:
            if not task.shipped and "sql" in demonstration.tool_names:
                yield f"{task.path}:{demonstration.line}", demonstration


def find_contradictions(
    demonstration: Demonstration, proposer: TermProposer, parts: QueryParts | None = None
) -> dict[str, str]:
    """Return a message for each term that `demonstration` contradicts, by name. `parts` avoids parsing it again."""
    if not proposer.known_terms or "sql" not in demonstration.tool_names:
        return {}
    parts = parts or extract_query_parts(demonstration.steps, proposer.catalog)
    question = QuestionAnalysis(demonstration.questions, proposer.catalog, proposer.terms.values())
    metric_keys = {metric.key for metric in parts.metrics}
    used_terms = [known for known in proposer.known_terms if question.uses_term(known.compiled.term)]
    claimed_keys = {known.metric_key for known in used_terms}
    messages = {}
    for known in proposer.known_terms:
        term = known.compiled.term
        is_used = known in used_terms
        is_computed = known.metric_key in metric_keys and known.metric_key not in claimed_keys
        if is_used and _has_other_expression(known, parts):
            messages[term.name] = f"the question uses '{term.name}', but the query does not compute {term.expression}."
        elif (is_used or is_computed) and _lacks_filter(known, parts, question):
            usage = "the question uses" if is_used else "the query computes"
            messages[term.name] = f"{usage} '{term.name}', but the query lacks its filter, {term.filter}."
    return messages


def _has_other_expression(known: KnownTerm, parts: QueryParts) -> bool:
    """Another aggregate of the same columns, such as their average, is no contradiction."""
    if known.metric is None or not parts.metrics or known.metric.is_row_count:
        return False
    queried_names = {column.name for metric in parts.metrics for column in metric.columns}
    return not queried_names.issuperset(column.name for column in known.metric.columns)


def _lacks_filter(known: KnownTerm, parts: QueryParts, question: QuestionAnalysis) -> bool:
    if known.compiled.has_hidden_filter:
        return False
    # A condition may be inside an aggregate, as in SUM(CASE WHEN status = 'Paid' THEN amount END).
    queried_keys = {condition.key for condition in (*parts.conditions, *parts.inner_conditions)}
    explained_names = {
        column.name
        for condition in (*parts.conditions, *parts.inner_conditions)
        if question.explains_condition(condition)
        for column in condition.columns
    }
    return any(
        condition.key not in queried_keys
        and not any(column.name in explained_names or question.has_phrase(column.name) for column in condition.columns)
        and not any(question.has_phrase(literal.name) for literal in condition.tree.find_all(exp.Literal))
        for condition in known.conditions
    )
