"""definitions.toml: what the user declares about their data."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StringConstraints, ValidationError

from art.core.errors import FileError, format_unknown_name
from art.core.filesystem import read_text
from art.core.terms import Term, normalize_spelling
from art.core.toml_files import find_key_line, parse_toml
from art.sources.sql.ingestion.column_types import ColumnType


class TableDefinition(BaseModel, extra="forbid", frozen=True):
    """One `[tables.NAME]` table. docs/databases.md explains each field."""

    description: str = ""
    columns: dict[str, str] = Field(default_factory=dict)
    column_types: dict[str, ColumnType] = Field(default_factory=dict)
    references: dict[str, str] = Field(default_factory=dict)
    hidden_columns: tuple[str, ...] = ()
    row_filter: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None

    @property
    def is_restrictive(self) -> bool:
        return bool(self.hidden_columns or self.row_filter)


class _TermDefinition(BaseModel, extra="forbid", str_strip_whitespace=True):
    table: str = ""
    expression: str = ""
    filter: str = ""
    description: str = ""
    synonyms: tuple[Annotated[str, StringConstraints(min_length=1)], ...] = ()


class _Document(BaseModel, extra="forbid"):
    version: Literal[1] = 1
    tables: dict[str, TableDefinition] = Field(default_factory=dict)
    terms: dict[str, Any] = Field(default_factory=dict)
    """Each term is validated separately, so that an invalid one does not disable the others."""


@dataclass(frozen=True)
class Definitions:
    """The validated content of the file, with its text for locating errors."""

    path: Path = Path()
    text: str = ""
    tables: dict[str, TableDefinition] = field(default_factory=dict)
    terms: dict[str, Term] = field(default_factory=dict)
    """All terms by name, including the invalid ones."""
    term_errors: dict[str, FileError] = field(default_factory=dict)
    """The error of each term that is invalid for any schema. `validate_terms` finds the others."""

    def create_error(self, keys: Sequence[str], problem: str) -> FileError:
        """Return an error at the line of the nested key `keys`, such as `("tables", "orders", "row_filter")`."""
        return FileError(self.path, find_key_line(keys, self.text), f"{'.'.join(keys)}: {problem}")


def load_definitions(path: Path | None) -> Definitions:
    """Read and validate `path`. A missing file defines nothing. Raises FileError."""
    return parse_definitions(path, read_text(path) if path.exists() else "") if path else Definitions()


def parse_definitions(path: Path, text: str) -> Definitions:
    """Validate `text`, the content of `path`. Raises FileError, except for an invalid term: see `term_errors`."""
    definitions = Definitions(path, text)
    try:
        document = _Document.model_validate(parse_toml(path, text))
    except ValidationError as error:
        model = _Document if len(error.errors()[0]["loc"]) == 1 else TableDefinition
        raise _convert_validation_error(error, model, (), definitions) from None

    terms = {}
    errors = {}
    for name, entry in document.terms.items():
        try:
            terms[name] = _parse_term(name, entry, definitions)
        except FileError as error:
            terms[name] = Term(name, synonyms=_salvage_synonyms(entry))
            errors[name] = error
    errors = _find_spelling_clashes(terms.values(), definitions) | errors
    terms |= {name: replace(terms[name], error=str(error)) for name, error in errors.items()}
    return Definitions(path, text, document.tables, terms, errors)


def _convert_validation_error(
    error: ValidationError, model: type[BaseModel], parent_keys: Sequence[str], definitions: Definitions
) -> FileError:
    first_error = error.errors()[0]
    keys = [*parent_keys, *(key for key in first_error["loc"] if isinstance(key, str))]
    if first_error["type"] == "extra_forbidden":
        return definitions.create_error(keys, format_unknown_name("key", keys[-1], model.model_fields))
    return definitions.create_error(keys, f"{first_error['msg']}.")


def _parse_term(name: str, entry: object, definitions: Definitions) -> Term:
    keys = ("terms", name)
    if not isinstance(entry, dict):
        raise definitions.create_error(keys, 'a term must be a table, such as { description = "..." }.')
    try:
        term = Term(name, **_TermDefinition.model_validate(entry).model_dump())
    except ValidationError as error:
        raise _convert_validation_error(error, _TermDefinition, keys, definitions) from None
    if term.kind != "prose" and not term.table:
        raise definitions.create_error(keys, "a term with an expression or a filter needs a table.")
    if term.kind == "prose" and not term.description:
        raise definitions.create_error(keys, "a term needs an expression, a filter or a description.")
    return term


def _salvage_synonyms(entry: object) -> tuple[str, ...]:
    """Return the synonyms of an invalid term, so that a question which uses one is not answered without the term."""
    synonyms = entry.get("synonyms") if isinstance(entry, dict) else None
    return tuple(item for item in (synonyms if isinstance(synonyms, list) else [synonyms]) if isinstance(item, str))


def _find_spelling_clashes(terms: Collection[Term], definitions: Definitions) -> dict[str, FileError]:
    """Return an error for each term with a spelling of another term. Names take precedence over synonyms."""
    entries = [(term.name, term.name, ()) for term in terms]
    synonym_entries = [(synonym, term.name, ("synonyms",)) for term in terms for synonym in term.synonyms]
    owner_names: dict[str, str] = {}
    errors = {}
    for spelling, name, keys in (*entries, *synonym_entries):
        owner_name = owner_names.setdefault(normalize_spelling(spelling), name)
        if owner_name != name:
            problem = f"'{spelling}' is also a spelling of the term '{owner_name}'. Remove one of the two."
            errors[name] = definitions.create_error(("terms", name, *keys), problem)
    return errors
