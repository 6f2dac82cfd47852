"""Writing terms to definitions.toml."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

import tomlkit

from art.core.errors import FileError, SetupError
from art.core.terms import Term
from art.improve.data_sources import require_project
from art.project.settings import DEFINITIONS_FILE
from art.project.toml_editing import update_toml
from art.solver import Solver
from art.sources.definitions import Definitions, load_definitions, parse_definitions
from art.sources.sql.catalog import Catalog
from art.sources.sql.source import SqlSource


def get_writable_definitions_path(solver: Solver) -> Path:
    return solver.settings.definitions or require_project(solver) / DEFINITIONS_FILE


def find_term_errors(definitions: Definitions, catalog: Catalog | None) -> dict[str, FileError]:
    """Return the error of each invalid term. Without a `catalog`, SQL is not checked."""
    from art.sources.sql.terms.compiler import compile_terms

    return compile_terms(definitions, catalog)[1] if catalog else definitions.term_errors


def reject_new_errors(old: Definitions, new: Definitions, name: str, catalog: Catalog | None) -> None:
    """Raise SetupError if the term `name`, or a term that is valid in `old`, is invalid in `new`."""
    errors = find_term_errors(new, catalog)
    tolerated_names = find_term_errors(old, catalog).keys() - {name} if errors else set()
    for term_name, error in errors.items():
        if term_name not in tolerated_names:
            raise SetupError(error.problem)


def save_term(solver: Solver, term: Term, *, replace: bool = False, allow_hidden_columns: bool = True) -> None:
    """Store `term`. Raises SetupError, and changes nothing, if it is invalid or makes another term invalid."""
    from art.sources.sql.terms.compiler import compile_terms

    catalog = _load_catalog(solver)
    if term.table and not catalog:
        raise SetupError(f"There is no table '{term.table}'. Add your data first.")

    def edit_document(document: tomlkit.TOMLDocument) -> None:
        entries = document.setdefault("terms", tomlkit.table(is_super_table=True))
        if term.name in entries and not replace:
            raise SetupError(f"There is already a term named '{term.name}'.")
        if not isinstance(entries.get(term.name), dict):
            entries[term.name] = tomlkit.table()
        entry = entries[term.name]
        fields = asdict(term) | {"synonyms": list(term.synonyms)}
        values = {key: value for key, value in fields.items() if value and key not in ("name", "error")}
        for key in entry.keys() - values.keys():
            del entry[key]
        entry.update(values)

    def reject_hidden_columns(definitions: Definitions) -> None:
        compiled_term = compile_terms(definitions, catalog)[0].get(term.name) if catalog else None
        if compiled_term and compiled_term.has_hidden_filter:
            raise SetupError("The filter reads a hidden column, so only an admin can save it.")

    _update_terms(solver, catalog, term.name, edit_document, None if allow_hidden_columns else reject_hidden_columns)


def delete_term(solver: Solver, name: str) -> None:
    """Raises SetupError, and changes nothing, if another term refers to the term `name`."""

    def edit_document(document: tomlkit.TOMLDocument) -> None:
        entries = document.get("terms", {})
        entries.pop(name, None)
        if not entries:
            document.pop("terms", None)

    _update_terms(solver, _load_catalog(solver), name, edit_document)


def _update_terms(
    solver: Solver,
    catalog: Catalog | None,
    name: str,
    edit_document: Callable[[tomlkit.TOMLDocument], None],
    validate: Callable[[Definitions], None] | None = None,
) -> None:
    """Apply `edit_document`, unless the term `name` or a term that was valid is invalid afterwards."""
    path = get_writable_definitions_path(solver)

    def edit_and_validate(document: tomlkit.TOMLDocument) -> None:
        edit_document(document)
        definitions = parse_definitions(path, tomlkit.dumps(document))
        reject_new_errors(load_definitions(path), definitions, name, catalog)
        if validate:
            validate(definitions)

    update_toml(path, edit_and_validate)


def _load_catalog(solver: Solver) -> Catalog | None:
    snapshot, _ = solver.libraries.load_partial_snapshot()
    sources = (tool.source for tool in snapshot.tools.values())
    return next((source.load_catalog() for source in sources if isinstance(source, SqlSource)), None)
