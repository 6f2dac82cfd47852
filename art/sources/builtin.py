"""The data sources that ART builds from settings, by the name of their tool."""

from collections.abc import Callable
from typing import Any

from art.tools.factory import ToolSetup


# Each factory imports its package on demand, so that a run pays only for the sources that are configured.
def _create_document_source(setup: ToolSetup) -> Any:
    if not setup.docs:
        return None
    from art.sources.documents.source import DocumentSource

    return DocumentSource(setup)


def _create_wikipedia_source(setup: ToolSetup) -> Any:
    if not setup.table:
        return None
    from art.sources.web import WikipediaSource

    return WikipediaSource(setup)


def _create_searxng_source(setup: ToolSetup) -> Any:
    if not setup.table:
        return None
    from art.sources.web import SearxngSource

    return SearxngSource(setup)


def _create_sql_source(setup: ToolSetup) -> Any:
    if not setup.tables and not setup.databases:
        return None
    from art.sources.sql.source import create_sql_source

    return create_sql_source(setup)


SOURCE_FACTORIES: dict[str, Callable[[ToolSetup], Any]] = {
    "search": _create_document_source,
    "wikipedia": _create_wikipedia_source,
    "searxng": _create_searxng_source,
    "sql": _create_sql_source,
}
