"""Reads and updates a solver's definitions.toml."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from art.core.errors import FileError, SetupError
from art.core.terms import Term
from art.improve.term_editing import find_term_errors, reject_new_errors
from art.improve.terms.proposals import TermProposal
from art.project.toml_editing import update_toml
from art.solver import Solver
from art.sources.definitions import Definitions, load_definitions, parse_definitions
from art.sources.sql.catalog import Catalog
from art.sources.sql.source import SqlSource

type Edits = Mapping[tuple[str, ...], str | Sequence[str]]
"""The new value of each nested key, such as `("tables", "orders", "description")`. An empty value removes the key."""

_TERM_FIELDS = ("table", "expression", "filter", "description", "synonyms")


def build_term_edits(proposal: TermProposal) -> Edits:
    """Only the changed fields are included, so that the others keep their formatting."""
    term = proposal.term
    previous = proposal.previous or Term(term.name)
    return {
        ("terms", term.name, field_name): getattr(term, field_name)
        for field_name in _TERM_FIELDS
        if getattr(term, field_name) != getattr(previous, field_name)
    }


def apply_edits(definitions: Definitions, edits: Edits) -> Definitions:
    """Return `definitions` with `edits` in its text. Nothing is written."""
    document = tomlkit.parse(definitions.text)
    _set_values(document, edits)
    return parse_definitions(definitions.path, tomlkit.dumps(document))


def _set_values(document: tomlkit.TOMLDocument, edits: Edits) -> None:
    for (*parent_keys, key), value in edits.items():
        parent: Any = document
        for parent_key in parent_keys:
            if parent_key not in parent:
                parent[parent_key] = {}
            parent = parent[parent_key]
        if value:
            parent[key] = value if isinstance(value, str) else list(value)
        else:
            parent.pop(key, None)


@dataclass(frozen=True)
class DefinitionsFile:
    """The file, and the catalog that its terms are validated against."""

    path: Path | None
    catalog: Catalog | None

    @classmethod
    def from_solver(cls, solver: Solver) -> DefinitionsFile:
        tool = solver.libraries.build_snapshot({}).tools.get("sql")
        catalog = tool.source.load_catalog() if tool and isinstance(tool.source, SqlSource) else None
        return cls(solver.settings.get_definitions_path(solver.project), catalog)

    def require_catalog(self) -> Catalog:
        if self.catalog is None:
            raise SetupError("There are no tables. Set `tables` or `databases`, or pass --table or --database.")
        return self.catalog

    def require_path(self) -> Path:
        if self.path is None:
            raise SetupError("There is nowhere to save terms: run 'art init', or name a file with --definitions.")
        return self.path

    def load_definitions(self) -> Definitions:
        return load_definitions(self.path)

    def find_errors(self, definitions: Definitions) -> dict[str, FileError]:
        """Return the error of each invalid term, by name."""
        unchecked_errors = {
            name: definitions.create_error(("terms", name, "table"), "no tables or databases are configured.")
            for name, term in definitions.terms.items()
            if term.kind != "prose" and self.catalog is None
        }
        return unchecked_errors | find_term_errors(definitions, self.catalog)

    def apply_proposal(self, definitions: Definitions, proposal: TermProposal) -> Definitions:
        """Return `definitions` with the term. Raises SetupError if it is invalid, or would invalidate another term."""
        name = proposal.term.name
        if not name.strip():
            raise SetupError("A term needs a name.")
        if definitions.terms.get(name) != proposal.previous:
            problem = "has changed since this was proposed" if proposal.previous else "exists already"
            raise SetupError(f"The term '{name}' {problem}.")
        updated = apply_edits(definitions, build_term_edits(proposal))
        if name not in updated.terms:
            raise SetupError(f"The term '{name}' needs an expression, a filter or a description.")
        catalog = self.require_catalog() if proposal.term.table else self.catalog
        reject_new_errors(definitions, updated, name, catalog)
        return updated

    def save_proposal(self, proposal: TermProposal) -> Path:
        def build_edits(definitions: Definitions) -> Edits:
            self.apply_proposal(definitions, proposal)
            return build_term_edits(proposal)

        return self.write_edits(build_edits)

    def write_edits(self, build_edits: Callable[[Definitions], Edits]) -> Path:
        """Apply the edits that `build_edits` returns for the file's content, while the file is locked."""
        path = self.require_path()

        def edit_document(document: tomlkit.TOMLDocument) -> None:
            _set_values(document, build_edits(parse_definitions(path, tomlkit.dumps(document))))

        update_toml(path, edit_document, reload=self.load_definitions)
        return path
