"""What a question explains about its query, and which of its phrases can name a term."""

import calendar
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby

from sqlglot import exp

from art.core.term_spelling import find_phrase, list_words, match_spellings
from art.core.terms import Term, normalize_spelling
from art.core.tokenization import parse_number_candidates, tokenize_text
from art.improve.terms.query_parts import Fragment
from art.sources.sql.catalog import Catalog
from art.sources.sql.ingestion.identifiers import split_words

_ISO_DATE = re.compile(r"\d{4}-\d\d")
_WORD_OR_PUNCTUATION = re.compile(r"\w+(?:-\w+)*|[^\w\s]")
_FLAG_VALUES = frozenset({"0", "1", "y", "n", "yes", "no", "true", "false"})
_MIN_PREFIX_LENGTH = 4
_MAX_NAME_WORDS = 3
_QUERY_WORDS = frozenset(
    word
    for line in (
        "many much total overall sum number count average mean per",
        "highest lowest largest smallest biggest top best worst least",
        "list show give tell get got make made bring brought come came generate us please",
        "currently far last next first today yesterday day week month quarter year since",
        *calendar.month_name,
    )
    for word in line.lower().split()
)
"""Words that ask for an operation or a period, and so are not part of a term's name."""


@dataclass(frozen=True)
class Phrase:
    text: str
    names_table: bool
    """Whether it ends with a word of a table's name, as "large orders" does. Such a phrase selects rows."""

    @property
    def is_plural_compound(self) -> bool:
        """Such a phrase may select rows, as "key accounts" does, or name a metric, as "net sales" does."""
        return " " in self.text and self.text.endswith("s")


class QuestionAnalysis:
    """`questions` are the turns of one conversation."""

    def __init__(self, questions: Sequence[str], catalog: Catalog, terms: Collection[Term] = ()) -> None:
        self._terms = terms
        self._term_names = match_spellings(questions, terms).names
        self._text = "\n".join(reversed(questions))
        self._catalog = catalog
        self._words = split_words(normalize_spelling(self._text))
        self._numbers = {number for token in tokenize_text(self._text) for number in parse_number_candidates(token)}

    def has_phrase(self, phrase: str) -> bool:
        """Return whether the question contains `phrase`, ignoring case, accents and inflection."""
        return bool(find_phrase(phrase.lower(), list_words(self._text)))

    def uses_term(self, term: Term) -> bool:
        return term.name in self._term_names

    def explains_condition(self, condition: Fragment) -> bool:
        """Return whether `condition` comes from the question: a period, or a value or flag that the question has."""
        values = [literal.name for literal in condition.tree.find_all(exp.Literal)]
        has_date_column = any(column.data_type.startswith(("DATE", "TIMESTAMP")) for column in condition.columns)
        if any(map(_ISO_DATE.match, values)) or (has_date_column and (values or isinstance(condition.tree, exp.EQ))):
            return True
        if all(value.lower() in _FLAG_VALUES for value in values):
            column_words = (word for column in condition.columns for word in split_words(column.name))
            return any(self._has_word(word) for word in column_words if len(word) >= _MIN_PREFIX_LENGTH)
        return any(map(self._has_value, values))

    def explains_metric(self, metric: Fragment) -> bool:
        """Return whether `metric` has a literal from the question, so that it is specific to this question."""
        values = (literal.name for literal in metric.tree.find_all(exp.Literal))
        return any(
            self.has_phrase(value) or parse_number_candidates(value) & self._numbers or _ISO_DATE.match(value)
            for value in values
            if value not in _FLAG_VALUES
        )

    def list_phrases(self, conditions: Iterable[Fragment]) -> list[Phrase]:
        """Return the runs of words that may be a name: no stop word, value or term, and not only schema names."""
        tables = self._catalog.tables
        table_words = {word for table in tables for word in split_words(table.name)}
        schema_words = table_words.union(*(split_words(column.name) for table in tables for column in table.columns))
        explained_texts = [spelling for term in self._terms if self.uses_term(term) for spelling in term.spellings]
        for condition in filter(self.explains_condition, conditions):
            explained_texts += (literal.name for literal in condition.tree.find_all(exp.Literal))
        explained_words = set(split_words(" ".join(explained_texts)))
        tokens = _WORD_OR_PUNCTUATION.findall(self._text.lower())
        stop_words = max(_load_stop_words(), key=lambda words: len(words.intersection(tokens))) | _QUERY_WORDS

        def is_content_word(token: str) -> bool:
            is_word = token[0].isalpha() and not any(map(str.isdigit, token))
            return is_word and token not in stop_words and not explained_words.issuperset(split_words(token))

        phrases = []
        for is_content, group in groupby(tokens, is_content_word):
            words = list(group)
            is_known = [schema_words.issuperset(split_words(word)) for word in words]
            if not is_content or all(is_known):
                continue
            start = is_known.index(False)
            # A phrase ends with the first name from the schema, as in "large orders", or else before a participle.
            stop = is_known.index(True, start) + 1 if True in is_known[start:] else len(words)
            while stop > start + 1 and words[stop - 1].endswith("ed"):
                stop -= 1
            # A singular name from the schema is part of a compound, as in "stock value".
            while start and not words[start - 1].endswith("s"):
                start -= 1
            words = words[start:stop][:_MAX_NAME_WORDS]
            phrases.append(Phrase(" ".join(words), table_words.issuperset(split_words(words[-1]))))
        return phrases

    def _has_value(self, value: str) -> bool:
        if numbers := parse_number_candidates(value):
            return not numbers.isdisjoint(self._numbers)
        words = split_words(normalize_spelling(value))
        return self.has_phrase(value) or any(self._has_word(word) for word in words if len(word) >= _MIN_PREFIX_LENGTH)

    def _has_word(self, word: str) -> bool:
        """Another form of the word counts, such as "northern" for North or "cancellations" for Cancelled."""
        stem = word.removesuffix("ed") if len(word) >= _MIN_PREFIX_LENGTH + 2 else word
        return any(question_word.startswith(stem) for question_word in self._words)


@cache
def _load_stop_words() -> list[frozenset[str]]:
    """Return the stop words of each language, English first."""
    from bm25s import stopwords

    lists = [words for name, words in vars(stopwords).items() if name.startswith("STOPWORDS_")]
    return [frozenset(words) for words in (stopwords.STOPWORDS_EN_PLUS, *lists)]
