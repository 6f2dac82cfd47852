"""Proposes terms from the difference between a wrong query and its correction."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from sqlglot import exp

from art.core.errors import SetupError
from art.core.terms import Term
from art.core.transcript import Step
from art.improve.terms.query_parts import (
    Fragment,
    build_related_filter,
    create_column_reference,
    extract_query_parts,
    get_enumerated_column,
    normalize_fragment,
    render_fragment,
    strip_formatting,
)
from art.improve.terms.question_analysis import Phrase, QuestionAnalysis
from art.library.task import Demonstration
from art.sources.definitions import Definitions
from art.sources.sql.catalog import Catalog
from art.sources.sql.ingestion.identifiers import split_words
from art.sources.sql.metadata import Table
from art.sources.sql.parsing import parse_sql
from art.sources.sql.terms.compiler import CompiledTerm, compile_terms
from art.sources.sql.terms.lineage import split_conjunction


@dataclass(frozen=True)
class TermProposal:
    """A new or changed term. It has no effect until it is saved.

    for proposal in draft.propose_terms():
        print(proposal.summary)
        draft.save_term(proposal.rename("net revenue"))
    """

    term: Term
    previous: Term | None = None
    """The existing term that `term` replaces."""

    @property
    def summary(self) -> str:
        """One line, such as `revenue: SUM(amount) on invoices, always status = 'Paid'`."""
        return f"{self.term.name}: {describe_term(self.term)}"

    def rename(self, name: str) -> Self:
        """Return the proposal under `name`. Raises SetupError if it changes an existing term."""
        name = " ".join(name.split())
        if self.previous and name != self.previous.name:
            raise SetupError(f"This changes the existing term '{self.previous.name}', so it keeps that name.")
        return replace(self, term=replace(self.term, name=name))


def describe_term(term: Term) -> str:
    if term.kind == "metric":
        text = f"{term.expression} on {term.table}" + (f", always {term.filter}" if term.filter else "")
    else:
        text = f"{term.table} where {term.filter}" if term.filter else term.description
    return " ".join((f"{text} (also: {', '.join(term.synonyms)})" if term.synonyms else text).split())


@dataclass(frozen=True, eq=False)
class KnownTerm:
    """An existing term, in the form in which it can be compared with a query."""

    compiled: CompiledTerm
    metric: Fragment | None
    conditions: tuple[Fragment, ...]

    @property
    def metric_key(self) -> str | None:
        return self.metric.key if self.metric else None


class TermProposer:
    """Compares programs on their syntax trees. It runs no query, calls no model and writes nothing."""

    def __init__(self, definitions: Definitions, catalog: Catalog) -> None:
        self.catalog = catalog
        self.terms = definitions.terms
        self.known_terms = [self._index_term(term) for term in compile_terms(definitions, catalog)[0].values()]

    def propose_terms(self, corrected: Demonstration, wrong_steps: Sequence[Step] | None) -> list[TermProposal]:
        """Return terms for what `corrected` adds to `wrong_steps`, except for what its question explains.

        If `wrong_steps` is None, nothing was corrected, and a plain aggregate such as `SUM(amount)` is not new.
        """
        proposals = _Comparison(self, corrected, wrong_steps).build_proposals()
        # The summary of a term with a hidden filter would reveal that filter.
        hidden_terms = [known.compiled.term for known in self.known_terms if known.compiled.has_hidden_filter]
        return [item for item in proposals if item.term != item.previous and item.previous not in hidden_terms]

    def _index_term(self, term: CompiledTerm) -> KnownTerm:
        metric = normalize_fragment(strip_formatting(term.expression), self.catalog) if term.expression else None
        conjuncts = split_conjunction(term.condition) if term.condition else []
        # A filter on another table is a subquery, whose conditions a query may have next to a join instead.
        inner_clauses = [clause for conjunct in conjuncts for clause in conjunct.find_all(exp.Where)]
        conjuncts += [conjunct for clause in inner_clauses for conjunct in split_conjunction(clause.this)]
        conditions = filter(None, (normalize_fragment(conjunct, self.catalog) for conjunct in conjuncts))
        return KnownTerm(term, metric, tuple(conditions))


class _Comparison:
    def __init__(self, proposer: TermProposer, corrected: Demonstration, wrong_steps: Sequence[Step] | None) -> None:
        self._catalog = proposer.catalog
        self._question = QuestionAnalysis(corrected.questions, self._catalog, proposer.terms.values())
        self._parts = extract_query_parts(corrected.steps, self._catalog)
        wrong_parts = extract_query_parts(wrong_steps or (), self._catalog)
        if wrong_steps is None:
            wrong_parts.metrics = [metric for metric in self._parts.metrics if not metric.tree.find(exp.Binary)]
        self._wrong_metric_keys = {metric.key for metric in wrong_parts.metrics}
        self._phrases = self._question.list_phrases(self._parts.conditions)
        self._aliases = self._parts.aliases | wrong_parts.aliases
        self._metric = self._select_metric()

        used_terms = [known for known in proposer.known_terms if self._question.uses_term(known.compiled.term)]
        self._used_filters = [known.compiled for known in used_terms if not known.compiled.term.expression]
        old_keys = {condition.key for condition in wrong_parts.conditions}
        old_keys |= {condition.key for known in used_terms for condition in known.conditions}
        self._new_conditions = [
            condition
            for condition in self._parts.conditions
            if condition.key not in old_keys and not self._question.explains_condition(condition)
        ]
        self._known_metric = self._find_known_metric(used_terms, proposer.known_terms)
        if self._known_metric:
            self._new_conditions = self._list_uncovered_conditions(self._known_metric)

    def build_proposals(self) -> list[TermProposal]:
        metric = self._metric
        known_metric = self._known_metric
        is_metric_named = known_metric and self._question.uses_term(known_metric.compiled.term)
        metric_phrase = self._take_metric_phrase(metric) if metric and not is_metric_named else None

        conditions_by_table = defaultdict(list)
        # The metric's own table comes last, since its conditions need no phrase of their own.
        metric_table_name = metric.table.name if metric else None
        for condition in sorted(self._new_conditions, key=lambda item: item.table.name == metric_table_name):
            conditions_by_table[condition.table.name].append(condition)
        proposals = []
        metric_conditions = []
        for conditions in conditions_by_table.values():
            table = conditions[0].table
            if proposal := self._propose_named_filter(table, conditions):
                proposals.append(proposal)
            elif metric and (trees := self._convert_conditions(conditions, metric.table)):
                metric_conditions += trees
            else:  # No phrase names these rows, so they are what the user means by the table itself.
                proposals.append(self._create_named_filter(table.name.replace("_", " ").lower(), table, conditions))

        is_new_metric = metric and metric.key not in self._wrong_metric_keys
        if metric and (metric_conditions or (is_new_metric and (metric_phrase or is_metric_named))):
            proposals.insert(0, self._propose_metric(metric, metric_phrase, metric_conditions))
        return proposals

    def _select_metric(self) -> Fragment | None:
        """Prefer a metric that the correction introduced. A count of rows is no metric: its filter names the rows."""
        metrics = [
            metric
            for metric in self._parts.metrics
            if not metric.is_row_count and not self._question.explains_metric(metric)
        ]
        return min(metrics, key=lambda metric: metric.key in self._wrong_metric_keys, default=None)

    def _find_known_metric(self, used_terms: Sequence[KnownTerm], all_terms: Sequence[KnownTerm]) -> KnownTerm | None:
        """Return the term with the metric's expression, or the one whose expression the correction replaced."""
        if self._metric is None:
            return None
        # Under another name and with other conditions, the same expression is another metric: backlog, not revenue.
        has_own_name = any(not phrase.names_table for phrase in self._phrases)
        unnamed_terms = [known for known in all_terms if not (has_own_name and self._list_uncovered_conditions(known))]
        candidates = [known for known in (*used_terms, *unnamed_terms) if known.metric_key == self._metric.key]
        if not self._phrases and self._metric.key not in self._wrong_metric_keys:
            candidates += [known for known in used_terms if known.metric_key in self._wrong_metric_keys]
        return next(iter(candidates), None)

    def _list_uncovered_conditions(self, term: KnownTerm) -> list[Fragment]:
        covered_keys = {condition.key for condition in term.conditions}
        return [condition for condition in self._new_conditions if condition.key not in covered_keys]

    def _take_phrase(self, candidates: Iterable[Phrase]) -> Phrase | None:
        """Return the first of `candidates`, and mark it as used."""
        if phrase := next(iter(candidates), None):
            self._phrases.remove(phrase)
        return phrase

    def _take_metric_phrase(self, metric: Fragment) -> Phrase | None:
        is_changed = metric.key not in self._wrong_metric_keys or any(
            condition.table.name == metric.table.name for condition in self._new_conditions
        )
        needs_name = is_changed and not any(self._question.has_phrase(column.name) for column in metric.columns)
        candidates = [
            phrase
            for phrase in self._phrases
            if not phrase.names_table and (needs_name or not phrase.is_plural_compound)
        ]
        candidates.sort(key=lambda phrase: (phrase.text not in self._aliases, phrase.is_plural_compound))
        return self._take_phrase(candidates)

    def _propose_named_filter(self, table: Table, conditions: Sequence[Fragment]) -> TermProposal | None:
        """Return None if `conditions` belong to the metric instead, or if nothing names them."""
        table_words = split_words(table.name)
        candidates = [phrase for phrase in self._phrases if split_words(phrase.text)[-1] in table_words]
        candidates += [phrase for phrase in self._phrases if phrase.is_plural_compound and not phrase.names_table]
        phrase = self._take_phrase(candidates)
        is_metric_table = self._metric is not None and self._metric.table.name == table.name
        if not phrase and not is_metric_table:
            if known_filter := next((term for term in self._used_filters if term.table.name == table.name), None):
                row_filter = self._extend_filter(known_filter.term.filter, [item.tree for item in conditions], table)
                return TermProposal(replace(known_filter.term, filter=row_filter), known_filter.term)
            phrase = self._take_phrase(self._phrases)
        return self._create_named_filter(phrase.text, table, conditions) if phrase else None

    def _create_named_filter(self, plural_name: str, table: Table, conditions: Sequence[Fragment]) -> TermProposal:
        name = re.sub(r"(?<![siu])s$", "", re.sub(r"ies$", "y", plural_name))
        row_filter = self._extend_filter("", [condition.tree for condition in conditions], table)
        return TermProposal(Term(name, table.name, filter=row_filter))

    def _convert_conditions(self, conditions: Sequence[Fragment], table: Table) -> list[exp.Expr]:
        """Return `conditions`, which share a table, as conditions on `table`, or [] if no join links the two."""
        other_table = conditions[0].table
        trees = [condition.tree for condition in conditions]
        if other_table.name == table.name:
            return trees
        if not (columns := self._parts.join_keys.get((table.name, other_table.name))):
            return []
        key = create_column_reference(table, columns[0])
        other_key = create_column_reference(other_table, columns[1])
        return [build_related_filter(key, other_key, other_table, exp.and_(*trees))]

    def _propose_metric(self, metric: Fragment, phrase: Phrase | None, conditions: Sequence[exp.Expr]) -> TermProposal:
        if self._known_metric is None:
            default_name = metric.columns[0].name if metric.columns else metric.table.name
            name = phrase.text if phrase else default_name.replace("_", " ").lower()
            if isinstance(metric.tree, exp.Avg) and self._question.has_phrase(f"average {name}"):
                name = f"average {name}"
            expression = render_fragment(metric.tree, metric.table, self._catalog)
            row_filter = self._extend_filter("", conditions, metric.table)
            return TermProposal(Term(name, metric.table.name, expression, row_filter))

        previous = self._known_metric.compiled.term
        table = self._known_metric.compiled.table
        term = replace(previous, filter=self._extend_filter(previous.filter, conditions, table))
        if self._known_metric.metric_key != metric.key:
            term = replace(term, expression=render_fragment(metric.tree, table, self._catalog))
        elif phrase and metric.key not in self._wrong_metric_keys:
            term = replace(term, synonyms=(*term.synonyms, phrase.text))
        return TermProposal(term, previous)

    def _extend_filter(self, old_filter: str, conditions: Sequence[exp.Expr], table: Table) -> str:
        """Add `conditions` to `old_filter`. A new list of values for a column replaces the old list."""
        if not conditions:
            return old_filter
        dialect = self._catalog.get_backend(table).dialect
        old_conditions = split_conjunction(parse_sql(old_filter, dialect)) if old_filter else []
        replaced_columns = set(map(get_enumerated_column, conditions)) - {None}
        kept_conditions = [item for item in old_conditions if get_enumerated_column(item) not in replaced_columns]
        return render_fragment(exp.and_(*kept_conditions, *conditions), table, self._catalog)
