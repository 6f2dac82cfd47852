"""`art definitions suggest`: derives terms from what the user's demonstrations do and their questions do not say."""

from dataclasses import dataclass, field

from art.core.concurrency import run_sync
from art.core.errors import SetupError
from art.core.model import Message, Request
from art.improve.terms.contradictions import find_contradictions, iter_query_demonstrations
from art.improve.terms.definitions_file import DefinitionsFile
from art.improve.terms.proposals import TermProposal, TermProposer, describe_term
from art.improve.terms.query_parts import extract_query_parts
from art.improve.terms.question_analysis import QuestionAnalysis
from art.library.task import Demonstration
from art.models.retry import generate_completion
from art.solver import Solver
from art.sources.sql.catalog import Catalog

MAX_SUGGESTIONS = 30

_MAX_SHOWN_QUESTIONS = 5
_MAX_NAME_TOKENS = 200
_MAX_NAME_WORDS = 4
_NAMING_INSTRUCTION = (
    "The questions use a business term whose meaning is the SQL below them. "
    "Reply with only that term, in one to three words copied from a question."
)
_NAMING_EXAMPLES = (
    ("How many overdue loans does the Leeds branch have?\nSQL: loans where days_late > 30", "overdue loan"),
    ("What was the payroll in March?\nSQL: SUM(salary + bonus) on staff, always kind <> 'Intern'", "payroll"),
)


@dataclass
class Suggestion:
    proposal: TermProposal
    evidence: dict[str, Demonstration] = field(default_factory=dict)
    """The demonstrations that it was derived from, by location."""
    problem: str = ""
    """Why it must not be saved, or an empty string."""


def suggest_terms(solver: Solver, file: DefinitionsFile) -> list[Suggestion]:
    """Return up to MAX_SUGGESTIONS terms, the most frequent first. The model names each with one request."""
    catalog = file.require_catalog()
    definitions = file.load_definitions()
    demonstrations = dict(iter_query_demonstrations(solver))
    proposer = TermProposer(definitions, catalog)
    suggestions: dict[tuple[str, ...], Suggestion] = {}
    for location, demonstration in demonstrations.items():
        # With no wrong query to compare with, a plain SUM(amount) is no evidence of a rule.
        for proposal in proposer.propose_terms(demonstration, None):
            term = proposal.term
            key = (term.table, term.expression, *sorted(term.filter.split(" AND ")))
            suggestions.setdefault(key, Suggestion(proposal)).evidence[location] = demonstration

    ranked = sorted(suggestions.values(), key=lambda item: len(item.evidence), reverse=True)[:MAX_SUGGESTIONS]
    parts = {location: extract_query_parts(item.steps, catalog) for location, item in demonstrations.items()}
    for suggestion in ranked:
        if suggestion.proposal.previous is None:
            suggestion.proposal = suggestion.proposal.rename(_request_name(solver, suggestion, catalog))
        name = suggestion.proposal.term.name
        try:
            updated = file.apply_proposal(definitions, suggestion.proposal)
        except SetupError as error:
            suggestion.problem = str(error)
            continue
        checker = TermProposer(updated, catalog)
        conflicts = (
            location
            for location, item in demonstrations.items()
            if name in find_contradictions(item, checker, parts[location])
        )
        if conflict := next(conflicts, None):
            suggestion.problem = f"The demonstration at {conflict} contradicts it."
        else:
            definitions = updated
    return ranked


def _request_name(solver: Solver, suggestion: Suggestion, catalog: Catalog) -> str:
    """A term is found by its name, so the model's name is used only if one of the questions has it."""
    term = suggestion.proposal.term
    questions = [item.input for item in suggestion.evidence.values()][:_MAX_SHOWN_QUESTIONS]
    messages = [Message("system", _NAMING_INSTRUCTION)]
    for example, name in _NAMING_EXAMPLES:
        messages += [Message("user", example), Message("assistant", name)]
    messages.append(Message("user", "\n".join([*questions, f"SQL: {describe_term(term)}"])))
    reply, _, _ = run_sync(generate_completion(solver.model, Request(tuple(messages), _MAX_NAME_TOKENS)))
    name = reply.strip().rpartition("\n")[2].strip(" \"'`*.")
    is_valid = len(name.split()) <= _MAX_NAME_WORDS and QuestionAnalysis(questions, catalog).has_phrase(name)
    return name.lower() if is_valid else term.name
