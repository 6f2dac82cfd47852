"""The Data page: the tables and documents that the solver reads, and adding to them."""

import threading
from typing import Annotated, Any

from fastapi import APIRouter, Request, Response
from pydantic import NonNegativeInt, StringConstraints

from art.core.concurrency import run_in_thread
from art.core.errors import SetupError
from art.core.terms import Term
from art.improve import data_sources, term_editing
from art.improve.descriptions import set_description
from art.solver import Solver
from art.sources.definitions import load_definitions
from art.sources.documents.source import DocumentSource
from art.sources.sql.catalog import Catalog
from art.sources.sql.metadata import Table
from art.sources.sql.source import SqlSource
from art.tools.executor import run_single_tool
from art.web.errors import ApiError
from art.web.keys import get_current_key
from art.web.middleware import MAX_UPLOAD_BYTES, UPLOAD_PATH
from art.web.permissions import require_role
from art.web.responses import render_page
from art.web.schemas import RequestBody, Text
from art.web.service import ServiceDependency
from art.web.workbench.runs import PAGE_SIZE
from art.web.workbench.text_search import matches_query

router = APIRouter()

_settings_lock = threading.Lock()
"""Adding a source reads the solver's settings and then replaces them."""


class DatabaseRequest(RequestBody):
    url: Text


class DescriptionRequest(RequestBody):
    table: Text
    column: Text | None = None
    description: Text


class TermRequest(RequestBody):
    name: Annotated[Text, StringConstraints(pattern=r"\S")]
    table: Text = ""
    expression: Text = ""
    filter: Text = ""
    description: Text = ""
    synonyms: tuple[Text, ...] = ()
    replace: bool = False


class DeleteTermRequest(RequestBody):
    name: Text


@router.get("/data")
def show_data(service: ServiceDependency, q: str = "", start: NonNegativeInt = 0) -> Response:
    snapshot, load_errors = service.solver.libraries.load_partial_snapshot()
    errors = [str(error) for error in load_errors]
    warnings: list[str] = []
    tables: list[tuple[Table, str]] = []
    catalog = None
    documents = []
    other_source_names = []
    for source in dict.fromkeys(tool.source for tool in snapshot.tools.values() if tool.source):
        try:
            if isinstance(source, SqlSource):
                catalog = source.load_catalog()
                tables = [(table, _get_location(table, catalog)) for table in catalog.tables]
                warnings += source.get_warnings()
            elif isinstance(source, DocumentSource):
                documents = source.list_files()
                file_warnings = {warning for document in documents for warning in document.warnings}
                warnings += [warning for warning in source.list_warnings() if warning not in file_warnings]
            else:
                other_source_names.append(source.name)
        except SetupError as error:
            errors.append(str(error))
    terms = []
    try:
        terms = _list_terms(service.solver, catalog)
    except SetupError as error:
        errors.append(str(error))
    matching_tables = [(table, location) for table, location in tables if matches_query(_build_search_text(table), q)]
    matching_documents = [document for document in documents if matches_query(document.name, q)]
    matching_documents.sort(key=lambda document: not document.warnings)
    end = start + PAGE_SIZE
    return render_page(
        "data",
        errors=list(dict.fromkeys(errors)),
        warnings=warnings,
        is_empty=not tables and not documents,
        tables=matching_tables[start:end],
        table_count=len(matching_tables),
        documents=matching_documents[start:end],
        document_count=len(matching_documents),
        terms=[(term, error) for term, error in terms if matches_query(" ".join(term.spellings), q)],
        table_names=[table.name for table, _ in tables],
        other_source_names=other_source_names,
        has_project=bool(service.solver.project),
        query=q,
        start=start,
        page_size=PAGE_SIZE,
        data={"maxUploadBytes": MAX_UPLOAD_BYTES},
    )


def _list_terms(solver: Solver, catalog: Catalog | None) -> list[tuple[Term, str | None]]:
    """Return each term, with its error message if it is invalid."""
    definitions = load_definitions(solver.settings.get_definitions_path(solver.project))
    errors = term_editing.find_term_errors(definitions, catalog) if definitions.terms else {}
    return [(term, str(errors[name]) if name in errors else None) for name, term in definitions.terms.items()]


def _get_location(table: Table, catalog: Catalog) -> str:
    backend = catalog.get_backend(table)
    return backend.label if backend.is_server else table.source_path.name


def _build_search_text(table: Table) -> str:
    return " ".join([table.name, table.description, *(column.name for column in table.columns)])


@router.get("/data/row-count")
async def count_rows(table: str, service: ServiceDependency) -> dict[str, Any]:
    """Count through the `sql` tool, so that its timeout and the table's row filter apply."""
    source, table_metadata = await run_in_thread(lambda: _find_table(service.solver, table))
    tools = {tool.name: tool for tool in source.get_tools()}
    query = f"SELECT COUNT(*) FROM {table_metadata.sql_name}"
    context = service.merge_options({}).get("context")
    outcome = await run_single_tool(tools, source.name, query, context=context)
    return {"error": outcome.text} if outcome.failed else {"row_count": outcome.value}


@router.post("/data/description")
def save_description(body: DescriptionRequest, service: ServiceDependency) -> None:
    source, table = _find_table(service.solver, body.table)
    set_description(service.solver, source, table, body.column, " ".join(body.description.split()))


@router.post("/data/term")
def save_term(body: TermRequest, service: ServiceDependency) -> None:
    """Only an admin may filter on a hidden column, because the filter's results would reveal its values."""
    term = Term(**body.model_dump(exclude={"replace"}))
    is_admin = get_current_key().has_role("admin")
    term_editing.save_term(service.solver, term, replace=body.replace, allow_hidden_columns=is_admin)


@router.post("/data/term/delete")
def delete_term(body: DeleteTermRequest, service: ServiceDependency) -> None:
    term_editing.delete_term(service.solver, body.name)


def _find_table(solver: Solver, name: str) -> tuple[SqlSource, Table]:
    snapshot, _ = solver.libraries.load_partial_snapshot()
    for tool in snapshot.tools.values():
        if isinstance(tool.source, SqlSource) and (table := tool.source.load_catalog().lookup.find_table(name)):
            return tool.source, table
    raise ApiError(404, "no_such_table", f"There is no table '{name}'. Reload the page.")


@router.post(UPLOAD_PATH, dependencies=[require_role("admin")])
async def upload_file(request: Request, name: str, service: ServiceDependency, replace: bool = False) -> None:
    """The request's body is the file's content."""
    content = await request.body()

    def store_file() -> None:
        with _settings_lock:
            data_sources.add_file(service.solver, name, content, replace=replace)

    await run_in_thread(store_file)


@router.post("/data/database", dependencies=[require_role("admin")])
def add_database(body: DatabaseRequest, service: ServiceDependency) -> dict[str, Any]:
    url = body.url.strip()
    with _settings_lock:
        stored_url = data_sources.add_database(service.solver, url)
    return {"stored_url": stored_url, "is_password_omitted": stored_url != url}
