"""Determines the terms that a question uses, and the text that shows them to the model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from art.core.data_source import DataSource, SourceKind
from art.core.term_spelling import list_words, match_spellings
from art.core.terms import Term, TermUsage
from art.core.transcript import Step
from art.retrieval.snapshot import Snapshot
from art.retrieval.term_similarity import find_similar_terms


@dataclass(frozen=True)
class QuestionTerms:
    terms: Mapping[str, Term] = field(default_factory=dict)
    """The terms in `usage`, by name."""
    usage: TermUsage = field(default_factory=TermUsage)

    @property
    def error(self) -> str:
        """The error of the first invalid term, or an empty string."""
        return next((term.error for term in self.terms.values() if term.error), "")

    @property
    def hints(self) -> list[str]:
        return ["\n".join(map(format_term, self.terms.values()))] if self.terms else []

    def list_applied_names(self, steps: Sequence[Step]) -> tuple[str, ...]:
        """Return the terms that the queries of `steps` applied, and the prose terms that the question spells out."""
        names = [name for step in steps if step.outcome for name in step.outcome.definitions]
        names += (name for name in (*self.usage.spelled, *self.usage.inherited) if self.terms[name].kind == "prose")
        return tuple(dict.fromkeys(names))

    def list_warnings(self, applied_names: Sequence[str]) -> list[str]:
        return [
            f"The question mentions '{name}', but no query has its filter."
            for name in self.usage.spelled
            if self.terms[name].kind == "filter" and name not in applied_names
        ]

    def has_table(self, names: Iterable[str]) -> bool:
        """Return whether any of the terms `names` is about a table."""
        return any(self.terms[name].table for name in names)


def match_terms(questions: Sequence[str], snapshot: Snapshot, sources: Sequence[DataSource]) -> QuestionTerms:
    """Match the last of `questions`. The others are those of the earlier turns. This may block on the embedder."""
    if not (declared_terms := snapshot.load_terms()):
        return QuestionTerms()
    terms = {term.name: term for term in declared_terms if not term.table}
    terms |= {term.name: term for source in sources for term in source.get_terms()}
    usage = match_spellings(questions, terms.values())
    if snapshot.embedder:
        candidates = [term for term in terms.values() if term.name not in usage.names and not term.error]
        # Related metrics embed closely: "expenses" is nearer to "revenue" than "earned" is. So a word that names a
        # table or a column is not compared, and a metric that is spelled out excludes the other metrics.
        if any(terms[name].kind == "metric" for name in usage.spelled):
            candidates = [term for term in candidates if term.kind != "metric"]
        table_tools = [tool for tool in snapshot.tools.values() if tool.source_kind is SourceKind.TABLES]
        schema_words = {word for tool in table_tools for word in list_words(tool.description.casefold())}
        words = [
            word
            for word in list_words(questions[-1])
            if word in usage.other_words and word.casefold() not in schema_words
        ]
        usage = replace(usage, similar=find_similar_terms(words, candidates, snapshot.embedder))
    return QuestionTerms({name: terms[name] for name in usage.names}, usage)


def format_term(term: Term) -> str:
    """Return one line, such as `revenue (turnover): SELECT SUM(amount) FROM invoices WHERE status = 'Paid'`."""
    label = f"{term.name} ({', '.join(term.synonyms[:3])})" if term.synonyms else term.name
    sql = {"metric": f"SELECT {term.prompt_sql}", "filter": f"WHERE {term.prompt_sql}", "prose": ""}[term.kind]
    separator = " -- " if sql and term.description else ""
    return f"{label}: {sql}{separator}{' '.join(term.description.split())}"
