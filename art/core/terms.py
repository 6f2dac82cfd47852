"""Terms: the user's definitions of metrics, named filters and words."""

import unicodedata
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Term:
    """One `[terms.NAME]` table of definitions.toml. docs/definitions.md explains each field."""

    name: str
    table: str = ""
    expression: str = ""
    filter: str = ""
    description: str = ""
    synonyms: tuple[str, ...] = ()
    error: str = ""
    """Why the term is invalid, with its file and line. A question that uses the term is declined with this text."""
    prompt_sql: str = ""
    """The term's SQL as the model should write it. The data source sets it."""

    @property
    def kind(self) -> Literal["metric", "filter", "prose"]:
        if self.expression:
            return "metric"
        return "filter" if self.filter else "prose"

    @property
    def spellings(self) -> tuple[str, ...]:
        return (self.name, *self.synonyms)


@dataclass(frozen=True)
class TermUsage:
    """The names of the terms that a question uses, grouped by the strength of the evidence."""

    spelled: tuple[str, ...] = ()
    """The question contains the name or a synonym."""
    inherited: tuple[str, ...] = ()
    """An earlier turn used the term, and the question names no other metric."""
    similar: tuple[str, ...] = ()
    """Some words of the question are close to the term in meaning. The best match is first."""
    other_words: tuple[str, ...] = ()
    """The words of these questions outside the terms' spellings. They can override a metric's filter."""

    @property
    def names(self) -> tuple[str, ...]:
        return (*self.spelled, *self.inherited, *self.similar)


@dataclass(frozen=True)
class QueryConstant:
    """A literal that a query compares with a column or multiplies it by, or a word of a result column's alias."""

    text: str
    kind: Literal["text", "number", "date", "rate", "alias"]
    column: str = ""
    is_category: bool = False
    """Whether the column has few distinct values, and the comparison is an equality."""
    description: str = ""
    """The documentation of the column and its table, which may explain the value."""


@dataclass(frozen=True)
class QueryReview:
    """How a query relates to the terms, determined without running it."""

    ignored_terms: tuple[str, ...] = ()
    """The terms that the question uses and the query neither computes nor filters by."""
    applied_filters: tuple[str, ...] = ()
    """The filter of each term that applies to the query."""
    unrelated_filters: tuple[str, ...] = ()
    """The filters in the query that belong to terms which the question does not use."""
    constants: tuple[QueryConstant, ...] = ()


def strip_accents(text: str) -> str:
    """Return `text` without Latin, Greek and Cyrillic accents, and with full-width characters as ordinary ones."""
    decomposed = unicodedata.normalize("NFKD", text)
    unaccented = "".join(character for character in decomposed if not "\u0300" <= character <= "\u036f")
    return unicodedata.normalize("NFC", unaccented)


def normalize_spelling(text: str) -> str:
    """Return `text` in lower case, without accents, and with `_` and `-` as spaces."""
    return " ".join(strip_accents(text.casefold()).replace("_", " ").replace("-", " ").split())
